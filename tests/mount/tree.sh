# The tree itself: what is listed, what stat says, and that looking is safe.

# shells: bash dash

test_the_first_example() {
    mount_sbxfs
    cd "$MNT"
    mkdir local/demo
    mkdir "$SCRATCH/app"
    printf 'test:\n\t@echo testing; sleep 600\n' >"$SCRATCH/app/Makefile"
    cp -r "$SCRATCH/app/." local/demo/workspace/
    echo 'make test' >local/demo/ctl/run
    spawn tail -f local/demo/journal/output >"$SCRATCH/seen"
    wait_for_text "$SCRATCH/seen" '1 | testing'
    echo kill >local/demo/ctl/kill
    assert_file local/demo/exit 137
    wait_for_text "$SCRATCH/seen" '1 = exit 137'
    echo >local/demo/ctl/destroy
    assert_eq "$(ls local)" ''
    assert_contains "$(cat journal/local/demo/output)" '1 $ make test'
}

# shells: sh

test_one_value_files_have_their_true_size() {
    create local/a
    run 'exit 42' || :
    for file in "$SB/status" "$SB/capabilities" "$RUN/exit" "$RUN/status" "$MNT/providers"; do
        assert_eq "$(stat -c %s "$file")" "$(wc -c <"$file")"
        assert_eq "$(tail -c 1 "$file" | od -An -c | tr -d ' ')" '\n'
    done
    assert_eq "$(stat -c %s "$RUN/exit")" 3
}

test_a_value_is_whole_for_a_reader_that_trusts_fstat() {
    create local/a
    mkdir "$SB/runs/x"
    echo 'sleep 600' >"$SB/runs/x/cmd"
    python3 - "$SB/runs/x" <<'END'
import os, sys
fd = os.open(sys.argv[1] + "/status", os.O_RDONLY)
size = os.fstat(fd).st_size
with open(sys.argv[1] + "/ctl/start", "w") as start:
    start.write("start\n")
assert os.read(fd, size) == b"new\n"
assert os.pread(fd, 100, 0) == b"running\n"
END
}

test_crawlers_finish_while_a_run_lives() {
    create local/a
    start_run 'echo needle; sleep 600' stdin=pipe
    ctl "$SB/ctl/checkpoint" one
    wait_for_text "$RUN/journal/stdout" needle
    assert_contains "$(grep -rl needle "$MNT")" "$RUN/cmd"
    assert_contains "$(find "$MNT")" "$RUN/ctl/kill"
    assert du -s "$MNT"
    assert ls -lR "$MNT"
    assert_file "$RUN/status" running
}

test_looking_starts_nothing() {
    create local/a
    ctl "$SB/ctl/stop"
    before=$(json_field "$MNT/stats" connects)
    find "$MNT" -name workspace -prune -o -type f -exec cat {} + >/dev/null
    ls -l "$SB" >/dev/null
    assert_file "$SB/status" stopped
    assert_eq "$(json_field "$MNT/stats" connects)" "$before"
}

test_names_are_checked() {
    create local/a
    long=$(printf 'a%.0s' $(seq 63))
    for name in -x .x 'a b' last main "${long}a" 'é'; do
        assert_errno EINVAL mkdir "$MNT/local/$name"
        assert_error "$MNT/local" "$(printf %.20s "$name")"
        assert_errno EINVAL mkdir "$SB/runs/$name"
        assert_errno EINVAL ctl "$SB/ctl/checkpoint" "'$name'"
    done
    assert_errno EINVAL ctl "$MNT/ctl/create" local/error
    assert mkdir "$SB/runs/$long"
    assert_errno EEXIST ctl "$MNT/ctl/create" local/a
}

test_rmdir_never_destroys() {
    create local/a
    assert_errno EPERM rmdir "$SB"
    assert_error "$MNT/local" ctl/destroy
    assert_file "$SB/status" running
}

test_errors_rise_to_the_top() {
    create local/a
    run true
    assert_file "$MNT/error" ''
    assert_errno EINVAL ctl "$RUN/ctl/signal" NOPE
    for level in "$RUN" "$SB" "$MNT/local" "$MNT"; do
        assert_error "$level" "'NOPE' is not a signal"
    done
    assert_file "$MNT/command/error" ''
}

