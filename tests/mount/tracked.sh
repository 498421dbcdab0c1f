# Ignore rules do not cover what git tracks in the workspace, which is $REMOTE.
. "$SOURCE/tests/support/projects.sh"

open_checkout() {
    need git
    make_checkout app
    create_linked box 0 "project=$SCRATCH/app" "$@"
}

test_tracked_files_are_shown_applied_and_saved() {
    check_guest
    open_checkout
    put "$REMOTE/build/keep" one
    put "$REMOTE/build/junk"
    git -C "$REMOTE" mv README build/README
    git -C "$REMOTE" add -f build/keep
    assert_eq "$(sbxfs apply "$SB" | xargs)" 'D README A build/README A build/keep'
    put "$REMOTE/build/keep" two
    assert_eq "$(sbxfs apply "$SB")" 'M build/keep'

    put "$REMOTE/.env" KEY=other
    git -C "$REMOTE" add -f .env
    assert_fails '.env: conflict: it stayed behind' sbxfs apply "$SB" --markers
    assert_file app/.env KEY=hunter2

    journal=$MNT/journal/${SB#"$MNT"/}
    ctl "$MNT/ctl/destroy" "${SB#"$MNT"/}"
    assert_eq "$(patched_paths "$journal/diff")" '.env README build/README build/keep'
}

test_every_form_of_index_is_read() {
    check_guest
    need git
    create_linked box
    put "$REMOTE/.gitignore" '*.o'
    ctl "$SB/ctl/checkpoint" c
    for file in a.o dir/b.o dir/b.o.o dir/c.o; do put "$REMOTE/$file"; done
    for hash in sha1 sha256; do
        for form in --index-version=2 --index-version=4 --split-index; do
            rm -rf "$REMOTE/.git"
            git init -q --object-format=$hash "$REMOTE"
            git -C "$REMOTE" add -f dir/b.o.o dir/c.o
            git -C "$REMOTE" update-index "$form"
            git -C "$REMOTE" -c splitIndex.maxPercentChange=100 add -fN a.o
            assert_eq "$hash $form $(patched_paths "$SB/diffs/c")" \
                "$hash $form a.o dir/b.o.o dir/c.o"
        done
    done
    truncate -s 70 "$REMOTE/.git/index"
    assert_file "$SB/diffs/c" ''
}

test_nested_repository_counts_unless_it_is_ignored() {
    check_guest
    open_checkout
    git init -q lib
    put lib/.gitignore '*.o'
    commit_all lib
    git -C "$REMOTE" submodule -q add -f "$SCRATCH/lib" build/module
    git clone -q lib "$REMOTE/build/clone"
    git clone -q lib "$REMOTE/clone"
    for repository in build/module build/clone clone; do
        touch "$REMOTE/$repository/kept.o" "$REMOTE/$repository/junk.o"
        git -C "$REMOTE/$repository" add -f kept.o
    done
    assert_eq "$(patched_paths "$SB/diffs/base")" \
        '.gitmodules build/module/.gitignore build/module/kept.o clone/.gitignore clone/kept.o'
}

test_runs_show_tracked_files_come_and_go() {
    check_guest
    open_checkout checkpoint=runs
    run 'touch a.o b.o; git add -f a.o'
    assert_eq "$(patched_paths "$RUN/diff")" a.o
    run 'rm b.o; git rm -f a.o'
    assert_eq "$(patched_paths "$RUN/diff")" a.o
}

# So many changes come first that the helper enters build/ only if it is asked to.
test_tracked_file_is_found_late_and_no_index_is_sent() {
    open_checkout
    (cd "$REMOTE" && seq -f 'a%g.o' 4200 | xargs touch)
    put "$REMOTE/build/deep/keep"
    git -C "$REMOTE" add -f build/deep/keep
    assert_eq "$(patched_paths "$SB/diffs/base")" build/deep/keep

    git -C "$REMOTE" add -f .
    rm "$REMOTE"/*.o
    before=$(json_field "$MNT/stats" bytes_in)
    assert_eq "$(patched_paths "$SB/diffs/base")" build/deep/keep
    assert test $(($(json_field "$MNT/stats" bytes_in) - before)) -lt 5000
}

test_pull_with_gitignore_copies_tracked_files() {
    check_guest
    need git
    create_linked box
    git init -q "$REMOTE"
    git init -q "$REMOTE/build/clone"
    put "$REMOTE/.gitignore" build/ '*.o'
    for file in src/a.c src/kept.o src/junk.o build/deep/keep build/deep/junk build/clone/file; do
        put "$REMOTE/$file"
    done
    git -C "$REMOTE" add -f src/kept.o build/deep/keep
    git -C "$REMOTE/build/clone" add file
    sbxfs pull --gitignore "$SB" all
    assert_eq "$(find all -type f | LC_ALL=C sort | xargs)" \
        'all/.gitignore all/build/deep/keep all/src/a.c all/src/kept.o'
    sbxfs pull --gitignore "$SB:src" part
    assert_eq "$(find part -type f | sort | xargs)" 'part/a.c part/kept.o'
}
