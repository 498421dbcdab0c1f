# network=outbound on the local driver, and changes of network.
. "$SOURCE/tests/support/network.sh"
. "$SOURCE/tests/support/local.sh"

begin() {
    need slirp4netns
    start_internet
    spawn python3 -um http.server 8000 >own-server
    wait_for_text own-server Serving
    create local/box "$@"
}

echoes() {
    [ "$(say_to "$1" 7 hello 2>/dev/null)" = hello ]
}

assert_only_public() {
    assert echoes api.test
    for host in 10.9.0.10 169.254.169.254 private.test; do
        assert_fails 'Permission denied' say_to $host 7 hello
    done
    for host in 192.0.2.1 127.0.0.1 10.0.2.2 10.0.2.3; do
        refute fetch "http://$host:8000/" 2>/dev/null
    done
    assert_eq "$(sort -u "$NET/connections")" 192.0.2.10:7
}

test_only_public_addresses_are_reached() {
    begin network=outbound
    assert_only_public
    assert in_bash 'echo datagram >/dev/udp/192.0.2.20/7'
    wait_for_text "$NET/datagrams" datagram
    remount_sbxfs
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    assert_only_public

    slirp=$(sed -n '2s/ .*//p' "$(box)/slirp")
    assert is_alive "$slirp"
    ctl "$SB/ctl/destroy" destroy
    refute is_alive "$slirp"
}

test_a_socket_that_needs_no_route_gets_no_further() {
    begin network=outbound
    refute run 'ip route del prohibit 10.0.0.0/8' 2>/dev/null
    run "python3 -c '
import socket
for host in \"10.9.0.10\", \"169.254.169.254\", \"239.1.1.1\", \"255.255.255.255\", \"192.0.2.10\":
    peer = socket.socket(type=socket.SOCK_DGRAM)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b\"tap0\")
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    peer.sendto(host.encode(), (host, 7))'"
    wait_for_text "$NET/datagrams" 192.0.2.10
    assert echoes 192.0.2.10
    assert_file "$NET/datagrams" 192.0.2.10
}

test_it_works_with_no_daemon() {
    begin network=outbound
    start_run 'until [ -e go ]; do sleep 0.02; done; curl -s http://api.test/ >got'
    unmount_sbxfs
    touch "$(box)/files/workspace/go"
    wait_for "$(box)/files/workspace/got" 'hello from 192.0.2.10'
}

test_set_changes_the_network() {
    begin
    refute echoes 192.0.2.10
    for _ in 1 2; do
        ctl "$SB/ctl/set" network=outbound
        assert_only_public
        assert_eq "$(jq -r .limits.network "$SB/info")" outbound
        ctl "$SB/ctl/set" network=none
        refute echoes 192.0.2.10
        refute run 'grep tap0 /proc/net/dev'
    done

    assert_errno EOPNOTSUPP ctl "$SB/ctl/set" network=host
    assert_error "$SB" 'stop it first'
    assert_eq "$(jq -r .limits.network "$SB/info")" none
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/set" network=host
    ctl "$SB/ctl/start" start
    assert fetch http://127.0.0.1:8000/ >/dev/null
}

test_outbound_can_be_traded_for_a_list() {
    begin network=outbound reach=7000:private.test:7
    assert_eq "$(say_to localhost 7000 reached)" reached
    ctl "$SB/ctl/set" network=none 'allow=*:7,10.0.0.0/8:7'
    assert echoes private.test
    refute echoes 192.0.2.10
}

test_a_secret_is_swapped_for_programs_that_ignore_the_proxy() {
    begin network=outbound secret.KEY=api.test secret-value.KEY=real
    for way in '' "--noproxy '*'"; do
        fetch "$way" -H '"X-Key: $KEY"' https://api.test/ >/dev/null
        assert_eq "$(tail -n 1 "$NET/requests" | jq -r '.headers["x-key"]')" real
        assert_eq "$(fetch "$way" -k https://second.test/)" 'hello from 192.0.2.20'
        refute fetch "$way" -k https://private.test/ 2>/dev/null
    done
}

as_user() {
    setpriv --reuid 4321 --regid 4321 --clear-groups env -u XDG_RUNTIME_DIR \
        "DBUS_SESSION_BUS_ADDRESS=unix:path=$HOME/no-bus" "$SCRATCH/unmounted" "$HOME/state" "$@"
}

# That user may be unable to mount, so this goes through tests/programs/unmounted.c.
test_an_ordinary_user_gets_the_same_walls() {
    need setpriv slirp4netns
    start_internet
    mount -t tmpfs none /dev/net
    mknod -m 666 /dev/net/tun c 10 200
    cp "$BUILD/tests/unmounted" "$BUILD/tools/sbxfs-gateway" .
    chown 4321:4321 "$HOME"
    for options in network=outbound 'allow=*'; do
        name=${options%=*}
        as_user "$name" create "$options"
        defer as_user "$name" destroy
        assert_eq "$(as_user "$name" run public 'curl -fs --noproxy "*" http://api.test/')" 0
        refute test "$(as_user "$name" run private 'curl -fs --noproxy "*" http://private.test/')" = 0
    done
    assert_eq "$(sort -u "$NET/connections")" 192.0.2.10:80
}
