# What is cached is never stale, what is not is fetched ahead, and watchers hear of changes.
. "$SOURCE/tests/support/workspace.sh"

describe_tree() {
    (cd "$1" && find . -mindepth 1 -printf '%p %y %m %s %n %T@\n' | sort && grep -r '' . | sort)
}

assert_fresh() {
    assert_eq "$(describe_tree "$W")" "$(describe_tree "$REMOTE")"
}

CHANGES='echo TEXT 1.1 1<>d1/f1; rm d2/f2; : >d3/new; chmod 600 d4/f4; mv d5 d6/moved; echo + >>d7/f7'

test_a_walk_waits_a_few_times_and_the_next_never() {
    open_workspace
    make_folders "$REMOTE/tree" 40
    share_files
    assert_waits 4 find "$W/tree" -printf '%p %s\n' >/dev/null
    assert_waits 8 grep -r text "$W/tree" >found
    assert_eq "$(wc -l <found)" 400
    run true
    assert_waits 1 grep -r text "$W/tree" >/dev/null # for statfs
    assert_waits 0 test ! -e "$W/tree/d1/absent"
}

test_a_written_file_waits_for_its_create_and_its_close() {
    open_workspace
    make_folders tree 1
    ls "$W"
    assert_waits 15 cp -a tree/d1/f0 tree/d1/f1 tree/d1/f2 tree/d1/f3 tree/d1/f4 "$W/"
    assert_eq "$(stat -c %y "$REMOTE/f4")" "$(stat -c %y tree/d1/f4)"
}

test_a_runs_end_and_its_changes_cost_no_round_trip() {
    mount_sbxfs -o timeout=10m
    open_workspace
    echo old >"$REMOTE/f"
    share_files
    mkfifo go
    assert_file "$W/f" old
    start_run "read -r _ <$SCRATCH/go; echo newer >f"
    wait_until grep -qx running "$RUN/status"
    mute_daemon
    echo >go
    assert_file "$RUN/wait" 0
    mend_link
    assert_file "$W/f" newer
}

test_a_runs_changes_show_when_it_ends() {
    open_workspace 5
    make_folders "$REMOTE" 8
    share_files
    assert_fresh
    exec 3<"$W/d1/f1"
    refute test -e "$W/d3/new"
    run "$CHANGES"
    assert_eq "$(cat <&3)" 'TEXT 1.1'
    assert_fresh
}

test_a_change_through_a_link_elsewhere_shows() {
    not_on_fork 'a link cannot leave an overlay'
    open_workspace
    echo old >"$W/f"
    assert_file "$W/f" old
    run "ln f $SCRATCH/elsewhere; echo new >$SCRATCH/elsewhere; rm $SCRATCH/elsewhere"
    assert_file "$W/f" new
}

test_a_file_that_grew_is_sent_whole() {
    open_workspace
    echo old >"$W/f"
    share_files
    assert_file "$W/f" old
    run 'echo and more >>f'
    py "$W/f" >sent <<'END'
os.sendfile(1, os.open(sys.argv[1], os.O_RDONLY), 0, 100)
END
    assert_eq "$(xargs <sent)" 'old and more'
}

