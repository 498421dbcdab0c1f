# What the cases in tests/mount are written with.
#
# A case is a function `test_NAME() {` at the start of a line in tests/mount/AREA.sh. It runs under
# `set -eu`, in $SCRATCH, for at most 60 s: `test_NAME() { # timeout: 180` asks for more. A line
# `# shells: bash dash` runs the cases below it under each of those. Run one with
# `tests/run AREA/NAME`; TRACE=1 traces it, and KEEP=1 keeps $SCRATCH.
#
# At its end every sandbox is destroyed, deferred commands run, and every mount is unmounted. A
# process or mount that is still there, or a sanitizer's report, fails the case. A failure prints
# the `error` files and all of $SCRATCH/logs.
#
# Variables
#   SCRATCH                      a new directory that any user can enter; HOME is inside it
#   MNT STATE LOG                the current mount, its state directory and its daemon's output
#   CONFIG                       the configuration file, empty at first, shared by all mounts
#   SB RUN                       the paths of the sandbox and the run made last
#   SOURCE BUILD SHARED          the repository, the build directory, and ../shared
# Mounts
#   configure LINE...            adds lines to $CONFIG
#   mount_sbxfs [-o OPTIONS]     mounts at $MNT
#   unmount_sbxfs                unmounts; the daemon must then exit with 0
#   remount_sbxfs [-o OPTIONS]   both
#   kill_daemon                  kill -9; leaves the dead mount, for mount_sbxfs to clear
#   daemon_pid                   prints it
#   use_mount NAME               points MNT, STATE and LOG at another mount; the first is `first`
# Sandboxes and runs
#   ctl FILE TEXT...             writes a line; on failure prints errno's text, in any shell
#   create PROVIDER/NAME [K=V...]  mounts if need be, creates, and sets SB
#   create_linked NAME [RTT_MS [K=V...]]  command/NAME behind the relay, its workspace in $REMOTE
#   cut_link, stall_link, mend_link       what happens to every such link
#   mute_daemon                           stalls only what the daemon sends, until mend_link
#   start_run SCRIPT [K=V...]    starts a run in $SB with those options, and sets RUN
#   run SCRIPT [K=V...]          also waits, prints both outputs, and returns its exit status
#   conform [FLAG...] PROVIDER [K=V...]   the conformance suite, with $CONFIG and a mount of its own
# On forks; these do nothing unless ON_FORK is set, as forks.sh describes
#   share_files                  what $SB has now, checkpoints included, goes into the shared layer
#   not_on_fork REASON           skips the case
# Assertions; these fail the case even from a subshell
#   fail TEXT...
#   assert COMMAND...            and `refute COMMAND...`, since set -e ignores `! COMMAND`
#   assert_eq ACTUAL EXPECTED
#   assert_contains TEXT PART    and assert_lacks
#   assert_file FILE EXPECTED    the contents, without final newlines
#   assert_status N COMMAND...
#   assert_fails PART COMMAND... it fails and says PART; all that it said is left in $SAID
#   assert_errno EINVAL COMMAND...   it fails with that errno's text
#   assert_error DIR PART        DIR/error contains PART
# Waiting, for up to $PATIENCE seconds (30)
#   wait_until COMMAND...        `wait_until not COMMAND...` for the opposite
#   wait_for FILE EXPECTED       until the contents are that
#   wait_for_text FILE PART      until they contain that
# The rest
#   spawn COMMAND...             in the background, ended with the case; its pid is in $!
#   defer COMMAND...             runs at the end, last first, once the sandboxes are destroyed
#   is_alive PID                 it exists and is no zombie
#   json_field FILE KEY          prints the first string or number under that key
#   skip REASON                  a failure when CI=true, since CI must have all that tests need
#   need PROGRAM...              and need_root: skip without them
#   need_shared PATH             skips, in CI too, without $SHARED/PATH
#   check_guest                  before mounting: use the helper built with sanitizers, if any
# shellcheck disable=SC2034

set -eu
. "$SOURCE/tests/support/assert.sh"

export HOME="$SCRATCH/home"
export XDG_STATE_HOME="$HOME/.local/state" XDG_CONFIG_HOME="$HOME/.config"
CONFIG=$SCRATCH/config.ini
_deferred='' _before_destroying=''
mkdir "$HOME"
: >"$CONFIG"

skip() {
    [ "${CI-}" != true ] || fail "CI may not skip: $*"
    echo "skipped: $*" >&2
    exit 77
}

need() {
    for _program; do
        command -v "$_program" >/dev/null || skip "$_program is not installed"
    done
}

need_root() {
    [ "$(id -u)" = 0 ] || skip 'it needs root'
}

# usage: need_modules PACKAGE. Cases run side by side, and any of them may be the first.
need_modules() {
    need node npm
    HOME=$(getent passwd "$(id -u)" | cut -d : -f 6) \
        "$SOURCE/tests/support/install-modules" "$1" || fail 'npm could not install the modules'
}

need_shared() {
    [ ! -e "$SHARED/$1" ] || return 0
    echo "skipped: ../shared/$1 is absent" >&2
    exit 77
}

check_guest() {
    _checked=$BUILD/providers/guest/sbxfs-guest-checked
    [ ! -x "$_checked" ] || export SBXFS_GUEST="$_checked"
}

