# sbxfs push and pull. tests/unit/transfer.c has the peer that lies.
. "$SOURCE/tests/support/trees.sh"

drafts_in() {
    find "$1" -name '.sbxfs-draft-*'
}

has_draft() {
    [ -n "$(drafts_in "$1" 2>/dev/null)" ]
}

has_anything() {
    [ -n "$(ls -A "$1")" ]
}

test_a_tree_goes_there_and_back() {
    check_guest
    create_linked box
    make_awkward_tree tree
    chmod 750 tree
    assert_eq "$(sbxfs push tree "$SB:made/on/demand" 2>&1)" ''
    assert_same_tree tree "$REMOTE/made/on/demand"
    assert_eq "$(SBXFS_MOUNT=$MNT sbxfs pull command/box:made/on/demand back/here 2>&1)" ''
    assert_same_tree tree back/here
    assert_eq "$(stat -c '%a %y' back/here)" "$(stat -c '%a %y' tree)"
    assert test "$(du -k back/here/sparse | cut -f1)" -lt 1000
}

test_the_workspace_is_the_default_and_shows_at_once() {
    create local/box
    mkdir tree
    for word in one two; do
        echo $word >tree/file
        sbxfs push tree "$SB"
        assert_file "$SB/workspace/file" $word
    done
    run 'tr a-z A-Z <file >out; echo scratch >/tmp/note'
    sbxfs pull "$SB:" tree
    assert_file tree/out TWO
    sbxfs pull "$SB:/tmp/note" .
    assert_file note scratch
}

test_one_file() {
    create_linked box
    echo text >file
    ln -s file link
    mkdir "$REMOTE/folder"
    for path in '' folder new/folder/ new/name with:colon; do
        sbxfs push file "$SB:$path"
    done
    sbxfs push "$SCRATCH/link" "$SB"
    assert_eq "$(cd "$REMOTE" && find . -type f | sort | xargs)" \
        './file ./folder/file ./link ./new/folder/file ./new/name ./with:colon'
    sbxfs pull "$SB:new/name" out/renamed
    sbxfs pull "$SB:new/name" out
    sbxfs pull "$SB:new/name" out/below/
    assert_eq "$(cat out/renamed out/name out/below/name | xargs)" 'text text text'
    assert_eq "$(stat -c '%a %y' out/name)" "$(stat -c '%a %y' file)"
}

test_unchanged_files_are_skipped() {
    mkdir tree remote
    REMOTE=$SCRATCH/remote
    printf '#!/bin/sh\ntee -a %s/sent | sh | tee -a %s/got\n' "$SCRATCH" "$SCRATCH" >tap
    create command/box "via='sh $SCRATCH/tap'" "workspace=$REMOTE" "guest-dir=$REMOTE.guest"
    make_awkward_tree tree
    sbxfs push tree "$SB"
    sbxfs pull "$SB" back
    find remote back ! -type d ! -name b.c -printf '%i %p\n' | sort >before

    echo changed >tree/src/deep/b.c
    : >sent
    : >got
    sbxfs push tree "$SB"
    sbxfs pull "$SB" back
    sbxfs push tree/sparse "$SB"
    sbxfs pull "$SB:sparse" back
    assert test "$(cat sent got | wc -c)" -lt 50000
    find remote back ! -type d ! -name b.c -printf '%i %p\n' | sort | assert diff -a before -
    assert_same_tree tree back

    # A small tree is sent whole, and still only what differs is written.
    inode=$(stat -c %i remote/src/a.c)
    sbxfs push tree/src "$SB:src"
    assert_eq "$(stat -c %i remote/src/a.c)" "$inode"
}

test_trees_are_merged() {
    create_unprivileged box
    mkdir -p tree/locked tree/was-file
    echo old >tree/locked/file
    echo file >tree/was-empty
    chmod 555 tree/locked
    run 'echo theirs >extra; touch was-file; mkdir was-empty; mkdir -p full/sub'
    mode=$(stat -c %a "$REMOTE")
    chmod 700 tree
    sbxfs push --force tree "$SB"
    echo newer >tree/locked/file
    sbxfs push tree "$SB"
    assert_eq "$(cd "$REMOTE" && cat extra locked/file was-empty | xargs)" 'theirs newer file'
    assert_eq "$(stat -c %a "$REMOTE" "$REMOTE/locked" | xargs)" "$mode 555"
    assert test -d "$REMOTE/was-file"

    touch tree/full
    assert_fails 'full: Directory not empty' sbxfs push tree "$SB"
    assert test -d "$REMOTE/full/sub"
    assert_eq "$(drafts_in "$REMOTE")" ''
}

