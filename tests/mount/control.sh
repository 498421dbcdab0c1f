# The rules that every control file follows.

# shells: bash dash

test_a_script_of_many_lines_is_one_run() {
    create local/a
    echo 'echo one
echo two
exit 3' >"$SB/ctl/run"
    assert_file "$SB/wait" 3
    assert_eq "$(cd "$SB/runs" && echo *)" '1 last'
    assert_file "$SB/runs/1/journal/stdout" "$(printf 'one\ntwo')"
}

test_the_writer_reads_the_result() {
    mount_sbxfs
    exec 3<>"$MNT/ctl/create"
    echo local/a >&3
    assert_eq "$(cat <&3)" "$MNT/local/a"
    exec 3<>"$MNT/local/a/ctl/run"
    echo 'exit 4' >&3
    assert_eq "$(cat <&3)" 1
    assert_file "$MNT/local/a/wait" 4
    exec 3<>"$MNT/ctl/create"
    refute echo local/b memroy=1G >&3
    assert_eq "$(cat <&3)" "unknown key 'memroy'; the nearest known is 'memory'"
}

test_an_admitted_run_can_be_killed() {
    create local/a
    exec 3>"$SB/ctl/run"
    echo 'touch ran' >&3
    echo kill >"$SB/ctl/kill"
    assert_file "$SB/exit" 137
    exec 3>&-
    run 'test ! -e ran'
}

test_a_child_that_ends_does_not_break_a_kill() {
    create local/a
    for _ in 1 2 3 4 5; do
        echo 'trap "sleep 0.1; exit 1" TERM; echo ready; sleep 600 & wait' >"$SB/ctl/run"
        wait_for_text "$SB/runs/last/journal/stdout" ready
        sleep 0.03 &
        echo term >"$SB/ctl/kill"
        assert_file "$SB/exit" 1
        wait $!
    done
}

# shells: sh

