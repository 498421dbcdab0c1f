# What push and pull refuse to do, and their options.
. "$SOURCE/tests/support/trees.sh"
. "$SOURCE/tests/support/git.sh"

# usage: carry push|pull [OPTION...]. Copies $FROM to $TO, one of which is the workspace.
carry() {
    if [ "$1" = push ]; then
        sbxfs "$@" here "$SB"
    else
        sbxfs "$@" "$SB" here
    fi
}

# usage: each_way FUNCTION. Calls it with push and with pull, each time with empty trees.
each_way() {
    check_guest
    for way in push pull; do
        create_linked $way
        rm -rf here
        mkdir here
        FROM=here TO=$REMOTE
        [ $way = push ] || FROM=$REMOTE TO=here
        "$1" $way
    done
}

newer_files() {
    for size in 1 3000000; do # a small tree is sent without waiting for an answer
        for name in a sub/edited "$(printf 'odd\033name')" same z; do put "$FROM/$name" theirs; done
        head -c $size /dev/urandom >"$FROM/large"
        find "$FROM" -type f -exec touch -d '1 hour ago' {} +
        put "$TO/sub/edited" mine..
        put "$TO/$(printf 'odd\033name')" mine
        put "$TO/same" theirs
        cp "$FROM/large" "$TO"
        describe_tree "$TO" >before
        assert_fails "sub/edited: the destination's file is newer" carry "$1"
        assert_contains "$SAID" '"odd\033name": the'
        assert_contains "$SAID" 'because of 2 paths'
        assert_described before describe_tree "$TO"

        carry "$1" --exclude edited --exclude 'odd*'
        assert_eq "$(cat "$TO/a" "$TO/sub/edited" | xargs)" 'theirs mine..'
        assert test "$TO/same" -nt "$FROM/same"
        carry "$1" --force
        assert_same_tree "$FROM" "$TO"
    done
}

test_newer_files_are_kept() {
    each_way newer_files
}

repository() {
    put "$FROM/file" one
    init_and_commit "$FROM"
    carry "$1"
    carry "$1"
    init_and_commit "$TO" mine
    put "$FROM/file" two
    init_and_commit "$FROM" theirs
    describe_tree "$TO" >before
    assert_fails '.git: this would change a git repository' carry "$1"
    assert_contains "$SAID" 'because of 1 path;'
    assert_described before describe_tree "$TO"
    carry "$1" --exclude .git
    assert_file "$TO/file" two
    assert_eq "$(git -C "$TO" log -1 --format=%s)" mine
    carry "$1" --force
    assert_eq "$(git -C "$TO" log -1 --format=%s)" theirs

    rm -rf "$FROM/.git"
    assert_fails '.git: this would change' carry "$1" --delete
    put "$FROM/.git" 'gitdir: elsewhere'
    assert_fails '.git: this would change' carry "$1" --delete
    assert git -C "$TO" fsck --no-dangling
}

test_a_repository_is_kept() {
    each_way repository
}

exclusions() {
    for name in a.c a.o sub/b.o build/x sub/build/y doc/gen/deep/z.html doc/z.html cache lib/cache/q; do
        put "$FROM/$name"
    done
    carry "$1" --exclude '*.o' --exclude /build --exclude 'doc/gen/**/*.html' --exclude cache/
    assert_eq "$(files_in "$TO")" 'a.c cache doc/z.html sub/build/y'
    assert_status 2 carry "$1" --exclude ''
}

test_exclude() {
    each_way exclusions
}

deletions() {
    mkdir -p outside
    put outside/safe
    put "$FROM/kept"
    put "$FROM/was-dir" file
    for name in extra old/deep/file old/keep.log was-dir/inside; do put "$TO/$name"; done
    ln -s "$SCRATCH/outside" "$TO/link"
    describe_tree "$TO" >before
    assert_fails 'was-dir: Directory not empty' carry "$1" --force
    assert_eq "$(carry "$1" --delete --dry-run --exclude '*.log' | sort | xargs)" \
        'A kept D extra D link D old/deep D old/deep/file D was-dir D was-dir/inside M was-dir'
    assert_described before describe_tree "$TO"
    carry "$1" --delete --exclude '*.log'
    assert_eq "$(files_in "$TO")" 'kept old/keep.log was-dir'
    assert_eq "$(carry "$1" -n --delete --exclude '*.log')" ''
    assert test -e outside/safe
}

test_delete_and_dry_run() {
    each_way deletions
}

test_a_dry_run_makes_no_destination() {
    create_linked box
    put tree/file
    assert_eq "$(sbxfs push -n tree "$SB:new/place")" 'A file'
    assert_eq "$(sbxfs push -n tree/file "$SB:new/name")" 'A name'
    assert_eq "$(ls -A "$REMOTE")" ''
}

test_delete_spares_what_is_mounted_below() {
    create_linked box
    mkdir -p tree/shared volume "$REMOTE/shared" "$REMOTE/other"
    put volume/precious
    need_root
    for point in shared other; do
        mount --bind volume "$REMOTE/$point"
        defer umount "$REMOTE/$point"
    done
    sbxfs push --delete tree "$SB"
    assert test -e volume/precious
}

