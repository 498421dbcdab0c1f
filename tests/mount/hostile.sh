# A guest that lies (tests/programs/liar), beside an honest one that must not notice.
. "$SOURCE/tests/support/workspace.sh"

begin() {
    mount_sbxfs "$@"
    create_linked honest
    HONEST=$SB
}

liar_options() {
    echo "command/$1 via='liar $1 sh' workspace=$SCRATCH/remote/$1 guest-dir=$SCRATCH/remote/$1.guest"
}

# usage: meet long-commands [K=V...]
meet() {
    _lie=$1
    shift
    ctl "$MNT/ctl/create" "$(liar_options "$_lie")" "$@" || fail "cannot create $_lie"
    SB=$MNT/command/$_lie
}

assert_others_are_served() {
    _liar=$SB SB=$HONEST
    assert_eq "$(run 'echo served | tee note')" served
    assert_file "$SB/workspace/note" served
    start_run 'sleep 600'
    ctl "$RUN/ctl/kill" kill
    assert_file "$RUN/exit" 137
    SB=$_liar
}

part() {
    assert_others_are_served
    ctl "$SB/ctl/destroy" force
    assert_eq "$(find "$SCRATCH" -path "$MNT" -prune -o -name '*escape*' -print)" ''
}

# The next attempt at a link may have succeeded already, so the events are asked.
assert_dropped() {
    wait_until grep -q "\"unreachable\".*broke the protocol: $1" "$SB/journal/events"
}

ask_for_run() {
    ctl "$SB/ctl/run" true
}

count() {
    find "$@" -mindepth 1 -maxdepth 1 -name 'x*' | wc -l
}

