# allow= and deny=, and journal/network.
. "$SOURCE/tests/support/network.sh"

HELLO='hello from 192.0.2.10'
DIRECT="--noproxy '*'"

begin() {
    start_internet
    create local/box "$@"
    trust_servers
}

# usage: ask_proxy FORMAT. Sends printf's output to the proxy, and prints all that comes back.
ask_proxy() {
    in_bash "exec 3<>/dev/tcp/127.0.0.1/\${http_proxy##*:}; printf '$1' >&3; timeout 20 cat <&3"
}

gateway_pid() {
    pgrep -P "$(daemon_pid)" -x sbxfs-gateway
}

test_what_is_allowed_works_with_and_without_the_proxy() {
    begin allow=API.test.,*.wild.test,other.test:7,other.test:25
    for way in '' "$DIRECT" --proxytunnel; do
        assert_eq "$(fetch "$way" http://api.test/)" "$HELLO"
        assert_eq "$(fetch "$way" --cacert authority.pem https://a.wild.test/)" "$HELLO"
    done
    assert_eq "$(fetch http://deep.below.wild.test/)" "$HELLO"
    assert_eq "$(say_to other.test 7 hello)" hello
    assert_eq "$(in_bash 'cat </dev/tcp/other.test/25')" '220 the server speaks first'
    assert_eq "$(run 'echo "$ALL_PROXY"' | cut -d : -f 1)" http
    assert_eq "$(jq -r .limits.network "$SB/info")" none
}

test_an_empty_list_allows_nothing() {
    start_internet
    for options in allow= deny=other.test; do
        create "local/${options%%=*}" "$options"
        assert_fails 403 fetch http://api.test/
        assert_fails 403 fetch http://192.0.2.10/
        assert_fails 'connect to server' fetch "$DIRECT" http://192.0.2.10/
    done
    assert_file "$NET/connections" ''
}

test_a_refusal_is_the_same_on_every_path_and_resolves_nothing() {
    need ssh
    begin allow=api.test
    for way in '' "$DIRECT"; do
        assert_fails 'sbxfs: other.test:80 is not allowed: allow+=other.test would' fetch "$way" http://other.test/
    done
    assert_fails '403 sbxfs: other.test:443 is not allowed' fetch -i https://other.test/
    assert_fails 'access denied' fetch "$DIRECT" https://other.test/
    assert_fails 'allow+=api.test:22 would allow it' run 'ssh api.test'
    assert_fails 'allow+=api.test:8080 would' fetch http://api.test:8080/
    assert_fails 403 fetch http://notapi.test/
    assert_file "$NET/questions" ''
    assert_file "$NET/connections" ''
    assert_eq "$(jq -r '"\(.verdict) \(.port)"' "$SB/journal/network" | xargs)" \
        'refused 80 refused 80 refused 443 refused 443 refused 22 refused 8080 refused 80'
    assert_eq "$(jq -c '.gateway | [.refused, (.refusals[3] | .host, .port, .count)]' "$SB/info")" \
        '[7,"other.test",443,2]'
    assert_contains "$(SBXFS_MOUNT=$MNT sbxfs top --once)" 'local/box: 7 refused; the last: notapi.test:80'
    assert_fails 'reach=8080 would lead' fetch "--noproxy ''" http://localhost:8080/
}

test_each_kind_of_rule_leads_only_where_it_may() {
    begin 'allow=*'
    assert_eq "$(fetch http://192.0.2.10/)" "$HELLO"
    for host in private.test metadata.test loopback.test own.test 10.9.0.10 169.254.169.254 192.0.2.1 \
        '[::ffff:10.9.0.10]' '[64:ff9b::a9fe:a9fe]'; do
        assert_fails 'is not allowed, since' fetch "http://$host/"
    done
    ctl "$SB/ctl/set" allow=private.test,metadata.test,loopback.test,own.test
    assert_eq "$(fetch http://private.test/)" 'hello from 10.9.0.10'
    assert_fails 'is a metadata service: allow+=169.254.169.254' fetch http://metadata.test/
    assert_fails 'is a loopback address' fetch http://loopback.test/
    assert_fails "is the host's own address" fetch http://own.test/
    assert_fails 403 fetch http://10.9.0.10/
    assert_eq "$(xargs <"$NET/connections")" '192.0.2.10:80 10.9.0.10:80'

    ctl "$SB/ctl/set" 'allow=*,10.0.0.0/8' deny=other.test,192.0.2.20
    assert_eq "$(fetch http://private.test/)" 'hello from 10.9.0.10'
    assert_fails 'denied by the rule other.test' fetch http://other.test/
    assert_fails 'denied by the rule 192.0.2.20' fetch http://second.test/
}