ignored_files() {
    put "$FROM/.gitignore" .env /build/ '*.o' '!wanted.o' 'logs/*' '!logs/keep'
    put "$FROM/sub/.gitignore" local
    for name in .env build/x a.c a.o wanted.o sub/b.c sub/b.o sub/local local logs/1 logs/keep; do
        put "$FROM/$name"
    done
    git init -q "$FROM"
    carry "$1" --gitignore
    wanted='.gitignore a.c local logs/keep sub/.gitignore sub/b.c wanted.o'
    assert_eq "$(files_in "$TO")" "$wanted"
    refute test -e "$TO/.git"

    put "$TO/made.o"
    put "$TO/extra"
    carry "$1" --gitignore --delete
    assert test -e "$TO/made.o"
    refute test -e "$TO/extra"
}

test_gitignore() {
    need git
    each_way ignored_files
    sbxfs pull --gitignore "$SB:sub" part
    assert_eq "$(files_in part)" '.gitignore b.c'
    sbxfs pull --gitignore "$SB:a.c" one
    assert test -f one
}

test_gitignore_asks_each_repository() {
    create_linked box
    put tree/app/.gitignore '*.gen'
    put tree/app/tracked.gen
    put tree/app/made.gen
    put tree/app/module/.gitignore secret
    put tree/app/module/secret
    init_and_commit tree/app/module
    git init -q tree/app
    git -C tree/app add -f tracked.gen module 2>/dev/null
    sbxfs push --gitignore tree "$SB"
    assert_eq "$(files_in "$REMOTE")" 'app/.gitignore app/module/.gitignore app/tracked.gen'
}

test_the_mount_and_the_state_stay_out() {
    create local/other
    run 'echo private >file'
    create_linked box
    put mounts/first/note
    assert_contains "$(sbxfs push mounts "$SB" 2>&1)" 'left out first/mnt: it is an sbxfs mount'
    sbxfs push --gitignore mounts "$SB"
    assert_eq "$(files_in "$REMOTE")" 'first/config.ini first/note first/pid'
    for place in "$MNT" "$MNT/local" "$MNT/local/other" "$STATE"; do
        assert_fails 'cannot copy' sbxfs push "$place" "$SB"
        assert_fails 'cannot copy' sbxfs pull --delete "$SB" "$place"
    done

    put "$REMOTE/first/mnt/local/other/workspace/file" planted
    put "$REMOTE/first/state/planted"
    assert_contains "$(sbxfs pull "$SB" mounts 2>&1)" 'left out first/state: it is a state'
    rm -r "$REMOTE/first/mnt" "$REMOTE/first/state"
    sbxfs pull --delete "$SB" mounts
    refute test -e "$STATE/planted"
    sbxfs push "$MNT/local/other/workspace" "$SB:asked"
    assert_file "$REMOTE/asked/file" private
}

test_a_tilde_is_the_sandboxs_home() {
    create local/box
    put file text
    sbxfs push file "$SB:~/deep/name"
    assert_eq "$(run 'cat ~/deep/name; ls')" text
    sbxfs pull "$SB:~" out
    assert_file out/deep/name text
}

test_git_obeys_nothing_that_was_pulled() {
    create_linked box
    put "$REMOTE/file"
    init_and_commit "$REMOTE"
    git -C "$REMOTE" remote add origin https://example.org/app.git
    git -C "$REMOTE" worktree add -q linked
    git clone -q --bare "$REMOTE" "$REMOTE/bare.git"
    git clone -q --separate-git-dir "$REMOTE/hidden" "$REMOTE" "$REMOTE/separate"
    for repository in .git bare.git hidden; do
        put "$REMOTE/$repository/hooks/pre-commit" '#!/bin/sh' "touch $SCRATCH/ran"
        chmod +x "$REMOTE/$repository/hooks/pre-commit"
        git config -f "$REMOTE/$repository/config" core.fsmonitor "touch $SCRATCH/ran"
    done
    assert_contains "$(sbxfs pull "$SB" out 2>&1)" 'left out .git/hooks/pre-commit'
    sbxfs pull "$SB" out
    for dir in . linked bare.git hidden separate; do
        git -C out/$dir status -s >/dev/null 2>&1 || :
        refute git -C out/$dir config core.fsmonitor
    done
    git -C out commit -q --allow-empty -m mine
    git -C out/linked commit -q --allow-empty -m mine
    refute test -e ran
    assert_eq "$(git -C out remote get-url origin)" https://example.org/app.git
    assert_eq "$(git -C "$REMOTE" log --all --format=%s)" commit

    sbxfs pull --force "$SB:.git" out/.git
    refute git -C out config core.fsmonitor
    ln "$REMOTE/.git/config" "$REMOTE/.a-first-name"
    assert_contains "$(sbxfs pull "$SB" again 2>&1)" '.git/config: left out'
    refute test -e again/.git/config

    ctl "$SB/ctl/set" trust=git
    sbxfs pull "$SB" trusted
    assert_same_tree "$REMOTE" trusted
}
