# Assertions, waiting and runs, for the mount tests and the conformance suite; lib.sh describes
# them. Needs SCRATCH. Names that start with _ are private, since POSIX has no local variables.
# shellcheck disable=SC2034

FAILED=$SCRATCH/failed

fail() {
    printf 'FAILED: %s\n' "$*" >&2
    : >"$FAILED"
    exit 1
}

not() {
    ! "$@"
}

assert() {
    "$@" || fail "$*"
}

refute() {
    ! "$@" || fail "succeeded: $*"
}

assert_eq() {
    [ "$1" = "$2" ] || fail "${3:+$3: }got '$1', expected '$2'"
}

_contains() {
    case $1 in
    *"$2"*) return 0 ;;
    *) return 1 ;;
    esac
}

assert_contains() {
    _contains "$1" "$2" || fail "'$2' is not in '$1'"
}

assert_lacks() {
    ! _contains "$1" "$2" || fail "'$2' is in '$1'"
}

assert_file() {
    _text=$(cat "$1") || fail "cannot read $1"
    assert_eq "$_text" "$2" "$1"
}

assert_status() {
    _expected=$1 _actual=0
    shift
    "$@" || _actual=$?
    assert_eq "$_actual" "$_expected" "the status of $*"
}

assert_fails() {
    _part=$1
    shift
    ! SAID=$("$@" 2>&1) || fail "succeeded: $*"
    _contains "$SAID" "$_part" || fail "$*: said '$SAID', expected '$_part'"
}

assert_errno() {
    _text=$(
        sed -n "s/^$1 //p" <<'END'
E2BIG Argument list too long
EACCES Permission denied
EAGAIN Resource temporarily unavailable
EALREADY Operation already in progress
EBUSY Device or resource busy
EDQUOT Disk quota exceeded
EEXIST File exists
EFBIG File too large
EHOSTDOWN Host is down
EHOSTUNREACH No route to host
EADDRINUSE Address already in use
EINVAL Invalid argument
EIO Input/output error
EISDIR Is a directory
ELOOP Too many levels of symbolic links
ENAMETOOLONG File name too long
ENODEV No such device
ENOENT No such file or directory
ENOSPC No space left on device
ENOTCONN Transport endpoint is not connected
ENOTDIR Not a directory
ENOTEMPTY Directory not empty
EOPNOTSUPP Operation not supported
EPERM Operation not permitted
EPIPE Broken pipe
EPROTO Protocol error
EREMOTEIO Remote I/O error
EROFS Read-only file system
ESRCH No such process
ESTALE Stale file handle
ETIMEDOUT Connection timed out
EXDEV Invalid cross-device link
END
    )
    shift
    assert_fails "${_text:?assert_errno does not know that name}" "$@"
}

assert_error() {
    assert_contains "$(cat "$1/error")" "$2"
}

_eventually() {
    "$@" && return
    _deadline=$(($(date +%s) + ${PATIENCE:-30})) _pause=0.01 _tries=0
    until sleep $_pause && "$@"; do
        [ $((_tries += 1)) -ge 10 ] || continue
        _pause=0.05
        [ "$(date +%s)" -le "$_deadline" ] || return 1
    done
}

wait_until() {
    _eventually "$@" || fail "gave up waiting for: $*"
}

_holds() {
    _text=$(cat "$1" 2>&1) && [ "$_text" = "$2" ]
}

_holds_part() {
    _text=$(cat "$1" 2>&1) && _contains "$_text" "$2"
}

wait_for() {
    _eventually _holds "$1" "$2" || fail "gave up waiting for $1 to be '$2'; it is '$_text'"
}

wait_for_text() {
    _eventually _holds_part "$1" "$2" || fail "gave up waiting for '$2' in $1; it is '$_text'"
}

json_field() {
    grep -oE "\"$2\": ?(\"([^\"\\\\]|\\\\.)*\"|[^],} ]+)" "$1" |
        sed -e 's/^"[^"]*": *//' -e 's/^"\(.*\)"$/\1/' -e q
}

# dash's own printf says "I/O error" whatever the errno.
ctl() {
    _file=$1
    shift
    env printf '%s\n' "$*" >"$_file"
}

start_run() {
    read -r _uuid </proc/sys/kernel/random/uuid
    RUN=$SB/runs/t${_uuid%%-*}
    mkdir "$RUN" || fail "cannot make $RUN"
    printf '%s\n' "$1" >"$RUN/cmd" || fail "cannot write $RUN/cmd"
    shift
    [ $# = 0 ] || printf '%s\n' "$@" >"$RUN/options" || fail "options refused: $*"
    ctl "$RUN/ctl/start" start || fail "cannot start $RUN"
}

run() {
    start_run "$@"
    read -r _exit <"$RUN/wait" || fail "cannot wait for $RUN"
    cat "$RUN/journal/stdout"
    cat "$RUN/journal/stderr" >&2
    case $_exit in
    *[!0-9]*) fail "the run ended as $_exit: $(cat "$RUN/info")" ;;
    *) return "$_exit" ;;
    esac
}