test_the_address_that_was_checked_is_the_one_that_is_dialled() {
    begin 'allow=*.test'
    assert_eq "$(fetch http://rebinding.test/)" "$HELLO"
    assert_file "$NET/questions" rebinding.test
    assert_fails 'is a private address' fetch http://rebinding.test/
    assert_file "$NET/connections" 192.0.2.10:80
}

test_a_name_cannot_be_disguised() {
    begin 'allow=*.wild.test'
    for host in 'evil.test\0.wild.test' 'evil.test%%00.wild.test' '[::1%%25.wild.test]' \
        '[::ffff:10.9.0.10%%.wild.test]' .wild.test 0x0a09000a 'a.wild.test@evil.test' wild.test; do
        assert_contains "$(ask_proxy "CONNECT $host:443 HTTP/1.1\\r\\n\\r\\n")" 'HTTP/1.1 40'
    done
    assert_file "$NET/questions" ''
    assert_file "$NET/connections" ''
}

test_a_name_inside_a_connection_opens_nothing() {
    begin allow=api.test
    # An allowed server name on the way to another address, and the reverse.
    assert_fails 403 fetch -k --connect-to ::192.0.2.20: https://api.test/
    for way in '' "$DIRECT"; do
        assert_fails 'access denied' fetch "$way" -k --connect-to ::api.test: https://other.test/
        assert_fails 'named other.test inside' fetch "$way" -H Host:other.test http://api.test/
    done
    assert_fails 'may not name another' fetch "$DIRECT" --request-target http://other.test/ http://api.test/
    assert_file "$NET/requests" ''
}

test_each_request_on_a_proxy_connection_is_judged() {
    begin allow=api.test,second.test
    get() {
        printf 'GET http://%s/ HTTP/1.1\\r\\nHost: %s\\r\\nProxy-Authorization: x\\r\\n\\r\\n' "$1" "$1"
    }
    ask_proxy "$(get api.test)$(get api.test)$(get second.test)$(get other.test)" >answers
    assert_eq "$(grep -oE '^(hello from .*|HTTP/1.1 403)' answers | xargs)" \
        "$HELLO $HELLO hello from 192.0.2.20 HTTP/1.1 403"
    assert_eq "$(xargs <"$NET/connections")" '192.0.2.10:80 192.0.2.20:80'
    refute grep -i proxy "$NET/requests"
}

test_bad_requests_and_dead_servers_are_explained() {
    begin allow=api.test,api.test:81,missing.test
    post='POST http://api.test/body HTTP/1.1\r\nHost: api.test\r\n'
    for request in 'GET / HTTP/1.1\r\n\r\n' '\5\1\0' "${post}Host: other.test\\r\\n\\r\\n" \
        "${post}Content-Length: 1\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n" "${post}Bad Name: x\\r\\n\\r\\n"; do
        assert_contains "$(ask_proxy "$request")" 'HTTP/1.1 400 sbxfs: '
    done
    assert_contains "$(ask_proxy "${post}Long: %070000d\\r\\n\\r\\n")" 'headers are over 65536 bytes'
    assert_file "$NET/requests" ''
    assert_fails 'cannot connect to api.test:81: Connection refused' fetch http://api.test:81/
    assert_fails 'cannot resolve missing.test' fetch http://missing.test/
    assert_eq "$(last_visit .verdict)" failed
}

