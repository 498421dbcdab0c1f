# Restoring chosen paths, undoing a restore, a checkpoint for each run, and forks that have them.

check_paths_and_undo() {
    run 'echo 1 >chosen; echo 1 >other'
    ctl "$SB/ctl/checkpoint" paths
    run 'echo 2 >chosen; echo 2 >other'
    ctl "$SB/ctl/restore" paths chosen
    assert_eq "$(cat "$SB/workspace/chosen" "$SB/workspace/other" | xargs)" '1 2'
    ctl "$SB/ctl/restore" .undo
    assert_eq "$(run 'cat chosen other; rm chosen other' | xargs)" '2 2'
    rmdir "$SB/checkpoints/paths" "$SB/checkpoints/.undo"
}

check_each_run() {
    ctl "$SB/ctl/set" checkpoint=runs
    run 'echo by the run >traced'
    ctl "$SB/ctl/set" checkpoint=manual
    echo afterwards >"$SB/workspace/traced"
    assert_eq "$(grep '^[-+][a-z]' "$RUN/diff")" '+by the run'
    ctl "$SB/ctl/restore" "run-${RUN##*/}" traced
    refute test -e "$SB/workspace/traced"
    rmdir "$SB/checkpoints/run-${RUN##*/}" "$SB/checkpoints/.undo"
}

check_forks_have_them() {
    can fork || return 0 # capabilities/fork checks the refusal
    run 'echo base >tried'
    ctl "$SB/ctl/checkpoint" origin
    ctl "$SB/ctl/set" env.INHERITED=yes
    try_verb fork "$(basename "$(claim one)") $(basename "$(claim two)") env.GIVEN=yes"
    rmdir "$SB/checkpoints/origin"
    for copy in one two; do
        use $copy
        assert_eq "$(run "echo $copy >tried; echo \$INHERITED \$GIVEN")" 'yes yes'
        assert_eq "$(grep '^[-+][a-z]' "$SB/diffs/origin" | xargs)" "-base +$copy"
        destroy $copy
    done
}
