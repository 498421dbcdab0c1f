# Persistent shells. Each check_ function is tried on bash, dash and BusyBox.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/runs.sh"

say() {
    _script=$1
    shift
    run "$_script" "shell=$NAME" "$@"
}

check_state_lasts() {
    say 'mkdir -p "a b"; cd "a b"; export KEPT=1; plain=2; twice() { echo "$1$1"; }'
    assert_eq "$(say 'echo "$PWD $KEPT $plain"; twice x' | xargs)" "$REMOTE/a b 1 2 xx"
    assert_file "$SB/shells/$NAME/cwd" "$REMOTE/a b"
    assert_file "$SB/shells/$NAME/status" idle
    assert grep -qx KEPT "$SB/shells/$NAME/env"
    assert_status 42 say '(exit 42)'
    assert_eq "$(say pwd cwd=/usr)" /usr
    assert_eq "$(say pwd)" /usr
}

check_awkward_commands() {
    say 'kept=yes'
    assert_eq "$(say 'cat; read -r line; echo "[$line]"')" '[]'
    for broken in 'echo "open' "echo 'open" 'echo $(open' 'if true; then' '}'; do
        assert_status 2 say "$broken" 2>/dev/null
        assert [ -s "$RUN/journal/stderr" ]
        assert_eq "$(say '{ printf "%s" "$kept"; }' 2>&1)" yes
    done
    say 'cat <<END' >/dev/null 2>&1
    say 'exec >/dev/null 2>&1 </dev/zero; printf() { :; }; alias command=false export=false; IFS=1'
    say 'unalias -a; unset -f printf; unset IFS; set -x'
    assert_eq "$(say 'echo traced' 2>&1 | sed 's/^++/+/' | xargs)" 'traced + echo traced'
    say 'set +x' 2>/dev/null
    assert_eq "$(say "#$(head -c 200000 /dev/zero | tr '\0' x)
        echo long \$kept")" 'long yes'
}

check_an_end_cannot_be_forged() {
    assert_status 3 say 'for fd in 0 1 2 3 4 5 6 7 8 9; do
        (printf "0000000000000000 0\0\0000000000000000\0" >&$fd); done; sleep 0.1; (exit 3)' \
        >/dev/null 2>&1
}

check_input_and_env_are_the_runs_own() {
    draft_run "$NAME-input" "shell=$NAME" stdin=pipe
    echo "TOKEN=it's-secret" >"$RUN/env"
    echo 'set -x; cat; printenv TOKEN | wc -c; set +x' >"$RUN/cmd"
    ctl "$RUN/ctl/start" start
    echo typed >"$RUN/stdin"
    ctl "$RUN/ctl/eof" ''
    assert_end exited 0
    assert_eq "$(xargs <"$RUN/journal/stdout")" 'typed 12'
    assert_eq "$(say 'echo "[${TOKEN-}]"')" '[]'
    refute grep -rs -D skip s-secret "$STATE" "$REMOTE.guest"
}

check_inherit() {
    say 'cd /usr; export ODD="$(printf "a'\''b\"\$c\\\\ \n\t\001\303\251 export X=1")"; unset HOME'
    start_ready 'echo ready; sleep 60' "shell=$NAME"
    busy=$RUN
    assert_file "$SB/shells/$NAME/status" busy
    assert_eq "$(run 'printf %s "$PWD ${HOME-unset} $ODD"' "inherit=$NAME")" \
        "/usr unset $(printf 'a'\''b"$c\\ \n\t\001\303\251 export X=1')"
    ctl "$busy/ctl/signal" TERM
    assert_file "$busy/wait" 143
    assert_file "$SB/shells/$NAME/status" idle
}

check_exit_fails_the_queue() {
    say 'cd /usr'
    start_run 'read -r line; exit 9' "shell=$NAME" stdin=pipe
    leaving=$RUN
    start_run 'echo never' "shell=$NAME"
    echo >"$leaving/stdin"
    assert_file "$leaving/wait" 9
    assert_end failed failed "shell $NAME died"
    assert_file "$SB/shells/$NAME/status" dead
    assert_eq "$(say pwd)" "$REMOTE"
}

check_each_run_keeps_its_processes() {
    mkfifo "$REMOTE/$NAME.go"
    say "export KEPT=1; ($HOLD read -r x <$NAME.go; echo late; (sleep 60 &)) &"
    first=$RUN
    assert_eq "$(say "echo >$NAME.go; sleep 0.1; echo second; cd /usr")" second
    wait_for "$first/journal/stdout" late
    start_run "(exec 8>$REMOTE/other; flock 8; setsid sleep 60 &); while :; do :; done" \
        "shell=$NAME" timeout=200ms
    assert_end timed-out 137
    assert flock -n "$REMOTE/other" true
    refute is_gone
    assert_eq "$(say 'echo "$PWD $KEPT"')" '/usr 1'
    ctl "$first/ctl/kill" kill
    assert_gone
    assert_file "$first/exit" 0
}

