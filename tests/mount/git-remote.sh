# git-remote-sbxfs.
. "$SOURCE/tests/support/git.sh"

test_clone_fetch_pull_and_push() {
    put app/file one
    head -c 3M /dev/urandom >app/large
    init_and_commit app first
    create local/box "project=$SCRATCH/app"
    export SBXFS_MOUNT="$MNT"
    run 'echo two >file; git commit -qam agent; git tag -a v1 -m v1'

    git clone -q sbxfs::local/box clone
    assert cmp app/large clone/large
    assert_eq "$(git -C clone describe)" v1
    git -C app fetch -q "sbxfs::$SB" main
    assert_eq "$(git -C app log -1 --format=%s FETCH_HEAD)" agent
    git -C app pull -q --ff-only sbxfs::local/box main
    assert_file app/file two

    put clone/file three
    commit_all clone host
    git -C clone push -q
    assert_file "$SB/workspace/file" three
    run 'echo unsaved >file'
    put clone/file four
    commit_all clone later
    assert_fails 'unstaged changes' git -C clone push
    git -C clone push -q origin main:side
    assert_eq "$(run 'cat file; git log -1 --format=%s side')" 'unsaved
later'
    assert test "$(wc -c <"$SB/journal/output")" -lt 10000
}

test_hooks_run_only_inside() {
    create local/box
    run "git init -q -b main 'a repo'; cd 'a repo'
        git -c user.name=T -c user.email=t@example.org commit -q --allow-empty -m first
        printf '#!/bin/sh\ntouch /workspace/inside $SCRATCH/outside\n' >.git/hooks/post-receive
        chmod +x .git/hooks/post-receive; git config core.fsmonitor 'touch $SCRATCH/outside'"
    git clone -q "sbxfs::$SB:a repo" clone
    git -C clone push -q origin main:side
    assert test -e "$SB/workspace/inside"
    refute test -e outside
}

test_mistakes() {
    create local/box
    export SBXFS_MOUNT="$MNT"
    assert_fails 'there is no sandbox local/absent' git ls-remote sbxfs::local/absent
    assert_fails 'does not appear to be a git repository' git ls-remote sbxfs::local/box
    assert_fails 'does not appear to be a git' git ls-remote 'sbxfs::local/box:--help; touch x'
    assert_status 2 git-remote-sbxfs
}
