# Making and comparing trees, for the cases about checkpoints and transfers.

# usage: describe_tree DIR [FIND_FORMAT]
# Prints a line for each file, and a checksum of all contents and of which files are hard links.
describe_tree() {
    (cd "$1" && find . -mindepth 1 -printf "%P %y %m %T@ %l ${2-}\\n" | LC_ALL=C sort)
    tar -C "$1" --sort=name --mtime=@0 --owner=0 --group=0 --mode=0 --warning=none -cf - . | cksum
}

# The same, with the top, owners, link counts and extended attributes. The links to a directory are
# left out, since an overlay does not count them.
describe_exactly() {
    stat -c '%a %u:%g %y' "$1"
    describe_tree "$1" '%U:%G'
    find "$1" ! -type d -printf '%P %n\n' | LC_ALL=C sort
    (cd "$1" && find . ! -type l -print0 | LC_ALL=C sort -z | xargs -0 getfattr -d -m - -e hex)
}

# usage: assert_described FILE COMMAND...
assert_described() {
    _expected=$1
    shift
    "$@" >"$SCRATCH/described"
    diff -a "$_expected" "$SCRATCH/described" >&2 || fail "$* differs from $_expected"
}

assert_same_tree() {
    describe_tree "$1" >"$SCRATCH/original"
    assert_described "$SCRATCH/original" describe_tree "$2"
}

# Fills DIR with a file of each kind that is easy to get wrong.
make_awkward_tree() (
    mkdir -p "$1" && cd "$1" || exit
    mkdir -p src/deep empty read-only sticky
    echo one >src/a.c
    echo two >src/deep/b.c
    echo kept >read-only/file
    : >nothing
    printf '#!/bin/sh\n' >tool
    head -c 700000 /dev/urandom >random
    echo middle | dd of=sparse bs=1M seek=8 status=none
    truncate -s 16M sparse
    for name in 'a b' -rf "$(printf 'new\nline')" "$(printf 'not\377utf8')" "$(printf %0255d 0)"; do
        echo "$name" >"./$name"
    done
    ln src/a.c src/deep/also-a.c
    ln src/a.c z-also-a.c
    ln -s src/a.c link
    ln -s nowhere dangling
    mkfifo fifo
    touch -h -d '2001-02-03 04:05:06.123456789' src/a.c link fifo src/deep empty
    touch -d '1965-01-01 00:00:00.5' nothing
    chmod 750 tool
    chmod 444 read-only/file
    chmod 555 read-only
    chmod 1777 sticky
)

# usage: make_deep_tree DIR THOUSANDS
# Nests that many thousand directories, by moving each thousand into the next.
make_deep_tree() (
    mkdir -p "$1" && cd "$1" || exit
    levels=$(printf 'd/%.0s' $(seq 999))
    echo bottom >d
    for _ in $(seq "$2"); do
        mkdir -p "next/$levels"
        mv d "next/$levels"
        mv next d
    done
)

# Mounts a file system of SIZE on DIR, until the case ends.
mount_small_disk() {
    need_root
    mkdir -p "$2"
    mount -t tmpfs -o "size=$1" small "$2"
    defer umount -l "$2"
}

# Like create_linked, with a helper that has no privilege, whoever runs the tests.
create_unprivileged() {
    need_root
    REMOTE=$SCRATCH/remote/$1
    mkdir -p "$REMOTE"
    chown -R 65534:65534 "$SCRATCH/remote"
    create "command/$1" "via='setpriv --reuid=65534 --regid=65534 --clear-groups sh'" \
        "workspace=$REMOTE" "guest-dir=$REMOTE.guest"
}
