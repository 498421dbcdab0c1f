# ctl/forward and forwards.

# usage: serve COMMAND...
# Starts a server on this machine, which a `command` sandbox shares, and sets PORT.
serve() {
    : >port
    spawn tcp serve 0 "$@" >>port
    wait_until test -s port
    read -r PORT <port
}

# Forwards a free port to $PORT, and sets LOCAL.
forward() {
    LOCAL=$(sbxfs ctl "$SB/ctl/forward" "0:$PORT")
}

echoes() {
    [ "$(echo hello | tcp call "$1" 2>&1)" = hello ]
}

test_a_server_with_no_network_is_reached() {
    need curl busybox
    create local/box network=none
    cp "$(command -v busybox)" "$SB/workspace/"
    echo page >"$SB/workspace/index.html"
    start_run './busybox httpd -f -p 127.0.0.1:8080'
    PORT=8080
    forward
    assert_file "$SB/forwards" "$LOCAL 8080"
    wait_until curl -sf -o page "http://127.0.0.1:$LOCAL/"
    assert_file page page
    assert_eq "$(ss -Hltn "sport = :$LOCAL" | awk '{ print $4 }')" "127.0.0.1:$LOCAL"

    ctl "$SB/ctl/destroy" destroy
    assert_fails refused tcp call "$LOCAL"
}

test_a_bare_port_is_the_same_on_both_sides() {
    create local/box network=none
    PORT=1
    forward
    ctl "$SB/ctl/forward" "close $LOCAL"
    assert_eq "$(sbxfs ctl "$SB/ctl/forward" "$LOCAL")" "$LOCAL"
    assert ctl "$SB/ctl/forward" "$LOCAL:$LOCAL"
    assert_file "$SB/forwards" "$LOCAL $LOCAL"
}

test_close_ends_only_that_forward() {
    create_linked box
    serve cat
    forward
    first=$LOCAL
    forward
    assert_eq "$(sort "$SB/forwards")" "$(printf "%s $PORT\\n" "$first" "$LOCAL" | sort)"
    assert echoes "$first"
    ctl "$SB/ctl/forward" "close $first"
    assert_fails refused tcp call "$first"
    assert echoes "$LOCAL"
    refute ctl "$SB/ctl/forward" "close $first"
    assert_error "$SB" "$first"
    remount_sbxfs
    assert_file "$SB/forwards" "$LOCAL $PORT"
}

test_bad_text_and_busy_ports_are_refused() {
    create_linked box
    for text in '' http 0 65536 1:0 70000:80 1:2:3 close 'close http'; do
        assert_errno EINVAL ctl "$SB/ctl/forward" "$text"
    done
    serve cat
    assert_errno EADDRINUSE ctl "$SB/ctl/forward" "$PORT:80"
    assert_error "$SB" "$PORT"
    assert_file "$SB/forwards" ''
    forward
    assert_errno EADDRINUSE ctl "$SB/ctl/forward" "$LOCAL:80"
    assert echoes "$LOCAL"
}

test_a_port_with_no_server_says_so() {
    create local/box network=none
    PORT=8080
    forward
    assert_fails reset tcp call "$LOCAL"
    assert_error "$SB" 'nothing listens on port 8080'
}

test_half_close_passes_both_ways() {
    create_linked box
    head -c 5M /dev/urandom >sent
    serve cksum
    forward
    assert_eq "$(tcp call "$LOCAL" <sent)" "$(cksum <sent)"

    need python3
    serve python3 -c '
import socket, sys
socket.socket(fileno=1).shutdown(socket.SHUT_WR)
print(sys.stdin.read(), file=open("heard", "w"))'
    forward
    python3 -c '
import socket, sys
peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
assert peer.recv(1) == b""
peer.sendall(b"still talking")' "$LOCAL"
    wait_for heard 'still talking'
}

test_connections_do_not_mix_or_wait_for_each_other() {
    create_linked box
    serve yes
    forward
    mkfifo unread
    exec 3<>unread
    spawn tcp call "$LOCAL" >unread
    serve cat
    forward
    callers=
    for caller in 1 2 3 4 5 6 7 8; do
        head -c 3M /dev/urandom >"sent$caller"
        tcp call "$LOCAL" <"sent$caller" >"got$caller" &
        callers="$callers $!"
    done
    for caller in $callers; do
        wait "$caller"
    done
    for caller in 1 2 3 4 5 6 7 8; do
        assert cmp "sent$caller" "got$caller"
    done
}

test_a_connection_outlasts_a_reconnect() {
    create_linked box
    serve cat
    forward
    mkfifo typed
    tcp call "$LOCAL" <typed >heard &
    exec 3>typed
    echo before >&3
    wait_for heard before
    cut_link
    wait_for "$SB/status" unreachable
    echo during >&3
    mend_link
    exec 3>&-
    wait $!
    assert_eq "$(xargs <heard)" 'before during'
    assert echoes "$LOCAL"
}

test_a_forward_outlasts_the_daemon() {
    create_linked box
    serve cat
    forward
    assert echoes "$LOCAL"
    remount_sbxfs
    assert echoes "$LOCAL"
    kill_daemon
    mount_sbxfs
    assert echoes "$LOCAL"
    assert_file "$SB/forwards" "$LOCAL $PORT"
}

test_a_port_taken_between_mounts_is_reported_and_given_up() {
    create_linked box
    serve cat
    forward
    unmount_sbxfs
    spawn tcp serve "$LOCAL" true >taken
    taker=$!
    wait_for taken "$LOCAL"
    mount_sbxfs
    assert_error "$SB" "$LOCAL"
    assert_file "$SB/forwards" ''
    assert_eq "$(jq 'select(.type == "forward.closed").local' "$SB/journal/events")" "$LOCAL"
    kill "$taker"
    wait "$taker" || :

    first=$SB
    create_linked other
    ctl "$SB/ctl/forward" "$LOCAL:$PORT"
    remount_sbxfs
    assert_file "$first/forwards" ''
    assert_file "$SB/forwards" "$LOCAL $PORT"
}

as_nobody() {
    setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

test_another_user_is_not_admitted() {
    need_root
    need setpriv bash
    create_linked box
    serve tee -a heard
    forward
    cp "$(command -v tcp)" .
    assert_fails reset as_nobody ./tcp call "$LOCAL"
    assert_error "$SB" 'user 65534 may not connect'

    # The kernel names root as the owner of a socket that has been closed.
    kill -STOP "$(daemon_pid | tee pid)"
    as_nobody bash -c "echo intruder >/dev/tcp/127.0.0.1/$LOCAL"
    wait_until sh -c "ss -Htn state fin-wait-2 'dport = :$LOCAL' | grep -q ."
    kill -CONT "$(cat pid)"
    assert echoes "$LOCAL"
    assert_file heard hello
}
