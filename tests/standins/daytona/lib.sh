# Sets up the stand-in beside this file, for a case of tests/mount.
# shellcheck shell=sh
. "$SOURCE/tests/standins/lib/lib.sh"

KEY=dtn_right_key

# usage: add_daytona SECTION URL [SETTING...]
add_daytona() {
    configure "[$1]" 'driver = daytona' "url = $2" "api-key = $KEY"
    shift 2
    configure "$@"
}

# usage: start_daytona [SETTING...]. The provider is d/.
start_daytona() {
    need bash curl jq prlimit script
    start_standin daytona
    add_daytona d "$URL" "$@"
}

# usage: api METHOD PATH [JSON]. A call as another member of $LANE's organization would make it.
api() {
    curl --silent --show-error --fail --noproxy '*' --request "$1" \
        --header "Authorization: Bearer $KEY" ${3:+--data "$3"} "$URL/~$LANE$2"
}

# Prints NAME:STATE for each sandbox, and then each snapshot's name, on one line.
holdings() {
    api GET /test/holdings
}

has_holdings() {
    [ "$(holdings)" = "$1" ]
}

# usage: record NAME JQ_FILTER
record() {
    api GET "/sandbox/$1" | jq -cr "$2"
}
