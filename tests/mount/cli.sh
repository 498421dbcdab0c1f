# The subcommands that use a mount.
. "$SOURCE/tests/support/runs.sh"
. "$SOURCE/tests/support/terminal.sh"

demo() {
    create local/demo
    export SBXFS_MOUNT="$MNT"
}

# A provider on a socket of ours that nothing listens on.
configure_unreachable() {
    configure '[away]' 'driver = docker' "socket = $SCRATCH/absent.sock"
}

test_help_and_mistakes() {
    assert_contains "$(sbxfs --version)" 'sbxfs 0.'
    for command in $(sbxfs --help | sed -n 's/^  \([a-z]*\) .*/\1/p'); do
        assert_contains "$(sbxfs "$command" --help)" "usage: sbxfs $command"
    done
    assert_eq "$command" doctor
    assert_fails "did you mean 'mount'?" sbxfs mout
    assert_fails 'did you mean --json?' sbxfs ls --jsno
    assert_fails 'did you mean -o allow=VALUE?' sbxfs work --allow example.org
    assert_fails '--state needs a value' sbxfs mount --state
    assert_fails 'no option -x' sbxfs run -ix local/demo true
    assert_fails 'give a command' sbxfs run local/demo --
    assert_status 2 sbxfs ls extra
    assert_status 125 sbxfs wait
    assert_fails 'SBXFS_MOUNT: sbxfs is not mounted at' env SBXFS_MOUNT="$MNT" sbxfs ls
    assert_fails 'No space left' sh -c 'sbxfs --help >/dev/full'
}

test_ctl_prints_results_and_sentences() {
    demo
    assert_contains "$(sbxfs ctl ctl/create local/new 'label.note=two words')" local/new
    assert_contains "$(sbxfs ls)" 'note=two words'
    assert_eq "$(sbxfs ctl local/new/ctl/run 'echo "$((6 * 7))"' '>answer')" 1
    sbxfs wait local/new
    assert_file "$MNT/local/new/workspace/answer" 42

    assert_fails "no verb 'kil' here" sbxfs ctl local/new/ctl/kil
    assert_contains "$SAID" kill
    assert_fails 'term' sbxfs ctl local/new/ctl/kill gently
    assert_fails 'cannot name a sandbox' sbxfs ctl ctl/create local/-x
    assert_fails 'memory' sbxfs ctl ctl/create local/x memroy=1G
    assert_fails 'one line' sbxfs ctl ctl/create "$(printf 'local/a\nlocal/b')"
    assert_fails 'not a control file' sbxfs ctl local/new/workspace/answer lost
    assert_file "$MNT/local/new/workspace/answer" 42
    sbxfs ctl local/new/ctl/destroy
    refute test -e "$MNT/local/new"
}

test_sandboxes_are_found_by_name_or_path() {
    create local/demo
    ln -s "$MNT" link
    mkdir -p "$SB/workspace/local/demo"
    for name in "$SB" "$SB/" link/local/demo ./link/local/../local/demo; do
        assert_eq "$(sbxfs run "$name" echo found)" found
    done
    assert_eq "$(cd "$SB/workspace" && sbxfs run local/demo echo found)" found
    assert_eq "$(cd "$MNT/local" && sbxfs run demo echo found)" found
    assert_eq "$(cd "$SB" && sbxfs run . echo found)" found

    export SBXFS_MOUNT=link
    assert_fails 'there is no sandbox local/absent' sbxfs run local/absent true
    assert_fails "no provider 'lokal'; this mount has" sbxfs run lokal/demo true
    assert_fails 'give PROVIDER/NAME' sbxfs run demo true
    assert_fails 'not in an sbxfs mount' sbxfs run "$HOME" true
}

test_run_keeps_arguments_and_streams_exact() {
    demo
    assert_status 3 sbxfs run local/demo -- sh -c 'printf "[%s]" "$@"; echo bad >&2; exit 3' - '' 'a  b' '$x' -t >out 2>err
    assert_file out '[][a  b][$x][-t]'
    assert_file err bad
    head -c 5000000 /dev/urandom >sent
    sbxfs run -i local/demo cat <sent >got
    assert cmp sent got
    assert_eq "$(echo unread | sbxfs run local/demo cat)" ''
    assert_eq "$(yes | sbxfs run -i local/demo head -n 1)" y
}

