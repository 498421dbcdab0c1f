# A sandbox's life through a real mount. tests/unit/lifecycle.c walks every cell of the table.

test_verbs_say_why_a_sandbox_is_down() {
    create local/a
    run 'echo kept > file'
    ctl "$SB/ctl/pause"
    assert_file "$SB/status" paused
    assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
    assert_error "$SB" ctl/resume
    ctl "$SB/ctl/resume"
    start_run 'sleep 600'
    ctl "$SB/ctl/stop"
    assert_file "$RUN/exit" 143
    assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
    assert ctl "$SB/ctl/kill"
    assert ctl "$SB/ctl/stop"
    ctl "$SB/ctl/start"
    assert_eq "$(run 'cat file')" kept
}

test_racing_ensures_get_one_sandbox() {
    mount_sbxfs
    racers=
    for _ in 1 2 3 4 5 6 7 8; do
        ctl "$MNT/ctl/ensure" local/a label.k=v &
        racers="$racers $!"
    done
    for racer in $racers; do
        assert wait "$racer"
    done
    assert_eq "$(grep -c sandbox.created "$MNT/journal/events")" 1
}

test_ensure_reuses_starts_changes_and_replaces() {
    create local/a
    run 'touch mark'
    ctl "$SB/ctl/stop"
    ctl "$MNT/ctl/ensure" local/a label.k=v profile=standard network=none env.NEW=yes
    assert_eq "$(json_field "$SB/info" k)" v
    # shellcheck disable=SC2016
    run 'test -e mark && test "$NEW" = yes'
    assert_errno EEXIST ctl "$MNT/ctl/ensure" local/a profile=development
    assert_error "$MNT" replace
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/ensure" local/a disk=1G replace
    run 'test -e mark'
    ctl "$MNT/ctl/ensure" local/a profile=development replace
    run 'test ! -e mark'
}

test_destroy_by_name_and_label() {
    create local/a label.job=x
    create local/b label.job=x label.keep=no
    create local/c label.job=y
    create local/d
    ctl "$MNT/ctl/destroy" label.job=x label.keep=no
    assert_eq "$(cd "$MNT/local" && echo *)" 'a c d'
    ctl "$MNT/ctl/destroy" label.job=x
    ctl "$MNT/ctl/destroy" local/c/ local/never-there
    assert_eq "$(ls "$MNT/local")" d
}

