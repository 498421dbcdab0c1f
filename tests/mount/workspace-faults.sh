# A write that is lost is an error, and no fault makes a caller hang.
. "$SOURCE/tests/support/workspace.sh"

SMALL_DISK='mount -t tmpfs -o size=256k tmpfs $REMOTE'

test_a_full_disk_fails_close_and_fsync() {
    not_on_fork 'it needs a small disk'
    open_confined "$SMALL_DISK"
    py "$W/f" <<'END'
for finish in os.close, os.fsync:
    fd = os.open(sys.argv[1], os.O_CREAT | os.O_TRUNC | os.O_WRONLY)
    os.write(fd, bytes(300 << 10))
    fails(errno.ENOSPC, finish, fd)
fails(errno.ENOSPC, os.write, fd, b'x')
END
    assert_error "$SB" 'a change to f did not reach the sandbox: No space left'
    assert_eq "$(wc -c <"$W/f")" "$(run 'wc -c <f')"
}

test_a_run_does_not_start_without_a_write_that_returned() {
    not_on_fork 'it needs a small disk'
    open_confined "$SMALL_DISK"
    py "$W/f" "$SB" <<'END'
fd = os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY)
os.write(fd, bytes(300 << 10))
while 'did not reach' not in open(sys.argv[2] + '/error').read():
    os.sched_yield()
fails(errno.ENOSPC, os.write, fd, b'more')
run = os.open(sys.argv[2] + '/ctl/run', os.O_WRONLY)
os.write(run, b'true\n')
os.close(run)
assert open(sys.argv[2] + '/wait').read() == 'failed\n'
END
    assert_status 0 run true
}

test_a_dead_link_fails_close() {
    mount_sbxfs -o timeout=500ms
    open_workspace
    py "$W/f" "$SCRATCH/link.cut" <<'END'
fd = os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY)
open(sys.argv[2], 'w')
while True:
    try:
        os.write(fd, b'x')
        os.close(os.dup(fd))
    except OSError as error:
        assert error.errno in (errno.ETIMEDOUT, errno.EHOSTUNREACH), error
        break
END
    assert_error "$SB" 'a change to f did not reach the sandbox'
    refute ls "$W"
    assert stat "$W" >/dev/null
    mend_link
    wait_until ls "$W/f"
}

test_open_files_outlast_the_worker_where_that_is_safe() {
    open_workspace
    head -c 1M /dev/urandom | tee "$REMOTE/kept" "$REMOTE/replaced" >large
    share_files
    exec 3<"$W/kept" 4<"$W/replaced" 5>"$W/written" 6>"$W/locked"
    echo before >&5
    flock 6
    run true
    kill_worker
    run 'cp replaced draft; mv draft replaced'

    assert cmp large - <&3
    assert_errno ESTALE cat <&4
    echo after >&5
    assert_eq "$(run 'xargs <written')" 'before after'
    assert_fails 'Input/output error' sh -c 'env echo lost >&6'
    assert_error "$SB" 'a lock on a file was lost'
}

test_a_stalled_worker_hangs_nobody() {
    mount_sbxfs -o timeout=2s
    open_workspace
    echo cached >"$W/f"
    worker=$(worker_pid)
    kill -STOP "$worker"
    assert_file "$W/f" cached
    assert_status 124 timeout 0.1 mkdir "$W/interrupted"
    assert_errno ETIMEDOUT mkdir "$W/late"
    assert_error "$SB" 'gave no answer for 2 s'
    mkdir "$W/served"
    kill -CONT "$worker"
    wait_until not is_alive "$worker"
    assert_eq "$(cd "$REMOTE" && echo *)" 'f served'
}

test_an_interrupted_change_shows_once_it_is_made() {
    open_workspace
    mkdir "$W/old"
    share_files
    assert test -d "$W/old"
    refute test -e "$W/new"
    worker=$(worker_pid)
    kill -STOP "$worker"
    assert_status 124 timeout 0.1 mv -T "$W/old" "$W/new"
    kill -CONT "$worker"
    run true
    assert_eq "$(ls "$W")" new
    refute test -e "$W/old"
}

