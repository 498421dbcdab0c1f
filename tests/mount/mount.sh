# sbxfs mount and unmount.

is_mounted() {
    findmnt -rn -t fuse.sbxfs -M "$1" >/dev/null
}

clear_mount() {
    ! is_mounted "$1" || sbxfs unmount --force "$1"
}

mount_detached() {
    defer clear_mount "$MNT"
    sbxfs mount --config "$CONFIG" --state "$STATE" "$@" "$MNT"
}

watchdog_of() {
    pgrep -P "$1" -x sbxfs-watchdog
}

# usage: with_own_dev MODE COMMAND...   /dev/fuse has that mode, or is missing for `none`
with_own_dev() {
    mkdir -p dev
    unshare -m --propagation private sh -ec '
        umount -alci -t fuse.sbxfs || : # this namespace has copies of other cases
        mount -t tmpfs -o mode=755 dev dev
        mknod -m 666 dev/null c 1 3
        [ "$0" = none ] || mknod -m "$0" dev/fuse c 10 229
        mount --move dev /dev
        exec "$@"' "$@"
}

test_detaches_with_the_default_directories() {
    MNT="$SCRATCH/not yet/m\\nt"
    defer clear_mount "$MNT"
    mkdir -p "$XDG_CONFIG_HOME/sbxfs"
    printf '[mine]\ndriver = local\n' >"$XDG_CONFIG_HOME/sbxfs/config.ini"
    # The substitution ends only if the daemon keeps none of these descriptors.
    said=$(sbxfs mount --config "$XDG_CONFIG_HOME/sbxfs/config.ini" 'not yet/m\nt/' 2>&1 7>&1)
    assert_eq "$said" ''
    assert test -d "$MNT/mine"
    assert_eq "$(stat -c %a "$XDG_STATE_HOME/sbxfs")" 700
    pid=$(daemon_pid)
    assert_eq "$(readlink "/proc/$pid/fd/2")" "$XDG_STATE_HOME/sbxfs/daemon.log"
    watchdog=$(watchdog_of "$pid")

    (cd "$MNT/mine" && exec sbxfs unmount)
    refute is_alive "$pid"
    refute is_alive "$watchdog"
    assert_fails 'sbxfs is not mounted at' sbxfs unmount "$MNT"
}

test_racing_mounts_share_one_daemon() {
    defer clear_mount "$MNT"
    racers=
    for _ in 1 2 3 4; do
        sbxfs mount --config "$CONFIG" --state "$STATE" "$MNT" &
        racers="$racers $!"
    done
    for racer in $racers; do
        assert wait "$racer"
    done
    assert_eq "$(findmnt -rn -M "$MNT" | wc -l)" 1
    assert_contains "$(mount_detached -o sync=lazy 2>&1)" 'mounted already, and keeps its options'
}

test_a_dead_mount_is_cleared() {
    for clear in mount_detached 'sbxfs unmount'; do
        mount_detached
        pid=$(daemon_pid)
        kill -9 "$pid"
        wait_until not is_alive "$pid"
        assert_fails "'sbxfs mount'" env SBXFS_MOUNT="$MNT" sbxfs ls
        SBXFS_MOUNT=$MNT $clear
    done
    refute is_mounted "$MNT"
}

# A second descriptor of the connection stands for a thread that is stuck in the kernel.
test_the_watchdog_frees_clients() {
    need_root
    mount_sbxfs
    pid=$(daemon_pid)
    assert_lacks "$(ls -l "/proc/$(watchdog_of "$pid")/fd")" /dev/fuse
    fd=$(find "/proc/$pid/fd" -lname /dev/fuse -printf '%f\n' -quit)
    spawn python3 -c '
import ctypes, os, signal, sys
assert ctypes.CDLL(None).syscall(438, os.pidfd_open(int(sys.argv[1])), int(sys.argv[2]), 0) >= 0
open("held", "w")
signal.pause()' "$pid" "$fd"
    wait_until test -e held
    kill_daemon
    assert_fails "$MNT" timeout -s KILL 20 stat -f "$MNT"
    assert_errno ENOTCONN stat -f "$MNT"
}

test_the_watchdog_spares_a_newer_mount() {
    need_root
    mount_sbxfs
    watchdog=$(watchdog_of "$(daemon_pid)")
    kill -STOP "$watchdog"
    kill_daemon
    mount_sbxfs
    kill -CONT "$watchdog"
    wait_until not is_alive "$watchdog"
    assert_contains "$(cat "$MNT/providers")" local
}

test_a_busy_mount_names_its_user() {
    mount_detached
    spawn sleep 60 3<"$MNT/providers"
    assert_fails "sleep ($!)" sbxfs unmount "$MNT"
    assert_contains "$SAID" --force
    pid=$(daemon_pid)
    sbxfs unmount --force "$MNT"
    refute is_alive "$pid"
}

test_a_copy_in_another_namespace_keeps_no_daemon() {
    need_root
    mount_sbxfs
    spawn unshare -m sh -c ': >copied; exec sleep 60'
    wait_until test -e copied
    unmount_sbxfs
}

test_unmount_waits_for_auto_remove() {
    create local/brief auto-remove
    create local/kept
    remount_sbxfs
    refute test -e "$MNT/local/brief"
    assert test -e "$MNT/local/kept"
}

