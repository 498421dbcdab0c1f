# Sets up the stand-in beside this file, for a case of tests/mount.
# shellcheck shell=sh
. "$SOURCE/tests/standins/lib/lib.sh"

KEY=e2b_first_key

# usage: add_e2b SECTION URL [SETTING...]
add_e2b() {
    configure "[$1]" 'driver = e2b' "url = $2" "sandbox-url = $2/envd" "api-key = $KEY"
    shift 2
    configure "$@"
}

# usage: start_e2b [SETTING...]. The provider is e/.
start_e2b() {
    need curl jq
    start_standin e2b
    add_e2b e "$URL" "$@"
}

sdk() {
    E2B_API_URL=$URL E2B_SANDBOX_URL=$URL/envd E2B_API_KEY=$KEY E2B_HTTP_VERSION=1.1 \
        node "$STANDINS/e2b/sdk.js" "$@"
}

# usage: api METHOD PATH [JSON]. A call as another user of $LANE's team would make it.
api() {
    curl --silent --show-error --fail --noproxy '*' --request "$1" --header "X-API-Key: $KEY" \
        ${3:+--data "$3"} "$URL/~$LANE$2"
}

# Prints NAME:STATE for up to four sandboxes, on one line.
sandboxes() {
    { api GET /v2/sandboxes && api GET '/v2/sandboxes?nextToken=2'; } |
        jq -rs '[.[][] | "\(.metadata["sbxfs.name"]):\(.state)"] | sort | join(" ")'
}

id_of() {
    jq -r .id "$1/info"
}