test_destroy_drains_first() {
    create local/a
    start_run 'echo last words; sleep 600'
    id=${RUN##*/}
    wait_for_text "$RUN/journal/stdout" words
    exec 3<"$RUN/wait"
    ctl "$SB/ctl/destroy"
    assert_eq "$(cat <&3)" 137
    assert_contains "$(cat "$MNT/journal/local/a/output")" "$id = exit 137"
    refute test -e "$STATE/records/local/a"
}

test_a_draining_timeout_deletes_nothing() {
    mount_sbxfs -o destroy-timeout=300ms
    create_linked a
    start_run 'sleep 600'
    stall_link
    assert_errno ETIMEDOUT ctl "$SB/ctl/destroy"
    assert_error "$SB" 'nothing was deleted'
    mend_link
    assert_eq "$(run 'echo usable')" usable
    remount_sbxfs
}

test_an_unconfirmed_deletion_is_kept_and_retried() {
    mount_sbxfs -o destroy-timeout=1s
    create_linked a
    stall_link
    assert_errno ETIMEDOUT ctl "$SB/ctl/destroy" force
    assert_file "$SB/status" unconfirmed
    assert_errno ENODEV ctl "$SB/ctl/run" true
    remount_sbxfs
    assert_file "$SB/status" unconfirmed
    mend_link
    wait_until not test -e "$SB"
    refute test -e "$REMOTE.guest"
}

test_an_unreachable_sandbox_is_not_destroyed_behind_your_back() {
    mount_sbxfs -o timeout=1s
    create_linked a
    cut_link
    wait_for "$SB/status" unreachable
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy"
    assert_errno EHOSTUNREACH ctl "$SB/ctl/run" true
    remount_sbxfs
    mend_link
    wait_for "$SB/status" running
    assert_eq "$(run 'echo here')" here
}

test_a_crash_during_create_leaves_no_orphan() {
    mount_sbxfs
    stall_link
    via="relay --stall $SCRATCH/link.stall sh"
    ctl "$MNT/ctl/create" command/a "via='$via'" "guest-dir=$SCRATCH/guest" 2>/dev/null &
    wait_until test -e "$MNT/command/a"
    kill_daemon
    refute wait $!
    mend_link
    mount_sbxfs
    wait_until not test -e "$MNT/command/a"
    refute test -e "$SCRATCH/guest"
}

test_a_failed_mkdir_stays_to_be_seen() {
    configure '[bad]' 'driver = command' 'via = sh -c "echo no such host >&2; exit 255"'
    mount_sbxfs
    mkdir "$MNT/bad/a"
    wait_for "$MNT/bad/a/status" failed
    assert_error "$MNT/bad/a" 'no such host'
    ctl "$MNT/bad/a/ctl/destroy"
    refute ctl "$MNT/ctl/create" bad/a
    assert_eq "$(ls "$MNT/bad")" ''
}

test_a_vanished_sandbox_is_gone_and_clears_quickly() {
    create local/a
    ctl "$SB/ctl/stop"
    assert_errno EBUSY ctl "$SB/ctl/forget"
    unmount_sbxfs
    rm -r "$STATE/local/local/a"
    mount_sbxfs
    wait_for "$SB/status" gone
    assert_errno ENODEV ctl "$SB/ctl/run" true
    ctl "$SB/ctl/forget"
    refute test -e "$SB"
    refute test -e "$MNT/journal/local/a"
}

test_ttl_destroys() {
    create local/a ttl=1h
    assert_eq "$(json_field "$SB/info" ttl_enforced_by)" daemon
    start_run 'sleep 600'
    remount_sbxfs
    ctl "$SB/ctl/set" ttl=+100ms
    wait_until not test -e "$SB"
    assert_contains "$(cat "$MNT/journal/local/a/output")" '= exit 137'
}

test_idle_stops_only_what_is_unused() {
    create local/busy
    start_run 'sleep 600'
    create local/open
    exec 3>"$SB/workspace/file"
    create local/unused
    for name in busy open unused; do
        ctl "$MNT/local/$name/ctl/set" idle=200ms
    done
    wait_for "$SB/status" stopped
    assert_file "$MNT/local/busy/status" running
    assert_file "$MNT/local/open/status" running
    exec 3>&-
    wait_for "$MNT/local/open/status" stopped
}

test_auto_remove_is_for_a_clean_unmount() {
    create local/a auto-remove
    create local/b
    kill_daemon
    mount_sbxfs
    assert_eq "$(cd "$MNT/local" && echo *)" 'a b'
    remount_sbxfs
    assert_eq "$(ls "$MNT/local")" b
}

test_missing_capabilities_are_named() {
    create_linked a
    for verb in snapshot fork; do
        refute grep -qx $verb "$SB/capabilities"
        assert_errno EOPNOTSUPP ctl "$SB/ctl/$verb" b
        assert_error "$SB" "'$verb'"
    done
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" command/b via=sh memory=1G
    assert_error "$MNT" 'cannot enforce memory'
}

test_a_start_may_be_what_opens_the_link() {
    create_linked a 200
    remount_sbxfs
    assert_eq "$(run 'echo first')" first
}

test_a_start_that_never_left_can_be_made_again() {
    mount_sbxfs -o timeout=500ms
    create_linked a
    mkdir "$SB/runs/x"
    echo 'echo once' >"$SB/runs/x/cmd"
    unmount_sbxfs
    cut_link
    mount_sbxfs -o timeout=500ms
    assert_errno EHOSTUNREACH ctl "$SB/runs/x/ctl/start"
    assert_file "$SB/runs/x/status" new
    mend_link
    remount_sbxfs
    ctl "$SB/runs/x/ctl/start"
    assert_file "$SB/runs/x/follow" once
}

test_a_stopped_sandbox_that_cannot_be_seen_is_unreachable() {
    create_linked a
    ctl "$SB/ctl/stop"
    cut_link
    wait_for "$SB/status" unreachable
    mend_link
    wait_for "$SB/status" stopped
}

test_a_restore_and_a_start_exclude_each_other() {
    create_linked a
    ctl "$SB/ctl/checkpoint" one
    exec 3>"$SB/ctl/run"
    echo true >&3
    assert_errno EBUSY ctl "$SB/ctl/restore" one
    exec 3>&-
    ctl "$SB/ctl/kill"
    mkdir "$SB/runs/x"
    echo true >"$SB/runs/x/cmd"
    stall_link
    exec 3>"$SB/ctl/restore"
    assert_status 124 timeout 1 echo one >&3
    assert_errno EBUSY ctl "$SB/runs/x/ctl/start"
    mend_link
    wait_until ctl "$SB/runs/x/ctl/start"
}

test_a_reboot_keeps_the_ends_that_it_did_not_cause() {
    create local/a
    start_run 'until [ -e go ]; do sleep 0.02; done; echo finished; exit 4'
    ended=$RUN
    start_run 'sleep 600'
    supervisor=$(json_field "$SB/info" pid)
    unmount_sbxfs
    box=$STATE/local/local/a
    : >"$box/files/workspace/go"
    wait_until sh -c "find '$box' -path '*sbxfs-runs/*' -type f -perm 400 | grep -q ."
    kill -9 "$supervisor"
    wait_until not is_alive "$supervisor"
    mount_sbxfs
    assert_file "$ended/wait" 4
    assert_file "$ended/journal/stdout" finished
    assert_file "$RUN/wait" lost
    wait_for "$SB/status" stopped
}

test_a_name_that_another_mount_reused_shows_the_new_run() {
    create_linked a
    first=$SB
    use_mount second
    create_linked a
    mkdir "$SB/runs/x"
    for status in 1 2; do
        rmdir "$SB/runs/x"
        mkdir "$SB/runs/x"
        echo "exit $status" >"$SB/runs/x/cmd"
        ctl "$SB/runs/x/ctl/start"
        assert_file "$SB/runs/x/wait" $status
        wait_for "$first/runs/x/exit" $status
    done
}

test_a_helper_that_nobody_can_reach_ends_its_runs() {
    create_linked a
    start_run 'sleep 600'
    pid=$(json_field "$RUN/info" pid)
    unmount_sbxfs
    rm -r "$REMOTE.guest"
    wait_until not is_alive "$pid"
}