test_unmount_fails_for_an_undelivered_write() {
    mount_sbxfs -o sync=lazy,timeout=1
    create_linked far
    ls "$SB/workspace"
    stall_link
    echo text >"$SB/workspace/pending"
    assert_fails 'writes were not delivered' sbxfs unmount "$MNT"
    assert is_mounted "$MNT"
}

test_a_busy_state_directory() {
    mount_sbxfs
    assert_fails "$STATE" sbxfs mount --config "$CONFIG" --state "$STATE" other
    assert_contains "$SAID" --state
    refute is_mounted other
}

test_wrong_options_and_configuration() {
    assert_fails "timeout" mount_detached -o timeuot=3
    assert_fails 'is not a time' mount_detached -o timeout=soon
    assert_fails "$SCRATCH/absent.ini" sbxfs mount --config absent.ini --state "$STATE" "$MNT"
    configure '[mine]' 'driver = local' 'memroy = 1G'
    assert_fails 'line 3' mount_detached
    assert_contains "$SAID" memory
    refute is_mounted "$MNT"
}

test_wrong_places() {
    : >file
    assert_fails 'it is not a directory' sbxfs mount --config "$CONFIG" file
    assert_fails 'hide its own state directory' sbxfs mount --config "$CONFIG" "$HOME"
    assert_fails 'name another with --state' sbxfs mount --config "$CONFIG" --state file/state "$MNT"
}

test_a_missing_or_forbidden_device() {
    need_root
    assert_fails 'modprobe fuse' with_own_dev none sbxfs mount --config "$CONFIG" "$MNT"
    assert_fails 'FAIL  FUSE' with_own_dev none sbxfs doctor "$MNT"
    cp "$BUILD/tools/sbxfs" .
    assert_fails 'chmod 666 /dev/fuse' with_own_dev 600 \
        setpriv --reuid 65534 --regid 65534 --clear-groups ./sbxfs mount --config "$CONFIG" "$MNT"
}

test_a_missing_bubblewrap() {
    mkdir bin
    cp "$BUILD/tools/sbxfs" bin
    defer clear_mount "$MNT"
    PATH=$SCRATCH/bin sbxfs mount --config "$CONFIG" --state "$STATE" "$MNT"
    assert_fails bubblewrap sbxfs ctl "$MNT/ctl/create" local/demo
    assert_contains "$SAID" install
    assert_fails 'install the package bubblewrap' env PATH="$SCRATCH/bin" sbxfs doctor "$MNT"
    SBXFS_MOUNT=$MNT sbxfs ls
}

test_an_ordinary_user() {
    need_root
    cp "$BUILD/tools/sbxfs" .
    chown 65534:65534 "$HOME"
    cat >job <<'END'
cd
sbxfs mount --config "$1" sbx
trap 'cd; sbxfs unmount --force sbx 2>/dev/null || :' EXIT
pid=$(cat .local/state/sbxfs/daemon.pid)
pgrep -P "$pid" -x sbxfs-watchdog >/dev/null
[ "$(findmnt -rno TARGET -t fuse.sbxfs)" = "$PWD/sbx" ]
sbxfs ctl ctl/create local/mine >/dev/null
sbxfs ctl local/mine/ctl/run 'until [ -e go ]; do sleep 0.05; done; exit 3' >/dev/null
kill -9 "$pid"
while ls sbx >/dev/null 2>&1; do sleep 0.01; done
sbxfs mount --config "$1" sbx
: >sbx/local/mine/workspace/go
sbxfs wait local/mine || echo "exit $?"
sbxfs ctl local/mine/ctl/destroy >/dev/null
sbxfs unmount 3<sbx/providers 2>&1 | grep -o 'is busy'
sbxfs unmount
ls sbx
END
    said=$(with_own_dev 666 sh -ec '
        for node in zero:5 full:7 random:8 urandom:9; do mknod -m 666 /dev/${node%:*} c 1 ${node#*:}; done
        mknod -m 666 /dev/tty c 5 0
        mountpoint -q /sys/fs/fuse/connections || mount -t fusectl none /sys/fs/fuse/connections
        PATH=$PWD:$PATH exec setpriv --reuid 65534 --regid 65534 --clear-groups sh -e job "$0"' "$CONFIG")
    assert_eq "$said" "$(printf 'exit 3\nis busy')"
}

test_unmount_fails_for_an_unconfirmed_auto_remove() {
    mount_detached -o timeout=1,destroy-timeout=1
    create_linked far 0 auto-remove
    stall_link
    assert_fails 'its daemon failed as it ended' sbxfs unmount "$MNT"
    assert_contains "$SAID" 'did not confirm the deletion'
    refute is_mounted "$MNT"
    mend_link
    mount_detached
    wait_until not test -e "$SB"
}

# With no network and nothing in /run, no provider of this machine can be detected.
test_the_default_configuration_is_read() {
    need_root
    mkdir -p "$HOME/.config/sbxfs"
    printf '[mine]\ndriver = local\n' >"$HOME/.config/sbxfs/config.ini"
    unshare -mn env -u XDG_CONFIG_HOME -u XDG_STATE_HOME sh -ec '
        mount -t tmpfs run /run
        sbxfs mount "$0"
        ls "$0"
        sbxfs unmount "$0"' "$MNT" >listing
    assert grep -qx mine listing
    assert test -e "$HOME/.local/state/sbxfs/daemon.log"
}
