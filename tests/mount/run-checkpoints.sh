# checkpoint=runs, and runs/ID/diff.

touched_by() {
    sed -n 's|^diff --git a/.* b/||p' "$1/diff" | xargs
}

test_each_run_has_its_own_diff() {
    check_guest
    create_linked box 0 checkpoint=runs
    echo given >"$SB/workspace/given"
    run 'echo one >a'
    first=$RUN
    echo between >"$SB/workspace/between"
    assert_status 5 run 'echo two >a; rm given; exit 5'
    echo after >"$SB/workspace/a"
    assert_eq "$(touched_by "$first")" a
    assert_eq "$(touched_by "$RUN")" 'a given'
    assert_eq "$(grep '^[-+][a-z]' "$RUN/diff" | xargs)" '-one +two -given'

    assert_errno EINVAL ctl "$SB/ctl/checkpoint" run-mine
    ctl "$SB/ctl/restore" "run-${RUN##*/}"
    assert_eq "$(cd "$SB/workspace" && cat a between given | xargs)" 'one between given'
    remount_sbxfs
    assert_eq "$(touched_by "$first")" a
}

test_a_live_run_and_one_that_ends_unseen() {
    create_linked box 0 checkpoint=runs
    start_run "touch early; until [ -e $SCRATCH/go ]; do sleep 0.05; done; touch late"
    wait_until test -e "$REMOTE/early"
    assert_eq "$(touched_by "$RUN")" early
    unmount_sbxfs
    : >go
    wait_until test -e "$REMOTE.guest/sbxfs-checkpoints/run-${RUN##*/}/end/root"
    touch "$REMOTE/much-later"
    mount_sbxfs
    assert_file "$RUN/wait" 0
    assert_eq "$(touched_by "$RUN")" 'early late'

    start_run 'touch killed; echo ready; sleep 600'
    wait_for "$RUN/journal/stdout" ready
    ctl "$RUN/ctl/kill" kill
    assert_eq "$(touched_by "$RUN")" killed
}

test_runs_queued_in_a_shell() {
    check_guest
    create_linked box 0 checkpoint=runs
    start_run "until [ -e $SCRATCH/go ]; do sleep 0.05; done; touch first" shell=work
    first=$RUN
    start_run 'touch second' shell=work
    : >go
    assert_file "$RUN/wait" 0
    assert_eq "$(touched_by "$first")" first
    assert_eq "$(touched_by "$RUN")" second
}

test_the_last_hundred_are_kept() { # timeout: 120
    create_linked box
    ctl "$SB/ctl/checkpoint" run-mine
    ctl "$SB/ctl/set" checkpoint=runs
    for number in $(seq 102); do
        ctl "$SB/ctl/run" "echo $number >count"
        assert_file "$SB/wait" 0
    done
    assert_eq "$(cd "$SB/checkpoints" && printf '%s\n' * | sort -V)" \
        "$(seq -f run-%g 3 102 && echo run-mine)"
    refute test -e "$SB/runs/2/diff"
    assert_file "$SB/checkpoints/run-3/count" 2
    assert_contains "$(cat "$SB/runs/3/diff")" +3
    # The listings are binary, and a time in one can look like that line.
    assert grep -rIqx 2 "$REMOTE.guest/sbxfs-checkpoints"
    refute grep -rIqx 1 "$REMOTE.guest/sbxfs-checkpoints"
}

start_named() {
    mkdir "$SB/runs/$1"
    echo "$2" >"$SB/runs/$1/cmd"
    echo "${3-}" >"$SB/runs/$1/options"
    ctl "$SB/runs/$1/ctl/start"
}

test_names_and_failures() {
    check_guest
    create_linked box
    ctl "$SB/ctl/checkpoint" run-alone
    ctl "$SB/ctl/checkpoint" run-shelled
    assert_errno EINVAL ctl "$SB/ctl/set" checkpoint=always
    ctl "$SB/ctl/set" checkpoint=Runs

    # A run whose checkpoint cannot be taken does not start.
    assert_errno EEXIST start_named alone 'touch ran'
    assert_errno EEXIST start_named shelled 'touch ran' shell=work
    for name in alone shelled; do
        assert_file "$SB/runs/$name/wait" failed
        assert_error "$SB/runs/$name" "its checkpoint run-$name cannot be taken"
    done
    refute test -e "$REMOTE/ran"

    long=$(printf 'x%.0s' $(seq 63))
    for file in one two; do
        start_named "$long" "touch $file"
        assert_file "$SB/runs/$long/wait" 0
        assert_eq "$(touched_by "$SB/runs/$long")" $file
        rmdir "$SB/runs/$long"
    done
    assert_file "$SB/changes/run-$long" 'A two'
    ctl "$SB/ctl/set" checkpoint=manual
    start_named "$long" true
    assert_file "$SB/runs/$long/wait" 0
    refute test -e "$SB/runs/$long/diff"
}