# usage: assert_disk_within KIB
assert_disk_within() {
    _path=command/${SB##*/}
    _used=$(du -skc "$STATE/journal/$_path" "$STATE/records/$_path" | sed -n '$s/\t.*//p')
    assert test "$_used" -le "$1"
}

test_a_false_handshake_fails_the_create() {
    begin
    while IFS='|' read -r lie reason; do
        assert_errno EREMOTEIO ctl "$MNT/ctl/create" "$(liar_options "$lie")"
        assert_error "$MNT" "$reason"
        refute test -e "$MNT/command/$lie"
    done <<'END'
huge-welcome|its welcome makes no sense
short-welcome|its welcome makes no sense
relative-workspace|a malformed answer to setup
END
    assert_others_are_served
}

test_false_frames_and_names_drop_the_link() {
    begin
    while IFS='|' read -r lie reason; do
        meet "$lie"
        ask_for_run 2>/dev/null || :
        assert_dropped "$reason"
        part
    done <<'END'
huge-frame|a frame of type 5 and 2147483647 bytes
negative-frame|a frame of type 2 and 4294967287 bytes
unknown-frame|a frame of type 99
open-channel|a frame of type 1 that breaks the rules
false-ack|a frame of type 7 that breaks the rules
past-credit|a frame of type 2 that breaks the rules
data-for-call|it sent data in answer to 'reserve'
run-above|a run with a malformed name
run-dots|a run with a malformed name
run-main|a run with a malformed name
shell-above|a malformed shell
huge-entry|an index entry that is too long
crumbs|it floods the link
END
}

test_false_answers_fail_only_their_call() {
    begin
    meet no-number
    assert_errno EREMOTEIO ask_for_run
    assert_error "$SB" 'no run number'
    meet wild-error
    assert_errno EREMOTEIO ask_for_run
    assert_file "$SB/error" 'one two?]0;title??'
    meet stray-answers
    ask_for_run
    assert_eq "$(readlink "$SB/runs/last")" 1
    meet checkpoint-names
    assert_eq "$(ls "$SB/checkpoints")" good
    meet many-checkpoints
    assert_eq "$(count "$SB/checkpoints/")" 10101 # with room for those of runs, and .undo
    assert_errno EDQUOT ctl "$SB/ctl/checkpoint" more
    meet endless-changes
    assert_eq "$(ls "$SB/changes")" good
    assert_errno EFBIG cat "$SB/changes/good"
    assert_error "$SB" 'over 64 MiB'
    meet pull-outside
    assert_fails 'broke the transfer protocol' sbxfs pull "$SB" pulled
    part
}

test_a_false_spool_fails_its_run() {
    begin
    while IFS='|' read -r lie reason; do
        meet "$lie"
        ask_for_run
        assert_file "$SB/wait" failed
        assert_contains "$(json_field "$SB/runs/1/info" reason)" "$reason"
        part
    done <<'END'
huge-record|a record that is too long
third-stream|a malformed record
unknown-outcome|a malformed record
done-unended|a malformed record
negative-offset|differ from the sandbox's
rewritten-output|differ from the sandbox's
missing-output|differ from the sandbox's
END
    assert_file "$STATE/journal/command/rewritten-output/runs/1/stdout" old
}

assert_cut_at() {
    assert_file "$1/wait" failed
    assert_contains "$(json_field "$1/info" reason)" "output-limit of $2 bytes"
    assert_eq "$(wc -c <"$1/journal/stdout")" "$2"
}

test_the_output_limit_holds_whatever_the_guest_says() {
    begin
    for lie in past-limit lifted-limit; do
        meet "$lie"
        mkdir "$SB/runs/mine"
        echo true >"$SB/runs/mine/cmd"
        echo output-limit=70000 >"$SB/runs/mine/options"
        ctl "$SB/runs/mine/ctl/start" start
        assert_cut_at "$SB/runs/mine" 70000
    done
    meet adopted-past-limit
    ask_for_run
    wait_until test -e "$SB/runs/x"
    assert_cut_at "$SB/runs/x" 100000
    part
}

test_floods_stop_at_the_journal_limit() {
    begin
    for lie in adopted-unlimited endless-runs endless-same-run; do
        meet "$lie" journal-limit=2M
        ask_for_run 2>/dev/null || :
        wait_for_text "$SB/journal/events" '"journal.full"'
        assert_errno EDQUOT ask_for_run
        assert_others_are_served
        assert_disk_within 2400
        ctl "$SB/ctl/kill" kill
        [ "$lie" = endless-same-run ] || part
    done
    assert_contains "$(sbxfs ctl "$MNT/ctl/prune" '')" "deleted journal/command/$lie/runs/x~1"
}

test_long_commands_stop_at_the_journal_limit() {
    begin
    meet long-commands journal-limit=2M
    ask_for_run 2>/dev/null || :
    wait_for_text "$SB/journal/events" '"journal.full"'
    assert_others_are_served
    assert_disk_within 3200
    part
}

test_a_flood_of_live_runs_is_passed_over() { # timeout: 180
    begin
    meet endless-live-runs
    ask_for_run 2>/dev/null || :
    PATIENCE=150 wait_for_text "$SB/error" 'not listed yet: 8192 others have not finished'
    assert_errno EDQUOT ask_for_run
    assert_error "$SB" '4096 runs that have not finished'
    assert_others_are_served
    assert test "$(count "$STATE/journal/command/endless-live-runs/runs")" -le 8192
}

has_failed_for() {
    grep -q "\"failed\".*$1" "$SB/journal/events"
}

test_commands_and_records_take_bounded_memory() { # timeout: 120
    begin
    meet half-records
    ask_for_run
    wait_until has_failed_for '128 MiB of records unfinished'
    part
    meet long-commands
    ask_for_run
    wait_until has_failed_for '128 MiB of commands'
    assert_errno EDQUOT ask_for_run
    assert test "$(find "$STATE/records/command/long-commands" -size +700k | wc -l)" -le 188
    part
}

test_false_files_drop_the_link() {
    begin
    while read -r lie command path; do
        meet "$lie"
        "$command" "$SB/workspace/$path" >/dev/null 2>&1 || :
        assert_dropped 'an answer about its files makes no sense'
        assert test "$(cache_figure inodes)" -lt 2100
        part
    done <<'END'
name-above ls
name-dots ls
name-empty ls
negative-size ls
unknown-type ls
event-above ls
huge-answer ls
answer-nothing ls
endless-entry ls
listing-for-lookup cat f
long-read cat f
near-name-above ls
near-huge-answer ls
near-answer-nothing ls
near-endless-entry ls
near-long-read cat f
END
    meet wild-errno
    assert_errno EREMOTEIO ls "$SB/workspace"
}

test_a_cycle_of_directories_has_an_end() {
    begin
    meet cycle
    assert_fails loop find "$SB/workspace/"
    py "$SB/workspace" <<'END'
os.chdir(sys.argv[1])
for _ in range(4096):
    os.chdir('d')
fails(errno.ENAMETOOLONG, os.chdir, 'd')
fails(errno.ENAMETOOLONG, os.listdir, '.')
END
    part
}

test_a_flood_of_events_delays_nobody() {
    begin
    for lie in endless-events near-endless-events; do
        meet "$lie"
        ls "$SB/workspace" >/dev/null
        assert_others_are_served
        assert test "$(cache_figure inodes)" -lt 100
        part
    done
}

test_a_trapped_replayer_delays_no_other_sandbox() {
    need inotifywait
    begin -o timeout=2m
    spawn inotifywait -m -e create --format %f "$HONEST/workspace" >heard 2>watching
    wait_for_text watching established
    meet trap-replayer
    ls "$SB/workspace" >/dev/null
    wait_until test -e "$HOME/held"
    spawn mkdir "$SB/workspace/mine" 2>/dev/null
    caller=$!
    wait_for_text "$MNT/stats" '"replayed": 1'
    SB=$HONEST
    run ': >news'
    wait_for heard news
    assert is_alive "$caller"
}

test_silence_is_noticed() {
    begin -o timeout=2s
    meet silence
    assert_errno EHOSTUNREACH ask_for_run
    assert_contains "$(cat "$SB/journal/events")" 'the link has gone silent'
    part
}

# These three wait side by side, each for a guest that keeps its link alive.
test_calls_with_no_answer_end() { # timeout: 180
    begin -o timeout=3s
    meet busy
    assert_errno ETIMEDOUT ls "$SB/workspace" &
    listing=$!
    meet no-answer
    assert_errno EHOSTUNREACH ask_for_run &
    asking=$!
    meet no-spool
    mkdir "$SB/runs/mine"
    echo true >"$SB/runs/mine/cmd"
    assert_errno ETIMEDOUT ctl "$SB/runs/mine/ctl/start" start
    assert_error "$SB" 'has not said whether run mine started'
    assert_file "$SB/runs/mine/exit" ''
    wait "$asking"
    assert_error "$MNT/command/no-answer" "has not answered 'reserve' in 18 s"
    wait "$listing"
    assert_error "$MNT/command/busy" 'gave no answer for 60 s'
    part
}