test_a_change_applies_at_once_and_closes_what_it_forbids() {
    begin allow=api.test,other.test
    start_run 'curl -sSN http://api.test/stream'
    kept=$RUN
    start_run 'curl -sSN --cacert authority.pem https://other.test/stream'
    wait_for "$kept/journal/stdout" first
    wait_for "$RUN/journal/stdout" first
    ctl "$SB/ctl/set" allow-=OTHER.test allow+=second.test
    assert_file "$RUN/wait" 56
    assert_visit '.host == "other.test" and (.reason // "" | test("rules changed"))'
    touch "$NET/go-on"
    assert_file "$kept/wait" 0
    assert_eq "$(jq -c .options.allow "$SB/info")" '["api.test,second.test"]'
    assert_eq "$(fetch "$DIRECT" http://second.test/)" 'hello from 192.0.2.20'
    ctl "$SB/ctl/set" deny+=second.test
    assert_fails denied fetch http://second.test/

    create local/later
    ctl "$SB/ctl/set" allow+=api.test
    assert_eq "$(fetch http://api.test/)$(fetch "$DIRECT" http://api.test/)" "$HELLO$HELLO"
}

test_rules_that_cannot_bind_are_refused_by_name() {
    configure '[open]' 'driver = local' 'network = host'
    begin allow=api.test
    assert_create_fails EINVAL 'allow cannot be enforced beside network=outbound' local/a allow=a.test network=outbound
    assert_create_fails EINVAL 'deny cannot be enforced beside network=host' open/a deny=a.test network=host
    assert_create_fails EOPNOTSUPP 'command cannot enforce allow' command/a via=sh allow=a.test
    for rule in https://a.test a.test:0 a.test/path 'a.*' '*a.test' 10.0.0.0/33 a..test 127.1; do
        assert_create_fails EINVAL allow: local/a "allow=$rule"
        assert_errno EINVAL ctl "$SB/ctl/set" "allow+=$rule"
    done
    assert_errno EINVAL ctl "$SB/ctl/set" allow-=other.test
    assert_errno EINVAL ctl "$SB/ctl/set" network=outbound
    assert_eq "$(jq -c .options.allow "$SB/info")" '["api.test"]'

    create open/walled allow=api.test
    assert_fails 'connect to server' fetch "$DIRECT" http://192.0.2.10/
    create open/plain
    assert_errno EINVAL ctl "$SB/ctl/set" allow=api.test
    assert_error "$SB" 'beside network=host'
}

test_rules_are_refused_when_the_gateway_is_not_installed() {
    mkdir alone
    cp "$BUILD/tools/sbxfs" alone/
    PATH=$SCRATCH/alone:$PATH
    mount_sbxfs
    assert_create_fails EOPNOTSUPP "need the program $SCRATCH/alone/sbxfs-gateway" local/box allow=api.test
}

test_forks_restarts_and_remounts_keep_the_rules() {
    begin allow=api.test
    ctl "$SB/ctl/fork" copy
    ctl "$SB/ctl/stop" stop
    remount_sbxfs
    ctl "$MNT/ctl/ensure" local/box allow=api.test
    for SB in "$SB" "$MNT/local/copy"; do
        assert_eq "$(fetch http://api.test/)$(fetch "$DIRECT" http://api.test/)" "$HELLO$HELLO"
        assert_fails 403 fetch http://other.test/
    done
    ctl "$MNT/ctl/ensure" local/copy allow=other.test
    assert_eq "$(fetch http://other.test/)" "$HELLO"
}

test_nothing_gets_out_with_no_daemon() {
    begin allow=api.test
    inside=$STATE/local/local/box/files/workspace
    start_run 'until [ -e go ]; do sleep 0.02; done; curl -s http://api.test/; echo $? >status'
    kill_daemon
    touch "$inside/go"
    wait_for "$inside/status" 56
    assert_file "$NET/connections" ''
    mount_sbxfs
    assert_eq "$(fetch http://api.test/)" "$HELLO"
}

