# ctl/restore: chosen paths, .undo, what it must leave alone, and what must not overlap it.
. "$SOURCE/tests/support/trees.sh"

save() {
    assert ctl "$SB/ctl/checkpoint" "$1"
}

restore() {
    assert ctl "$SB/ctl/restore" "$@"
}

changes() {
    xargs <"$SB/changes/$1"
}

test_chosen_paths() {
    check_guest
    create_linked box
    cd "$REMOTE" || exit
    mkdir -p src/deep/er was-folder
    echo old | tee src/a src/b src/deep/er/c 'sp ace' was-folder/x >top
    chmod 750 src/deep
    share_files
    save start
    share_files
    echo new | tee src/a src/b 'sp ace' top >added
    rm -r src/deep was-folder
    echo file >was-folder
    mkdir -p made/sub
    touch made/sub/one made/sub/two

    restore start ./src//a "'sp ace'" src/deep/er/c "$REMOTE/added" made/sub/one
    assert_eq "$(changes start)" \
        'A made A made/sub A made/sub/two M src/b M top M was-folder D was-folder/x'
    assert_eq "$(stat -c %a src/deep)" 750

    describe_tree "$REMOTE" >"$SCRATCH/before"
    assert_errno ENOENT ctl "$SB/ctl/restore" start top src/typo
    assert_error "$SB" 'src/typo is neither in the checkpoint nor'
    assert_errno EINVAL ctl "$SB/ctl/restore" start top src/../../out
    assert_errno EINVAL ctl "$SB/ctl/restore" start top /etc/passwd
    assert_errno EINVAL ctl "$SB/ctl/restore" start "''"
    assert_errno ENOTDIR ctl "$SB/ctl/restore" start top was-folder/x
    cd "$SCRATCH" || exit
    assert_described before describe_tree "$REMOTE"

    restore start made/ was-folder was-folder/x
    assert_eq "$(changes start)" 'M src/b M top'
    restore start top .
    assert_eq "$(changes start)" ''
}

test_undo() {
    need getfattr
    check_guest
    create_linked box
    assert_errno ENOENT ctl "$SB/ctl/restore" .undo
    assert_error "$SB" 'no restore that can be undone'
    assert_errno EINVAL ctl "$SB/ctl/checkpoint" .undo
    describe_exactly "$REMOTE" >empty
    save start
    make_awkward_tree "$REMOTE"
    share_files
    describe_exactly "$REMOTE" >work

    # The same restore twice is undone once, and a refused one does not count.
    restore start
    restore start
    assert_errno ENOENT ctl "$SB/ctl/restore" start missing
    assert_eq "$(ls -A "$SB/checkpoints")" start
    assert_file "$SB/checkpoints/.undo/src/a.c" one
    rmdir "$SB/checkpoints/start"
    restore .undo
    assert_described work describe_exactly "$REMOTE"
    restore .undo
    assert_described empty describe_exactly "$REMOTE"
}

test_undoing_chosen_paths_keeps_later_work() {
    create_linked box
    mkdir "$REMOTE/gone"
    echo 1 | tee "$REMOTE/a" "$REMOTE/gone/c" >"$REMOTE/b"
    save start
    share_files
    echo 2 | tee "$REMOTE/a" >"$REMOTE/b"
    rm -r "$REMOTE/gone"
    restore start a gone/c
    echo 3 >"$SB/workspace/b"
    restore .undo
    assert_eq "$(cd "$SB/workspace" && echo * && cat a b)" "$(printf 'a b\n2\n3')"
}

test_a_failed_restore_can_be_undone_or_finished() {
    need_root
    create_unprivileged box
    run 'mkdir m; echo old | tee a m/file >z'
    save start
    share_files
    run 'echo new | tee a m/file >z'
    chown 0:0 "$REMOTE/m" # the restore stops here, between a and z

    assert_errno EACCES ctl "$SB/ctl/restore" start
    assert_eq "$(cat "$REMOTE/a" "$REMOTE/z" | xargs)" 'old new'
    restore .undo
    assert_eq "$(cat "$REMOTE/a" "$REMOTE/z" | xargs)" 'new new'

    assert_errno EACCES ctl "$SB/ctl/restore" start
    chown 65534:65534 "$REMOTE/m"
    restore start
    restore .undo
    assert_eq "$(cat "$REMOTE/a" "$REMOTE/m/file" "$REMOTE/z" | xargs)" 'new new new'
}

