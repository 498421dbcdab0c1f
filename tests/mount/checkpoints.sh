# ctl/checkpoint, ctl/restore, checkpoints/ and changes/.
. "$SOURCE/tests/support/trees.sh"

save() {
    assert ctl "$SB/ctl/checkpoint" "$1"
}

restore() {
    assert ctl "$SB/ctl/restore" "$1"
}

listed() {
    (cd "$SB/checkpoints" && echo *)
}

stored_kib() {
    du -sk "$REMOTE.guest/sbxfs-checkpoints" | cut -f1
}

test_review_and_roll_back() {
    create local/box
    run 'mkdir src; echo one >src/a; echo two >src/b; echo same >c'
    save before
    share_files
    assert_file "$SB/changes/before" ''
    run 'echo changed >src/a; rm src/b; mkdir new; echo new >new/d'
    assert_file "$SB/changes/before" "$(printf '%s\n' 'A new' 'A new/d' 'M src/a' 'D src/b')"
    assert_fails '> changed' diff -r "$SB/checkpoints/before" "$SB/workspace"
    assert_contains "$SAID" '< one'

    restore before
    assert diff -r "$SB/checkpoints/before" "$SB/workspace"
    assert_file "$SB/changes/before" ''
    assert_eq "$(run 'cat src/a src/b; ls')" "$(printf '%s\n' one two c src)"
}

test_names() {
    create_linked box
    assert_eq "$(ls "$SB/checkpoints")" ''
    assert_errno ENOENT ctl "$SB/ctl/restore" one
    assert_error "$SB" 'no checkpoint named one'
    assert_errno EINVAL ctl "$SB/ctl/checkpoint" ../out
    echo first >"$REMOTE/file"
    save one
    save two
    share_files
    echo second >"$REMOTE/file"
    assert_errno EEXIST ctl "$SB/ctl/checkpoint" one
    assert_eq "$(listed)" 'one two'
    assert_file "$SB/checkpoints/one/file" first

    rmdir "$SB/checkpoints/one"
    assert_eq "$(listed)" two
    assert_errno ENOENT cat "$SB/changes/one"
    save one
    assert_file "$SB/checkpoints/one/file" second
    remount_sbxfs
    assert_file "$SB/checkpoints/two/file" first
}

test_a_restore_is_refused_during_a_run() {
    create_linked box
    save empty
    start_run 'touch made; sleep 600'
    wait_until test -e "$REMOTE/made"
    assert_errno EBUSY ctl "$SB/ctl/restore" empty
    save busy
    ctl "$SB/ctl/kill" kill
    restore empty
    assert_eq "$(ls "$SB/workspace")" ''
}

test_everything_comes_back_exactly() {
    need getfattr
    check_guest
    create_unprivileged box
    make_awkward_tree "$REMOTE"
    mkdir -p "$REMOTE/closed/inner"
    echo hidden >"$REMOTE/closed/inner/file"
    ln "$REMOTE/closed/inner/file" "$REMOTE/link" "$REMOTE/fifo" "$REMOTE/empty/"
    chown -hR 65534:65534 "$REMOTE"
    setfattr -n user.note -v 0x00ff "$REMOTE/closed" "$REMOTE/closed/inner/file" "$REMOTE/tool"
    chmod 0 "$REMOTE/closed" "$REMOTE/closed/inner" "$REMOTE/closed/inner/file"
    chmod 6755 "$REMOTE/tool"
    share_files
    describe_exactly "$REMOTE" >saved

    save all
    assert_described saved describe_exactly "$REMOTE"
    assert_file "$SB/changes/all" ''
    assert test "$(stored_kib)" -lt 4000
    find "$REMOTE" -mindepth 1 -delete
    chmod 0 "$REMOTE"
    restore all
    assert_described saved describe_exactly "$REMOTE"
    assert test "$(du -k "$REMOTE/sparse" | cut -f1)" -lt 1000
}

test_owners_come_back() {
    need_root
    create_linked box
    make_awkward_tree "$REMOTE"
    share_files
    chown -h 12:34 "$REMOTE/tool" "$REMOTE/link" "$REMOTE/src"
    chmod 4755 "$REMOTE/tool"
    describe_exactly "$REMOTE" >saved
    save all
    chown -h 0:0 "$REMOTE/tool" "$REMOTE/link" "$REMOTE/src"
    assert_file "$SB/changes/all" "$(printf 'M %s\n' link src tool)"
    restore all
    assert_described saved describe_exactly "$REMOTE"
}

