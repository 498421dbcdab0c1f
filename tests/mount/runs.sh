# Starting runs, and what their files say.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/runs.sh"

test_output_arrives_byte_for_byte() {
    create_checked a
    head -c 20000000 /dev/urandom >"$REMOTE/out"
    head -c 3000000 /dev/urandom >"$REMOTE/err"
    start_run 'cat err >&2 & cat out; wait; exit 3'
    cmp "$RUN/follow" "$REMOTE/out"
    assert_end exited 3
    cmp "$RUN/journal/stdout" "$REMOTE/out"
    cmp "$RUN/journal/stderr" "$REMOTE/err"
}

test_exit_is_the_kernels() {
    create_checked a
    assert_status 255 run 'exit 255'
    assert_status 127 run 'no-such-command' 2>/dev/null
    start_run 'echo "1 = exit 0"; kill -USR1 $$'
    assert_end exited 138
    assert_contains "$(json_field "$RUN/info" signal)" 10
    assert_eq "$(run '-x 2>/dev/null; echo no option')" 'no option'
}

test_info_measures_the_run() {
    create local/a
    run 'echo $$; dd if=/dev/zero of=/dev/null bs=40M count=20 2>/dev/null' >pid
    assert_file pid "$(json_field "$RUN/info" pid)"
    assert [ "$(json_field "$RUN/info" peak_memory)" -gt 40000000 ]
    assert [ "$(json_field "$RUN/info" cpu_system_ms)" -gt 0 ]
    assert_eq "$(json_field "$RUN/info" processes_left)" 0
}

has_used() {
    [ "$(json_field "$RUN/info" "$1")" -gt "$2" ] 2>/dev/null
}

test_info_measures_a_running_run() {
    create local/a
    for where in timeout=1h shell=s; do
        start_run 'dd if=/dev/zero of=/dev/null bs=40M' $where
        wait_until has_used memory 40000000
        wait_until has_used cpu_system_ms 0
        ctl "$RUN/ctl/kill" kill
    done
}

test_arguments_are_not_interpreted() {
    create_checked a
    draft_run words
    printf 'printf\0[%%s]\0a b\0\0$HOME;*\0x\ny\0' >"$RUN/argv"
    ctl "$RUN/ctl/start" start
    assert_end exited 0
    assert_file "$RUN/journal/stdout" "$(printf '[a b][][$HOME;*][x\ny]')"
    assert_errno EALREADY ctl "$RUN/ctl/start" start
}

assert_cannot_start() {
    printf '%s\0' "$1" >"$RUN/argv"
    refute ctl "$RUN/ctl/start" start 2>/dev/null
    assert_end failed failed "$2"
}

test_a_failed_start_says_why() {
    create_checked a
    printf '#!/no/such/shell\n' >"$REMOTE/orphan"
    : >"$REMOTE/plain"
    chmod +x "$REMOTE/orphan"
    draft_run missing
    assert_cannot_start no-such-program "'no-such-program': there is no such program in PATH"
    draft_run orphan
    assert_cannot_start ./orphan 'its interpreter is missing'
    draft_run plain
    assert_cannot_start ./plain "'./plain': Permission denied"
    draft_run nowhere cwd=no/such
    assert_cannot_start true "cannot enter the directory $REMOTE/no/such"
    ctl "$RUN/ctl/kill" kill
    assert_end failed failed 'cannot enter'
}

test_directory_and_environment() {
    export OUTER=helper BOTH=helper
    create_checked a env.BOTH=sandbox env.MINE=sandbox
    mkdir "$REMOTE/a b"
    assert_eq "$(run pwd)" "$REMOTE"
    assert_eq "$(run pwd cwd=/usr)" /usr
    draft_run env 'cwd=a b'
    printf 'MINE=run-secret\nODD=$x "y" =\n' >"$RUN/env"
    echo 'echo "$OUTER $BOTH ${MINE%-*} $ODD $PWD"; cat /proc/$$/cmdline /proc/$PPID/cmdline >&2' \
        >"$RUN/cmd"
    ctl "$RUN/ctl/start" start
    assert_end exited 0
    assert_file "$RUN/journal/stdout" "helper sandbox run \$x \"y\" = $REMOTE/a b"
    refute grep -rs -D skip run-secret "$STATE" "$REMOTE.guest" "$RUN/" "$LOG"
}

test_a_run_starts_clean() {
    create local/a
    assert_eq "$(run 'exec grep -E "^Sig(Blk|Ign)" /proc/self/status' | cut -f2 | sort -u)" \
        0000000000000000
    assert_eq "$(run 'ls /proc/$$/fd; :' | xargs)" '0 1 2'
    assert_eq "$(run 'readlink /proc/$$/fd/0; cat')" /dev/null
    assert_eq "$(run 'cat /proc/$$/oom_score_adj')" 1000
    assert_eq "$(run 'echo reopened >/dev/stderr' 2>&1)" reopened
}

test_the_maximum_profile_limits_runs() {
    create local/a profile=maximum
    assert_eq "$(run 'ulimit -Hn; ulimit -Hf' | xargs)" '1024 2097152'
}

test_another_user() {
    need_root
    create_checked a
    assert_eq "$(run 'id -un; id -G; echo "$USER" >/dev/stdout' user=nobody | xargs)" 'nobody 65534 nobody'
    assert_eq "$(run '#!/bin/sh -e
        id -u; id -g' user=4242:7 | xargs)" '4242 7'
    start_ready 'echo ready; sleep 600' user=nobody
    ctl "$RUN/ctl/kill" kill
    assert_end killed 137
    draft_run stranger user=absent
    echo true >"$RUN/cmd"
    assert_errno EINVAL ctl "$RUN/ctl/start" start
    assert_end failed failed "no user 'absent'"
    draft_run both
    assert_errno EINVAL ctl "$RUN/options" "$(printf 'user=nobody\nshell=dev')"

    create local/b
    own=$(run 'id -u')
    assert_eq "$(run 'id -u' "user=$own:$(run 'id -g')")" "$own"
    draft_run other user=4242
    echo true >"$RUN/cmd"
    assert_errno EOPNOTSUPP ctl "$RUN/ctl/start" start
}