test_a_full_disk_costs_the_undo_and_says_so() {
    not_on_fork 'it needs a small disk'
    mount_small_disk 8M "$SCRATCH/remote"
    create_linked box
    save start
    touch "$REMOTE/small"
    restore start
    refute cp /dev/zero "$REMOTE/large"
    restore start
    assert_error "$SB" 'start was restored, but that cannot be undone'
    assert_errno ENOENT ctl "$SB/ctl/restore" .undo
}

test_volumes_are_left_alone() {
    not_on_fork 'a workspace that holds a volume cannot be forked'
    mkdir 'host data'
    echo early | tee 'host data/early' >host-file
    chmod -R a+rwX 'host data' host-file
    create local/box "'volume=$SCRATCH/host data:/workspace/in/the data'" \
        "volume=$SCRATCH/host-file:/workspace/file"
    save start
    assert_eq "$(cd "$SB/checkpoints/start" && find . | paste -sd ' ')" '. ./in'
    echo late | tee 'host data/early' 'host data/late' >host-file
    run 'touch in/own'
    assert_eq "$(changes start)" 'A in/own'
    assert_errno ENOENT ctl "$SB/ctl/restore" start "'in/the data/early'"
    restore start
    assert_eq "$(changes start)" ''
    assert_eq "$(cat 'host data/early' 'host data/late' host-file | xargs)" 'late late late'
}

test_a_mount_in_a_new_directory_is_left_alone() {
    create_linked box
    save start
    mount_small_disk 1M "$REMOTE/new/disk"
    touch "$REMOTE/new/disk/theirs" "$REMOTE/new/ours"
    restore start
    assert_eq "$(cd "$REMOTE" && find . | paste -sd ' ')" '. ./new ./new/disk ./new/disk/theirs'
}

# The outer sandbox has all of $SCRATCH/machine, with the daemon's state directory in it.
test_other_sandboxes_are_left_alone() {
    machine=$SCRATCH/machine
    mkdir "$machine"
    use_mount inside
    STATE=$machine/state
    create command/outer via=sh "workspace=$machine" "guest-dir=$SCRATCH/helpers/outer"
    outer=$SB
    save start
    create local/boxed
    create command/whole via=sh "guest-dir=$machine/new/whole"
    create command/apart via=sh "workspace=$machine/apart" "guest-dir=$SCRATCH/elsewhere/apart"
    create command/stopped via=sh "workspace=$machine/stopped" "guest-dir=$SCRATCH/helpers/stopped"
    others='local/boxed command/whole command/apart command/stopped'
    for other in $others; do
        echo "$other" >"$MNT/$other/workspace/work"
    done
    ctl "$SB/ctl/stop"
    touch "$machine/new/ours"

    SB=$outer
    restore start
    refute test -e "$machine/new/ours"
    ctl "$MNT/command/stopped/ctl/start"
    for other in $others; do
        SB=$MNT/$other
        assert_eq "$(run 'cat work')" "$other"
        ctl "$SB/ctl/destroy"
    done
    ctl "$outer/ctl/destroy"
}

# A restore waits for the store's lock, so holding that keeps one under way.
begin_slow_restore() {
    exec 7<"$REMOTE.guest/sbxfs-checkpoints"
    flock 7
    { ctl "$SB/ctl/restore" start 2>/dev/null && echo ok || echo failed; } 7<&- >restored &
    wait_until is_worker_waiting
}

is_worker_waiting() {
    grep -q -- "-> FLOCK.*:$(stat -c %i "$REMOTE.guest/sbxfs-checkpoints") " /proc/locks
}

let_restore_go_on() {
    flock -u 7
}

test_a_restore_that_a_crash_failed_does_not_go_on() {
    check_guest
    create_linked box
    save start
    begin_slow_restore
    kill_daemon
    wait_for restored failed
    mount_sbxfs
    assert run 'echo work >later'
    refute is_worker_waiting
    let_restore_go_on
    assert_eq "$(changes start)" 'A later'
}

