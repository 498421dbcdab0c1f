# The workspace behaves as a local disk does.
. "$SOURCE/tests/support/workspace.sh"

test_open_files_outlive_their_names() {
    open_workspace
    echo small >"$REMOTE/small"
    echo replaced >"$REMOTE/replaced"
    head -c 2M /dev/urandom >large
    cp large "$REMOTE/"
    share_files
    cat "$W/small" "$W/replaced" >/dev/null
    exec 3<"$W/small" 4<"$W/replaced" 5<"$W/large" 6<>"$W/scratch"
    echo new >"$W/new"
    mv "$W/new" "$W/replaced"
    rm "$W/scratch"
    run 'echo more >>small; rm small large'
    echo written >&6

    assert_eq "$(ls -A "$REMOTE")" replaced
    assert_eq "$(cat <&3 | xargs)" 'small more'
    assert_eq "$(cat <&4)" replaced
    assert cmp large - <&5
    assert_eq "$(stat -Lc '%h %s' /dev/fd/6)" '0 8'
    assert_file /dev/fd/6 written
}

test_hard_links_and_inode_numbers() {
    open_workspace
    echo one >"$W/a"
    share_files
    number=$(stat -c %i "$W/a")
    ln "$W/a" "$W/b"
    echo two >>"$W/b"
    assert_eq "$(xargs <"$W/a")" 'one two'
    run 'mkdir d; mv b d/c'
    assert_eq "$(stat -c '%i %h' "$W/a" "$W/d/c" | uniq)" "$number 2"
    remount_sbxfs
    assert_eq "$(stat -c %i "$W/a")" "$number"

    create command/twin via=sh "workspace=$REMOTE" "guest-dir=$SCRATCH/twin"
    assert test "$(stat -c %i "$SB/workspace/a")" != "$number"
    assert_errno EXDEV ln "$W/a" "$SB/workspace/e"
}

test_appends_from_both_sides_stay_whole() {
    open_workspace
    : >"$W/log"
    share_files
    # shellcheck disable=SC2016
    start_run 'for n in $(seq 2000); do echo "inside $n ......................" >>log; done'
    exec 3>>"$W/log"
    for n in $(seq 2000); do echo "outside $n ......................" >&3; done
    exec 3>&-
    assert_file "$RUN/wait" 0
    assert cmp "$W/log" "$REMOTE/log"
    for side in inside outside; do
        assert_eq "$(sed -n "s/^$side \([0-9]*\) \.\{22\}$/\1/p" "$W/log")" "$(seq 2000)"
    done
}

test_the_sandbox_decides_an_exclusive_create() {
    open_workspace 100
    refute test -e "$W/lock"
    py "$W/lock" "$REMOTE/lock" <<'END'
open(sys.argv[2], 'w').write('theirs')
fails(errno.EEXIST, os.open, sys.argv[1], os.O_CREAT | os.O_EXCL | os.O_WRONLY)
END
    assert_file "$W/lock" theirs
}

test_sparse_files() {
    open_workspace
    py "$W/sparse" <<'END'
fd = os.open(sys.argv[1], os.O_CREAT | os.O_RDWR)
os.pwrite(fd, b'x' * 4096, 1 << 40)
os.ftruncate(fd, 2 << 40)
assert os.fstat(fd).st_blocks < 1000
assert os.lseek(fd, 0, os.SEEK_DATA) == 1 << 40
assert os.lseek(fd, 1 << 40, os.SEEK_HOLE) < (1 << 40) + (4 << 20)
assert os.pread(fd, 4, (1 << 40) - 2) == b'\0\0xx'
END
    fallocate -p -o 1T -l 4096 "$W/sparse"
    assert_eq "$(od -An -tx1 -j $((1 << 40)) -N 1 "$W/sparse")" ' 00'
}

test_shared_mappings() {
    open_workspace
    head -c 8192 /dev/zero >"$W/mapped"
    share_files
    py "$W/mapped" "$REMOTE/mapped" "$SB" <<'END'
import subprocess
fd = os.open(sys.argv[1], os.O_RDWR | os.O_APPEND)
view = mmap.mmap(fd, 0)
view[4094:4098] = b'ours'
view.flush()
assert open(sys.argv[2], 'rb').read() == bytes(4094) + b'ours' + bytes(4094)
theirs = 'import mmap; f = open("mapped", "r+b"); mmap.mmap(f.fileno(), 0)[:6] = b"theirs"'
subprocess.run(['sbxfs', 'run', sys.argv[3], '--', sys.executable, '-c', theirs], check=True)
assert view[:6] == b'theirs'
END
}

