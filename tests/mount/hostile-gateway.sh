# A helper that lies to the gateway (tests/programs/liar), beside an honest one.
. "$SOURCE/tests/support/network.sh"

# usage: meet LIE [K=V...]. The host's port 5432 takes connections, and reads nothing.
meet() {
    lie=$1
    shift
    spawn python3 -uc '
import socket
server, held = socket.create_server(("127.0.0.1", 5432), backlog=1024), []
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
print("listening")
while True: held.append(server.accept()); print("connection")' >heard
    wait_for heard listening
    create_linked honest
    HONEST=$SB
    create "command/$lie" "via='liar $lie sh'" "workspace=$SCRATCH/$lie" "guest-dir=$SCRATCH/$lie.guest" "$@"
}

assert_others_are_served() {
    assert_eq "$(SB=$HONEST run 'echo served')" served
}

has_lines() {
    [ "$(wc -l <"$SB/journal/network")" -ge "$1" ]
}

test_a_false_account_of_a_connection_opens_nothing() {
    meet false-arrivals reach=6000:127.0.0.1:5432
    wait_until has_lines 8
    assert_eq "$(jq -r '"\(.verdict) \(.run)"' "$SB/journal/network" | sort -u)" 'refused null'
    assert_file heard listening
    refute grep -e "$(printf '\033')" -e u001[bB] "$SB/journal/network" "$SB/info"
    assert_others_are_served
}

test_a_storm_of_connections_is_paced() { # timeout: 120
    began=$(date +%s)
    meet connection-storm reach=6000:127.0.0.1:5432
    wait_until has_lines 10500
    assert_others_are_served
    lines=$(wc -l <"$SB/journal/network")
    assert test "$lines" -le $((10000 + 1000 * ($(date +%s) - began + 1)))
}

test_uploads_that_nobody_takes_are_bounded() { # timeout: 120
    meet endless-uploads reach=6000:127.0.0.1:5432
    assert_visit '.verdict == "refused" and (.reason | test("512 connections"))'
    assert_eq "$(jq .gateway.connections "$SB/info")" 512
    assert_others_are_served
    assert test "$(jq .heap "$MNT/stats")" -lt $((400 << 20))
}
