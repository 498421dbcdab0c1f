# What the cases for the local driver share.

# The host's pid of the first process of $SB.
supervisor() {
    jq -e .provider.pid "$SB/info"
}

# Where the host keeps $SB.
box() {
    echo "$STATE/local/${SB#"$MNT"/}"
}

# Starts every later daemon of the case through COMMAND....
start_daemon_through() {
    mkdir -p "$SCRATCH/wrapper"
    cat >"$SCRATCH/wrapper/sbxfs" <<END
#!/bin/sh
[ "\$1" != mount ] || exec $* "$BUILD/tools/sbxfs" "\$@"
exec "$BUILD/tools/sbxfs" "\$@"
END
    chmod +x "$SCRATCH/wrapper/sbxfs"
    PATH=$SCRATCH/wrapper:$PATH
}

# assert_refused ERRNO PART OPTION...: creating fails with that sentence, and leaves no files.
assert_refused() {
    _errno=$1 _sentence=$2
    shift 2
    assert_errno "$_errno" ctl "$MNT/ctl/create" local/refused "$@"
    assert_error "$MNT" "$_sentence"
    refute test -e "$STATE/local/local/refused"
}

# A root directory with busybox and nothing else.
make_image() {
    need busybox
    mkdir -p "$1/bin" "$1/etc"
    cp "$(command -v busybox)" "$1/bin/"
    for _applet in $(busybox --list); do
        [ -e "$1/bin/$_applet" ] || ln -s busybox "$1/bin/$_applet"
    done
    echo original >"$1/etc/issue"
    echo doomed >"$1/etc/doomed"
}

# Prints what a system call gives in $SB, 0 or an errno's name. The arguments are Python's.
try_call() {
    run "python3 -c 'import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
print(0 if libc.$1 >= 0 else errno.errorcode[ctypes.get_errno()])'"
}

size_differs() {
    [ "$(stat -c %s "$1")" != "$2" ]
}
