# What the workspace's cases share. W is the workspace through the mount, and REMOTE the same
# directory as the sandbox has it.
# shellcheck disable=SC2034

# usage: open_workspace [RTT_MS]
open_workspace() {
    check_guest
    create_linked box "${1:-0}"
    W=$SB/workspace
}

# usage: open_confined SCRIPT; it runs first, as root of new user and mount namespaces
open_confined() {
    unshare -Urm true || skip 'it needs user namespaces'
    REMOTE=$SCRATCH/remote
    mkdir "$REMOTE"
    printf 'REMOTE=%s\n%s\nexec sh\n' "$REMOTE" "$1" >confine
    # On a fork the files are nobody's, and only one user can be mapped.
    _as=${ON_FORK:+setpriv --reuid=65534 --regid=65534 --clear-groups }
    [ -z "$_as" ] || install -d -o 65534 -g 65534 "$REMOTE" "$REMOTE.guest"
    create command/box "via='${_as}unshare -Urm sh -e $SCRATCH/confine'" "workspace=$REMOTE" \
        "guest-dir=$REMOTE.guest"
    W=$SB/workspace
}

# usage: py ARG... <<SCRIPT; `fails(errno.E..., function, argument...)` asserts that it does
py() {
    need python3
    python3 -c "
import errno, fcntl, mmap, os, sys
def fails(code, function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        assert error.errno == code, error
    else:
        raise AssertionError(f'{function.__name__} succeeded')
$(cat)" "$@"
}

cache_figure() {
    json_field "$MNT/stats" "$1"
}

# usage: assert_waits MOST COMMAND...; no more of its requests than that wait for the sandbox
assert_waits() {
    _most=$1 _before=$(cache_figure misses)
    shift
    "$@"
    assert test $(($(cache_figure misses) - _before)) -le "$_most"
}

# usage: make_folders DIR COUNT; each has ten small files
make_folders() {
    for _folder in $(seq "$2"); do
        mkdir -p "$1/d$_folder"
        for _file in 0 1 2 3 4 5 6 7 8 9; do
            echo "text $_folder.$_file" >"$1/d$_folder/f$_file"
        done
    done
}

# Of this sandbox's helper, the process that watches files.
worker_pid() {
    for _pid in $(pgrep -f "$REMOTE.guest"); do
        [ -z "$(find "/proc/$_pid/fd" -lname '*inotify*' 2>/dev/null)" ] || echo "$_pid"
    done | grep .
}

kill_worker() {
    _worker=$(worker_pid)
    kill -9 "$_worker"
    wait_until not is_alive "$_worker"
    run true
}
