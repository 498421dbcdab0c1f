# A kill that has returned has left nothing alive.

STUBBORN='trap "" TERM HUP INT
echo $$ >pids
sleep 600 & echo $! >>pids
setsid sh -c "sleep 600 & echo \$! >>pids"
(sh -c "sleep 600 & echo \$! >>pids" &)
until [ "$(wc -l <pids)" -eq 4 ]; do sleep 0.1; done
echo ready'

survivors() {
    run 'for pid in $(cat pids); do ! kill -0 $pid 2>/dev/null || echo $pid; done' | wc -l
}

check_whole_tree() {
    start_ready "$STUBBORN; wait"
    ctl "$SB/ctl/kill" kill
    assert_file "$RUN/exit" 137
    assert_file "$RUN/status" killed
    assert_eq "$(survivors)" 0
}

check_left_behind() {
    run "$STUBBORN"
    ended=$RUN
    assert_eq "$(survivors)" 3
    ctl "$ended/ctl/kill" kill
    assert_eq "$(survivors)" 0
    assert_file "$ended/exit" 0
}

check_only_that_run() {
    start_ready 'echo ready; sleep 600'
    spared=$RUN
    start_ready 'echo ready; sleep 600'
    ctl "$RUN/ctl/kill" kill
    assert_file "$RUN/exit" 137
    assert_file "$spared/status" running
}

check_term_then_kill() {
    start_ready 'trap "exit 5" TERM; echo ready; while :; do sleep 0.1; done'
    ctl "$RUN/ctl/kill" term 60
    assert_file "$RUN/exit" 5
    start_ready "$STUBBORN; wait"
    ctl "$RUN/ctl/kill" term 200ms
    assert_file "$RUN/exit" 137
    assert_eq "$(survivors)" 0
}

check_signal() {
    start_ready 'trap "exit 6" INT; echo ready; while :; do sleep 0.1; done'
    ctl "$RUN/ctl/signal" SIGINT
    assert_file "$RUN/wait" 6
}

check_timeout() {
    start_run 'sleep 600' timeout=300ms
    assert grep -qxE '137|143' "$RUN/wait"
    assert_file "$RUN/status" timed-out
}

check_during_a_flood() {
    start_ready 'echo ready; while :; do seq 2000; done >&2' output-limit=1G
    ctl "$SB/ctl/kill" kill
    assert_file "$RUN/exit" 137
}