test_run_options() {
    demo
    mkdir "$SB/workspace/a #dir"
    assert_contains "$(sbxfs run local/demo -w 'a #dir' -- pwd)" '/a #dir'
    for value in " it's \"odd\" # \\ " "$(printf 'two\nlines')" ''; do
        said=$(MINE=secret sbxfs run -e "V=$value" -e MINE local/demo sh -c 'echo "$V|$MINE"')
        assert_eq "$said" "$value|secret"
    done
    assert_fails 'no such variable' sbxfs run -e NOT_SET_ANYWHERE local/demo true
    before=$(ls "$SB/runs")
    assert_fails 'is not a time' sbxfs run --timeout soon local/demo true
    assert_eq "$(ls "$SB/runs")" "$before"
}

test_statuses() {
    demo
    assert_fails 'nothing has run' sbxfs wait local/demo
    assert_status 124 sbxfs run --timeout 50ms local/demo sleep 60
    assert_status 124 sbxfs wait local/demo/runs/last
    assert_status 139 sbxfs run local/demo sh -c 'kill -SEGV $$'
    assert_fails no-such-program sbxfs run local/demo no-such-program
    assert_status 125 sbxfs run local/demo no-such-program
    start_run 'until [ -e go ]; do sleep 0.02; done; exit 9'
    spawn sbxfs wait "$RUN"
    : >"$SB/workspace/go"
    assert_status 9 wait $!
    assert_fails 'there is no run' sbxfs wait local/demo/runs/absent
    ctl "$SB/ctl/stop" stop
    assert_fails stopped sbxfs run local/demo true
}

test_signals_are_forwarded_and_values_hidden() {
    demo
    spawn sbxfs run -e TOKEN=hush local/demo sh -c '
        trap "echo usr1" USR1; trap "echo term; exit 7" TERM; echo up; while :; do sleep 1 & wait; done' >out
    wait_for out up
    assert_lacks "$(tr '\0' ' ' </proc/$!/cmdline)" hush
    kill -USR1 $!
    wait_for_text out usr1
    kill $!
    assert_status 7 wait $!
    assert_contains "$(cat out)" term
}

test_a_closed_output_ends_the_run() {
    demo
    sbxfs run local/demo sh -c 'while :; do echo y; sleep 0.01; done' | head -n 1
    assert_file "$SB/exit" 141
    sbxfs run local/demo sh -c 'trap "" PIPE; while :; do echo y; sleep 0.01; done' | head -n 1
    assert_file "$SB/exit" 143
    assert_fails 'cannot write standard output' sh -c 'sbxfs run local/demo echo lost >/dev/full'
}

test_run_says_when_it_loses_sight() {
    demo
    spawn sbxfs run local/demo sh -c 'echo up; sleep 60' >out 2>err
    client=$!
    wait_for out up
    kill_daemon
    assert_status 125 wait $client
    assert_contains "$(cat err)" 'the run goes on as'
    mount_sbxfs
    assert_file "$SB/runs/last/status" running

    spawn sbxfs run local/demo sh -c 'echo again; sleep 60' >out
    wait_for out again
    ctl "$SB/ctl/destroy" destroy
    assert_status 137 wait $!
}

test_rm_destroys_only_what_it_made() {
    demo
    assert_status 4 sbxfs run --rm -o 'env.A=b c' local/brief sh -c 'echo "$A"; exit 4' >out
    assert_file out 'b c'
    refute test -e "$MNT/local/brief"

    spawn sbxfs run --rm local/brief sh -c 'echo up; exec sleep 60' >out
    wait_for out up
    kill $!
    assert_status 143 wait $!
    refute test -e "$MNT/local/brief"
    assert_fails memory sbxfs run --rm -o memroy=1G local/brief true

    assert_contains "$(sbxfs run --rm local/demo true 2>&1)" 'will leave it'
    assert_fails 'exists already' sbxfs run --rm -o ttl=1h local/demo true
    assert_file "$SB/status" running
}

test_rm_leaves_a_sandbox_that_another_command_uses() {
    demo
    spawn sbxfs run --rm local/shared sh -c 'echo up; until [ -e second ]; do sleep 0.02; done' >out 2>err
    first=$!
    wait_for out up
    spawn sbxfs run --rm local/shared sh -c ': >second; until [ -e go ]; do sleep 0.02; done; exit 5'
    assert_status 0 wait $first
    assert_contains "$(cat err)" 'so --rm has left it'
    : >"$MNT/local/shared/workspace/go"
    assert_status 5 wait $!
    ctl "$MNT/local/shared/ctl/destroy" if-unused

    sbxfs run --rm local/brief sh -c 'sleep 600 &'
    refute test -e "$MNT/local/brief"
}

