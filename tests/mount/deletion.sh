# A recursive deletion that starts above a workspace deletes nothing. One that starts in it works.
. "$SOURCE/tests/support/workspace.sh"

open_full_sandbox() {
    mount_sbxfs "$@"
    create local/demo
    W=$SB/workspace
    run 'mkdir -p a/b/c/d/e/f empty; echo work | tee f f.o a/b/c/d/e/f/g /tmp/kept >/dev/null'
    ctl "$SB/ctl/checkpoint" saved
    mkdir "$SB/runs/draft" nothing
    BEFORE=$(contents)
}

contents() {
    cd "$SB"
    find workspace runs checkpoints rootfs/tmp -name journal -prune -o -print | sort
    cat workspace/f "$RUN/journal/stdout" "$RUN/exit"
}

# usage: assert_harmless COMMAND...
assert_harmless() {
    ctl "$SB/ctl/kill" nonsense 2>/dev/null || :
    "$@" >said 2>&1 || :
    assert_eq "$(contents)" "$BEFORE" "$*"
    grep -q ctl/destroy "$MNT/error" || fail "error does not explain: $* said $(head -n 5 said)"
}

test_tools_delete_nothing_from_above() { # timeout: 120
    need busybox rsync python3 node
    open_full_sandbox
    for top in "$SB" "$MNT/local" "$MNT"; do
        assert_harmless rm -rf "$top"
        assert_harmless busybox rm -rf "$top"
        assert_harmless find "$top" -delete
        assert_harmless find "$top" -type f -delete
        assert_harmless busybox find "$top" -depth -exec busybox rm -rf {} +
        assert_harmless rsync -r --delete nothing/ "$top/"
        assert_harmless python3 -c 'import shutil, sys; shutil.rmtree(sys.argv[1], True)' "$top"
        [ "$top" != "$MNT" ] || continue # Node gives up at a mount point
        assert_harmless node -e 'fs.rm(process.argv[1], { recursive: true }, () => {})' "$top"
    done
}

test_nor_with_inline_journals() { # timeout: 120
    open_full_sandbox -o journal=inline
    assert_harmless rm -rf "$MNT"
    assert_harmless find "$MNT" -delete
    assert_harmless find "$SB" -delete
}

test_other_ways_to_name_everything() {
    need busybox rsync python3
    open_full_sandbox
    assert_harmless rm -rf "${SB:?}"/*
    assert_harmless find "$SB/rootfs/" -maxdepth 2 -path '*/rootfs/tmp/*' -delete
    assert_harmless mv "$SB" "$MNT/local/other"
    assert_harmless mv "$SB" sandbox
    assert_harmless busybox mv "$MNT/local" provider
    touch -d 2001-01-01 nothing
    assert_harmless rsync -a --delete nothing/ "$SB/"
    assert_harmless sh -c "find '$SB' -type f | xargs rm -f"
    assert_harmless python3 -c '
import os, pathlib, sys
for path in sorted([p for p in pathlib.Path(sys.argv[1]).rglob("*") if p.lstat()], reverse=True):
    os.rmdir(path) if path.is_dir() else os.unlink(path)' "$SB"
}

test_a_slow_link_does_not_end_a_walk() {
    need rsync
    open_workspace 0
    mkdir nothing "$REMOTE/d"
    echo work | tee "$REMOTE/f" >"$REMOTE/d/f"
    stall_link
    spawn sh -c "sleep 3; rm '$SCRATCH/link.stall'"
    refute rsync -r --delete nothing/ "$SB/" 2>said
    assert_eq "$(cat "$REMOTE/f" "$REMOTE/d/f" | xargs)" 'work work'
}

test_deleting_in_a_workspace_works() {
    need node
    open_full_sandbox
    find "$MNT/local" -path '*/workspace/*.o' -delete
    refute test -e "$W/f.o"
    (cd "$SB" && find workspace -name g -delete && rm -r rootfs/tmp/kept)
    refute test -e "$W/a/b/c/d/e/f/g"
    node -e 'fs.rmSync(process.argv[1], { recursive: true })' "$W/a/b"
    rm -rf "${W:?}"/*
    assert_eq "$(ls -A "$W")" ''
    rmdir "$SB/runs/draft" "$SB/checkpoints/saved"
}

test_a_program_can_delete_once_its_walk_is_over() {
    open_full_sandbox
    py "$SB" <<'END'
import shutil
os.chdir(sys.argv[1])
shutil.rmtree(sys.argv[1], ignore_errors=True)
assert "f" in os.listdir("workspace")
os.unlink("workspace/f")
fails(errno.EPERM, shutil.rmtree, sys.argv[1])
assert list(os.walk("."))
shutil.rmtree("workspace/a")
assert "draft" in os.listdir("runs")
os.rmdir("runs/draft")
END
}
