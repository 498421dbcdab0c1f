# Standard input, terminals and login shells.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/runs.sh"

printed() {
    tr -d '\r' <"$RUN/journal/stdout"
}

test_input_arrives_byte_for_byte() {
    create_checked a
    head -c 5000000 /dev/urandom >input
    start_run 'cat' stdin=pipe
    cat input >"$RUN/stdin"
    echo more | tee -a input >"$RUN/stdin"
    assert_file "$RUN/status" running
    ctl "$RUN/ctl/eof" ''
    assert_end exited 0
    cmp input "$RUN/journal/stdout"
}

test_input_that_cannot_be_taken_is_an_error() {
    create_checked a
    start_run 'sleep 60'
    assert_errno EINVAL ctl "$RUN/stdin" text
    assert_error "$SB" stdin=pipe
    assert_errno EINVAL ctl "$RUN/ctl/resize" 10 10
    start_ready 'exec <&-; echo ready; sleep 60' stdin=pipe
    assert_errno EPIPE ctl "$RUN/stdin" text
    start_run 'sleep 60' stdin=pipe
    ctl "$RUN/ctl/eof" ''
    assert_errno EPIPE ctl "$RUN/stdin" text
}

test_a_kill_frees_a_blocked_writer() {
    create_checked a
    start_run 'head -c 1 >/dev/null; echo ready; sleep 60' stdin=pipe
    spawn sh -c 'head -c 5000000 /dev/zero 2>/dev/null >"$0"' "$RUN/stdin"
    wait_for_text "$RUN/journal/stdout" ready
    ctl "$RUN/ctl/kill" kill
    refute wait $!
}

test_a_terminal_is_the_runs_own() {
    create local/a
    run 'test -t 0 && test -t 1 && stty size; echo err >&2; echo "$TERM" >/dev/tty' tty=30x100 \
        >/dev/null
    assert_eq "$(printed | xargs)" '30 100 err xterm'
    assert_file "$RUN/journal/stderr" ''
    run 'seq 20000' tty=24x80 | tr -d '\r' >numbers
    seq 20000 | cmp - numbers
}

test_resize() {
    create_checked a
    start_ready 'trap "stty size; exit" WINCH; echo ready; while :; do sleep 0.05; done' tty=24x80
    ctl "$RUN/ctl/resize" 50 132
    assert_end exited 0
    assert_eq "$(printed | xargs)" 'ready 50 132'
}

test_typing() {
    create_checked a
    start_ready 'stty -echo; echo ready; cat; echo " ended"; exec sleep 60' tty=24x80
    printf 'line\nhalf' >"$RUN/stdin"
    ctl "$RUN/ctl/eof" ''
    wait_for_text "$RUN/journal/stdout" ended
    assert_eq "$(printed | xargs)" 'ready line half ended'
    printf '\003' >"$RUN/stdin"
    assert_end exited 130
}

test_signals_reach_the_foreground_job() {
    create_checked a
    start_run 'exec bash --norc -i' tty=24x80
    echo 'sh -c "echo REA\DY; exec sleep 60"' >"$RUN/stdin"
    wait_for_text "$RUN/journal/stdout" READY
    ctl "$RUN/ctl/signal" TERM
    echo 'exit $(($? - 100))' >"$RUN/stdin"
    assert_end exited 43
}

test_login_reads_the_profile() {
    create_checked a env.SHELL=/bin/bash
    echo 'export FROM=profile; greet() { echo hello; }' >"$HOME/.profile"
    assert_eq "$(run 'echo "[${FROM-}]"')" '[]'
    assert_eq "$(run 'greet; echo $FROM' login | xargs)" 'hello profile'
    draft_run argv login
    printf 'printenv\0FROM\0' >"$RUN/argv"
    ctl "$RUN/ctl/start" start
    assert_file "$RUN/follow" profile
}
