# The local driver's stop, pause, snapshot and fork.
. "$SOURCE/tests/support/local.sh"

# shells: sh usersh

test_stop_keeps_files() {
    create local/a env.KEPT=value
    run 'echo 1 >file; echo 2 >~/file; echo 3 >/tmp/file'
    start_run 'sleep 1000'
    pid=$(supervisor)
    ctl "$SB/ctl/stop" stop
    refute is_alive "$pid"
    remount_sbxfs
    wait_for "$SB/status" stopped
    assert_eq "$(jq -r '.reason // ""' "$SB/info")" ''
    ctl "$SB/ctl/start" start
    assert_eq "$(run 'cat file ~/file /tmp/file; echo $KEPT' | xargs)" '1 2 3 value'
}

test_pause() {
    create local/a
    start_run 'setsid sh -c "while :; do echo >>ticks; /bin/true; done" & wait'
    ticks=$(box)/files/workspace/ticks
    wait_until test -s "$ticks"
    ctl "$SB/ctl/pause" pause
    size=$(stat -c %s "$ticks")
    remount_sbxfs
    wait_for "$SB/status" paused
    ctl "$SB/ctl/snapshot" still
    refute size_differs "$ticks" "$size"
    ctl "$SB/ctl/resume" resume
    wait_until size_differs "$ticks" "$size"
    assert_file "$RUN/status" running
    pid=$(supervisor)
    ctl "$SB/ctl/pause" pause
    ctl "$SB/ctl/destroy" force
    refute is_alive "$pid"
}

test_snapshot_outlives_its_sandbox() {
    create local/a env.KEPT=value
    run 'echo 1 >file; ln file twin; ln -s /etc/shadow link; truncate -s 1G sparse; mkfifo pipe
        mkdir locked; echo 2 >locked/file; chmod 0 locked; echo 3 >~/file; echo 4 >/tmp/file'
    describe='stat -c "%N %a %h %s %y %U" *'
    before=$(run "$describe")
    ctl "$SB/ctl/checkpoint" point
    ctl "$SB/ctl/snapshot" base
    assert_errno EEXIST ctl "$SB/ctl/snapshot" base
    run 'echo later >file'
    ctl "$SB/ctl/destroy" destroy

    create local/b from=base
    assert_eq "$(ls "$SB/checkpoints")$(find "$SB/runs" -name 't*')" ''
    assert_eq "$(run "$describe")" "$before"
    assert_eq "$(run 'chmod 700 locked; cat file locked/file ~/file; ls /tmp; echo $KEPT' | xargs)" \
        '1 2 3 value'
    assert test "$(du -sk "$(box)" | cut -f1)" -lt 1024

    assert_eq "$(sbxfs ctl "$MNT/ctl/local.snapshots" list | cut -d' ' -f1,2)" 'base a'
    ctl "$MNT/ctl/local.delete-snapshot" base
    assert_eq "$(sbxfs ctl "$MNT/ctl/local.snapshots" list)" ''
    assert_errno EINVAL ctl "$MNT/ctl/local.delete-snapshot" base
    assert_errno EINVAL ctl "$MNT/ctl/local.delete-snapshot" ../b
    assert_eq "$(run 'cat file')" 1
}

test_fork_is_one_moment() {
    create local/a
    run 'mkdir between; cd between; seq 500 | xargs touch'
    start_run 'while :; do echo >>first; echo >>~/second; done'
    wait_until test -s "$(box)/files/home/second"
    ctl "$SB/ctl/fork" b
    ticks=$(box)/files/workspace/first
    wait_until size_differs "$ticks" "$(stat -c %s "$ticks")"
    ctl "$SB/ctl/kill" kill
    SB=$MNT/local/b
    refute test -e "$SB/runs/${RUN##*/}"
    assert run 'ahead=$(($(wc -l <first) - $(wc -l <~/second))); [ $ahead = 0 ] || [ $ahead = 1 ]'
    run 'rm first'
    assert test -e "$ticks"
}

test_a_copy_of_the_state_leaves_the_original_alone() {
    create local/new
    start_run 'sleep 1000'
    live=$RUN
    create local/old
    start_run 'sleep 1000'
    sed -i 3d "$(box)/supervisor" # as release 0.1.0 wrote it
    original=$STATE

    use_mount copy
    cp -a "$original" "$STATE"
    mount_sbxfs
    for name in new old; do
        wait_for "$MNT/local/$name/status" stopped
        ctl "$MNT/local/$name/ctl/destroy" destroy
    done

    use_mount first
    assert_eq "$(cat "$live/status" "$RUN/status" | xargs)" 'running running'
    assert_eq "$(run 'echo alive') $(SB=$MNT/local/new run 'echo alive')" 'alive alive'
}