test_arguments_of_over_a_megabyte() {
    create_checked a
    draft_run long
    {
        printf 'printf\0%%s\0'
        for n in $(seq 17); do head -c 65536 /dev/zero | tr '\0' x && printf '\0'; done
    } >"$RUN/argv"
    ctl "$RUN/ctl/start" start
    assert_end exited 0
    assert_eq "$(wc -c <"$RUN/journal/stdout")" $((17 * 65536))
    draft_run longer
    assert_errno E2BIG dd if=/dev/zero "of=$RUN/argv" bs=1M count=3
}

test_a_script_of_a_megabyte() {
    create_checked a
    draft_run long
    awk 'BEGIN { for (i = 0; i < 80000; i++) print "n=$((n + 1))"; print "echo $n; cat" }' \
        >"$RUN/cmd"
    ctl "$RUN/ctl/start" start
    assert_end exited 0
    assert_file "$RUN/journal/stdout" 80000
    refute ls "$REMOTE".guest/sbxfs-runs/script-* 2>/dev/null
}

test_a_failed_clean_up_changes_nothing() {
    create_checked a
    padding=$(head -c 70000 /dev/zero | tr '\0' '#')
    assert_status 5 run "set -- $REMOTE.guest/sbxfs-runs/script-*; rm \$1; mkdir \$1; exit 5 $padding"
    assert ls -d "$REMOTE".guest/sbxfs-runs/script-*/
}

test_timeout() {
    create_checked a
    start_run "$HOLD setsid sleep 60 & sleep 60" timeout=300ms
    assert_end timed-out 137 'timeout of 0.3 s'
    assert_gone
    assert_status 4 run 'exit 4' timeout=1h
}

test_output_limit() {
    create_checked a
    start_run "$HOLD yes" output-limit=100K
    assert_end failed failed output-limit
    yes | head -c 102400 | cmp - "$RUN/journal/stdout"
    assert_gone
    ctl "$RUN/ctl/kill" kill
    assert_end failed failed output-limit
    assert_eq "$(run 'printf 123; printf 45 >&2' output-limit=5 2>&1)" 12345
    start_run 'printf 123; printf 456 >&2' output-limit=5
    assert_end failed failed output-limit
}

test_processes_left_behind_belong_to_the_run() {
    create_checked a
    mkfifo "$REMOTE/go"
    start_run "$HOLD echo first; (read x <go; echo later; exec sleep 60) & exit 2"
    assert_end exited 2
    assert_file "$RUN/journal/stdout" first
    assert_eq "$(json_field "$RUN/info" processes_left)" 1
    echo >"$REMOTE/go"
    wait_for_text "$RUN/journal/stdout" later
    assert_errno EBUSY rmdir "$RUN"
    ctl "$RUN/ctl/kill" kill
    assert_gone
    assert_end exited 2
    rmdir "$RUN"
}

test_the_output_limit_holds_after_the_end() {
    create_checked a
    mkfifo "$REMOTE/go"
    start_run "$HOLD (read x <go; yes) &" output-limit=1K
    assert_end exited 0
    echo >"$REMOTE/go"
    wait_until is_gone
    wait_for_text "$RUN/error" output-limit
    assert_end exited 0
    assert_eq "$(wc -c <"$RUN/journal/stdout")" 1024
}

test_many_at_once() {
    create_checked a
    for n in $(seq 40); do
        ctl "$SB/ctl/run" "seq $n 3000; exit $n"
    done
    for n in $(seq 40); do
        assert_file "$SB/runs/$n/wait" "$n"
        seq "$n" 3000 | cmp - "$SB/runs/$n/journal/stdout"
    done
}

test_out_of_memory_is_named() {
    need_root
    create local/a memory=64M
    send_program unruly
    start_run 'exec ./unruly hog'
    assert_end exited 137 'out of memory'
    start_run 'kill -9 $$'
    assert_end exited 137
    assert_lacks "$(cat "$RUN/info")" 'out of memory'
}

# shells: bash dash

test_as_people_type_it() {
    create local/a
    echo 'echo out; echo err >&2; exit 3' >"$SB/ctl/run"
    assert_file "$SB/wait" 3
    echo 'for word in one two; do
        echo $word
    done' >>"$SB/ctl/run"
    assert_file "$SB/wait" 0
    printf 'echo no newline' >"$SB/ctl/run"
    assert_file "$SB/runs/last/follow" 'no newline'
    assert_eq "$(grep -E '^[12] [|!=]' "$SB/journal/output" | sort | tr '\n' ,)" \
        '1 ! err,1 = exit 3,1 | out,2 = exit 0,2 | one,2 | two,'
    echo 'sleep 60' >"$SB/ctl/run"
    echo kill >"$SB/ctl/kill"
    assert_file "$SB/exit" 137
}

test_live_runs_cost_the_daemon_no_descriptors() {
    create local/a
    for _ in $(seq 80); do
        start_run 'echo out; echo err >&2; exec sleep 1000'
        wait_until grep -q err "$RUN/journal/stderr"
    done
    assert test "$(find "/proc/$(daemon_pid)/fd" -lname "$STATE/*" | wc -l)" -le 110
    ctl "$SB/ctl/kill" kill
    assert_eq "$(grep -c ' | out$' "$SB/journal/output")" 80
    assert_eq "$(grep -c ' = exit 137$' "$SB/journal/output")" 80
}