test_a_checkpoint_that_a_crash_failed_is_never_listed() {
    create_linked box
    save start
    exec 7<"$REMOTE.guest/sbxfs-checkpoints"
    flock 7
    ctl "$SB/ctl/checkpoint" failed 7<&- 2>/dev/null &
    wait_until is_worker_waiting
    kill_daemon
    refute wait $!
    mount_sbxfs
    run true
    flock -u 7
    wait_until not is_worker_waiting
    assert_eq "$(changes start)" ''
    assert_eq "$(ls "$SB/checkpoints")" start
}

test_the_runs_of_another_mount_wait() {
    check_guest
    create_linked box
    save start
    touch "$REMOTE/unwanted"
    begin_slow_restore
    use_mount second
    create_linked box
    for name in alone shelled killed; do
        mkdir "$SB/runs/$name"
        echo "ls unwanted; touch $name" >"$SB/runs/$name/cmd"
        [ $name != shelled ] || echo shell=work >"$SB/runs/$name/options"
        ctl "$SB/runs/$name/ctl/start" 7<&- &
        wait_until is_spooled $name
    done
    ctl "$SB/runs/killed/ctl/kill" kill
    assert_file "$SB/runs/killed/exit" 137
    let_restore_go_on
    wait_for restored ok
    for name in alone shelled; do
        assert_file "$SB/runs/$name/wait" 0
        assert_file "$SB/runs/$name/journal/stdout" ''
    done
    assert_eq "$(changes start)" 'A alone A shelled'
}

is_spooled() {
    set -- "$REMOTE.guest"/sbxfs-runs/*-"$1"
    [ -e "$1" ]
}

# This goes through the sandbox's own mounts, since on the host a fork's store is empty.
link_to_local_guest() {
    REMOTE=$SCRATCH/box
    ln -s "/proc/$(jq -e .provider.pid "$SB/info")/root/.sbxfs/guest" "$REMOTE.guest"
}

test_a_pause_a_snapshot_and_a_fork_wait() {
    create local/box
    save start
    link_to_local_guest
    for order in fork:copy snapshot:shot pause:pause; do
        touch "$SB/workspace/unwanted"
        begin_slow_restore
        exec 8>"$SB/ctl/${order%:*}"
        /bin/echo "${order#*:}" >&8 7<&- &
        wait_until is_in_its_write $!
        assert_file "$SB/status" running
        [ $order != fork:copy ] || refute test -e "$MNT/local/copy"
        let_restore_go_on
        assert wait $!
        exec 8>&-
        wait_for restored ok
    done
    create local/again from=shot
    ctl "$MNT/local/box/ctl/resume"
    assert_eq "$(find "$MNT"/local/*/workspace -mindepth 1)" ''
}

is_in_its_write() {
    grep -qx echo "/proc/$1/comm" && grep -q request_wait_answer "/proc/$1/wchan"
}

test_a_restore_that_is_stuck_holds_up_nothing_for_long() {
    mount_sbxfs -o timeout=1s
    create local/box
    save start
    link_to_local_guest
    begin_slow_restore
    assert_errno EBUSY ctl "$SB/ctl/fork" copy
    assert ctl "$SB/ctl/stop"
    wait_for restored failed
}

test_a_second_mount_sees_new_and_replaced_checkpoints() {
    create_linked box
    first=$SB
    use_mount second
    create_linked box
    for round in 1 2 3; do
        echo $round >"$first/workspace/file"
        ctl "$first/ctl/checkpoint" "new$round"
        ctl "$first/ctl/checkpoint" same
        assert_file "$SB/changes/new$round" ''
        assert_file "$SB/checkpoints/new$round/file" $round
        assert_file "$SB/checkpoints/same/file" $round
        rmdir "$first/checkpoints/same"
    done
    wait_until not test -e "$SB/checkpoints/same"
    ctl "$first/ctl/checkpoint" same
    assert_file "$SB/diffs/same" ''
    rmdir "$SB/checkpoints/same"
    assert_errno ENOENT cat "$first/changes/same"
}
