# What becomes of the files that a command sandbox keeps in ~/.sbxfs.
. "$SOURCE/tests/support/projects.sh"

test_a_push_of_home_leaves_them_out() {
    create command/a via=sh
    run 'echo private >.env'
    put "$HOME/notes"
    create local/b
    assert_contains "$(sbxfs push "$HOME" "$SB" 2>&1)" 'left out .sbxfs: it holds'
    assert test -e "$SB/workspace/notes"
    refute test -e "$SB/workspace/.sbxfs"
}

test_a_projects_default_workspace_goes_once_it_is_saved() {
    need git
    make_checkout app
    create command/a via=sh "project=$SCRATCH/app"
    run 'mkdir shut; echo new >shut/file; chmod 500 shut'
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(patched_paths "$MNT/journal/command/a/diff")" shut/file
    assert_eq "$(ls -A "$HOME/.sbxfs")" ''

    create command/b via=sh "project=$SCRATCH/app"
    run 'truncate -s 600M unsaved'
    ctl "$SB/ctl/destroy" force
    assert test -e "$HOME"/.sbxfs/b-*/workspace/unsaved
}

test_work_says_where_a_chosen_workspace_stays() {
    need git
    make_checkout app
    mount_sbxfs
    export SBXFS_MOUNT="$MNT"
    cd app || exit
    said=$(sbxfs work --provider command -o via=sh -o "workspace=$SCRATCH/chosen" --apply -- \
        touch new 2>&1)
    assert_contains "$said" "stays in $SCRATCH/chosen"
    assert test -e "$SCRATCH/chosen/new"
}
