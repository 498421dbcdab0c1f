# Sets up the stand-in beside this file, for a case of tests/mount.
# shellcheck shell=sh
. "$SOURCE/tests/standins/lib/lib.sh"

KEY=blk_standin_0123456789

# usage: add_boxlite NAME URL [SETTING...]
add_boxlite() {
    _section=$1 _url=$2
    shift 2
    configure "[$_section]" 'driver = boxlite' "url = $_url$API_PATH" "api-key = $KEY" "$@"
}

# usage: start_boxlite serve|hosted [SETTING...]. Configures the provider `box`.
start_boxlite() {
    need curl jq prlimit
    start_standin boxlite "$1"
    [ "$1" = hosted ] && API_PATH=/api || API_PATH=
    shift
    add_boxlite box "$URL" "$@"
}

# usage: api METHOD PATH [JSON]. A call as another user of $LANE's account would make it.
api() {
    curl --silent --show-error --fail --noproxy '*' --request "$1" \
        --header "Authorization: Bearer $KEY" --header 'Content-Type: application/json' \
        ${3:+--data "$3"} "$URL/~$LANE$API_PATH/v1$2"
}

# Prints NAME:STATUS for each box, on one line.
boxes() {
    api GET /boxes | jq -r '[.boxes[] | "\(.name):\(.status)"] | sort | join(" ")'
}

has_boxes() {
    [ "$(boxes)" = "$1" ]
}

id_of() {
    api GET "/boxes/$1" | jq -r .box_id
}

# usage: asked NAME FILTER. Prints that part of the request that made the box.
asked() {
    jq -rc "$2" "$STANDIN/$(id_of "$1").json"
}

habits() {
    echo "$*" >"$STANDIN/habits"
}
