# What a sandbox cannot make sbxfs apply do.
. "$SOURCE/tests/support/trees.sh"
. "$SOURCE/tests/support/git.sh"
. "$SOURCE/tests/support/apply.sh"

# usage: assert_refused PART [OPTION...]
assert_refused() {
    _reason=$1
    shift
    describe_tree app >before
    assert_fails "$_reason" sbxfs apply "$SB" "$@"
    assert_described before describe_tree app
}

test_no_repository_is_written() {
    git init -q --bare app/store
    put app/file
    open_project exclude=/store
    for path in 'git~1/config' '.git./hooks/x' '.git /config' 'sub\.git\config' .sbxfs-apply/undo \
        "$(printf '.g\342\200\214it/config')"; do
        put "$REMOTE/$path"
        assert_refused 'never writes in a .git' --markers
        rm -r "${REMOTE:?}/${path%%/*}"
    done

    put "$REMOTE/new/HEAD" 'ref: refs/heads/main'
    put "$REMOTE/new/objects/x"
    sbxfs apply "$SB"
    put "$REMOTE/new/refs/x"
    assert_refused 'for a repository'
    rm -r "$REMOTE/new/refs"

    git init -q --bare app/later
    put "$REMOTE/later/hooks/post-update"
    assert_refused 'later/hooks/post-update: git would take'
    rm -r "$REMOTE/later"

    put "$REMOTE/.GIT/config"
    put "$REMOTE/.git/hooks/pre-commit"
    assert_contains "$(sbxfs apply "$SB" 2>&1)" 'nothing new'
}

test_no_link_is_followed() {
    put outside/file safe
    put app/dir/file safe
    put app/file safe
    open_project
    ln -s "$SCRATCH/outside" "$REMOTE/door"
    sbxfs apply "$SB"
    rm -r app/dir app/file
    ln -s ../outside app/dir
    ln -s ../outside/file app/file
    put "$REMOTE/dir/file" evil
    put "$REMOTE/dir/new" evil
    put "$REMOTE/file" evil
    assert_refused 'dir/new: conflict: a directory above it is a link' --markers

    rm "$REMOTE/door"
    put "$REMOTE/door/file" evil
    sbxfs apply "$SB" -- door
    assert_file app/door/file evil
    assert_eq "$(grep -r '' outside)" outside/file:safe
}

test_what_was_left_behind_is_never_changed() {
    put app/.env TOKEN=1
    put app/notes/private mine
    put app/dir/tracked
    put app/dir/made.o
    : >app/empty.o
    open_project exclude=private
    : >"$REMOTE/.gitignore"
    sbxfs apply "$SB"
    cp app/.env saved && mv saved app/.env # as an editor saves it

    # The same contents first, so that the file might come to count as the sandbox's.
    put "$REMOTE/.env" TOKEN=1
    sbxfs apply "$SB"
    ctl "$SB/ctl/checkpoint" guessed
    put "$REMOTE/.env" TOKEN=1 PROXY=evil
    put "$REMOTE/empty.o" evil
    put "$REMOTE/notes/private" evil
    for from in base guessed; do
        assert_refused '.env: conflict: it stayed behind' --markers --from $from
    done
    rm "$REMOTE/.env"
    assert_refused '.env: conflict' --markers --from guessed

    rm -r "$REMOTE/dir" "$REMOTE/empty.o" "$REMOTE/notes/private"
    put "$REMOTE/dir"
    assert_refused 'dir: conflict: it is a directory with other files'
}

test_ignore_rules_that_came_by_git_unprotect_nothing() {
    put app/.env TOKEN=1
    open_project
    : >"$REMOTE/.gitignore"
    : >app/.gitignore
    put "$REMOTE/.env" evil
    assert_refused '.env: conflict: it stayed behind' --markers
}

test_attributes_do_not_steer_the_merge() {
    put app/file one
    open_project
    put "$REMOTE/.gitattributes" '* merge=union'
    sbxfs apply "$SB"
    put "$REMOTE/file" agent
    put app/file host
    (cd app && assert_fails 'file: conflict' sbxfs apply "$SB")
}

# The checkpoint has a line that the host never had. Removing it and putting it back shows no diff.
test_a_false_checkpoint_smuggles_nothing() {
    put app/file good
    open_project
    put "$REMOTE/file" good evil
    ctl "$SB/ctl/checkpoint" false
    put "$REMOTE/file" good
    sbxfs apply "$SB" --from false
    put "$REMOTE/file" good evil
    assert_eq "$(sbxfs diff "$SB" --from false)" ''
    sbxfs apply "$SB" --from false
    assert_file app/file good
}

test_what_was_shown_is_what_is_applied() {
    put app/file old
    open_project
    for mode in --ask -p; do
        put "$REMOTE/file" "shown $mode"
        rm -f answers asked
        mkfifo answers
        exec 3<>answers
        sbxfs apply $mode "$SB" <answers >asked &
        wait_for_text asked 'Apply this'
        put "$REMOTE/file" swapped
        put "$REMOTE/extra"
        echo y >&3
        wait $!
        assert_file app/file "shown $mode"
        refute test -e app/extra
        rm "$REMOTE/extra"
    done

    PAGER='cat' on_terminal "sbxfs diff $SB" >/dev/null
    put "$REMOTE/file" later
    assert_refused "file: it has changed since 'sbxfs diff' showed it"
    PAGER='cat' on_terminal "sbxfs diff $SB" >/dev/null
    sbxfs apply "$SB"
    put "$REMOTE/file" unseen
    sbxfs apply "$SB"
    assert_file app/file unseen
}

test_the_mount_is_no_destination() {
    put app/file
    open_project
    put "$REMOTE/first/state/planted"
    assert_fails 'files of sbxfs itself' sbxfs apply "$SB" mounts
    assert_fails 'part of the mount' sbxfs apply "$SB" "$MNT"
}
