# What the checks share. A check is a function `check_NAME() {` in one of the areas that `run`
# lists. It starts with SB running, and with no run alive. Scripts for the sandbox may use only
# what BusyBox has.
. "$SUITE/../support/assert.sh"

MNT=$SCRATCH/first
NAME=$PROVIDER/$TAG-main
SB=$MNT/$NAME
SNAPSHOTS=$MNT/ctl/$PROVIDER.snapshot # where a driver can list and delete them

skip() {
    echo "$*"
    exit 77
}

mount_as() {
    mkdir -p "$SCRATCH/$1" 2>/dev/null || : # a dead mount is there
    sbxfs mount ${CONFIG:+--config "$CONFIG"} --state "$SCRATCH/$1.state" "$SCRATCH/$1"
}

# Notes a sandbox before it is made, for destroy_all, and prints its name.
claim() {
    echo "$PROVIDER/$TAG-$1" | tee -a "$SCRATCH/claimed"
}

# The ttl is for a provider that keeps it, should this machine die.
options_for() {
    printf '%s\n' "ttl=2h label.conformance=$TAG-$1 $OPTIONS" | sed "s/{name}/$TAG-$1/g"
}

# usage: create SHORT_NAME [KEY=VALUE...], and the same for ensure
create() {
    _short=$1
    shift
    ctl "$MNT/ctl/${VERB:-create}" "$(claim "$_short")" "$(options_for "$_short")" "$@"
}

ensure() (
    VERB=ensure
    create "$@"
)

use() {
    SB=$MNT/$PROVIDER/$TAG-$1
}

is_listed() {
    find "$MNT/$PROVIDER" -mindepth 1 -maxdepth 1 -name "$TAG-$1" | grep -q .
}

destroy() {
    ctl "$MNT/ctl/destroy" "$PROVIDER/$TAG-$1"
    refute is_listed "$1"
}

delete_snapshot() {
    [ -e "$SCRATCH/snapped" ] && [ -e "$SNAPSHOTS" ] || return 0
    if _listed=$(sbxfs ctl "$SNAPSHOTS" list 2>&1); then
        ! _contains "$_listed" "$TAG" || sbxfs ctl "$SNAPSHOTS" delete "$TAG"
    else
        _contains "$_listed" 'lacks the capability'
    fi
}

destroy_all() {
    [ ! -e "$SCRATCH/second/ctl" ] || sbxfs unmount "$SCRATCH/second"
    [ -e "$SCRATCH/claimed" ] || {
        [ ! -e "$MNT/ctl" ] || sbxfs unmount "$MNT"
        return
    }
    mount_as first || return
    _names=$(sort -u "$SCRATCH/claimed") _status=0
    for _name in $_names; do
        [ ! -e "$MNT/$_name" ] || ctl "$MNT/$_name/ctl/destroy" force
        sbxfs ctl "$MNT/ctl/destroy" "$_name" >/dev/null || _status=1
    done
    delete_snapshot || _status=1
    sbxfs unmount "$MNT" && return $_status
}

# A driver may share only large trees between forks, so the first ancestor gets some.
fork_main() (
    create "up$FORK_DEPTH"
    use "up$FORK_DEPTH"
    # shellcheck disable=SC2016
    run 'mkdir many; for n in $(seq 1200); do echo $n >many/$n; done; cp -a many "$HOME"'
    ctl "$SB/ctl/checkpoint" many
    for _child in $(seq -f up%g $((FORK_DEPTH - 1)) -1 1) main; do
        claim "$_child" >/dev/null
        ctl "$SB/ctl/fork" "$TAG-$_child" "label.conformance=$TAG-$_child"
        ctl "$SB/ctl/destroy"
        use "$_child"
    done
    run 'rm -r many'
    rmdir "$SB/checkpoints/many"
)

# Undoes whatever an earlier check left half done.
prepare() {
    [ -e "$MNT/ctl" ] || mount_as first
    [ "$FORK_DEPTH" = 0 ] || [ -e "$SB" ] || fork_main
    grep -qsx running "$SB/status" || ensure main
    ctl "$SB/ctl/kill" kill
}

can() {
    grep -qx "$1" "$SB/capabilities"
}

# usage: try_verb VERB [TEXT]. False, having checked the refusal, if it is not declared.
try_verb() {
    if can "$1"; then
        ctl "$SB/ctl/$1" "${2-}" && return
        grep -qE '(account|class) lacks the capability' "$SB/error" || fail "$1 is declared, but failed"
        skip "$(cat "$SB/error")"
    fi
    assert_errno EOPNOTSUPP ctl "$SB/ctl/$1" "${2-}"
    assert_error "$SB" "$1"
    assert_file "$SB/status" running
    return 1
}

# Starts a run, and waits until its script has said "ready".
start_ready() {
    start_run "$@"
    wait_for_text "$RUN/journal/stdout" ready
}

# usage: assert_ended EXIT STATUS
assert_ended() {
    assert_file "$RUN/wait" "$1"
    assert_file "$RUN/exit" "$1"
    assert_file "$RUN/status" "$2"
}
