# What is stored, and how it is pruned.

prune() {
    sbxfs ctl "$MNT/ctl/prune" "$@"
}

test_prune_reports_and_spares_the_living() {
    create local/old
    ctl "$SB/ctl/destroy"
    create_linked a
    echo 'echo done' >"$SB/ctl/run"
    assert_file "$SB/wait" 0
    echo 'sleep 600 & exit 0' >"$SB/ctl/run"
    assert_file "$SB/wait" 0
    echo 'sleep 600' >"$SB/ctl/run"
    assert_file "$SB/runs/3/status" running

    assert_contains "$(prune older-than=1h)" 'kept command/a/runs/1: too recent'
    assert_contains "$(prune dry-run)" 'would delete command/a/runs/1'
    report=$(prune prune)
    assert_eq "$(echo "$report" | sort)" 'deleted command/a/runs/1
deleted journal/local/old
kept command/a/runs/2: it has processes left
kept command/a/runs/3: running
kept command/a: running'
    assert_eq "$(cd "$SB/runs" && echo *)" '2 3 last'
    refute test -e "$SB/journal/runs/1"
    refute grep -rsq 'echo done' "$REMOTE.guest"
    assert_lacks "$(prune prune)" deleted
}

test_a_run_removed_offline_does_not_come_back() {
    create local/a
    run 'echo first'
    ctl "$SB/ctl/stop"
    rmdir "$RUN"
    remount_sbxfs
    ctl "$SB/ctl/start"
    ctl "$SB/ctl/kill"
    assert_eq "$(ls "$SB/runs")" ''
    mkdir "$RUN"
    echo 'echo second' >"$RUN/cmd"
    ctl "$RUN/ctl/start"
    assert_file "$RUN/follow" second
}

test_a_live_run_cannot_be_removed() {
    create local/a
    start_run 'sleep 600'
    assert_errno EBUSY rmdir "$RUN"
}

test_numbers_are_not_given_twice() {
    create local/a
    echo true >"$SB/ctl/run"
    ctl "$SB/ctl/kill"
    rmdir "$SB/runs/1"
    remount_sbxfs
    echo true >"$SB/ctl/run"
    assert_eq "$(readlink "$SB/runs/last")" 2
}

test_retention_prunes_by_itself() {
    create local/a
    run true
    ended=$RUN
    start_run 'sleep 600'
    remount_sbxfs -o retention=200ms
    wait_until not test -e "$ended"
    assert_file "$RUN/status" running
}

test_a_damaged_record_is_set_aside() {
    create local/sound
    run 'echo kept; exit 5' || :
    create_linked damaged
    ctl "$SB/ctl/stop"
    unmount_sbxfs
    truncate -s 40 "$STATE/records/command/damaged/sandbox.json"
    : >"$STATE/records/local/sound/runs/${RUN##*/}.json"
    mount_sbxfs
    assert_error "$MNT" 'set aside'
    assert_eq "$(grep -c record.damaged "$MNT/journal/events")" 2
    assert_eq "$(ls "$MNT/command")" ''
    assert test -s "$STATE"/damaged/*/records/command/damaged/sandbox.json
    # The sandbox still has the run, so it comes back whole.
    wait_for "$RUN/exit" 5
    assert_file "$RUN/journal/stdout" kept
}

test_a_newer_format_is_refused() {
    mkdir -p "$STATE"
    echo '{"format":2}' >"$STATE/state.json"
    assert_fails 'needs a newer sbxfs' sbxfs mount --config "$CONFIG" --state "$STATE" "$MNT"
}

# Every later release must open this, as it stands.
test_format_1_opens_whole() {
    cp -r "$SOURCE/tests/data/state-1" "$STATE"
    mount_sbxfs
    SB=$MNT/local/old
    wait_for "$SB/status" gone
    assert_eq "$(json_field "$SB/info" team)" red
    assert_eq "$(cd "$SB/runs" && echo *)" '1 2 draft last'
    assert_file "$SB/runs/1/exit" 3
    assert_file "$SB/runs/1/journal/stdout" '100%'
    assert_file "$SB/runs/1/follow" '100%'
    assert_file "$SB/runs/1/cmd" 'echo 100%; exit 3'
    assert_file "$SB/runs/2/status" killed
    assert_file "$SB/exit" 137
    assert_file "$SB/runs/draft/options" timeout=5m
    assert_file "$SB/runs/draft/env" KEY
    assert_eq "$(ls "$SB/checkpoints")" one
    assert_contains "$(cat "$SB/journal/output")" '1 = exit 3'
}
