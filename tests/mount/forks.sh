# ctl/fork with several names and with options. The conformance suite has what every driver shares.

sandboxes() {
    (cd "$MNT/local" && echo *)
}

test_copies_take_new_options() {
    create local/source env.KEPT=1 env.CHANGED=old label.role=source checkpoint=runs
    run 'echo made >file'
    ctl "$SB/ctl/stop"
    ctl "$SB/ctl/fork" a b env.CHANGED=new label.role=copy network=host
    for copy in a b; do
        SB=$MNT/local/$copy
        run 'echo $KEPT $CHANGED; touch mine' >said
        assert_file said '1 new'
        assert_contains "$(cat "$RUN/diff")" 'b/mine'
        assert_eq "$(json_field "$SB/info" role)" copy
        assert_eq "$(run 'readlink /proc/self/ns/net')" "$(readlink /proc/self/ns/net)"
    done
    assert_eq "$(json_field "$MNT/local/source/info" role)" source
}

test_it_makes_all_or_none() {
    create local/taken
    create local/source
    assert_errno EEXIST ctl "$SB/ctl/fork" a taken
    assert_errno EINVAL ctl "$SB/ctl/fork" a b a
    assert_error "$SB" 'given twice'
    assert_errno EINVAL ctl "$SB/ctl/fork" a ../b
    assert_errno EINVAL ctl "$SB/ctl/fork" label.a=b
    assert_errno EINVAL ctl "$SB/ctl/fork" a memroy=1G
    assert_errno EINVAL ctl "$SB/ctl/fork" a workspace=/elsewhere
    assert_errno EINVAL ctl "$SB/ctl/fork" "$(seq -s ' ' 65)"
    refute test -e "$MNT/journal/local/a"

    # Only the driver knows that this name is in use, so the first copy has been made by then.
    ctl "$MNT/local/taken/ctl/stop"
    ctl "$MNT/local/taken/ctl/forget" force
    defer rm -rf "$STATE/local/local/taken"
    assert_errno EEXIST ctl "$SB/ctl/fork" a taken b
    assert_eq "$(sandboxes)" source
}

test_best_of_two() {
    need git
    mkdir app
    echo base >app/file
    create local/fix "project=$SCRATCH/app" allow=packages.example.org \
        secret.KEY=api.example.org secret-value.KEY=hush
    ctl "$SB/ctl/fork" a b
    for copy in a b; do
        SB=$MNT/local/$copy
        assert run "echo $copy >file; test \"\$KEY\" -a \"\$KEY\" != hush"
        assert_eq "$(grep '^[-+][a-z]' "$SB/diffs/base" | xargs)" "-base +$copy"
        assert_contains "$(cat "$SB/info")" packages.example.org
    done
    assert sbxfs apply "$SB"
    assert_file app/file b
    ctl "$MNT/local/a/ctl/destroy"
    assert_contains "$(cat "$MNT/journal/local/a/diff")" +a
}
