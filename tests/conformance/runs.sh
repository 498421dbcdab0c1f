# Starting runs, and how they end.

check_ctl_run() {
    ctl "$SB/ctl/run" 'echo out; echo err >&2; exit 42'
    assert_file "$SB/wait" 42
    assert_file "$SB/exit" 42
    assert_file "$SB/runs/last/journal/stdout" out
    assert_file "$SB/runs/last/journal/stderr" err
}

check_statuses() {
    for status in 0 1 255; do
        start_run "exit $status"
        assert_ended $status exited
    done
    assert_status 127 run no-such-program
    assert_status 138 run 'kill -USR1 $$'
}

check_cannot_start() {
    RUN=$SB/runs/nowhere
    mkdir "$RUN"
    echo true >"$RUN/cmd"
    echo cwd=no/such/folder >"$RUN/options"
    refute ctl "$RUN/ctl/start" start
    assert_ended failed failed
}

check_arguments_and_environment() {
    RUN=$SB/runs/exact
    text="a  'b' \"c\" \$(d) \\ é"
    mkdir "$RUN"
    printf '%s\0' sh -c 'printf "%s|" "$@" "$GIVEN"' sh "$text" '' >"$RUN/argv"
    echo 'GIVEN=two words' >"$RUN/env"
    ctl "$RUN/ctl/start" start
    assert_ended 0 exited
    assert_file "$RUN/journal/stdout" "$text||two words|"
    assert_errno EALREADY ctl "$RUN/ctl/start" start
}

check_standard_input() {
    assert_eq "$(run 'wc -c')" 0
    head -c 300000 /dev/urandom >input
    start_run cat stdin=pipe
    cat input >"$RUN/stdin"
    ctl "$RUN/ctl/eof" ''
    assert_ended 0 exited
    assert cmp input "$RUN/journal/stdout"
}

check_terminal() {
    assert_eq "$(run 'stty size' tty=31x97 | tr -d '\r')" '31 97'
}

check_side_by_side() {
    start_run 'until [ -e go ]; do sleep 0.1; done; rm go'
    waiting=$RUN
    run 'touch go'
    assert_file "$waiting/wait" 0
}

check_shell_keeps_its_state() {
    run 'cd /; export KEPT=yes' shell=lasting
    assert_eq "$(run 'echo "$PWD $KEPT"' shell=lasting)" '/ yes'
}

check_an_attended_run_displaces_no_job() {
    ctl "$SB/ctl/run" 'exit 3'
    sbxfs run "$SB" true
    assert_file "$SB/wait" 3
}

check_stderr_can_join_stdout() {
    assert_eq "$(run 'echo 1; echo 2 >&2; echo 3' stderr=stdout | xargs)" '1 2 3'
}

check_an_interpreter_line_is_honoured() {
    assert_status 1 run '#!/bin/sh -e
        false
        exit 0'
}
