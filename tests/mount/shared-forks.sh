# Copies of a large local sandbox share its files, when root has mounted.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/local.sh"
. "$SOURCE/tests/support/trees.sh"

# Only a large tree is shared.
create_large() {
    need_root
    create "$@"
    run 'mkdir many; for n in $(seq 1100); do echo $n >many/$n; done'
}

fork() {
    ctl "$SB/ctl/fork" "$@"
    SB=$MNT/local/$1
}

assert_shares() {
    assert_eq "$(run 'stat -fc %T .')" overlayfs
    assert test "$(find "$(box)/files" -name guest -prune -o -print | wc -l)" -lt 500
}

count_bases() {
    find "$STATE/local/local/.bases" -mindepth 1 -maxdepth 1 | wc -l
}

# As the sandbox's own programs see it. An overlay does not count the links to a directory.
describe_inside() {
    run 'find . -printf "%p %y %m %T@ %l" \( -type d -o -printf " %n %s" \) -printf "\n" | sort
        tar --sort=name --warning=none -cf - . | cksum
        find . ! -type l -print0 | sort -z | xargs -0 getfattr -d -m - -e hex'
}

assert_forks_alike() {
    describe_inside >expected
    _source=$SB
    fork "$1"
    assert_described expected describe_inside
    SB=$_source
}