test_the_journal_has_each_connection_and_no_content() {
    begin allow=*.wild.test
    fetch -H X-Token:swordfish "'http://a.wild.test/version?q=swordfish'" >/dev/null
    assert_visit ".seq == 1 and .host == \"a.wild.test\" and .port == 80 and .verdict == \"allowed\" and
        .rule == \"*.wild.test\" and .run == \"${RUN##*/}\" and .sent > 50 and .received > 50 and .time != null"
    refute grep -e swordfish -e version "$SB/journal/network"

    start_run 'curl -sSN http://b.wild.test/stream'
    assert_visit '.host == "b.wild.test" and .sent == null'
    opened=$(last_visit .seq)
    touch "$NET/go-on"
    assert_visit ".opened == $opened and .received > 0"
    remount_sbxfs
    refute fetch http://other.test/
    assert_visit ".seq == $opened + 2 and .verdict == \"refused\""
}

test_a_full_journal_stops_connections() {
    begin allow=api.test
    start_run 'until [ -e go ]; do sleep 0.02; done
        while curl -s http://other.test/ >/dev/null; do :; done; curl -s http://api.test/'
    ctl "$SB/ctl/set" "journal-limit=$(($(jq .journal_bytes "$SB/info") + 3000))"
    touch "$SB/workspace/go"
    assert_file "$RUN/wait" 56
    assert test "$(stat -c %s "$SB/journal/network")" -lt 4000
    assert_file "$NET/connections" ''
    assert_error "$SB" journal-limit
}

test_a_client_that_leaves_ends_its_download() {
    begin allow=api.test
    run 'curl -s http://api.test/endless | head -c 1M >/dev/null'
    assert_visit '.received >= 1048576'
    wait_until jq -e '.gateway.connections == 0' "$SB/info"
}

test_connections_are_bounded() {
    begin allow=api.test:7
    run "python3 -c '
import socket
def echoed():
    peer = socket.create_connection((\"api.test\", 7))
    peer.send(b\"x\")
    return peer if peer.recv(1) else None
held = [echoed() for _ in range(512)]
try: echoed()
except ConnectionResetError: print(len(held))'" >count
    assert_file count 512
    assert_visit '.verdict == "refused" and (.reason | test("512 connections"))'
    wait_until jq -e '.gateway.connections == 0' "$SB/info"
    assert_eq "$(say_to api.test 7 again)" again
}

test_the_gateway_holds_nothing_else_and_is_started_again() {
    export UNRELATED_KEY=swordfish
    begin allow=api.test
    refute gateway_pid
    start_run 'curl -sSN http://api.test/stream'
    wait_for "$RUN/journal/stdout" first
    refute grep -q swordfish "/proc/$(gateway_pid)/environ"
    kill -9 "$(gateway_pid)"
    assert_file "$RUN/wait" 56
    assert_error "$SB" 'sbxfs-gateway was ended by signal 9'
    assert_visit '.host == "api.test" and (.reason // "" | test("signal 9"))'
    assert_eq "$(fetch http://api.test/)" "$HELLO"
    refute sh -c "ldd '$BUILD/tools/sbxfs' | grep -e ssl -e crypto -e nghttp2 -e http_parser"
}

test_a_slow_client_gets_all_of_a_response_that_ends_with_a_close() {
    begin allow=api.test
    head -c 8M /dev/urandom >"$NET/files/big"
    run 'curl -sS --http1.0 --limit-rate 16M -o big http://api.test/big'
    assert cmp "$NET/files/big" "$SB/workspace/big"
}

test_changes_that_race_leave_no_hole() {
    need slirp4netns
    begin
    ctl "$SB/ctl/set" network=outbound 2>/dev/null &
    racers=$!
    for n in 1 2 3 4; do
        ctl "$SB/ctl/set" "allow+=$n.test" 2>/dev/null &
        racers="$racers $!"
    done
    for racer in $racers; do
        wait "$racer" || :
    done
    assert jq -e '(.options.allow // [] | join(",") | split(",") | length) as $rules |
        [.limits.network, $rules] | . == ["outbound", 0] or . == ["none", 4]' "$SB/info"
}
