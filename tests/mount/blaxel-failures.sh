# Every call that the blaxel driver makes, against every way of failing.

# usage: strike 'ROUTE [WORD...]' ERRNO FILE [TEXT...]
# With that route failing, the command fails with ERRNO, or any if that is "-", and says why.
strike() {
    route=$1 errno=$2
    shift 2
    # shellcheck disable=SC2086
    fault ${route%% *} "$KIND" $(echo "$route" | cut -s -d ' ' -f 2-)
    said=$(sbxfs ctl "$@" 2>&1) && fail "$LANE: $route: succeeded: $*"
    has_struck || fail "$LANE: $route was not called by $*: $said"
    fault
    case $KIND in
    empty | cut) assert_contains "$said" 'answered 200' ;;
    silence) assert_contains "$said" 'nothing came' ;;
    504) assert_contains "$said" 'answered 504' ;;
    *) assert_contains "$said" "injected $KIND" ;;
    esac
    assert_lacks "$said" right-key
    [ "$errno" = - ] || grep -a '"control"' "$MNT/journal/events" |
        grep -qE "\"pid\": ?[0-9]+, ?\"result\": ?\"$errno\".*" || fail "$LANE: $route: not $errno: $said"
}
