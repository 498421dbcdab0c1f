# reach=, ctl/reach and reaches.
. "$SOURCE/tests/support/network.sh"

# usage: serve PORT COMMAND..., on the host's loopback.
serve() {
    spawn tcp serve "$@" >"port$1"
    wait_for "port$1" "$1"
}

test_the_hosts_loopback_is_reached_in_spite_of_no_proxy() {
    serve 5432 cat
    serve 5433 cat
    create local/box reach=5432 allow=
    assert_file "$SB/reaches" '5432 127.0.0.1:5432'
    assert_contains "$(run 'echo $NO_PROXY')" localhost
    assert_eq "$(say_to localhost 5432 hello)" hello
    assert_eq "$(say_to ::1 5432 hello)" hello
    assert_fails refused say_to localhost 5433 hello
    assert_visit '.host == "127.0.0.1" and .port == 5432 and .verdict == "allowed" and
        .rule == "reach" and .sent == 6 and .received == 6 and .run != null'
}

test_any_host_and_port_can_be_reached() {
    start_internet
    create local/box reach=private.test:7 reach=2525:192.0.2.10:25
    assert_eq "$(say_to 127.0.0.1 7 hello)" hello
    assert_eq "$(in_bash 'cat </dev/tcp/127.0.0.1/2525')" '220 the server speaks first'
    assert_eq "$(run 'env | grep -ci proxy || :')" 0
}

test_the_control_file_opens_and_closes() {
    serve 5432 cat
    create local/box
    assert_file "$SB/reaches" ''
    assert grep -qx reach "$SB/capabilities"
    ctl "$SB/ctl/reach" ' 6000:LocalHost:5432 '
    ctl "$SB/ctl/reach" 5432
    ctl "$SB/ctl/reach" 5432
    assert_eq "$(xargs <"$SB/reaches")" '6000 localhost:5432 5432 127.0.0.1:5432'
    start_run 'bash -c "exec 3<>/dev/tcp/127.0.0.1/6000; echo open >&3; cat <&3"'
    held=$RUN
    wait_for "$held/journal/stdout" open
    ctl "$SB/ctl/reach" CLOSE 6000
    assert_file "$held/wait" 1
    assert_contains "$(cat "$held/journal/stderr")" reset
    assert_fails refused say_to 127.0.0.1 6000 hello
    assert_eq "$(say_to 127.0.0.1 5432 hello)" hello
    ctl "$SB/ctl/reach" close 5432
    assert_file "$SB/reaches" ''
}

test_mistakes_change_nothing() {
    create local/box reach=5432
    for text in '' http 0 65536 1:2 db.test db.test:0 70000:db.test:1 'a b' close 'close 1' 'close x' '*:80'; do
        assert_errno EINVAL ctl "$SB/ctl/reach" "$text"
    done
    assert_errno EADDRINUSE ctl "$SB/ctl/reach" 5432:db.test:1
    assert_error "$SB" 'port 5432 already leads to 127.0.0.1'
    start_run 'exec python3 -um http.server 8000 --bind 127.0.0.1'
    wait_for_text "$RUN/journal/stdout" Serving
    assert_errno EADDRINUSE ctl "$SB/ctl/reach" 8000
    assert_error "$SB" 'cannot listen on port 8000 in the sandbox'
    assert_file "$SB/reaches" '5432 127.0.0.1:5432'
    remount_sbxfs
    assert_file "$SB/reaches" '5432 127.0.0.1:5432'
    assert_create_fails EINVAL 'needs a port' local/other reach=db.test
}

test_a_server_that_is_down_is_a_reset_and_a_line() {
    create local/box reach=5432
    assert_fails reset in_bash 'cat </dev/tcp/127.0.0.1/5432'
    assert_visit '.verdict == "failed" and (.reason | test("Connection refused"))'
}

test_it_outlasts_a_stop_a_crash_and_a_fork() {
    serve 5432 cat
    create local/box
    ctl "$SB/ctl/reach" 5432
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    assert_eq "$(say_to 127.0.0.1 5432 started)" started
    kill_daemon
    mount_sbxfs
    assert_eq "$(say_to 127.0.0.1 5432 mounted)" mounted
    ctl "$SB/ctl/fork" copy
    SB=$MNT/local/copy
    assert_eq "$(say_to 127.0.0.1 5432 forked)" forked
}

test_every_byte_and_half_close_pass_over_a_link_that_breaks() {
    serve 5432 cat
    create_linked box 5 reach=6000:127.0.0.1:5432
    head -c 20M /dev/urandom >"$REMOTE/sent"
    mkfifo "$REMOTE/gate"
    start_run '{ echo before; cat gate sent; } | tcp call 6000 >got'
    wait_for "$REMOTE/got" before
    cut_link
    wait_for "$SB/status" unreachable
    : >"$REMOTE/gate"
    mend_link
    assert_file "$RUN/wait" 0
    tail -c +8 "$REMOTE/got" | assert cmp - "$REMOTE/sent"
}

test_other_users_of_a_shared_loopback_are_kept_out() {
    need setpriv
    serve 5432 cat
    create_linked box 0 reach=6000:127.0.0.1:5432
    cp "$(command -v tcp)" .
    assert_fails reset setpriv --reuid 65534 --regid 65534 --clear-groups ./tcp call 6000
    assert_eq "$(echo hello | tcp call 6000)" hello
}