test_rm_cleans_up_after_kill_9() {
    demo
    spawn setsid sbxfs run --rm local/brief sh -c 'echo up; sleep 600' >out
    wait_for out up
    env kill -9 -- "-$!"
    wait_until not test -e "$MNT/local/brief"
}

test_a_look_does_not_displace_a_job() {
    demo
    ctl "$SB/ctl/run" 'exit 3'
    sbxfs run local/demo true
    echo true | sbxfs shell --record local/demo
    assert_status 3 sbxfs wait local/demo
    remount_sbxfs
    assert_file "$SB/exit" 3
}

test_rm_cleans_up_an_interrupted_create() {
    mount_sbxfs
    spawn sbxfs run --rm -o "via=sh -c 'until [ -e $SCRATCH/go ]; do sleep 0.02; done; exec sh'" \
        -o "workspace=$SCRATCH/remote" -o "guest-dir=$SCRATCH/guest" "$MNT/command/slow" touch ran
    wait_for "$MNT/command/slow/status" creating
    kill $!
    : >go
    assert_status 143 wait $!
    refute test -e "$MNT/command/slow"
    refute test -e remote/ran
}

test_ls() {
    demo
    create local/n10 label.team=red
    create local/n9
    ctl "$SB/ctl/stop" stop
    assert_eq "$(sbxfs ls | awk '{ printf "%s %s %s,", $1, $2, $5 }')" \
        'SANDBOX STATUS LABELS,local/demo running -,local/n9 stopped -,local/n10 running team=red,'
    assert_eq "$(sbxfs ls --json | jq -r '.[2].labels.team')" red
}

test_an_unreachable_provider_fails_ls_and_doctor() {
    configure_unreachable
    demo
    assert_fails 'away may have sandboxes that are not listed' sbxfs ls
    assert_contains "$SAID" local/demo
    assert_fails 'FAIL  away/' sbxfs doctor
    assert_contains "$SAID" absent.sock
    assert_contains "$SAID" 'ok    local/'
}

test_doctor_passes_a_healthy_mount() {
    demo
    said=$(sbxfs doctor)
    for part in FUSE 'user namespaces' bubblewrap mount local/ command/; do
        assert_contains "$said" "ok    $part"
    done
}

# Terminals

test_shell_in_a_terminal() {
    demo
    open_terminal sbxfs shell local/demo
    type_line 'stty size'
    wait_until screen_has '30 90'
    in_tmux resize-window -x 100 -y 40
    type_line 'until [ "$(stty size)" = "40 100" ]; do sleep 0.02; done; sh -c "echo re\sized; exec sleep 60"'
    wait_until screen_has '^resized'
    in_tmux send-keys C-c
    wait_until screen_has '\^C'
    type_line 'echo "got $?"; exit 6'
    wait_until screen_has 'restored 6'
    assert screen_has 'got 130'
}

test_the_terminal_is_restored_after_a_signal() {
    demo
    open_terminal sbxfs shell local/demo
    type_line 'echo "$((6 * 7))"'
    wait_until screen_has 42
    kill "$(cat client)"
    wait_until screen_has 'restored 129'
}

test_the_terminal_is_restored_when_the_daemon_dies() {
    demo
    open_terminal sbxfs run -it local/demo sh -c 'tty; cat'
    wait_until screen_has /dev/pts
    kill_daemon
    wait_until screen_has 'restored 125'
}

test_shell_reads_a_pipe() {
    demo
    assert_eq "$(echo 'echo "$((6 * 7))"' | sbxfs shell local/demo)" 42
}

# The secret is typed in two halves, so that the whole of it is only ever output.
type_secret() {
    type_line 'echo hu"nt"er2'
    wait_until screen_has '^hunter2'
}

# Files that are open but have no name count too.
secret_is_stored() {
    for holder in "$(daemon_pid)" "$SUPERVISOR"; do
        find "/proc/$holder/fd" -lname "$SCRATCH/* (deleted)" -exec grep -l 'hunter2\|hu"nt' {} +
    done 2>/dev/null | grep -q . || secret_has_a_name
}

secret_has_a_name() {
    grep -rqs -D skip 'hunter2\|hu"nt' "$STATE" "$REMOTE.guest" "$HOME"
}

linked_demo() {
    create_checked a env.SHELL=/bin/bash
    SUPERVISOR=$(supervisor_pid)
}

count_commands() {
    find "$SB/runs" -maxdepth 1 -name 'run-*' | wc -l
}

