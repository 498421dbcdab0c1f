# The limits of docs/limits.md, with an honest guest. Those that take a liar are in hostile.sh.

test_a_full_journal_fails_the_run_and_refuses_the_next() {
    create local/demo journal-limit=1M
    start_run 'sleep 600'
    quiet=$RUN
    start_run 'seq 1000000; sleep 600'
    assert_file "$RUN/wait" failed
    assert_contains "$(json_field "$RUN/info" reason)" 'journal-limit of 1048576 bytes'
    ctl "$RUN/ctl/kill" kill
    size=$(wc -c <"$RUN/journal/stdout")
    assert test "$size" -gt 100000
    assert_eq "$(seq 1000000 | head -c "$size" | cksum)" "$(cksum <"$RUN/journal/stdout")"
    assert test "$(du -sk "$SB/journal/" | cut -f1)" -le 1100
    assert_eq "$(grep -c '"journal.full"' "$SB/journal/events")" 1
    assert_file "$quiet/status" running

    assert_errno EDQUOT ctl "$SB/ctl/run" true
    assert_error "$SB" 'prune runs, or raise it with ctl/set'
    assert_errno EDQUOT mkdir "$SB/runs/more"
    remount_sbxfs
    assert_errno EDQUOT mkdir "$SB/runs/more"
    ctl "$quiet/ctl/kill" kill
    assert_file "$quiet/exit" 137
    rmdir "$RUN"
    assert_eq "$(run 'echo room')" room
}

test_a_queued_run_that_prints_nothing_outlives_a_full_journal() {
    create local/demo journal-limit=1M
    start_run 'until [ -e go ]; do sleep 0.02; done' shell=work
    start_run 'touch ran; (exit 3)' shell=work
    queued=$RUN
    start_run yes
    assert_file "$RUN/wait" failed
    touch "$SB/workspace/go"
    assert_file "$queued/wait" 3
}

test_a_sections_journal_limit_binds_older_sandboxes() {
    create local/demo
    configure '[local]' 'journal-limit = 256K'
    remount_sbxfs
    start_run yes
    assert_file "$RUN/wait" failed
    assert_error "$SB" 'journal-limit of 262144 bytes'
}

test_the_journal_limit_can_be_raised_and_output_emptied() {
    configure '[local]' 'Journal-Limit = 256K'
    create local/demo
    assert_eq "$(json_field "$SB/info" journal_limit)" 262144
    start_run 'yes'
    assert_file "$RUN/wait" failed
    ctl "$RUN/ctl/kill" kill
    assert test "$(json_field "$SB/info" journal_bytes)" -ge 262144
    : >"$SB/journal/output"
    assert_eq "$(run 'echo room')" room
    assert_errno EINVAL ctl "$SB/ctl/set" journal-limit=0
    ctl "$SB/ctl/set" journal-limit=1G
    assert_eq "$(run 'seq 100000' | tail -n 1)" 100000
}

test_runs_of_another_mount_wait_for_room() {
    create_linked box
    for number in $(seq 12); do
        run "echo $number" >/dev/null
    done
    use_mount second
    create_linked box 0 journal-limit=100K
    wait_for_text "$SB/journal/events" '"journal.full"'
    refute test -e "$SB/runs/${RUN##*/}"
    ctl "$SB/ctl/kill" kill
    ctl "$SB/ctl/set" journal-limit=1G
    wait_for "$SB/runs/${RUN##*/}/exit" 0
    assert_file "$SB/runs/${RUN##*/}/journal/stdout" 12
    assert_eq "$(readlink "$SB/runs/last")" "${RUN##*/}"
}

make_run() {
    mkdir "$SB/runs/job"
    echo "$1" >"$SB/runs/job/cmd"
    ctl "$SB/runs/job/ctl/start" start
    assert_file "$SB/runs/job/wait" 0
}

test_a_late_removal_spares_the_next_run_of_that_name() {
    create_linked box
    make_run 'echo old'
    use_mount second
    create_linked box
    wait_for "$SB/runs/job/exit" 0
    unmount_sbxfs
    use_mount first
    SB=$MNT/command/box
    rmdir "$SB/runs/job"
    make_run 'echo new'

    # The second mount removes the old one before it hears of the new.
    stall_link
    use_mount second
    mount_sbxfs
    rmdir "$MNT/command/box/runs/job"
    mend_link
    wait_for "$MNT/command/box/runs/job/journal/stdout" new
}

test_too_many_options_are_refused() {
    mount_sbxfs
    assert_errno E2BIG ctl "$MNT/ctl/create" "local/demo $(seq -f 'label.k%g=v' 4097 | tr '\n' ' ')"
    assert_error "$MNT" 'more than 4096 options'
}

test_a_long_configuration_is_refused() {
    use_mount long
    yes '; a comment' | head -c 1100000 >long.ini
    assert_fails long.ini sbxfs mount --config long.ini --state "$STATE" "$MNT"
}

test_long_run_files_are_refused() {
    create local/demo
    mkdir "$SB/runs/job"
    for file in cmd argv env options; do
        assert_errno E2BIG truncate -s 1048577 "$SB/runs/job/$file"
    done
    assert_errno EINVAL ctl "$SB/runs/job/options" tty=10001x80
    assert_errno EINVAL mkdir "$SB/runs/$(printf %064d 1)"
}