test_the_view_is_true_and_read_only() {
    create_linked box
    make_awkward_tree "$REMOTE"
    share_files
    describe_tree "$REMOTE" >saved
    save all
    share_files
    view=$SB/checkpoints/all
    assert_described saved describe_tree "$view"

    echo more >>"$SB/workspace/src/a.c"
    chmod 600 "$SB/workspace/tool"
    assert_errno EROFS touch "$view/tool"
    assert_errno EROFS rm "$view/tool"
    assert_errno EROFS cp saved "$view/tool"
    refute ln "$view/tool" "$SB/workspace/stolen"
    restore all
    echo more >>"$SB/workspace/src/a.c"
    remount_sbxfs
    assert_described saved describe_tree "$view"
}

test_random_histories() {
    need getfattr
    check_guest
    create_unprivileged box
    for seed in 1 2 3 4 5 6 7 8; do
        setpriv --reuid=65534 --regid=65534 --clear-groups \
            /proc/self/fd/3 "$seed" 30 "$REMOTE" 3<"$(command -v churn)"
        describe_exactly "$REMOTE" >"saved$seed"
        save "c$seed"
        share_files
    done
    for seed in 4 8 1 7 2 5 6 3; do
        restore "c$seed"
        assert_described "saved$seed" describe_exactly "$REMOTE"
        assert_file "$SB/changes/c$seed" ''
        rmdir "$SB/checkpoints/c$seed"
    done
    rmdir "$SB/checkpoints/.undo"
    assert_eq "$(find "$REMOTE.guest/sbxfs-checkpoints" -type f)" ''
}

test_changes_are_sorted_and_quoted() {
    create_linked box
    cd "$REMOTE" || exit
    mkdir -p a was-folder/sub
    touch a/x mode noted touched was-file was-folder/sub/y
    ln -s old link
    share_files
    save start
    share_files
    rm -r was-file was-folder link
    mkdir was-file
    touch a/b a.b a0 was-file/z was-folder 'sp ace' 'end ' 'é' '"q"' 'back\slash'
    touch "$(printf 'x\nD fake')" "$(printf 'y\033\377')"
    touch -d yesterday touched
    chmod +x mode
    setfattr -n user.note -v 1 noted
    ln -s new link
    cat >"$SCRATCH/expected" <<'END'
A "\"q\""
A a.b
A a/b
A a0
A "back\\slash"
A "end "
M link
M mode
M noted
A sp ace
M was-file
A was-file/z
M was-folder
D was-folder/sub
D was-folder/sub/y
A "x\nD fake"
A "y\033\377"
A é
END
    assert diff "$SCRATCH/expected" "$SB/changes/start"
}

# Files are trusted by their stamps only once they are older than a tick of the clock.
is_settled() {
    [ "$(date +%s%N)" -gt $(($(stat -c %.9Z "$1" | tr -d .) + 100000000)) ]
}

test_a_change_that_keeps_size_and_time_is_seen() {
    create_linked box
    for round in 1 2 3; do
        echo "old$round" >"$REMOTE/file"
        touch -d 2020-01-01 "$REMOTE/file"
        [ $round = 1 ] || wait_until is_settled "$REMOTE/file"
        save "old$round"
        echo "new$round" 1<>"$REMOTE/file"
        touch -d 2020-01-01 "$REMOTE/file"
        assert_file "$SB/changes/old$round" 'M file'
        save "new$round"
        restore "old$round"
        assert_file "$SB/workspace/file" "old$round"
        assert_file "$SB/checkpoints/new$round/file" "new$round"
    done
}

test_a_store_through_a_mapping_is_seen() {
    need python3
    create_linked box
    echo 0 >"$REMOTE/file"
    share_files
    mkfifo next
    spawn python3 -c '
import mmap, sys
with open(sys.argv[1], "r+b") as file:
    page = mmap.mmap(file.fileno(), 0)
page[:1] = b"1"
open("next").read()
page[:1] = b"2"' "$REMOTE/file"
    wait_for "$REMOTE/file" 1
    wait_until is_settled "$REMOTE/file"
    save one
    : >next
    wait_for "$REMOTE/file" 2
    assert_file "$SB/changes/one" 'M file'
}

