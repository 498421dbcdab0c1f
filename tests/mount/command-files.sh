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
