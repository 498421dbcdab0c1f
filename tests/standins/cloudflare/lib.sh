# Sets up the stand-in beside this file, for a case of tests/mount.
# shellcheck shell=sh
. "$SOURCE/tests/standins/lib/lib.sh"

KEY=the-workers-secret

# usage: add_cloudflare SECTION URL [SETTING...]
add_cloudflare() {
    configure "[$1]" 'driver = cloudflare' "url = $2" "api-key = $KEY"
    shift 2
    configure "$@"
}

# usage: start_cloudflare [SETTING...]. The provider is cf/.
start_cloudflare() {
    need curl jq
    start_standin cloudflare
    add_cloudflare cf "$URL" "$@"
}

# usage: api METHOD PATH [JSON]. A call as another client of $LANE's Worker would make it.
api() {
    curl --silent --show-error --fail --noproxy '*' --request "$1" \
        --header "Authorization: Bearer $KEY" ${3:+--data "$3"} "$URL/~$LANE$2"
}

# Prints NAME:STATUS for each sandbox, on one line.
sandboxes() {
    api GET /v1/sandboxes | jq -r '[.sandboxes[] | "\(.name):\(.status)"] | join(" ")'
}