# usage: assert_fork_says_the_same SCRIPT PATTERN. One line of its output must match the pattern.
assert_fork_says_the_same() {
    run "$1" >original
    assert grep -q "$2" original
    ctl "$SB/ctl/fork" b
    SB=$MNT/local/b
    run "$1" >copy
    assert diff original copy
}

test_a_fork_is_exact_at_any_depth() {
    need python3
    create local/a
    run 'echo top >top; truncate -s 1G sparse; echo end >>sparse; mkfifo -m 666 pipe
        ln -s /absent link; mkdir closed; echo in >closed/file; chmod 0 closed/file; chmod 500 closed
        touch -hd 2001-02-03 link closed top; python3 -c "import os
os.setxattr(\"top\", \"user.note\", b\"kept\")
for level in range(300): os.mkdir(\"d\" * 30); os.chdir(\"d\" * 30)
os.link(\"/workspace/top\", \"bottom\")"'
    describe='find . -printf "%d %f %y %m %n %U %G %T@ %l\n" | sort; tail -c 4 sparse; du -m sparse
        python3 -c "import os; print(os.getxattr(\"top\", \"user.note\"))"'
    assert_fork_says_the_same "$describe" '^301 bottom f 644 2 '
}

# Its directories are copied at the same time, so they meet the names of one file together.
test_a_fork_of_many_directories_is_exact() {
    need python3 getfattr
    create local/a profile=development # whose copies are always whole
    run 'python3 -c "import os
for file in range(15): open(f\"file{file}\", \"w\").write(\"text\" * 5000 * file)
for n in range(20):
    os.makedirs(f\"d{n}/below\")
    for file in range(15): os.link(f\"file{file}\", f\"d{n}/below/{file}\")
    with open(f\"d{n}/holes\", \"w\") as holes: holes.write(\"x\" * n); holes.truncate(n << 16)
    os.symlink(\"target\" * (n + 1), f\"d{n}/link\")
    for path in f\"d{n}\", f\"d{n}/holes\": os.setxattr(path, f\"user.{n}\", path.encode())
    os.chmod(f\"d{n}\", 0o500)"'
    describe='find . -printf "%p %y %m %n %s %T@ %l\n" | sort; tar --sort=name -cf - . | cksum
        find . ! -type l | sort | xargs getfattr -d'
    assert_fork_says_the_same "$describe" '^./d7/below/3 f 644 21 60000 '
}

test_fork_of_a_stopped_sandbox() {
    create local/a
    run 'echo kept >file'
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/fork" b
    assert_file "$MNT/local/b/workspace/file" kept
    assert_file "$SB/status" stopped
}

test_a_copy_never_shares_or_lacks_the_workspace() {
    mkdir data
    echo original >data/file
    for options in "volume=$SCRATCH/data:/workspace" "volume=$SCRATCH/data:/app workspace=/app" \
        "volume=$SCRATCH/data:/workspace/sub workspace=sub" workspace=../tmp; do
        create local/a "$options"
        assert_errno EOPNOTSUPP ctl "$SB/ctl/fork" b
        assert_errno EOPNOTSUPP ctl "$SB/ctl/snapshot" s
        assert_error "$SB" 'the workspace is'
        refute test -e "$MNT/local/b"
        ctl "$SB/ctl/destroy" destroy
    done

    create local/inner "volume=$SCRATCH/data:/workspace/data"
    assert_errno EOPNOTSUPP ctl "$SB/ctl/fork" b
    assert_error "$SB" 'holds the volume at /workspace/data'
    ctl "$SB/ctl/snapshot" s

    create local/reader "volume=$SCRATCH/data:/workspace:ro"
    ctl "$SB/ctl/fork" b
    assert_file "$MNT/local/b/workspace/file" original
}

test_link_in_the_way_of_a_volume() {
    mkdir data
    create local/a
    run 'ln -s /tmp link'
    ctl "$SB/ctl/snapshot" s
    assert_refused EINVAL 'symbolic link' from=s "volume=$SCRATCH/data:/workspace/link/data"
}

test_volume_replaced_by_a_link() {
    mkdir -p data/inner elsewhere
    create local/a "volume=$SCRATCH/data:/data" "volume=$SCRATCH/data/inner:/inner:ro"
    run 'mv /data/inner /data/old; ln -s ../elsewhere /data/inner'
    assert_errno EINVAL ctl "$SB/ctl/fork" b
    ctl "$SB/ctl/stop" stop
    assert_errno EINVAL ctl "$SB/ctl/start" start
    assert_error "$SB" 'has become a link'
    rm data/inner
    mv data/old data/inner
    ctl "$SB/ctl/start" start
}

test_starts_after_locking_itself_out() {
    create local/a
    run 'echo kept >file; chmod 0 /workspace ~ /tmp'
    ctl "$SB/ctl/stop" stop
    chmod 0 "$(box)/files/guest"
    ctl "$SB/ctl/start" start
    assert_eq "$(run 'cat file')" kept
}
