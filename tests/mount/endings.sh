# How a run's end is kept and explained.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/runs.sh"

AWAIT_GO='until [ -e go ]; do sleep 0.02; done'

# No journal has room left in its last block, and the disk has no other.
fill_state() {
    for file in "$STATE/journal/events" "$SB/journal/events" "$SB/journal/output" \
        "$RUN/journal/events"; do
        size=$(wc -c <"$file")
        head -c $((4095 - size % 4096)) /dev/zero | tr '\0' ' ' >>"$file"
        echo >>"$file"
    done
    refute sh -c 'cat /dev/zero >"$0"' "$STATE/filler" 2>/dev/null
}

count_told() {
    for file in "$STATE/journal/events" "$SB/journal/events" "$RUN/journal/events"; do
        grep -c "\"run\":\"${RUN##*/}\".*\"run.$1\"\|\"run.$1\".*\"run\":\"${RUN##*/}\"" "$file" || :
    done | xargs
}

is_told_once() {
    [ "$(count_told started), $(count_told ended)" = '1 1 1, 1 1 1' ] &&
        [ "$(grep -c "^${RUN##*/} = " "$SB/journal/output")" = 1 ]
}

test_a_failure_on_a_full_disk_stays_a_failure() {
    small_disk "$STATE" 2m
    create_linked a
    # The script is too long for the record to grow in place.
    start_run "$AWAIT_GO; seq 10000; : >printed #$(head -c 3700 /dev/zero | tr '\0' x)"
    fill_state
    stall_link
    : >"$REMOTE/go"
    wait_until test -e "$REMOTE/printed"
    mend_link
    assert_end failed failed 'No space left'
    kill_daemon
    mount_sbxfs
    assert_file "$RUN/exit" failed
    assert_eq "$(count_told ended)" '0 0 0'
    unmount_sbxfs
    rm "$STATE/filler"
    mount_sbxfs
    assert_end failed failed 'No space left'
    wait_until is_told_once
    remount_sbxfs
    (run true)
    assert is_told_once
}

test_an_end_that_only_some_journals_took_is_not_repeated() {
    small_disk "$STATE" 2m
    create_linked a
    start_run "$AWAIT_GO; exit 4"
    ended=$RUN
    mkdir "$SB/runs/other"
    RUN=$SB/runs/other fill_state
    RUN=$ended
    : >"$REMOTE/go"
    assert_end exited 4
    assert_eq "$(count_told ended)" '0 0 1'
    remount_sbxfs
    assert_file "$RUN/exit" 4
    rm "$STATE/filler"
    wait_until is_told_once
}

test_an_end_is_told_when_its_run_was_removed_to_make_room() {
    small_disk "$STATE" 2m
    create_linked a
    start_run "$AWAIT_GO"
    fill_state
    : >"$REMOTE/go"
    assert_end exited 0
    rmdir "$RUN"
    rm "$STATE/filler"
    wait_for_text "$SB/journal/events" run.ended
    assert_eq "$(grep -c run.ended "$SB/journal/events")" 1
}

test_an_exit_that_cannot_be_recorded_is_not_shown() {
    small_disk "$STATE" 2m
    create_linked a
    start_run 'sleep 60'
    records=$STATE/records/command/a/runs
    mount --bind -o ro "$records" "$records"
    assert_fails 'waits until that can be recorded' sbxfs ctl "$RUN/ctl/kill" kill
    assert_file "$RUN/exit" ''
    assert_eq "$(count_told ended)" '0 0 0'
    umount "$records"
    assert_end killed 137
    assert is_told_once
}

test_a_prune_elsewhere_leaves_the_true_exit() {
    create_checked a
    start_ready "echo ready; $AWAIT_GO; exit 3"
    whole=${RUN##*/}
    start_ready "echo ready; $AWAIT_GO; echo more; exit 4"
    cut=${RUN##*/}
    unmount_sbxfs

    use_mount second
    create_linked a
    : >"$REMOTE/go"
    wait_for "$SB/runs/$whole/exit" 3
    wait_for "$SB/runs/$cut/exit" 4
    ctl "$SB/ctl/kill" kill
    ctl "$MNT/ctl/prune" ''
    refute test -e "$SB/runs/$cut"
    draft_run "$whole" # another run under the old name must not be taken for it, or be killed
    echo 'sleep 60' >"$RUN/cmd"
    ctl "$RUN/ctl/start" start
    successor=$RUN

    use_mount first
    mount_sbxfs
    RUN=$MNT/command/a/runs/$cut
    assert_end exited 4 'another mount pruned it before the last 5 bytes'
    remount_sbxfs
    assert_errno EIO cat "$RUN/follow"
    assert_contains "$SAID" ready
    wait_for "$MNT/command/a/runs/$whole/status" running
    assert grep -q '"exit":3' "$MNT/command/a/journal/runs/$whole~1/events"
    assert_file "$successor/status" running
}

test_a_long_prune_removes_every_run() {
    create_checked a
    for n in $(seq 80); do echo true >"$SB/ctl/run"; done
    assert_file "$SB/wait" 0
    ctl "$SB/ctl/kill" kill
    assert_eq "$(jq -c '.runs | [.total, .running]' "$SB/info")" '[80,[]]'
    assert_eq "$(sbxfs ctl "$MNT/ctl/prune" | grep -c '^deleted')" 80
    assert_eq "$(ls "$SB/runs")" ''
    refute ls "$REMOTE".guest/sbxfs-runs/*-*-* 2>/dev/null
}

test_a_filter_gets_its_last_lines_out() {
    create_checked a
    for n in $(seq 15); do
        assert_status 3 sbxfs run "$SB" bash -c 'exec > >(tee log) 2>&1; echo why; exit 3' >out
        assert_file out why
    done
    assert_eq "$(sbxfs run "$SB" bash -c 'exec > >(cat | tr a-z A-Z); seq 50000; echo end' |
        tail -n 1)" END
    assert_eq "$(run 'exec > >(sleep 0.1; cat); echo late' shell=one)" late

    # This one is still at work on its way to its input when the first process ends.
    slow='exec 3< <(echo slow); (while ((n++ < 20000)); do :; done; cat <&3) & while ! read -t 0 -u 3; do :; done'
    assert_eq "$(sbxfs run "$SB" bash -c "$slow")" slow

    # The server keeps the filter alive, and neither holds up the end.
    start_run 'exec bash -c "exec > >(tee log); sleep 600 & echo started"'
    assert_end exited 0
    assert_file "$RUN/journal/stdout" started
    assert_eq "$(json_field "$RUN/info" processes_left)" 2
    start_run 'yes | sleep 600 & exit 5'
    assert_end exited 5
}

assert_said_why() {
    assert_contains "$(cat err)" "$1"
    assert_contains "$(grep ' # ' "$MNT/journal/local/a/output" | tail -n 1)" "$1"
}

test_a_timeout_and_a_ttl_are_named() {
    create local/a
    assert_status 124 sbxfs run --timeout 50ms "$SB" sleep 60 2>err
    assert_said_why 'it reached its timeout of 0.05 s'
    assert_status 124 sbxfs wait "$SB" 2>err
    assert_said_why 'its timeout'
    assert_status 3 sbxfs run "$SB" sh -c 'exit 3' 2>err
    assert_file err ''

    spawn sbxfs run "$SB" sh -c 'echo up; sleep 60' >out 2>err
    wait_for out up
    ctl "$SB/ctl/set" "ttl=$(($(date +%s) - $(date -d "$(jq -r .created_at "$SB/info")" +%s) + 3))"
    assert_status 137 wait $!
    assert_said_why 'its sandbox reached its ttl'
}

test_memory_and_pids_are_named() {
    need_root
    create local/a memory=48M pids=10
    assert_status 137 sbxfs run "$SB" python3 -c 'b"x" * (96 << 20)' 2>err
    assert_said_why 'out of memory: the kernel killed it'
    sbxfs run "$SB" sh -c 'python3 -c "b\"x\" * (96 << 20)"; exit 0' 2>err
    assert_said_why 'the kernel killed a process in the sandbox'
    refute sbxfs run "$SB" sh -c 'for n in $(seq 20); do sleep 60 & done' 2>err
    assert_said_why 'pids limit refused a fork'
}

test_pids_bounds_the_runs_themselves() {
    need_root
    create local/a pids=10
    for n in $(seq 25); do echo 'exec sleep 600' >"$SB/ctl/run"; done
    wait_until not grep -qx new "$SB"/runs/[0-9]*/status
    assert_eq "$(cat "$SB"/runs/[0-9]*/status | sort | uniq -c | xargs)" '15 failed 10 running'
    draft_run more shell=dev
    echo true >"$RUN/cmd"
    assert_errno EDQUOT ctl "$RUN/ctl/start" start
    assert_error "$RUN" 'limit of 10 processes'
    ctl "$SB/ctl/kill" kill
    assert run true
}

test_a_pause_does_not_count_towards_a_timeout() {
    create local/a
    start_run "$AWAIT_GO" timeout=3s
    patient=$RUN
    start_run 'sleep 600' timeout=3s
    ctl "$SB/ctl/pause" pause
    sleep 3.2 # the passing of time is what is tested
    ctl "$SB/ctl/resume" resume
    : >"$SB/workspace/go"
    assert_file "$patient/wait" 0
    assert_end timed-out 137
}

test_the_journal_keeps_a_runs_last_info() {
    create local/a
    start_run "($AWAIT_GO) & exit 3"
    assert_end exited 3
    assert_eq "$(jq -c '[.sandbox, .exit, .processes_left > 0]' "$RUN/journal/info")" '["local/a",3,true]'
    ctl "$SB/ctl/kill" kill
    assert cmp "$RUN/info" "$RUN/journal/info"
}

test_peak_memory_is_that_of_all_processes_together() {
    create local/a
    hold='python3 -c "import time; held = b\"x\" * (40 << 20); open(\"held$n\", \"w\"); time.sleep(600)"'
    run "for n in 1 2 3; do $hold & done
        until [ -e held1 ] && [ -e held2 ] && [ -e held3 ]; do sleep 0.02; done; sleep 2.5"
    assert test "$(jq .peak_memory "$RUN/info")" -gt $((120 << 20))
    # They were left behind, as a server would be, and still count.
    wait_until sh -c 'SBXFS_MOUNT=$0 sbxfs top | grep -Eq "^local/a +running +1/1 .* 1[2-9][0-9]M"' "$MNT"
}

time_of() {
    stat -c %.9Y "$@" | xargs
}

# shellcheck disable=SC2011
test_times_are_those_of_the_events() {
    create local/z
    for id in c a b; do
        draft_run $id
        echo true >"$RUN/cmd"
    done
    create local/a
    assert_eq "$(ls -t "$MNT/local" | xargs)" 'a z'
    assert_eq "$(ls -t "$MNT/local/z/runs" | xargs)" 'b a c'
    ctl "$RUN/ctl/start" start
    assert_end exited 0
    assert_eq "$(find "$RUN/exit" "$RUN/cmd" -newer "$SB")" "$RUN/exit"
    before=$(time_of "$SB" "$RUN" "$RUN/exit" "$RUN/..")
    remount_sbxfs
    assert_eq "$(time_of "$SB" "$RUN" "$RUN/exit" "$RUN/..")" "$before"
}

test_each_refusal_explains_itself() {
    create local/a
    assert_errno EACCES ctl "$SB/status" stopped
    assert_error "$SB" "'status' cannot be written"
    assert test "$SB/error" -nt "$SB"
    assert_errno EPERM ln -s x "$SB/link"
    assert_error "$SB" "'link' cannot be made here"
    assert_errno EPERM chmod 777 "$SB/ctl/kill"
    assert_error "$SB" 'modes and owners'
}
