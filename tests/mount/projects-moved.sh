# A project whose mount has had its state directory moved.
. "$SOURCE/tests/support/projects.sh"

test_it_is_refused_and_makes_nothing_at_the_old_path() {
    need git
    make_checkout app
    create_linked box 0 "project=$SCRATCH/app"
    put "$REMOTE/new"
    mv "$STATE" "$STATE.moved"
    ctl "$SB/ctl/destroy" destroy || said=$(cat "$SB/error")
    mv -T "$STATE.moved" "$STATE" || fail 'the old path has been made again'
    assert_contains "${said:-}" 'move it back'
    assert_eq "$(patched_paths "$SB/diffs/base")" new
}
