# Sets up the stand-in beside this file, for a case of tests/mount.
# shellcheck shell=sh
. "$SOURCE/tests/standins/lib/lib.sh"

KEY=vercel_right_token

# usage: add_vercel SECTION URL [SETTING...]
add_vercel() {
    configure "[$1]" 'driver = vercel' "url = $2" "api-key = $KEY" 'vercel-team = team_acme' \
        'vercel-project = prj_main'
    shift 2
    configure "$@"
}

# usage: start_vercel [SETTING...]. The provider is v/.
start_vercel() {
    need curl jq prlimit script
    start_standin vercel
    add_vercel v "$URL" "$@"
}

# usage: api METHOD 'PATH?QUERY' [JSON]. A call as another member of $LANE's team would make it.
api() {
    curl --silent --show-error --fail --noproxy '*' --request "$1" \
        --header "Authorization: Bearer $KEY" ${3:+--data "$3"} \
        "$URL/~$LANE$2&teamId=team_acme&projectId=prj_main"
}

# Prints NAME:STATUS for up to four sandboxes, on one line.
sandboxes() {
    { api GET '/v2/sandboxes?' && api GET '/v2/sandboxes?cursor=2'; } |
        jq -rs '[.[].sandboxes[] | "\(.name):\(.status)"] | sort | join(" ")'
}

# usage: record NAME JQ_FILTER
record() {
    api GET "/v2/sandboxes/$1?" | jq -cr "$2"
}