_quote() {
    for _word; do
        printf "'%s' " "$(printf %s "$_word" | sed "s/'/'\\\\''/g")"
    done
}

defer() {
    _deferred="$(_quote "$@"); $_deferred"
}

is_alive() {
    grep -qs '^State:[^ZX]*$' "/proc/$1/status"
}

# The case may have waited for it already, and then the id may be someone else's.
_end_child() {
    grep -qs "^PPid:.$$\$" "/proc/$1/status" || return 0
    kill "$1"
    wait "$1" 2>/dev/null
}

spawn() {
    "$@" &
    defer _end_child $!
}

configure() {
    printf '%s\n' "$@" >>"$CONFIG"
}

use_mount() {
    _mount=$SCRATCH/mounts/$1
    MNT=$_mount/mnt STATE=$_mount/state LOG=$SCRATCH/logs/$1
    mkdir -p "$MNT"
}

daemon_pid() {
    json_field "$MNT/stats" pid
}

_is_served() {
    grep -qs '"pid"' "$MNT/stats"
}

_has_started() {
    _is_served || ! is_alive "$1"
}

mount_sbxfs() {
    sbxfs mount -f --config "$CONFIG" --state "$STATE" "$@" "$MNT" \
        >>"$LOG" 2>&1 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- &
    echo $! >"$_mount/pid"
    wait_until _has_started $!
    _is_served || fail 'the daemon did not start'
    flock "$STATE/daemon.pid" true # it holds that until it has had its first look at the providers
    cp "$CONFIG" "$_mount/config.ini"
}

_wait_for_daemon() {
    read -r _pid <"$_mount/pid"
    rm "$_mount/pid"
    wait "$_pid" 2>/dev/null
}

unmount_sbxfs() {
    sbxfs unmount "$MNT" || fail "cannot unmount $MNT"
    _wait_for_daemon || fail "the daemon exited with $?"
}

remount_sbxfs() {
    unmount_sbxfs
    mount_sbxfs "$@"
}

kill_daemon() {
    kill -9 "$(daemon_pid)"
    _wait_for_daemon || :
}

_create() {
    _is_served || mount_sbxfs
    ctl "$MNT/ctl/create" "$@" || fail "cannot create $1"
    SB=$MNT/$1
}

create() {
    _create "$@"
}

share_files() {
    :
}

not_on_fork() {
    :
}

create_linked() {
    _name=$1 _relay="relay --rtt ${2:-0} --cut $SCRATCH/link.cut --stall $SCRATCH/link.stall"
    _relay="$_relay --mute $SCRATCH/link.mute"
    shift $(($# > 1 ? 2 : 1))
    REMOTE=$SCRATCH/remote/$_name
    mkdir -p "$REMOTE"
    create "command/$_name" "via='$_relay sh'" "workspace=$REMOTE" "guest-dir=$REMOTE.guest" "$@"
}

conform() {
    TMPDIR=$SCRATCH "$SOURCE/tests/conformance/run" --config "$CONFIG" --patience 40 \
        --leave-snapshot "$@"
}

cut_link() {
    : >"$SCRATCH/link.cut"
}

stall_link() {
    : >"$SCRATCH/link.stall"
}

mute_daemon() {
    : >"$SCRATCH/link.mute"
}

mend_link() {
    rm -f "$SCRATCH/link.cut" "$SCRATCH/link.stall" "$SCRATCH/link.mute"
}

_show_errors() {
    for _error in "$SCRATCH"/mounts/*/mnt; do
        timeout -s KILL 5 find "$_error" -maxdepth 5 \
            \( -name workspace -o -name checkpoints -o -name changes \) -prune -o \
            -name error -type f -exec grep -H . {} + >&2 2>/dev/null
    done
}

_destroy_sandboxes() {
    if [ -e "$_mount/pid" ] && ! _is_served; then
        fail 'the daemon died'
    elif ! _is_served; then
        CONFIG=$_mount/config.ini.last
        cp "$_mount/config.ini" "$CONFIG"
        mount_sbxfs
    fi
    for _destroy in "$MNT"/*/*/ctl/destroy; do
        [ ! -e "$_destroy" ] || timeout 20 echo force 2>>"$LOG" >"$_destroy"
    done
}

_each_mount() {
    for _config in "$SCRATCH"/mounts/*/config.ini; do
        [ -e "$_config" ] || continue
        _config=${_config%/*}
        use_mount "${_config##*/}"
        "$@"
    done
}

_tear_down() {
    _status=$?
    set +eux
    cd "$SCRATCH" || exit
    exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
    [ ! -e "$FAILED" ] || _status=1
    case $_status in
    0 | 77) ;;
    *)
        echo "the case failed with status $_status" >&2
        _show_errors
        ;;
    esac
    mend_link
    eval "$_before_destroying"
    _each_mount _destroy_sandboxes
    eval "$_deferred"
    _each_mount unmount_sbxfs
    [ ! -e "$FAILED" ] || _status=1
    exit "$_status"
}

use_mount first
trap _tear_down EXIT
[ -z "${ON_FORK-}" ] || . "$SOURCE/tests/support/forks.sh"
