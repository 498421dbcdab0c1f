# rootfs/, and symbolic links, which never lead out of their sandbox.
. "$SOURCE/tests/support/workspace.sh"

open_local() {
    create local/box
    W=$SB/workspace
    echo secret >"$SCRATCH/secret"
}

test_looking_at_a_views_top_opens_no_link() {
    open_workspace 0
    remount_sbxfs
    cut_link
    assert ls -ld "$W" "$SB/rootfs/" >/dev/null
    assert_eq "$(cache_figure misses)" 0
}

test_rootfs_shows_the_sandbox() {
    open_local
    run 'echo inside >/tmp/f'
    assert_file "$SB/rootfs/tmp/f" inside
    echo outside >"$SB/rootfs/tmp/f"
    assert_eq "$(run 'cat /tmp/f; echo again >/tmp/f')" outside
    assert_file "$SB/rootfs/tmp/f" again
    assert_contains "$(cat "$SB/rootfs/proc/self/status")" Pid:
    refute test -e "$SB/rootfs$SCRATCH/secret"
    assert_errno EROFS touch "$SB/rootfs/usr/f"
}

test_rootfs_and_the_workspace_agree() {
    open_workspace 0
    for text in one two; do
        echo "$text" >"$W/f"
        assert_file "$SB/rootfs$REMOTE/f" "$text"
    done
    echo three >"$SB/rootfs$REMOTE/f"
    assert_file "$W/f" three
    assert_fails 'same file' cp "$W/f" "$SB/rootfs$REMOTE/f"
}

test_links_that_stay_inside_are_unchanged() {
    open_workspace 0
    mkdir -p "$W/a/b"
    for target in f ../../f ./.././x//y/ ../.. ...; do
        ln -sfT "$target" "$REMOTE/a/b/link"
        run true
        assert_eq "$(readlink "$W/a/b/link")" "$target"
    done
}

test_other_links_resolve_as_they_do_inside() {
    open_local
    run 'mkdir -p a/b; ln -s ../.. a/b/up; echo tmp >/tmp/f; ln -s / /tmp/top; echo near >f'
    up=../../../../../../../../..
    for target in /tmp/f //tmp/./f /tmp/top/../tmp/f "$up/tmp/f" a/../f a/b/up/../tmp/f \
        "$SCRATCH/secret" "$up$SCRATCH/secret" "/tmp/top/$up$SCRATCH/secret" a/b/up/../ctl/run \
        ../status /../status /proc/self/root/tmp/f; do
        expected=$(run "ln -sfT $target link; cat link 2>/dev/null || echo none")
        assert_eq "$(cat "$W/link" 2>/dev/null || echo none)" "$expected" "$target"
        assert_contains "$(realpath -m "$W/link")" "$SB/.rootfs"
        assert_eq "$(stat -c %s "$W/link")" "$(readlink -n "$W/link" | wc -c)"
        cp -dT --remove-destination "$W/link" "$W/copy"
        assert_eq "$(run 'readlink copy')" "$target"
    done
}

test_a_copy_within_the_mount_keeps_its_links_at_any_depth() {
    open_local
    run 'mkdir -p top/in deep/er/still; ln -s /usr/bin/env top/absolute; ln -s ../../../x top/in/up
        ln -s ../rootfs/mine top/in/literal'
    ctl "$SB/ctl/checkpoint" saved
    ln -s "$W/deep" shortcut
    cp -a "$W/top" "$W/deep/er/still/a"
    cp -a "$SB/checkpoints/saved/top" shortcut/er/b
    (cd "$W" && rsync -a top/ deep/er/c && rsync -a --delete top/ deep/er/c && cp -at . top/in)
    for copy in deep/er/still/a deep/er/b deep/er/c; do
        assert_eq "$(run "cd $copy; readlink absolute in/up in/literal" | xargs)" \
            '/usr/bin/env ../../../x ../rootfs/mine'
    done
    cp -a "$W/top/in/literal" "$W/"
    assert_eq "$(run 'readlink in/up literal' | xargs)" '../../../x ../rootfs/mine'
}

test_a_copy_out_of_the_mount_never_gets_a_rewritten_link() {
    need git rsync
    open_local
    git='git -c user.name=a -c user.email=a@example.org'
    run "echo one >f; ln -s f near; ln -s /usr/bin/env tool; git init -q; git add .; $git commit -qm a"
    assert_errno EPERM cp -a "$W" by-cp
    assert_error "$SB" 'the link tool leads out of the workspace'
    assert_errno EPERM rsync -a "$W/" by-rsync/
    (cd "$SB" && assert_errno EPERM rsync -a workspace/ "$SCRATCH/by-rsync")
    assert_errno EPERM mv "$W/tool" by-cp
    mkdir by-tar
    assert_errno EPERM tar -C "$W" -cf archive .
    tar -C by-tar -xf archive
    for copy in by-cp by-rsync by-tar; do
        assert_eq "$(readlink "$copy/near")" f
        refute test -L "$copy/tool"
    done
    cp -L "$W/tool" followed
    cmp followed /usr/bin/env

    echo two >"$W/f"
    $git -C "$W" commit -qam b 2>said || assert_contains "$(cat said)" 'Operation not permitted'
    assert_eq "$(run 'git show HEAD:tool')" /usr/bin/env

    # Where git can tell from its size and time that the link is unchanged, it does not read it.
    run 'git config core.checkStat minimal; git config core.trustctime false
        touch -h -d yesterday tool; git add tool'
    echo three >"$W/f"
    $git -C "$W" commit -qam c
    assert_eq "$(run 'git show HEAD:tool HEAD:f' | xargs)" /usr/bin/envthree
}

test_a_link_is_judged_where_it_is_now() {
    open_local
    run 'mkdir -p a/b c/d; ln -s ../../status a/b/link; ln -s ../../status c/d/link; : >status'
    assert_file "$W/a/b/link" ''
    assert_file "$W/c/d/link" ''
    mv "$W/a/b" "$W/b"
    refute cat "$W/b/link"
    run 'ln c/d/link hard; mv c/d d'
    refute cat "$W/d/link"
    refute cat "$W/hard"

    # The kernel still has this directory one level down, where its link would climb too far.
    cd "$W/d"
    run 'mv d c/d'
    assert_file "$W/c/d/link" ''
    refute cat link
}

test_a_checkpoints_links_stay_inside_too() {
    open_local
    run 'echo tmp >/tmp/f; ln -s /tmp/f absolute; ln -s ../../status climbing'
    ctl "$SB/ctl/checkpoint" saved
    assert_file "$SB/checkpoints/saved/absolute" tmp
    refute cat "$SB/checkpoints/saved/climbing"
}

test_a_link_that_replaces_a_directory_is_not_followed_inside() {
    open_confined 'echo 0 >/proc/sys/user/max_inotify_watches'
    mkdir outside "$W/d"
    cd "$W/d"
    rmdir "$REMOTE/d"
    ln -s "$SCRATCH/outside" "$REMOTE/d"
    refute touch f
    assert_eq "$(ls "$SCRATCH/outside")" ''
}

test_raw_links() {
    mount_sbxfs -o symlinks=raw
    open_workspace 0
    ln -s /etc/passwd "$REMOTE/theirs"
    ln -s ../rootfs/x "$W/ours"
    assert_eq "$(readlink "$W/theirs" "$REMOTE/ours" | xargs)" '/etc/passwd ../rootfs/x'
}