test_a_destroyed_sandboxs_files_say_so() {
    not_on_fork 'a destroy cannot remove a mount point'
    open_workspace
    head -c 1M /dev/zero >"$REMOTE/f"
    exec 3<"$W/f"
    cd "$W"
    ctl "$SB/ctl/destroy" destroy
    assert_errno ENODEV cat <&3
    assert_errno ENODEV touch new
}

test_lazy_writes_wait_for_nothing_and_a_run_waits_for_them() {
    mount_sbxfs -o sync=lazy
    open_workspace 20
    make_folders tree 3
    ln -s d1/f1 tree/link
    tar -cf tree.tar tree
    ls "$W"
    assert_waits 3 tar -xf tree.tar -C "$W"
    : >"$W/new"
    assert_status 0 run "diff -r tree $SCRATCH/tree"
    number=$(stat -c %i "$W/new")
    echo last >"$W/last"
    remount_sbxfs
    assert_file "$REMOTE/last" last
    assert_eq "$(stat -c %i "$W/new")" "$number"
}

test_a_lost_lazy_write_fails_fsync_a_run_or_unmount() {
    not_on_fork 'it needs a small disk'
    mount_sbxfs -o sync=lazy
    open_confined "$SMALL_DISK"
    : >"$W/other"
    head -c 1M /dev/zero >"$W/f" 2>/dev/null || :
    assert_errno ENOSPC sync "$W/other"
    assert sync "$W/other"

    head -c 1M /dev/zero >"$W/f" 2>/dev/null || :
    ctl "$SB/ctl/run" true
    assert_file "$SB/wait" failed
    assert_error "$SB" 'No space left'

    head -c 1M /dev/zero >"$W/f" 2>/dev/null || :
    assert_fails 'No space left' sbxfs unmount "$MNT"
}

test_lazy_writes_that_a_crash_lost_are_reported_by_the_next_mount() {
    mount_sbxfs -o sync=lazy
    open_workspace 0
    echo delivered >"$W/delivered"
    sync "$W/delivered"
    kill_daemon
    mount_sbxfs -o sync=lazy
    assert run true

    ls "$W" >/dev/null
    mute_daemon
    echo lost >"$W/lost"
    kill_daemon
    # It is remembered until something has failed for it, whatever the later mounts' mode.
    mount_sbxfs
    kill_daemon
    mend_link
    mount_sbxfs
    assert_error "$SB" 'may be missing or incomplete'
    assert grep -q sandbox.writes_lost "$SB/journal/events"
    ctl "$SB/ctl/run" 'touch ran'
    assert_file "$SB/wait" failed
    refute test -e "$REMOTE/ran"
    remount_sbxfs
    assert run true
}

append_line() {
    sh -c '/bin/echo "$1" >&7' sh "$1"
}

test_a_write_to_a_sandbox_that_is_down_is_refused() {
    for sync in close lazy; do
        mount_sbxfs -o sync=$sync
        create "local/$sync"
        exec 7>>"$SB/workspace/log"
        for verbs in pause:resume stop:start; do
            append_line "before-${verbs%:*}"
            ctl "$SB/ctl/${verbs%:*}"
            assert_errno EHOSTDOWN append_line lost
            assert_errno EHOSTDOWN mkdir "$SB/workspace/lost"
            ctl "$SB/ctl/${verbs#*:}"
        done
        append_line after
        exec 7>&-
        assert_eq "$(run 'ls; cat log' | xargs)" 'log before-pause before-stop after'
        unmount_sbxfs
    done
}

test_no_write_is_lost_while_a_sandbox_is_being_paused() {
    need python3
    create local/box
    python3 -c '
import os, sys
log, written = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT), 0
try:
    while True:
        written += os.write(log, b"x")
except OSError:
    print(written)' "$SB/workspace/log" >written &
    wait_until test -s "$SB/workspace/log"
    assert ctl "$SB/ctl/pause"
    wait $!
    ctl "$SB/ctl/resume"
    assert_eq "$(run 'wc -c <log')" "$(cat written)"
}
