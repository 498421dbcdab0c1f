# At the limits of the machine. Each is lowered for the case's own processes alone.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/local.sh"

# RLIMIT_NPROC counts by user, so each case has one of its own.
become_own_user() {
    need_root
    USER_ID=$((100000 + $$))
    cp "$BUILD/tests/unmounted" .
    chown $USER_ID "$HOME"
    STATE=$HOME/state
}

as_user() {
    setpriv --reuid "$USER_ID" --regid "$USER_ID" --clear-groups "$@"
}

# usage: write_limited KIND MOST; then `./limited COMMAND...` has that limit on namespaces or inotify
write_limited() {
    cat >limited <<END
#!/bin/sh
exec unshare -Ur sh -ec 'echo $2 >/proc/sys/user/max_$1
    exec unshare --map-user=1000 --map-group=1000 "\$@"' - "\$@"
END
    chmod +x limited
}

test_descriptors() {
    start_daemon_through prlimit --nofile=64:200
    mount_sbxfs
    count=0
    while ctl "$MNT/ctl/create" "local/s$((count + 1))" 2>/dev/null; do
        SB=$MNT/local/s$((count += 1))
        start_run 'until [ -e go ]; do sleep 0.2; done; echo out; echo err >&2; sleep 600'
    done
    assert test $count -gt 10
    assert_refused EDQUOT 'of its 200 descriptors'

    for sandbox in "$MNT"/local/*; do : >"$sandbox/workspace/go"; done
    for sandbox in "$MNT"/local/*; do
        wait_for "$sandbox/runs/last/journal/stdout" out
        wait_for "$sandbox/runs/last/journal/stderr" err
    done
    remount_sbxfs
    for sandbox in "$MNT"/local/*; do
        ctl "$sandbox/ctl/kill" kill
        assert_file "$sandbox/exit" 137
        ctl "$sandbox/ctl/destroy" destroy
    done
    create local/again
}

test_processes() {
    become_own_user
    export ASAN_OPTIONS="$ASAN_OPTIONS:detect_leaks=0" # that takes a process too
    most=5                                             # the threads of libuv's pool, and the first
    until as_user prlimit --nproc=$most ./unmounted "$STATE" a create 2>said; do
        assert_contains "$(cat said)" 'Disk quota exceeded: '
        assert_contains "$(cat said)" 'no more processes are allowed'
        refute test -e "$STATE/local/local/a"
        refute test -e "$STATE/records/local/a"
        # Those that were orphaned count until they are reaped.
        wait_until not pgrep -U $USER_ID
        assert test $((most += 1)) -lt 20
    done
    as_user ./unmounted "$STATE" a destroy
    assert test $most -gt 6
}

test_namespaces() {
    become_own_user
    write_limited net_namespaces 0
    assert_fails 'Disk quota exceeded: ' as_user ./limited ./unmounted "$STATE" a create
    assert_contains "$SAID" 'no more namespaces are allowed'
    refute test -e "$STATE/local/local/a"
}

test_a_workspace_stays_true_without_inotify() {
    write_limited inotify_instances 0
    create command/a "via='$SCRATCH/limited sh'" "workspace=$SCRATCH/work" "guest-dir=$SCRATCH/guest"
    echo old >"$SB/workspace/file"
    assert_eq "$(ls "$SB/workspace")" file
    run 'echo newer >file; touch more'
    assert_file "$SB/workspace/file" newer
    assert_eq "$(cd "$SB/workspace" && echo *)" 'file more'
    rm work/more
    wait_until not test -e "$SB/workspace/more"
}