# The run $writer writes "a" to that file, and "b" once /tmp/step has been opened. It keeps no
# descriptor, which hides it from an overlay's leases.
start_writing_through_mapping() {
    run 'mkfifo /tmp/step'
    start_run 'python3 -c "
import ctypes, os, time
path = \"'"$1"'\"
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
fd = os.open(path, os.O_RDWR)
page = libc.mmap(None, 2, 3, 1, fd, 0)
os.close(fd)
ctypes.memmove(page, b\"a\", 1)
while time.time() < os.stat(path).st_ctime + 0.1: time.sleep(0.01)
print(\"ready\", flush=True)
open(\"/tmp/step\").read()
ctypes.memmove(page, b\"b\", 1)"'
    writer=$RUN
    wait_for_text "$RUN/journal/stdout" ready
}

test_a_copy_has_every_change_of_its_source() {
    need getfattr python3
    create_large local/a
    make_awkward_tree awkward
    sbxfs push awkward/. "$SB"
    run 'setfattr -n user.note -v kept . src nothing; mkdir -p gone/deep; echo x >gone/deep/x'
    assert_forks_alike b
    number=0
    while read -r change; do
        run "$change"
        assert_forks_alike "c$((number += 1))"
    done <<'END'
cp -p many/1 /tmp/1; echo 9 >many/1; touch -r /tmp/1 many/1
rm -r gone many/2; mv src/deep moved; mv many/3 many/4
rm tool link; mkdir tool link; echo in >tool/file; rmdir empty; echo file >empty
mkdir -p gone/deep; chmod 700 many; setfattr -x user.note src; ln many/5 five
mv many few; mkdir many; mv few many/; mv many/few/* many/; rmdir many/few
END
    SB=$MNT/local/c4
    assert_shares
    assert_eq "$(count_bases)" 2 'the last change called for a new one'
}

test_no_copy_sees_what_another_does() {
    create_large local/a
    ctl "$SB/ctl/fork" b c
    run 'echo a >>many/1; rm many/2'
    SB=$MNT/local/b
    assert_shares
    run 'echo b >>many/1; chmod 0 many/3; mv many few'
    assert_eq "$(xargs <"$SB/workspace/few/1") $(cat "$SB/workspace/few/2")" '1 b 2'
    SB=$MNT/local/c
    assert_eq "$(run 'cat many/1 many/2 many/3' | xargs)" '1 2 3'
}

test_names_and_numbers_are_as_on_a_disk() {
    need python3
    create_large local/a
    long=$(printf %0200d/%0200d 1 2)
    run "mkdir -p dir/sub $long/sub; echo f >dir/sub/f; echo f >$long/f; echo x >x; ln x y"
    fork b
    assert_shares
    cat >"$SB/workspace/check" <<END
import os
def number(path): return os.lstat(path).st_ino
for old, new in [("dir/sub", "top"), ("$long/sub", "far"), ("$long/f", "f"), ("many/1", "one")]:
    before = number(old)
    os.rename(old, new)
    assert number(new) == before, old
before = number("many/2")
with open("many/2") as reader:
    os.link("many/2", "two")
    with open("two", "a") as writer: writer.write("more")
    assert reader.read() == "2\nmore"
assert (number("two"), number("many/2"), os.stat("two").st_nlink) == (before, before, 2)
with open("x", "a") as writer: writer.write("more")
assert open("y").read() == "x\nmore"
for folder, _, _ in os.walk("."):
    for entry in os.scandir(folder): assert entry.inode() == number(entry.path), entry.path
END
    run 'python3 check'
    numbers=$(run 'stat -c %i top top/f two many/2 many/3')
    ctl "$SB/ctl/stop"
    ctl "$SB/ctl/start"
    assert_eq "$(run 'stat -c %i top top/f two many/2 many/3')" "$numbers"
    assert_forks_alike c
}

test_a_write_through_a_mapping_is_not_missed() {
    need python3
    create_large local/a
    run 'echo old >mapped; mkfifo /tmp/step'
    start_run 'python3 -c "
import mmap, os
pages = mmap.mmap(os.open(\"mapped\", os.O_RDWR), 4)
pages[:3] = b\"one\"
print(\"ready\", flush=True)
open(\"/tmp/step\").read()
pages[:3] = b\"two\""'
    writer=$RUN
    wait_for_text "$RUN/journal/stdout" ready
    ctl "$SB/ctl/fork" b
    run ': >/tmp/step'
    assert_file "$writer/wait" 0
    fork c
    assert_shares
    assert_eq "$(cat "$MNT"/local/[bc]/workspace/mapped | xargs)" 'one two'
}

test_either_side_can_go_first() {
    create_large local/a
    ctl "$SB/ctl/snapshot" shot
    fork b
    fork c
    for name in a b; do
        ctl "$MNT/ctl/destroy" local/$name
    done
    ctl "$SB/ctl/stop"
    ctl "$SB/ctl/start"
    assert_eq "$(run 'cat many/* | wc -l')" 1100
    ctl "$SB/ctl/destroy"
    create local/d from=shot
    assert_shares
    ctl "$MNT/ctl/local.delete-snapshot" shot
    assert_eq "$(run 'cat many/* | wc -l') $(count_bases)" '1100 1'
    ctl "$SB/ctl/destroy"
    assert_eq "$(count_bases)" 0
    wait_until rmdir "$STATE/trash"
}

test_a_copy_that_has_outgrown_its_base_gives_its_copies_a_new_one() {
    need getfattr python3
    create_large local/a
    fork b
    run 'mv many few; rm few/1; chmod 600 few/2; ln few/3 three
        mkdir more; for n in $(seq 1100); do echo $n >more/$n; done'
    start_writing_through_mapping few/4
    assert_forks_alike c
    run ': >/tmp/step'
    assert_file "$writer/wait" 0
    run 'echo more >>few/5; rm few/6 more/6; chmod 600 few/7; mv few/8 more/8'
    assert_forks_alike d
    assert_eq "$(count_bases)" 2
    for name in a b c; do ctl "$MNT/local/$name/ctl/destroy"; done
    SB=$MNT/local/d
    assert_shares
    assert_eq "$(run 'cat few/4') $(count_bases)" 'b 1'
}

test_checkpoints_are_shared_too() {
    create_large local/a
    ctl "$SB/ctl/checkpoint" first
    fork b
    assert_shares
    run 'rm -r many'
    assert_file "$SB/checkpoints/first/many/7" 7
    ctl "$SB/ctl/checkpoint" second
    fork c
    ctl "$SB/ctl/restore" first
    assert_eq "$(run 'cat many/* | wc -l')" 1100
    assert_eq "$(ls "$MNT/local/a/checkpoints")" first
}

test_what_an_overlay_cannot_do_gets_a_plain_copy() {
    create_large local/a
    fork b
    run 'mv many few; rm few/1; ln few/2 two'
    describe_inside >expected
    fork nesting profile=development
    refute test "$(run 'stat -fc %T .')" = overlayfs
    assert_described expected describe_inside

    SB=$MNT/local/a
    run 'mknod whiteout c 0 0; ln many/1 one'
    assert_forks_alike device
}

test_a_copy_of_the_state_directory_has_them() {
    need rsync
    create_large local/a
    fork b
    run 'mv many few; echo more >>few/1; chmod 600 few/2'
    ctl "$SB/ctl/fork" c
    describe_inside >expected
    original=$STATE

    use_mount without-links
    rsync -aX --modify-window=-1 "$original/" "$STATE" # or it takes times in one second as equal
    mount_sbxfs
    SB=$MNT/local/b
    ctl "$MNT/ctl/destroy" local/a
    ctl "$MNT/ctl/destroy" local/c
    wait_for "$SB/status" stopped
    ctl "$SB/ctl/start"
    assert_described expected describe_inside

    use_mount without-attributes
    rsync -aH "$original/" "$STATE"
    mount_sbxfs
    wait_for "$MNT/local/b/status" stopped
    assert_errno EREMOTEIO ctl "$MNT/local/b/ctl/start"
    assert_error "$MNT/local/b" 'has lost its extended attributes'
}

use_small_ext4() {
    need_root
    need mkfs.ext4
    mkfs.ext4 -q -m 0 -b 1024 -N 8000 disk 48M >/dev/null
    mkdir -p "$STATE"
    mount -o loop disk "$STATE" || skip 'it needs a loop device'
    defer umount -l "$STATE"
}

test_a_full_disk_fails_the_fork_and_keeps_nothing() {
    use_small_ext4
    create_large local/a
    run 'head -c 24M /dev/zero >large'
    assert_fails 'No space left' sbxfs ctl "$SB/ctl/fork" b
    assert_eq "$(count_bases) $(run 'cat many/* | wc -l')" '0 1100'
}

test_a_full_disk_fails_a_whole_copy_in_any_directory() {
    use_small_ext4
    create local/a profile=development
    run 'for n in $(seq 24); do mkdir d$n; head -c 1M /dev/zero >d$n/large; done'
    assert_fails 'large: No space left' sbxfs ctl "$SB/ctl/fork" b
    refute test -e "$STATE/local/local/b"
}

# A full disk too can keep the kernel from making its work directory.
test_it_does_not_start_read_only() {
    use_small_ext4
    create_large local/a
    fork b
    ctl "$SB/ctl/stop"
    chattr +i "$(box)/files/changes-work/workspace"
    assert_fails 'would be read-only' sbxfs ctl "$SB/ctl/start" start
    chattr -i "$(box)/files/changes-work/workspace"
    ctl "$SB/ctl/start"
    run 'touch many/1'
}

test_nothing_is_shared_in_memory() {
    mount_small_disk 32m "$STATE"
    create_large local/a
    fork b
    assert_eq "$(run 'stat -fc %T .')" tmpfs
}

test_what_was_deleted_is_not_kept_for_a_new_copy() {
    create_large local/a
    for change in 'rm large' ': >large'; do
        run 'head -c 20M /dev/zero >large'
        ctl "$SB/ctl/fork" b
        ctl "$MNT/ctl/destroy" local/b
        run "$change"
        ctl "$SB/ctl/fork" b
        refute test -s "$STATE"/local/local/.bases/*/tree/large
        ctl "$MNT/ctl/destroy" local/b
    done
}

test_a_checkpoint_sees_a_write_through_a_mapping() {
    need python3
    create_large local/a
    fork b
    start_writing_through_mapping many/1
    ctl "$SB/ctl/checkpoint" first
    run ': >/tmp/step'
    assert_file "$writer/wait" 0
    assert_file "$SB/changes/first" 'M many/1'
}

# usage: assert_mapped_write_shows PATH. The host reads that file between the two writes.
assert_mapped_write_shows() {
    start_writing_through_mapping "$1"
    assert_file "$SB/workspace/$1" a
    assert_file "$SB/workspace/$1" a
    run ': >/tmp/step; rm /tmp/step'
    assert_file "$writer/wait" 0
    assert_file "$SB/workspace/$1" b
}

test_the_mount_shows_a_write_through_a_mapping() {
    need python3
    create_large local/a
    run 'echo 1 >top'
    fork b
    assert_file "$SB/workspace/top" 1
    assert_mapped_write_shows top
    assert_mapped_write_shows many/1 # in a directory that the host has not looked at
}

is_copying() {
    [ -e "$STATE/local/local/.snapshots/shot/files" ]
}

test_a_killed_copy_leaves_nothing_frozen_or_hidden() {
    create_large local/a
    ctl "$SB/ctl/fork" b
    # The next copy reads this file, and so waits for ever.
    reuse=$(echo "$STATE"/local/local/.bases/*/reuse)
    rm "$reuse" && mkfifo "$reuse"
    spawn sh -c "echo shot >'$SB/ctl/snapshot'"
    wait_until is_copying
    worker=$(pgrep -n -P "$(daemon_pid)")
    kill -9 "$worker"
    refute wait $!
    wait_until not is_copying
    refute test -e "$(box)/freezing"
}

test_a_tree_that_cannot_be_deleted_is_reported() {
    need chattr
    create_large local/a
    chattr +i "$(box)/files/workspace/many/1" || skip 'its file system has no immutable files'
    defer chattr -fR -i "$STATE/trash"
    ctl "$SB/ctl/destroy"
    wait_for_text "$MNT/error" "cannot delete $STATE/trash/"
}

# Each generation starts from the random tree that the last one left, in both of its layers.
test_the_model_holds_through_generations() { # timeout: 240
    create_large local/g0
    mkdir reference
    cp -a "$SB/workspace/many" reference/
    cp "$BUILD/tests/model" "$SB/workspace/"
    run 'mv model "$HOME"'
    for generation in 0 1 2 3; do
        model $((${SEED:-6} + generation)) "${ROUNDS:-30}" "$SB" reference /home/sandbox/model ||
            fail "in generation $generation"
        fork "g$((generation + 1))"
        assert_shares
    done
}

test_conformance_of_a_fork() { # timeout: 300
    need_root
    conform --on-fork 1 --only workspace --only checkpoints local
}

test_conformance_of_a_fork_of_a_fork() { # timeout: 300
    need_root
    conform --on-fork 2 --only workspace --only checkpoints --only capabilities local
}