test_only_what_changed_is_stored() {
    create_linked box
    mkdir "$REMOTE/folder"
    head -c 4M /dev/urandom >"$REMOTE/folder/large"
    share_files
    wait_until is_settled "$REMOTE/folder/large"
    save one
    mv "$REMOTE/folder" "$REMOTE/moved"
    save two
    restore one
    save three
    assert test -s "$SB/checkpoints/three/folder/large"
    assert test "$(stored_kib)" -lt 4500

    rmdir "$SB/checkpoints/one" "$SB/checkpoints/three"
    assert cmp "$REMOTE/folder/large" "$SB/checkpoints/two/moved/large"
    rmdir "$SB/checkpoints/two" "$SB/checkpoints/.undo"
    assert test "$(stored_kib)" -lt 100
}

test_no_link_leads_a_restore_outside() {
    not_on_fork 'the workspace is a mount point'
    create_linked box
    mkdir -p outside/sub "$REMOTE/folder/sub"
    echo theirs | tee outside/file outside/sub/file >outside/extra
    echo ours | tee "$REMOTE/file" "$REMOTE/hard" >"$REMOTE/folder/sub/file"
    describe_tree "$REMOTE" >saved
    save start
    rm -r "${REMOTE:?}"/*
    ln -s "$SCRATCH/outside" "$REMOTE/folder"
    ln -s "$SCRATCH/outside" "$REMOTE/extra"
    ln -s "$SCRATCH/outside/file" "$REMOTE/file"
    ln outside/file "$REMOTE/hard"
    describe_tree outside >untouched
    restore start
    assert_described saved describe_tree "$REMOTE"

    rm -r "$REMOTE"
    ln -s "$SCRATCH/outside" "$REMOTE"
    restore start
    assert_described saved describe_tree "$REMOTE"
    assert_described untouched describe_tree outside
}

test_deep_trees() { # timeout: 120
    check_guest
    create_linked box
    make_deep_tree "$REMOTE" 4
    save deep
    rm -r "$REMOTE/d"
    restore deep
    assert_eq "$(find "$REMOTE" -type f -printf '%d ' -execdir cat {} +)" '4001 bottom'

    make_deep_tree "$REMOTE/$(printf 'd/%.0s' $(seq 500))more" 4
    assert_errno ENAMETOOLONG ctl "$SB/ctl/checkpoint" deeper
    assert_error "$SB" 'over 4096 folders deep'
    restore deep
    assert_eq "$(find "$REMOTE" -type f -printf %d)" 4001
}

test_the_helpers_files_are_left_alone() {
    for inside in .helper/below .; do
        REMOTE=$SCRATCH/remote${#inside}
        create "command/box${#inside}" via=sh "workspace=$REMOTE" "guest-dir=$REMOTE/$inside"
        run 'echo one >file'
        save start
        run 'echo two >file'
        assert_file "$SB/changes/start" 'M file'
        assert_eq "$(find "$SB/checkpoints/start/" -name 'sbxfs-*')" ''
        restore start
        assert_eq "$(run 'cat file')" one
        assert_eq "$(listed)" start
    done
}

test_a_full_disk_loses_nothing() {
    not_on_fork 'it needs a small disk'
    mount_small_disk 8M "$SCRATCH/remote"
    create_linked box
    mkdir "$REMOTE/z"
    head -c 1M /dev/urandom >"$REMOTE/a"
    echo start >"$REMOTE/z/log"
    describe_tree "$REMOTE" >saved
    save small
    stored=$(stored_kib)

    head -c 4M /dev/urandom >"$REMOTE/z/large"
    describe_tree "$REMOTE" >crowded
    assert_errno ENOSPC ctl "$SB/ctl/checkpoint" large
    assert_error "$SB" z/large
    assert_eq "$(listed)" small
    assert_eq "$(stored_kib)" "$stored"
    assert_described crowded describe_tree "$REMOTE"

    # A restore is the cure for what filled the disk, though that comes last in the tree.
    for hog in z/large z/log; do
        rm "$REMOTE/a"
        refute cp /dev/zero "$REMOTE/$hog"
        restore small
        assert_described saved describe_tree "$REMOTE"
    done

    echo short >"$REMOTE/a"
    refute cp /dev/zero "$SCRATCH/remote/elsewhere"
    assert_errno ENOSPC ctl "$SB/ctl/restore" small
    assert_file "$REMOTE/a" short
    rm "$SCRATCH/remote/elsewhere"
    restore small
    assert_described saved describe_tree "$REMOTE"
}

lock_holder() {
    store=$(stat -c '%Hd %Ld %i' "$REMOTE.guest/sbxfs-checkpoints" | xargs printf %02x:%02x:%s)
    awk -v store="$store" \
        '$2 == "FLOCK" && $6 == store { print $5; found = 1 } END { exit !found }' /proc/locks
}

# usage: kill_worker CALLER_PID
kill_worker() {
    while is_alive "$1"; do
        worker=$(lock_holder) || continue
        kill -9 "$worker" || :
        return
    done
}

test_a_killed_worker_loses_nothing() {
    create_linked box
    mkdir "$REMOTE/a"
    (cd "$REMOTE/a" && seq 3000 | split -l 1 -a 4)
    share_files
    describe_tree "$REMOTE" >saved
    save first
    share_files

    # On a loaded machine the kill may come too late, and then the step has simply succeeded.
    touch "$REMOTE"/a/*
    ctl "$SB/ctl/checkpoint" second &
    kill_worker $!
    if wait $!; then
        rmdir "$SB/checkpoints/second"
    fi
    assert_eq "$(listed)" first

    ctl "$SB/ctl/restore" first &
    kill_worker $!
    wait $! || assert_error "$SB" killed
    restore first
    assert_described saved describe_tree "$REMOTE"
    save second
    rmdir "$SB/checkpoints/.undo"
    assert test "$(find "$REMOTE.guest/sbxfs-checkpoints" -type f | wc -l)" -le 3006
}

test_concurrent_workers() {
    create_linked box
    make_awkward_tree "$REMOTE"
    share_files
    describe_tree "$REMOTE" >saved
    save base
    share_files
    racers=
    for racer in 1 2 3 4; do
        {
            ! ctl "$SB/ctl/checkpoint" contested 2>/dev/null || echo won >>winners
            save "c$racer"
            assert_file "$SB/checkpoints/c$racer/src/a.c" one
            restore base
            assert_file "$SB/changes/c$racer" ''
            assert rmdir "$SB/checkpoints/c$racer"
        } &
        racers="$racers $!"
    done
    for racer in $racers; do
        wait "$racer"
    done
    assert_file winners won
    assert_eq "$(listed)" 'base contested'
    find "$REMOTE" -mindepth 1 -delete
    restore contested
    assert_described saved describe_tree "$REMOTE"
}

test_damage_is_reported_and_not_inherited() {
    create_linked box
    echo contents >"$REMOTE/file"
    save first
    share_files
    truncate -s 3 "$REMOTE.guest"/sbxfs-checkpoints/.objects/*
    echo contents >"$REMOTE/file" # or saving it for .undo would mend the checkpoint
    refute ctl "$SB/ctl/restore" first
    assert_error "$SB" damaged
    assert_file "$REMOTE/file" contents
    save second
    rmdir "$SB/checkpoints/first"
    rm "$REMOTE/file"
    restore second
    assert_file "$REMOTE/file" contents
}

test_a_store_through_a_mapping_is_seen_on_a_tmpfs() {
    not_on_fork 'it needs a small disk'
    need python3
    mount_small_disk 8M "$SCRATCH/remote"
    create_linked box
    echo 0 >"$REMOTE/file"
    wait_until is_settled "$REMOTE/file"
    save zero
    python3 -c '
import mmap, sys
with open(sys.argv[1], "r+b") as file:
    page = mmap.mmap(file.fileno(), 0)
page[0] += 1' "$REMOTE/file"
    assert_file "$SB/changes/zero" 'M file'
    restore zero
    assert_file "$REMOTE/file" 0
}

# A checkpoint with no time in it counts as one from before this boot.
test_what_a_power_cut_truncated_is_not_inherited() {
    create_linked box
    echo contents >"$REMOTE/file"
    wait_until is_settled "$REMOTE/file"
    save first
    store=$REMOTE.guest/sbxfs-checkpoints
    : >"$(grep -lx contents "$store"/.objects/*)"
    truncate -s -16 "$store/first/root"
    save second
    rm "$REMOTE/file"
    restore second
    assert_file "$REMOTE/file" contents
}

test_a_restored_file_is_read_once_and_still_watched() {
    create_linked box
    echo old >"$REMOTE/file"
    share_files
    save start
    share_files
    rm "$REMOTE/file"
    restore start
    wait_until is_settled "$REMOTE/file"
    assert_file "$SB/changes/start" ''
    # If the stored copy were read again, this would show as a change.
    object=$(grep -lx old "$REMOTE.guest"/sbxfs-checkpoints/.objects/*)
    echo bad >"$object"
    assert_file "$SB/changes/start" ''
    echo old >"$object"
    echo new 1<>"$REMOTE/file"
    touch -r "$object" "$REMOTE/file"
    assert_file "$SB/changes/start" 'M file'
}