test_random_trees() {
    need_root
    check_guest
    create_linked box
    mkdir tree
    for seed in 1 2 3 4; do
        churn $seed 60 tree
        sbxfs push tree "$SB:$seed"
        sbxfs push tree "$SB:$seed"
        sbxfs pull "$SB:$seed" "back$seed"
        # A FIFO or symlink with several names travels as several.
        find tree -type f -execdir cksum {} + | sort >sums
        find "back$seed" -type f -execdir cksum {} + | sort | assert diff -a sums -
        assert_eq "$(describe_tree "back$seed" | sed \$d)" "$(describe_tree tree | sed \$d)"
    done
}

test_deep_trees() { # timeout: 120
    check_guest
    create_linked box
    make_deep_tree tree 4
    sbxfs push tree "$SB"
    sbxfs pull "$SB" back
    assert_eq "$(find back -type f -printf '%d ' -execdir cat {} +)" '4001 bottom'
}

test_errors_name_the_path() {
    create_unprivileged box
    echo text >file
    mkfifo fifo
    run 'mkdir -p empty tree/closed; touch plain; chmod 0 tree/closed'
    assert_fails 'cannot read missing: No such file' sbxfs push missing "$SB"
    assert_fails 'command/box: cannot read absent: No such file' sbxfs pull "$SB:absent" out
    assert_fails 'tree/closed: Permission denied' sbxfs pull "$SB:tree" out
    assert_fails 'plain/below: Not a directory' sbxfs push file "$SB:plain/below/file"
    assert_fails 'file/: Not a directory' sbxfs pull "$SB:empty" file
    assert_fails 'fifo is neither' sbxfs push fifo "$SB"
    assert_fails 'fifo is neither' sbxfs pull "$SB:plain" fifo
    assert_fails 'no sandbox command/other' sbxfs push file "$MNT/command/other:path"
    assert_status 2 sbxfs push file
    assert_file file text
    refute test -e out
}

test_what_is_dangerous_stays_behind() {
    need_root
    REMOTE=$SCRATCH/remote
    create command/box via=sh "workspace=$REMOTE" "guest-dir=$REMOTE"
    mkdir outside dest
    run "touch program; chmod 6755 program; mknod null c 1 3; mkdir door; touch door/file"
    ln -s ../outside dest/door
    assert_contains "$(sbxfs pull --force "$SB" dest 2>&1)" 'left out null'
    assert_eq "$(find dest outside -mindepth 1 | sort | xargs)" 'dest/door dest/door/file dest/program'
    assert_eq "$(stat -c %a dest/program)" 755
    touch dest/sbxfs-socket
    assert_fails "helper's own" sbxfs push dest "$SB"
    assert_fails "helper's own" sbxfs push dest/sbxfs-socket "$SB"
    assert run true
}

test_a_full_disk_keeps_the_old_file() {
    mount_small_disk 4M "$SCRATCH/remote"
    create_linked box
    echo old >"$REMOTE/large"
    head -c 24M /dev/zero >large
    assert_fails 'large: No space left' sbxfs push large "$SB"
    assert_fails 'large: No space left' sbxfs pull "$SB:$SCRATCH/large" "$REMOTE"
    assert_file "$REMOTE/large" old
    assert_eq "$(drafts_in "$REMOTE")" ''
}

# At this round trip the file would take over ten seconds, and the stall then holds it for good.
test_a_cut_leaves_no_half_file() {
    create_linked box 200
    echo old | tee kept >"$REMOTE/kept"
    fallocate -l 1G large

    sbxfs push large "$SB:kept" &
    wait_until has_draft "$REMOTE"
    stall_link
    kill -9 $!
    assert_status 137 wait $!
    mend_link
    wait_until not has_draft "$REMOTE"
    assert_file "$REMOTE/kept" old

    mkdir dest
    mv kept dest
    sbxfs pull "$SB:$SCRATCH/large" dest/kept &
    wait_until has_draft dest
    stall_link
    kill $!
    assert_status 143 wait $!
    assert_eq "$(ls -A dest)" kept
    assert_file dest/kept old
}

test_a_transfer_outlasts_a_reconnect() {
    create_linked box 100
    head -c 48M /dev/urandom >large
    sbxfs push large "$SB" &
    wait_until has_anything "$REMOTE"
    cut_link
    wait_for "$SB/status" unreachable
    mend_link
    wait $!
    assert cmp large "$REMOTE/large"
}

test_a_terminal_shows_progress() {
    need script
    create_linked box
    head -c 3M /dev/zero >file
    shown=$(TERM=xterm script -qec "sbxfs push file $SB" /dev/null)
    assert_contains "$shown" '....]'
    assert_contains "$shown" 'of 3.0 MiB'
    assert_contains "$shown" '1 file up to date; 3.0 MiB transferred'
    shown=$(TERM=xterm script -qec "sbxfs pull $SB:file file" /dev/null)
    assert_contains "$shown" '1 file up to date; 0 B transferred'
}