test_flock_holds_both_ways() {
    open_workspace 2
    exec 3>"$W/lock"
    flock 3
    refute flock -n "$REMOTE/lock" true
    refute flock -n "$W/lock" true
    exec 3>&-
    assert_status 0 run 'flock -n lock true'

    echo old >"$W/data"
    exec 4>"$REMOTE/lock"
    flock 4
    assert_status 124 timeout 0.2 flock "$W/lock" true
    flock "$W/lock" cat "$W/data" >seen 4>&- &
    assert_file "$W/data" old
    echo new >"$REMOTE/data"
    exec 4>&-
    wait $!
    assert_file seen new
}

test_fcntl_locks_hold_both_ways() {
    open_workspace
    : >"$W/lock"
    share_files
    py "$W/lock" "$REMOTE/lock" <<'END'
import struct
def is_free(path, start, how=fcntl.LOCK_EX):
    if not os.fork():
        try:
            fcntl.lockf(os.open(path, os.O_RDWR), how | fcntl.LOCK_NB, 1, start)
        except BlockingIOError:
            os._exit(1)
        os._exit(0)
    return os.wait()[1] == 0

ours, theirs = sys.argv[1:]
fd = os.open(ours, os.O_RDWR)
fcntl.lockf(fd, fcntl.LOCK_EX, 10, 0)
fcntl.lockf(fd, fcntl.LOCK_SH, 10, 10)
fcntl.lockf(os.open(ours, os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 0)
for path in ours, theirs:
    assert not is_free(path, 9, fcntl.LOCK_SH) and not is_free(path, 10)
    assert is_free(path, 10, fcntl.LOCK_SH) and is_free(path, 20)
os.close(os.open(ours, os.O_RDONLY))
assert is_free(theirs, 0)

fcntl.lockf(os.open(theirs, os.O_RDWR), fcntl.LOCK_EX, 7, 30)
fails(errno.EAGAIN, fcntl.lockf, fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
blocker = fcntl.fcntl(fd, fcntl.F_GETLK, struct.pack('hhqqq', fcntl.F_RDLCK, 0, 0, 0, 0))
assert struct.unpack('hhqqq', blocker)[:4] == (fcntl.F_WRLCK, 0, 30, 7)
END
}

test_extended_attributes() {
    open_workspace
    : >"$W/f"
    share_files
    py "$W/f" "$REMOTE/f" <<'END'
ours, theirs = sys.argv[1:]
assert os.listxattr(ours) == []
os.setxattr(ours, 'user.a', b'\0\xff')
assert os.getxattr(ours, 'user.a') == os.getxattr(theirs, 'user.a') == b'\0\xff'
fails(errno.EEXIST, os.setxattr, ours, 'user.a', b'', os.XATTR_CREATE)
fails(errno.EOPNOTSUPP, os.setxattr, ours, 'trusted.a', b'')
os.removexattr(ours, 'user.a')
fails(errno.ENODATA, os.getxattr, ours, 'user.a')
assert os.listxattr(ours) == []
END
    run 'setfattr -n user.b -v inside f'
    assert_contains "$(getfattr -d --absolute-names "$W/f")" 'user.b="inside"'
}

test_attributes() {
    open_workspace
    assert_eq "$(stat -fc '%S %b' "$W")" "$(stat -fc '%S %b' "$REMOTE")"
    mkfifo "$W/fifo"
    touch -d '1960-02-03 04:05:06.123456789 UTC' "$W/fifo"
    chmod 2751 "$W/fifo"
    assert_eq "$(TZ=UTC stat -c '%A %y' "$W/fifo" "$REMOTE/fifo" | uniq)" \
        'prwxr-s--x 1960-02-03 04:05:06.123456789 +0000'
    assert_eq "$(stat -c %u:%g "$W/fifo")" "$(id -u):$(id -g)"
    assert_errno EPERM mknod "$W/null" c 1 3
    echo true >"$W/script"
    refute test -x "$W/script"
    chmod +x "$W/script"
    assert "$W/script"
}

test_any_name_at_any_depth() {
    open_workspace
    py "$W" "$REMOTE" <<'END'
names = [bytes(range(1, 47)), bytes(range(48, 256)), b'n' * 255, b'...', b' ', b'error']
os.chdir(sys.argv[1])
for name in names:
    open(name, 'wb').write(name)
assert sorted(os.listdir(os.fsencode(sys.argv[2]))) == sorted(os.listdir(b'.')) == sorted(names)
fails(errno.ENAMETOOLONG, os.mkdir, 'n' * 256)
for depth in range(30):
    os.mkdir('d' * 200)
    os.chdir('d' * 200)
open('deep', 'w').write('found')
END
    assert_eq "$(run 'find . -name deep -execdir cat {} +')" found
    rm -r "${W:?}"/d*
}

test_a_copy_stays_in_the_sandbox() {
    open_workspace
    head -c 8M /dev/urandom >"$REMOTE/a"
    share_files
    py "$W/a" "$W/b" <<'END'
source, copy = os.open(sys.argv[1], os.O_RDONLY), os.open(sys.argv[2], os.O_CREAT | os.O_WRONLY)
while os.copy_file_range(source, copy, 1 << 30):
    pass
END
    assert cmp "$REMOTE/a" "$REMOTE/b"
    assert test "$(json_field "$MNT/stats" bytes_in)" -lt 1000000
}

test_a_directory_is_read_once_while_it_is_emptied() {
    open_workspace
    (cd "$REMOTE" && seq 1500 | xargs touch)
    share_files
    py "$W" <<'END'
seen = []
for entry in os.scandir(sys.argv[1]):
    seen.append(int(entry.name))
    os.unlink(entry.path)
assert sorted(seen) == list(range(1, 1501))
END
    assert_eq "$(ls "$REMOTE")" ''
}

test_work_goes_on_below_a_directory_that_is_renamed() {
    open_workspace 5
    mkdir -p "$W/a/in"
    share_files
    cd "$W/a/in"
    (for _ in $(seq 10); do mv "$W/a" "$W/b" && mv "$W/b" "$W/a"; done) &
    for n in $(seq 20); do echo "$n" >"f$n"; done
    wait $!
    assert_eq "$(cat ./* | sort -n)" "$(seq 20)"
}

test_root_can_fill_a_read_only_directory() {
    need_root
    create local/a
    mkdir -p tree/a/b
    echo text >tree/a/b/f
    ln tree/a/b/f tree/a/hard
    ln -s b/f tree/a/soft
    chmod -R a-w tree
    tar -c tree | tar -x -C "$SB/workspace"
    rsync -aH tree/ "$SB/workspace/again"
    for copy in tree again; do
        assert_eq "$(run "cd $copy; stat -c %a . a a/b; cat a/hard a/soft" | xargs)" '555 555 555 text text'
    done
    rm -r "$SB/workspace/tree"
}

test_a_wal_database_is_open_on_one_side_at_a_time() {
    open_workspace 0
    py "$W" "$REMOTE" <<'END'
import sqlite3, subprocess
def can_join(top):
    """Takes the lock that SQLite takes, since SQLite itself would try for ten seconds."""
    code = f"import fcntl; fcntl.lockf(open('{top}/db-shm', 'r+'), fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 128)"
    return not subprocess.run([sys.executable, "-c", code], stderr=subprocess.DEVNULL).returncode
def add_row(top):
    code = f"import sqlite3; sqlite3.connect('{top}/db', isolation_level=None).execute('insert into t values (1)')"
    subprocess.run([sys.executable, "-c", code], check=True)
for rows, (here, there) in enumerate([sys.argv[1:3], sys.argv[2:0:-1]], 1):
    db = sqlite3.connect(f"{here}/db", isolation_level=None)
    db.executescript("pragma journal_mode = wal; create table if not exists t(n)")
    add_row(here)
    assert can_join(here) and not can_join(there)
    assert db.execute("select count(*) from t").fetchall() == [(rows,)]
    db.close()
END
    assert_error "$SB" 'only one side can use it at a time'
}
