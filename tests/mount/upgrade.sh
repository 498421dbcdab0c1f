# What the last release left behind, opened by this one: its state directory and its live helpers.

RELEASE=36abd46

build_release() {
    need git meson ninja
    git -c safe.directory='*' -C "$SOURCE" cat-file -e "$RELEASE^{commit}" 2>/dev/null ||
        skip "this copy of the source lacks the history from which release $RELEASE is built"
    assert "$SOURCE/tests/support/build-release" $RELEASE "$BUILD/release-$RELEASE"
}

# Mounts with that release's daemon, which puts that release's helper into each sandbox.
mount_release() {
    build_release
    path=$PATH
    PATH=$BUILD/release-$RELEASE:$PATH
    mount_sbxfs
    PATH=$path
}

# The chemd5sum of the program that supervises the sandbox, which is the parent of a run's keeper.
# shellcheck disable=SC2016
helper_sum() {
    run 'set -- $(cat /proc/$PPID/stat); md5sum </proc/$4/exe'
}

has_new_helper() {
    [ "$(helper_sum)" = "$(md5sum <"$BUILD/providers/guest/sbxfs-guest")" ]
}

# Leaves a finished run, a checkpoint, a later edit, a variable and the live run $LIVE.
use_release() {
    run 'echo saved >file; echo finished; exit 3' >/dev/null || :
    FINISHED=$RUN
    ctl "$SB/ctl/checkpoint" before
    echo edited >"$SB/workspace/file"
    start_run 'echo early; until [ -e go ]; do sleep 0.05; done; echo late; exit 7'
    LIVE=$RUN
    wait_for "$LIVE/journal/stdout" early
}

assert_whole_and_then_replaced() {
    assert_file "$SB/status" running
    assert_file "$FINISHED/exit" 3
    assert_file "$FINISHED/journal/stdout" finished
    assert_file "$LIVE/status" running
    assert_eq "$(ls "$SB/checkpoints")" before
    assert_file "$SB/checkpoints/before/file" saved
    assert_file "$SB/changes/before" 'M file'
    refute has_new_helper

    # That helper would restore everything when it is asked for one path.
    assert_errno EOPNOTSUPP ctl "$SB/ctl/restore" before other
    assert_error "$SB" 'earlier release and cannot restore a checkpoint safely'
    assert_file "$SB/workspace/file" edited

    : >"$SB/workspace/go"
    assert_file "$LIVE/wait" 7
    assert_file "$LIVE/journal/stdout" "$(printf 'early\nlate')"
    assert ctl "$SB/ctl/restore" before file
    assert has_new_helper
    assert_eq "$(run 'cat file; ls go; echo "$KEPT"')" "$(printf 'saved\ngo\nyes')"
    assert_file "$FINISHED/exit" 3
    assert_file "$LIVE/exit" 7
}

test_local_opens_whole() { # timeout: 600
    mount_release
    create local/box env.KEPT=yes label.team=one
    run 'mkdir /dev/shm/d; echo memory >/dev/shm/d/f; chmod 0 /dev/shm/d; echo tmp >/tmp/f'
    run 'echo home >~/f; echo snapped >in-snapshot'
    ctl "$SB/ctl/snapshot" shot
    use_release
    remount_sbxfs

    assert_whole_and_then_replaced
    assert_eq "$(run 'chmod 700 /dev/shm/d; cat /dev/shm/d/f /tmp/f ~/f' | xargs)" 'memory tmp home'
    assert_eq "$(json_field "$SB/info" team)" one
    refute grep -q '"stopped"' "$SB/journal/events"
    create local/again from=shot
    assert_eq "$(run 'cat in-snapshot')" snapped
}

test_a_remote_sandbox_opens_whole() { # timeout: 600
    mount_release
    create_linked box 0 env.KEPT=yes
    use_release
    kill_daemon
    mount_sbxfs
    assert_whole_and_then_replaced
}

supervisor_pid() {
    json_field "$SB/info" pid
}

is_supervised_by_other_than() {
    [ "$(supervisor_pid)" != "$1" ]
}

test_what_runs_left_behind_delays_the_replacement() { # timeout: 600
    need ipcmk
    mount_release
    create local/idle
    idle=$(supervisor_pid)
    for left in process shell segment; do
        create "local/$left"
        ctl "$SB/ctl/checkpoint" before
        case $left in
        process) run 'setsid sleep 600 >/dev/null 2>&1 &' ;;
        shell) run 'kept=yes' shell=work ;;
        segment) run 'ipcmk -M 4096' >/dev/null ;;
        esac
    done
    remount_sbxfs

    # Nobody has to ask for it.
    SB=$MNT/local/idle
    wait_until is_supervised_by_other_than "$idle"
    assert has_new_helper

    for left in process shell segment; do
        SB=$MNT/local/$left
        assert_errno EOPNOTSUPP ctl "$SB/ctl/restore" before
        case $left in
        process) ctl "$SB/ctl/kill" kill ;;
        shell)
            assert_eq "$(run 'echo "$kept"' shell=work)" yes
            ctl "$SB/shells/work/ctl/kill" kill
            ;;
        segment) assert run 'ipcrm -m "$(ipcs -m | awk "/^0x/ { print \$2 }")"' ;;
        esac
        assert ctl "$SB/ctl/restore" before
    done
}

# Each of these commands connects anew. While SBXFS_GUEST is set, a new helper is the old one again.
test_an_ordinary_users_helper_is_replaced() { # timeout: 600
    need ipcmk
    . "$SOURCE/tests/mount/local-user.sh"
    build_release
    become_user
    cp "$BUILD/release-$RELEASE/sbxfs-guest" old-helper
    export SBXFS_GUEST="$SCRATCH/old-helper"
    user a create
    assert_prints a 'ipcmk -Q >/dev/null; cp /proc/1/exe /dev/shm/old' ''
    unset SBXFS_GUEST
    which='cmp -s /proc/1/exe /dev/shm/old && echo old || echo new'
    assert_prints a "$which; ipcrm --all=msg" old
    assert_prints a "$which; wc -c </dev/shm/old" "new $(wc -c <old-helper)"
}

test_a_container_opens_whole() { # timeout: 600
    ENGINE=docker
    . "$SOURCE/tests/engines/cases.sh"
    start_engine
    mount_release
    create box/old network=none env.KEPT=yes
    run 'echo snapped >in-snapshot'
    ctl "$SB/ctl/snapshot" shot
    use_release
    remount_sbxfs
    assert_whole_and_then_replaced
    create box/again from=shot network=none
    assert_eq "$(run 'cat in-snapshot')" snapped
}

# There the helper also has a WebSocket server, which would start supervisors of its own release.
test_a_hosted_sandbox_opens_whole() { # timeout: 600
    . "$SOURCE/tests/standins/blaxel/lib.sh"
    start_blaxel
    mount_release
    create bl/old env.KEPT=yes
    use_release
    remount_sbxfs
    assert_whole_and_then_replaced
}

test_files_are_copied_while_its_run_lives() { # timeout: 600
    mount_release
    create_linked box
    start_run 'sleep 600'
    remount_sbxfs
    mkdir tree
    head -c 3M /dev/urandom >tree/large
    assert_fails 'earlier release' sbxfs push tree "$SB"
    sbxfs push --force tree "$SB"
    sbxfs pull "$SB" back
    assert diff -r tree back
    assert_fails 'earlier release' sbxfs pull --force --delete "$SB" back
    assert_file "$RUN/status" running
}
