# What cases need of the Blaxel stand-in.
# shellcheck shell=sh
. "$SOURCE/tests/standins/lib/lib.sh"

# usage: add_account SECTION URL [SETTING...]
add_account() {
    configure "[$1]" 'driver = blaxel' "url = $2/v0" 'blaxel-workspace = acme' 'api-key = right-key'
    shift 2
    configure "$@"
}

# usage: start_blaxel [SETTING...]. The provider is bl/.
start_blaxel() {
    need busybox prlimit curl jq
    start_standin blaxel
    add_account bl "$URL" "$@"
}

habits() {
    echo "$*" >"$STANDIN/habits.new"
    mv "$STANDIN/habits.new" "$STANDIN/habits"
}

# Whether Blaxel has that sandbox, in $LANE.
exists() {
    [ -d "$STANDIN/$LANE/$1" ]
}

# usage: record NAME JQ_FILTER
record() {
    jq -cr "$2" "$STANDIN/$LANE/$1.json"
}

# usage: api METHOD PATH [CURL_ARGUMENT...], as another client of the account.
api() {
    _method=$1 _path=$2
    shift 2
    curl --silent --noproxy '*' -X "$_method" -H 'Authorization: Bearer right-key' \
        -H 'X-Blaxel-Workspace: acme' "$@" "$URL$_path"
}

# One that sbxfs did not make, and whose helper's port is not declared.
make_elsewhere() {
    api POST /v0/sandboxes --fail --output /dev/null --data '{"metadata": {"name": "'"$1"'"}, "spec":
        {"runtime": {"image": "other", "memory": 2048, "envs": [{"name": "A", "value": "b"}]}}}'
    wait_until grep -q DEPLOYED "$STANDIN/main/$1.json"
}

is_listed() {
    find "$MNT/${1%/*}" -mindepth 1 -maxdepth 1 -name "${1#*/}" | grep -q .
}