check_errexit() {
    say 'set -e; kept=yes'
    assert_status 1 say 'test -f absent && echo found'
    assert_status 1 say '! true # a comment'
    assert_status 1 say 'cat <<-"END" >/dev/null
	text
	END
        false && true'
    assert_status 1 say "#$(head -c 200000 /dev/zero | tr '\0' x)
        false && true"
    assert_eq "$(say 'true && echo "$kept"; set | grep _sbxfs_status= | grep -v grep || :')" yes
    assert_status 1 say 'true && false; echo not reached'
    assert_file "$RUN/journal/stdout" ''
    assert_file "$SB/shells/$NAME/status" dead
    assert_status 2 say 'echo unfinished &&' 2>/dev/null
    assert_eq "$(say 'true && cat <<END
open' 2>/dev/null)" open
}

check_interpreter_and_merging() {
    say '#!/usr/bin/env sh
        cd /usr'
    assert_eq "$(say '#!/usr/bin/awk -f
        BEGIN { print ENVIRON["PWD"] }')" /usr
    assert_eq "$(say 'echo 1; echo 2 >&2; echo 3' stderr=stdout | xargs)" '1 2 3'
}

check_all() {
    create_checked a "env.SHELL=$1"
    for NAME in state_lasts awkward_commands an_end_cannot_be_forged \
        input_and_env_are_the_runs_own inherit exit_fails_the_queue each_run_keeps_its_processes \
        errexit interpreter_and_merging; do
        echo "checking $NAME"
        "check_$NAME"
    done
    assert_eq "$(say 'readlink /proc/$$/exe')" "$(realpath "$1")"
}

test_bash() {
    check_all /bin/bash
}

test_dash() {
    check_all /bin/dash
}

test_busybox() {
    need busybox
    check_all "$(command -v busybox)"
}

test_bash_stands_in_for_other_shells() {
    create local/a env.SHELL=/usr/sbin/nologin
    NAME=main1
    assert_eq "$(say 'echo "${BASH_VERSION:+bash}"')" bash
}

test_runs_take_turns() {
    create_checked a
    start_run 'read -r order' shell=s stdin=pipe
    gate=$RUN
    for n in 1 2 3; do
        start_run "order=\${order}$n" shell=s
        [ $n != 2 ] || skipped=$RUN
    done
    ctl "$skipped/ctl/kill" kill
    assert_file "$skipped/exit" 137
    assert_eq "$(run 'echo meanwhile' shell=other)" meanwhile
    echo 0 >"$gate/stdin"
    assert_eq "$(run 'echo $order' shell=s)" 013
}

test_killing_what_was_left_spares_the_shell() {
    create_checked a
    NAME=s
    say "kept=yes; ($HOLD unruly hop) >/dev/null; ($HOLD sleep 60 &)"
    ctl "$SB/ctl/kill" kill
    assert_gone
    assert_eq "$(say 'echo $kept')" yes
}

test_kill_shell() {
    create_checked a
    NAME=s
    say "cd /usr; (cd $REMOTE; $HOLD setsid sleep 60 &)"
    start_ready 'echo ready; sleep 60' shell=s
    current=$RUN
    start_run 'echo never' shell=s
    ctl "$SB/shells/s/ctl/kill" kill
    assert_gone
    assert_file "$current/exit" 137
    assert_end failed failed 'shell s died'
    assert_file "$SB/shells/s/status" dead
    assert_eq "$(say pwd)" "$REMOTE"
    pid=$(say 'trap "" TERM; echo $$')
    ctl "$SB/shells/s/ctl/kill" term 100ms
    refute is_alive "$pid"
}

test_a_trapped_term_gives_the_shells_status() {
    create_checked a
    start_ready 'trap "echo asked" TERM; sh -c "echo ready; exec sleep 60"; (exit 5)' shell=s
    ctl "$RUN/ctl/kill" term 30
    assert_end killed 5
}

test_a_shell_that_kills_its_keeper() {
    create_checked a
    start_run "$HOLD kill -9 \$PPID; sleep 60" shell=s
    assert_end lost lost
    assert_gone
    assert_eq "$(run 'echo again' shell=s)" again
}

assert_refused() {
    why=$1
    shift
    draft_run "r$((refusals += 1))"
    echo true >"$RUN/cmd"
    # The daemon may refuse the options, or the helper the start.
    refute sh -c 'printf "%s\n" "$@" >"$0/options" && echo >"$0/ctl/start"' "$RUN" "$@" 2>/dev/null
    assert_error "$SB" "$why"
}

test_what_a_shell_cannot_do_is_refused() {
    create_checked a
    refusals=0
    assert_refused 'cannot enter the directory' shell=s cwd=nowhere
    assert_refused tty shell=s tty=24x80
    assert_refused 'no shell absent' inherit=absent
    assert_eq "$(run 'echo fine' shell=s)" fine
}
