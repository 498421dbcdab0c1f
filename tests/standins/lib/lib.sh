# What cases in tests/mount need of a stand-in written with the modules beside this file.
# shellcheck shell=sh
# shellcheck disable=SC2034

STANDINS=$SOURCE/tests/standins
export STANDIN="$SCRATCH/standin"
mkdir "$STANDIN"
LANE=main

# usage: need_spec FILE, before start_standin. Requests are then held to that description.
need_spec() {
    need_shared "providers/specs/$1"
    echo yes >"$STANDIN/validates"
}

_is_listening() {
    is_alive "$1" || fail 'the stand-in did not start'
    [ -e "$STANDIN/url" ]
}

_judge_standin() {
    is_alive "$1" || fail 'the stand-in died'
    [ ! -e "$STANDIN/invalid" ] || fail "against the description: $(cat "$STANDIN/invalid")"
}

# usage: start_standin NAME [ARGUMENT...]. Runs NAME/main.js until the case ends, and sets URL.
start_standin() {
    need bwrap nsenter
    need_modules "$STANDINS"
    _main=$STANDINS/$1/main.js
    shift
    : >"$STANDIN/calls"
    ln -s "$STANDIN/calls" "$SCRATCH/logs/calls"
    spawn node "$_main" "$@" >>"$SCRATCH/logs/standin" 2>&1
    defer eval "(_judge_standin $!)"
    wait_until _is_listening $!
    read -r URL <"$STANDIN/url"
}

# usage: fault [ROUTE[,ROUTE...]|all KIND [after] [once]], in $LANE; with no words, all is well.
# KIND is a status, or one of 504 (as HTML), empty, cut and silence. With `after`, the call takes
# effect first.
fault() {
    _file=$STANDIN/fault.$LANE
    grep -qsxF "$*" "$_file" || rm -f "$_file" # one that stays must have no gap
    rm -f "$_file.struck"
    echo "$*" >"$_file.new"
    mv "$_file.new" "$_file"
}

has_struck() {
    [ -s "$STANDIN/fault.$LANE.struck" ]
}

# usage: calls [ROUTE]. Prints how many $LANE has had.
calls() {
    grep -c "^$LANE ${1:+$1 }" "$STANDIN/calls" || :
}

# KIND:ERRNO, as providers/net/http.h gives it to a call with no rules of its own.
FAILURES='401:EACCES 403:EACCES 404:EREMOTEIO 409:EREMOTEIO 429:EDQUOT 500:EREMOTEIO
    504:ETIMEDOUT empty:EREMOTEIO cut:EREMOTEIO silence:ETIMEDOUT'

# usage: each_failure COMMAND... Runs it for each failure in turn, with KIND and ERRNO set, LANE
# (a name fit for a provider's section) and LANE_URL.
each_failure() {
    for _failure in $FAILURES; do
        KIND=${_failure%:*} ERRNO=${_failure#*:}
        LANE=f$KIND LANE_URL=$URL/~f$KIND
        "$@"
    done
    LANE=main
}

# Prints the settings for $LANE's section. Only a lane that has to wait one out gets a short timeout.
lane_timeouts() {
    case $KIND in
    504 | empty | cut | silence) echo 'call-timeout = 2s' ;;
    esac
    [ "$KIND" != silence ] || echo 'change-timeout = 2s'
}

_in_background() {
    "$@" </dev/null &
    _lanes="$_lanes $!"
}

# The same, but side by side.
all_failures() {
    _lanes='' _has_failed=''
    each_failure _in_background "$@"
    for _lane in $_lanes; do
        wait "$_lane" || _has_failed=yes
    done
    [ -z "$_has_failed" ] || fail "a lane of $1 failed"
}

# usage: is_struck COMMAND... Leaves in $said what it said, which is nothing if it succeeded.
is_struck() {
    said=$("$@" 2>&1) && said=
    has_struck
}

# usage: refused 'ROUTE [after]' DIR FILE TEXT... In a hurried lane, a busy machine may time out a
# call before the one that is meant, so it tries until the fault has struck.
refused() {
    route=$1 dir=$2 file=$3
    shift 3
    # shellcheck disable=SC2086
    fault "${route% *}" "$KIND" ${route#"${route% *}"}
    wait_until is_struck sbxfs ctl "$dir/ctl/$file" "$@"
    fault
    case $KIND:$said in
    *:) fail "$KIND at $route: $file succeeded" ;;
    *"$KEY"*) fail "$KIND at $route: $said" ;;
    "$KIND":*"answered $KIND"* | empty:*'answered 200'* | cut:*'answered 200'*) ;;
    *:*'nothing came in '?' s'*) ;;
    # An earlier try timed out, and the fault has struck its clean-up.
    504:*'is unconfirmed'* | empty:*'is unconfirmed'* | cut:*'is unconfirmed'*) ;;
    silence:*'is unconfirmed'*) ;;
    *) fail "$KIND at $route: $said" ;;
    esac
}

# usage: recovered ROUTE DIR FILE TEXT. The call takes effect. A driver that has lost the answer makes
# up for it by asking, so this succeeds, unless the answer was a plain 500 or the machine is busy.
recovered() {
    if [ "$KIND" = 500 ]; then
        refused "$1 after" "$2" "$3" "$4"
        return 1
    fi
    fault "$1" "$KIND" after
    is_struck sbxfs ctl "$2/ctl/$3" "$4" || :
    fault
    [ -z "$said" ] || assert_contains "$said" 'nothing came in '
    [ -z "$said" ]
}

is_done() {
    ctl "$@" 2>/dev/null
}

# For a stand-in that has a function `sandboxes`, which prints each as NAME:STATUS.
has_sandboxes() {
    [ "$(sandboxes)" = "$*" ]
}

# usage: meet_last_failures LISTER RUNNING LAST_STEP. It ends a lane that has the sandbox `a`. LISTER
# prints each NAME:STATUS at the provider, and RUNNING is the status of one that runs.
meet_last_failures() {
    refused delete "$MNT/$LANE/a" destroy
    wait_until is_done "$MNT/ctl/destroy" "$LANE/a"
    assert_eq "$("$1")" ''

    # Now the call takes effect, and only its answer goes wrong.
    case $KIND in 4*) return ;; esac
    ! recovered create "$MNT" create "$LANE/a" || assert_eq "$("$1")" "a:$2"
    wait_until is_done "$MNT/ctl/ensure" "$LANE/a"
    "$3"
}

lose_answer_to_delete() {
    refused 'delete after' "$MNT/$LANE/a" destroy
    wait_until has_sandboxes ''
}

# usage: assert_not_leaked SECRET. It is in no log, state file, error or other small file of $MNT.
assert_not_leaked() {
    refute grep -rlF -D skip -e "$1" "$LOG" "$STATE"
    assert_eq "$(find "$MNT" -maxdepth 4 \( -name workspace -o -name checkpoints -o -name changes \) \
        -prune -o \( -name error -o -name info -o -name options -o -name stats \) -type f \
        -exec grep -lsF -e "$1" {} +)" '' 'files with the secret'
}