has_no_session() {
    [ "$(count_commands)" = 0 ]
}

assert_nothing_kept() {
    wait_until has_no_session
    wait_until not secret_is_stored
}

test_a_shell_keeps_nothing_and_spares_its_servers() {
    linked_demo
    open_terminal sbxfs shell "$SB"
    type_secret
    assert secret_is_stored
    refute secret_has_a_name
    type_line "($HOLD trap '' HUP; until [ -e go ]; do sleep 0.02; done; echo hunter2; : >said; sleep 600) &"
    wait_until not is_gone
    type_line 'exit 6'
    wait_until screen_has 'restored 6'
    wait_until not secret_is_stored
    : >"$REMOTE/go"
    wait_until test -e "$REMOTE/said"
    remount_sbxfs
    (run true)
    refute is_gone
    refute secret_is_stored
    ctl "$SB/ctl/kill" kill
    assert_nothing_kept
}

# usage: lose_session HOW...; a job is in the foreground, so a signal would not reach the shell
lose_session() {
    open_terminal sbxfs shell "$SB"
    type_secret
    type_line "sh -c '$HOLD exec sleep 600'"
    wait_until not is_gone
    "$@"
    assert_nothing_kept
    assert_gone
}

kill_client() {
    kill -9 "$(cat client)"
}

crash_daemon() {
    kill_daemon
    refute secret_has_a_name
    mount_sbxfs
}

test_a_shell_keeps_nothing_when_its_terminal_closes() {
    linked_demo
    lose_session in_tmux kill-session
}

test_a_shell_keeps_nothing_when_its_client_is_killed() {
    linked_demo
    lose_session kill_client
}

test_a_shell_keeps_nothing_when_the_daemon_dies() {
    linked_demo
    lose_session crash_daemon
}

test_a_shell_that_ended_before_a_crash_is_removed() {
    linked_demo
    draft_run held transient
    echo 'echo hunt"er2"' >"$RUN/cmd"
    exec 3<"$RUN/follow"
    ctl "$RUN/ctl/start" start
    assert_eq "$(cat <&3)" hunter2
    ctl "$RUN/ctl/kill" kill
    kill_daemon
    exec 3<&-
    mount_sbxfs
    refute test -e "$RUN"
    (run true)
    assert_nothing_kept
}

test_a_shell_is_recorded_only_when_asked() {
    linked_demo
    assert_eq "$(echo 'echo hunter2' | sbxfs shell "$SB")" hunter2
    assert_eq "$(echo 'hunter2' | sbxfs run -it "$SB" head -n 1 | tr -d '\r' | tail -n 1)" hunter2
    assert_nothing_kept
    echo 'echo hunter2' | sbxfs shell --record "$SB"
    assert grep -q '| hunter2' "$SB/journal/output"
    draft_run unread transient
    echo true >"$RUN/cmd"
    assert_errno EINVAL ctl "$RUN/ctl/start" start
}

test_another_mount_sees_no_shell_and_keeps_its_job() {
    linked_demo
    ctl "$SB/ctl/run" 'exit 3'
    sbxfs run "$SB" true
    open_terminal sbxfs shell "$SB"
    type_secret
    use_mount second
    create_linked a
    wait_until test -e "$SB/runs/1"
    assert_file "$SB/wait" 3
    (run true)
    assert_eq "$(count_commands)" 1
    refute secret_has_a_name
    type_line 'exit 6'
    wait_until screen_has 'restored 6'
}

top_shows() {
    sbxfs top | grep -Eq "$1"
}

test_top() {
    demo
    run 'printf "\033[31mred\033[0m\n"'
    create local/work
    start_run 'exec python3 -c "
import time
held = b\"x\" * (64 << 20)
print(\"\033[1mworking\033[0m\", flush=True)
while True: sum(range(100000)); time.sleep(0.005)"'
    wait_until top_shows '^local/work +running +1/1 +[1-9][0-9]*% +(6[4-9]|[7-9][0-9])M +.* \| working$'
    assert_eq "$(sbxfs top | awk 'NR > 2 { printf "%s %s,", $1, $3 }')" 'local/work 1/1,local/demo 0/1,'

    open_terminal sbxfs top -d 100ms
    wait_until screen_has 'live runs: 1'
    ctl "$SB/ctl/kill" kill
    wait_until screen_has 'exit 137'
    in_tmux send-keys q
    wait_until screen_has 'restored 0'
    refute screen_has SANDBOX
}