test_reading_gives_usage_and_an_empty_open_does_nothing() {
    create local/a
    for file in "$MNT"/ctl/* "$SB"/ctl/*; do
        assert_eq "$(wc -l <"$file")" 1
        : >"$file"
        : >>"$file"
    done
    assert_file "$SB/ctl/kill" 'kill | term [GRACE]'
    assert_file "$SB/status" running
    assert_eq "$(ls "$SB/runs")" ''
}

test_text_as_people_type_it() {
    mount_sbxfs
    printf '\357\273\277  local/a   LABEL.Team="a b"  TTL=1H30M Auto_Remove=NO \r\n' >>"$MNT/ctl/create"
    SB=$MNT/local/a
    assert_eq "$(json_field "$SB/info" Team)" 'a b'
    printf 'echo a\r\nif true; then\r\n  echo b\r\nfi\r\n' >"$SB/ctl/run"
    assert_file "$SB/wait" 0
    assert_file "$SB/runs/last/journal/stdout" "$(printf 'a\nb')"
    for text in ' KILL ' 1 '' 'Term 500MS'; do
        assert ctl "$SB/ctl/kill" "$text"
    done
}

test_text_with_no_newline_waits_for_its_writer() {
    create local/a
    python3 - "$SB" <<'END'
import os, subprocess, sys
def status():
    return open(sys.argv[1] + "/status").read()
fd = os.open(sys.argv[1] + "/ctl/stop", os.O_WRONLY)
os.write(fd, b"st")
subprocess.run(["true"], pass_fds=[fd])
assert status() == "running\n"
os.write(fd, b"op")
os.close(fd)
assert status() == "stopped\n"
END
}

test_an_open_takes_one_command() {
    create local/a
    exec 3>"$SB/ctl/kill"
    echo kill >&3
    assert_errno EINVAL sh -c 'env echo kill >&3'
    assert_errno EINVAL ctl "$MNT/ctl/create" "$(printf 'local/b\nlocal/c')"
    assert_eq "$(ls "$MNT/local")" a
}

test_wrong_text_names_the_cause_and_the_cure() {
    create local/a
    while IFS='|' read -r file text sentence; do
        assert_errno EINVAL ctl "$MNT/$file" "$text"
        assert_error "$MNT" "$sentence"
    done <<'END'
local/a/ctl/kill|murder|it takes: kill
local/a/ctl/kill|term soon|is not a time such as
local/a/ctl/destroy|now|[destroy
local/a/ctl/set|workspace=/other|fixed at creation
local/a/ctl/forward|70000|from 1 to 65535
ctl/create|demo|write PROVIDER/NAME
ctl/create|lokal/b|the nearest known is 'local'
ctl/create|local/b memory=lots|is not a size such as 512M
ctl/create|local/b network=lan|none|outbound|host
ctl/create|local/b 'label.a=b|quote is never closed
ctl/create|local/b profile=maximum network=host|allows no network
ctl/prune|older=1d|the nearest known is 'older-than'
ctl/destroy||PROVIDER/NAME
END
    refute ctl "$SB/ctl/kil" kill
    assert_error "$SB" "no verb 'kil'; the nearest known is 'kill'"
}

test_a_command_is_at_most_a_mebibyte() {
    create local/a
    head -c 1100000 /dev/zero | tr '\0' '#' >big
    assert_errno E2BIG cp big "$MNT/ctl/create"
    (echo 'touch ran' && cat big) >script
    assert_errno E2BIG cp script "$SB/ctl/run"
    assert_file "$SB/wait" failed
    run 'test ! -e ran'
}

test_a_slow_command_delays_no_other() {
    create local/a
    start_run 'trap "echo heard" TERM; echo ready; while :; do sleep 0.05; done'
    wait_for_text "$RUN/journal/stdout" ready
    ctl "$SB/ctl/kill" term 10m &
    wait_for_text "$RUN/journal/stdout" heard
    ctl "$SB/ctl/kill" kill
    assert wait $!
    assert_file "$SB/exit" 137
}

test_an_interrupted_command_goes_on_and_can_be_rejoined() {
    create local/a
    start_run 'trap "echo heard; read -r line; exit 9" TERM; echo ready; while :; do sleep 0.05; done' stdin=pipe
    wait_for_text "$RUN/journal/stdout" ready
    python3 - "$RUN" <<'END'
import os, signal, sys
run = sys.argv[1]
def give_up(number, frame):
    raise TimeoutError
signal.signal(signal.SIGALRM, give_up)
fd = os.open(run + "/ctl/kill", os.O_WRONLY)
signal.setitimer(signal.ITIMER_REAL, 1)
try:
    os.write(fd, b"term 10m\n")
    sys.exit("the write was not interrupted")
except TimeoutError:
    pass
with open(run + "/stdin", "w") as stdin:
    stdin.write("go\n")
assert os.write(fd, b"term 10m\n") == 9
END
    assert_file "$RUN/exit" 9
    assert_eq "$(grep -c '"verb":"kill"' "$RUN/journal/events")" 1
}

test_drafts_are_read_as_editors_save_them() {
    create local/a
    RUN=$SB/runs/x
    mkdir "$RUN" "$SB/workspace/a b"
    printf '\357\273\277# note\r\n\r\nexport A = "one two" \r\nB=x#y # why\r\nC=it'\''s\r\n' >"$RUN/env"
    printf ' CWD = "a b"\r\n; note\r\nTimeOut=1H\r\n' >"$RUN/options"
    assert_errno EINVAL sh -c "env echo timout=1 >>'$RUN/options'"
    assert_error "$RUN" "line 4: unknown key 'timout'; the nearest known is 'timeout'"
    # shellcheck disable=SC2016
    echo 'echo "$A|$B|$C|${PWD##*/}"' >"$RUN/cmd"
    assert_file "$RUN/env" "$(printf 'A\nB\nC')"
    ctl "$RUN/ctl/start"
    assert_file "$RUN/follow" "one two|x#y|it's|a b"
    assert_errno EALREADY ctl "$RUN/ctl/start"
    assert_errno EPERM tee "$RUN/cmd" </dev/null
}

test_env_values_are_stored_nowhere() {
    create local/a env.TOKEN=hunter2-sandbox
    mkdir "$SB/runs/x"
    echo KEY=hunter2-run >"$SB/runs/x/env"
    # shellcheck disable=SC2016
    echo 'echo "${#TOKEN} ${#KEY}"' >"$SB/runs/x/cmd"
    remount_sbxfs
    assert_errno EINVAL ctl "$SB/runs/x/ctl/start"
    assert_error "$SB" 'write it again'
    echo KEY=hunter2-run >"$SB/runs/x/env"
    ctl "$SB/runs/x/ctl/start"
    assert_file "$SB/runs/x/follow" '15 11'
    refute grep -rs hunter2 "$MNT" "$STATE/records" "$STATE/journal" "$STATE/redo" "$LOG"
}