test_a_blocked_read_can_be_interrupted() {
    create local/a
    start_run 'sleep 600'
    assert_status 124 timeout 0.2 cat "$RUN/wait"
    assert_status 124 timeout 0.2 cat "$RUN/follow"
    assert_file "$RUN/status" running
}

test_a_crash_leaves_no_reader_stuck() {
    create local/a
    start_run 'sleep 600'
    cat "$RUN/wait" 2>said &
    reader=$!
    wait_until sh -c "ls -l /proc/$reader/fd | grep -q wait"
    kill_daemon
    assert_status 1 wait "$reader"
}

test_follow_ends_where_the_run_did() {
    create local/a
    run 'echo mine; (until [ -e go ]; do sleep 0.02; done; echo later) &'
    : >"$SB/workspace/go"
    wait_for_text "$RUN/journal/stdout" later
    assert_file "$RUN/follow" mine
    remount_sbxfs
    assert_file "$RUN/follow" mine
}

test_wait_can_be_polled() {
    create local/a
    start_run 'read -r line; exit 7' stdin=pipe
    python3 - "$RUN" <<'END'
import os, select, sys
fd = os.open(sys.argv[1] + "/wait", os.O_RDONLY)
poller = select.poll()
poller.register(fd, select.POLLIN)
assert poller.poll(0) == []
with open(sys.argv[1] + "/stdin", "w") as stdin:
    stdin.write("go\n")
assert poller.poll(30000) == [(fd, select.POLLIN)]
assert os.read(fd, 10) == b"7\n"
END
}

test_a_reused_name_gets_a_new_journal() {
    create local/a
    run 'echo first'
    ctl "$SB/ctl/destroy"
    create local/a
    assert_file "$SB/journal/output" ''
    assert_contains "$(cat "$MNT/journal/local/a~1/output")" '| first'
    assert_eq "$(ls "$SB/runs")" ''
}

test_events_are_numbered_json() {
    create local/a
    run true
    remount_sbxfs
    run false || :
    python3 - "$SB/journal/events" "$MNT/journal/events" "$RUN/journal/events" <<'END'
import json, sys
for path in sys.argv[1:]:
    events = [json.loads(line) for line in open(path)]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1)), path
    assert [event["exit"] for event in events if event["type"] == "run.ended"][-1] == 1
    assert all(event["sandbox"] == "local/a" for event in events)
END
}

test_inline_journals() {
    mount_sbxfs -o journal=inline
    create local/a
    run 'echo inline'
    refute test -L "$SB/journal"
    assert_file "$RUN/journal/stdout" inline
    assert_eq "$(stat -c %s "$RUN/journal/stdout")" 7
    spawn tail -f -s 0.05 "$SB/journal/output" >seen
    run 'echo later'
    wait_for_text seen '| later'
    assert_errno EACCES ctl "$SB/journal/output" forged
    ctl "$SB/ctl/destroy"
    assert_contains "$(cat "$MNT/journal/local/a/output")" '| inline'
}

as_stranger() {
    setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

check_what_strangers_see() {
    create local/a
    run 'echo private; echo shared > note'
    assert_eq "$(as_stranger cat "$SB/status" "$SB/exit" "$SB/workspace/note" | xargs)" 'running 0 shared'
    for file in "$SB/ctl/kill" "$SB/journal/output" "$MNT/journal/events" "$RUN/follow" "$RUN/cmd" \
        "$RUN/journal/stdout" "$SB/info" "$SB/.transfer"; do
        assert_errno EACCES as_stranger cat "$file"
    done
    for file in "$SB/ctl/destroy" "$SB/ctl/run" "$MNT/ctl/create" "$RUN/stdin"; do
        assert_errno EACCES as_stranger tee "$file" </dev/null
    done
    assert_errno EACCES as_stranger mkdir "$MNT/local/b"
    assert_errno EACCES as_stranger rmdir "$RUN"
}

test_allow_other_keeps_control_closed() {
    need_root
    mount_sbxfs -o allow_other
    check_what_strangers_see
}

test_allow_other_keeps_inline_journals_closed() {
    need_root
    mount_sbxfs -o allow_other,journal=inline
    check_what_strangers_see
}