# No open or fstat comes between a change and the reads of it.
check_open_files() {
    py "$W" "$REMOTE" <<'END'
import itertools, pathlib
mount, remote = sys.argv[1:]
def run(script, numbers=itertools.count()):
    folder = pathlib.Path(f"{mount}/../runs/r{next(numbers)}")
    folder.mkdir()
    (folder / "cmd").write_text(script)
    (folder / "ctl/start").write_text("start")
    assert (folder / "wait").read_text() == "0\n", script
def compare(script):
    for size in (8000, 1 << 20) if name % 2 else (1 << 20,):
        got, right = os.pread(ours, size, 0), os.pread(theirs, size, 0)
        assert got == right, f"{script}: {len(got)} bytes, and not these {len(right)}"
changes = ("seq 9000 >>$f", "truncate -s 5000 $f", "seq 5 999 1<>$f")
routes = ("f=$n; %s", "f=$n.1; mv $n $f; %s", "f=$n.1; mv $n $f; %s; rm $f",
          "f=$n.d/f; mkdir $n.d; mv $n $f; %s", "f=$d.1/f; mv $d $d.1; %s",
          "f=$d/g; ln $n $f; %s")
for name, (route, change) in enumerate(itertools.product(routes, changes)):
    os.mkdir(f"{mount}/{name}")
    pathlib.Path(f"{mount}/{name}/f").write_text("old\n" * 3000)
    ours, theirs = (os.open(f"{top}/{name}/f", os.O_RDONLY) for top in (mount, remote))
    compare("at first")
    for script in (route % change, route.split(";")[0] + "; [ ! -e $f ] || seq 99 >>$f"):
        run(f"d={name} n={name}/f; {script}")
        compare(script)
    run("rm -r *")
END
}

test_an_open_file_shows_a_runs_changes() {
    open_workspace
    check_open_files
}

# There are then watches for the directories, but none for a file.
test_an_open_file_shows_a_runs_changes_with_few_watches() {
    open_confined 'echo 7 >/proc/sys/user/max_inotify_watches'
    check_open_files
}

test_an_open_file_outlives_its_replacement() {
    open_workspace
    echo old >"$W/status"
    share_files
    run true
    export SBXFS_MOUNT="$MNT"
    py "$W" "$REMOTE" <<'END'
mount, remote = sys.argv[1:]
assert open(f"{mount}/status").read() == "old\n"
held = os.open(f"{mount}/status", os.O_RDONLY)
os.unlink(f"{remote}/status")
assert os.system("sbxfs run command/box sleep 0.1") == 0
assert os.read(held, 100) == b"old\n"
END
}

# A round trip is then longer than the wait before an invalidation is repeated.
test_an_open_file_shows_a_runs_changes_from_afar() {
    open_workspace 60
    check_open_files
}

test_a_file_that_is_replaced_without_end_can_be_read() {
    open_workspace 10
    echo whole >"$W/status"
    share_files
    start_run 'while :; do echo whole >draft; mv draft status; done'
    for _ in $(seq 20); do
        assert_file "$W/status" whole
    done
}

test_a_replaced_workspace_shows() {
    not_on_fork 'the workspace is a mount point'
    open_workspace
    echo old >"$W/f"
    run "cd /; mv $REMOTE $REMOTE.old; mkdir $REMOTE; echo new >$REMOTE/f"
    assert_file "$W/f" new
}

test_nothing_is_stale_after_an_overflow() {
    open_workspace
    make_folders "$REMOTE" 8
    share_files
    assert_fresh
    cd "$W/d8"
    worker=$(worker_pid)
    kill -STOP "$worker"
    for _ in $(seq $(($(cat /proc/sys/fs/inotify/max_queued_events) / 4))); do
        : 4>>"$REMOTE/d8/f0" 5>>"$REMOTE/d8/f1" 6>>"$REMOTE/d8/f2"
    done
    (cd "$REMOTE" && eval "$CHANGES")
    kill -CONT "$worker"
    run true
    assert_fresh
    assert_eq "$(env pwd -P)" "$W/d8"
}

check_with_watches() {
    open_confined "echo $1 >/proc/sys/user/max_inotify_watches"
    make_folders "$REMOTE" 8
    share_files
    assert_fresh
    exec 3<"$W/d1/f1"
    cat /dev/fd/3 >/dev/null
    run "$CHANGES"
    assert_eq "$(cat <&3)" 'TEXT 1.1'
    assert_fresh
    echo unannounced >"$REMOTE/d8/f8"
    wait_for "$W/d8/f8" unannounced
}

test_nothing_is_stale_with_no_watches() {
    check_with_watches 0
}

test_nothing_is_stale_with_too_few_watches() {
    check_with_watches 10
}

