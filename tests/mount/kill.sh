# Kills and signals: confirmed, or reported as not.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/runs.sh"

create_forbidding() {
    check_guest
    REMOTE=$SCRATCH/remote
    create command/a "via='forbid $1 sh'" "workspace=$REMOTE" "guest-dir=$REMOTE.guest"
}

kill_the_unruly() {
    for way in 'setsid sh -c "(echo ready; exec sleep 60) &"' "$1 hop" "$1 swarm" "$1 thread"; do
        start_ready "$HOLD trap '' TERM HUP; $way; sleep 60"
        ctl "$RUN/ctl/kill" kill
        assert_file "$RUN/exit" 137
        assert_gone
        assert_end killed 137
    done
}

test_reaches_every_process() {
    create local/a
    send_program unruly
    kill_the_unruly ./unruly
}

test_needs_no_group_kill() {
    create_forbidding group-kills
    kill_the_unruly unruly
    start_ready 'trap "echo caught" INT; sh -c "echo ready; exec sleep 60"; echo $?'
    ctl "$RUN/ctl/signal" INT
    assert_end exited 0
    assert_eq "$(xargs <"$RUN/journal/stdout")" 'ready caught 130'
}

test_needs_no_free_process() {
    need_root
    create local/a pids=20
    start_run "$HOLD (while :; do sleep 60 & done); echo ready; exec sleep 60"
    wait_for_text "$RUN/journal/stdout" ready
    ctl "$RUN/ctl/kill" kill
    assert_end killed 137
    assert_gone
}

test_an_unconfirmed_kill_is_an_error() {
    create_forbidding kills
    mkfifo "$REMOTE/go"
    start_ready 'echo ready; read x <go; exit 6'
    assert_errno ETIMEDOUT ctl "$RUN/ctl/kill" kill
    assert_error "$SB" 'still has processes'
    assert_file "$RUN/exit" ''
    assert_file "$RUN/status" running
    echo >"$REMOTE/go"
    assert_end exited 6
}

test_is_for_one_run_or_for_all() {
    create_checked a
    ctl "$SB/ctl/kill" kill
    assert_status 3 run 'exit 3'
    ended=$RUN
    start_ready "$HOLD echo ready; sleep 60"
    spared=$RUN
    start_ready 'echo ready; sleep 60'
    ctl "$RUN/ctl/kill" 1
    assert_file "$RUN/exit" 137
    assert_file "$spared/status" running
    ctl "$SB/ctl/kill" ''
    assert_file "$spared/exit" 137
    assert_gone
    RUN=$ended
    assert_end exited 3
}

test_is_not_held_up_by_a_flood() {
    create_checked a
    start_ready 'echo ready; head -c 200M /dev/zero >&2; sleep 60'
    ctl "$RUN/ctl/kill" kill
    assert_end killed 137
}

test_a_flood_waits_for_no_reader_that_has_stalled() {
    create_checked a
    start_ready 'echo ready; until [ -e go ]; do sleep 0.05; done; head -c 60M /dev/zero >&2; : >over; sleep 60'
    stall_link
    : >"$REMOTE/go"
    wait_until test -e "$REMOTE/over"
    mend_link
    ctl "$RUN/ctl/kill" kill
    assert_end killed 137
    assert_eq "$(stat -c %s "$RUN/journal/stderr")" $((60 << 20))
}

test_term_gives_time_to_clean_up() {
    create_checked a
    start_ready 'trap "sleep 0.1 && echo cleaned; exit 7" TERM; echo ready; sleep 60 & wait'
    ctl "$RUN/ctl/kill" term 30
    assert_end killed 7
    assert_eq "$(xargs <"$RUN/journal/stdout")" 'ready cleaned'
    start_ready 'echo ready; kill -STOP $$'
    ctl "$RUN/ctl/kill" term 30
    assert_end killed 143
    start_ready "$HOLD trap '' TERM; echo ready; sleep 60"
    ctl "$RUN/ctl/kill" term 100ms
    assert_end killed 137
    assert_gone
}

test_exit_waits_for_the_last_process() {
    create_checked a
    start_ready "$HOLD (trap 'echo asked' TERM; echo ready; while :; do sleep 1; done) & wait"
    spawn ctl "$RUN/ctl/kill" term 50
    wait_for_text "$RUN/journal/stdout" asked
    assert_file "$RUN/exit" ''
    ctl "$RUN/ctl/kill" kill
    assert_end killed 143
    assert_gone
    wait $!
}

test_signals_reach_the_group() {
    create_checked a
    start_ready 'trap "echo outer" USR1; sh -c "trap \"echo inner; exit\" USR1; echo ready
        while :; do sleep 1; done" 2>/dev/null; exit 9'
    ctl "$RUN/ctl/signal" sigusr1
    assert_end exited 9
    assert_eq "$(xargs <"$RUN/journal/stdout")" 'ready inner outer'
    assert_errno ESRCH ctl "$RUN/ctl/signal" INT
    start_ready "$HOLD setsid sh -c 'echo ready; exec sleep 60' &"
    assert_end exited 0
    ctl "$RUN/ctl/signal" 15
    wait_until is_gone
}

test_a_run_that_kills_its_keeper() {
    create_checked a
    start_ready 'echo ready; sleep 60'
    bystander=$RUN
    start_run "$HOLD setsid sleep 60 & echo last words; kill -9 \$PPID; sleep 60"
    assert_end lost lost 'killed by signal 9'
    assert_file "$RUN/journal/stdout" 'last words'
    assert_gone
    assert_file "$bystander/status" running
    assert_status 5 run 'kill -TERM $PPID; kill -HUP $PPID; exit 5'
    assert_status 143 run 'kill 0; sleep 60'
    assert_status 4 run 'kill -STOP $PPID; exit 4'
    start_ready 'kill -STOP $PPID; echo ready; sleep 60'
    ctl "$RUN/ctl/kill" kill
    assert_end killed 137
}

test_a_run_that_kills_everything() {
    create local/a
    outside=$(readlink /proc/self/ns/pid)
    start_run "$HOLD inside=\$(readlink /proc/self/ns/pid) && [ \$inside != '$outside' ] &&
        kill -9 -1; sleep 60"
    assert_end lost lost 'killed by signal 9'
    assert_gone
}

test_stopping_the_sandbox_ends_its_runs() {
    create local/a
    start_ready 'echo ready; sleep 60'
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    assert_end killed 143
}