test_nothing_is_stale_after_the_worker_is_replaced() {
    open_workspace
    make_folders "$REMOTE" 8
    share_files
    assert_fresh
    kill -STOP "$(worker_pid)"
    (cd "$REMOTE" && eval "$CHANGES")
    kill_worker
    assert_fresh
}

is_within_bound() {
    [ "$(cache_figure bytes)" -le "$(cache_figure limit)" ]
}

test_the_cache_is_bounded() {
    mount_sbxfs -o cache=512K
    open_workspace
    make_folders "$REMOTE" 150
    for n in $(seq 20); do head -c 200K /dev/urandom >"$REMOTE/d$n/large"; done
    head -c 8M /dev/urandom >"$REMOTE/huge"
    share_files
    assert diff -r "$W" "$REMOTE"
    wait_until is_within_bound
    assert test "$(cache_figure inodes)" -lt 1500
    run "$CHANGES"
    assert diff -r "$W" "$REMOTE"
}

watch() {
    need inotifywait
    spawn inotifywait -m --format '%e %f' "$@" >heard 2>watching
    wait_for_text watching established
}

assert_heard() {
    run "$1"
    shift
    for _event; do
        wait_until grep -qx "$_event" heard
    done
}

test_watchers_hear_of_changes_inside() {
    open_workspace
    watch -e create,modify,close_write,attrib,delete,move "$W"
    assert_heard 'echo a >f' 'CREATE f' 'MODIFY f' 'CLOSE_WRITE,CLOSE f'
    assert_heard 'chmod 600 f; mkdir d; ln -s f l' 'ATTRIB f' 'CREATE,ISDIR d' 'CREATE l'
    assert_heard 'mv f g; mv d e' 'MOVED_FROM f' 'MOVED_TO g' 'MOVED_TO,ISDIR e'
    assert_fresh
    assert_heard 'rm g; rmdir e' 'DELETE g' 'DELETE,ISDIR e'
    assert_eq "$(ls "$W")" l
    assert_eq "$(ls "$REMOTE")" l

    echo ours >"$W/own"
    assert_heard ': >last' 'CREATE last'
    assert_eq "$(grep -c 'CREATE own' heard)" 1
}

test_an_editor_hears_that_its_file_was_replaced() {
    open_workspace
    mkdir "$W/src"
    echo old >"$W/src/f"
    share_files
    watch "$W/src/f"
    assert_heard 'echo more >>src/f' 'MODIFY '
    assert_heard 'sed -i s/old/new/ src/f' 'DELETE_SELF '
    assert_eq "$(xargs <"$W/src/f")" 'new more'
}

test_watchers_outlast_the_worker() {
    open_workspace
    mkdir "$W/src"
    share_files
    watch -e create "$W/src"
    kill_worker
    assert_heard ': >src/f' 'CREATE f'
}

test_a_directory_outlasts_its_copying_up() {
    not_on_fork 'it makes an overlay of its own'
    mkdir -p lower/a/b
    echo old >lower/a/f
    open_confined "mkdir -p $SCRATCH/top; mount -t tmpfs tmpfs $SCRATCH/top; cd $SCRATCH/top
        cp -r ../lower .; mkdir upper work; sleep 0.05 # for another time of birth
        mount -t overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work overlay \$REMOTE"
    ls -R "$W" >/dev/null
    run ': >a/b/new'
    echo new >"$W/a/g"
    echo more >>"$W/a/f"
    assert_eq "$(cat "$W/a/f" "$W/a/g" | xargs)" 'old more new'
}

test_a_file_with_very_many_links() {
    open_workspace
    echo old >"$REMOTE/0"
    share_files
    py "$REMOTE" <<'END'
for name in range(1, 600):
    os.link(f'{sys.argv[1]}/0', f'{sys.argv[1]}/{name}')
END
    assert_eq "$(cat "$W"/* | uniq)" old
    run 'echo new >0'
    assert_eq "$(cat "$W"/* | uniq)" new
    assert_eq "$(stat -c '%i %h' "$W"/* | uniq)" "$(stat -c %i "$W/0") 600"
}
