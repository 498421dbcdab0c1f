# What is declared works, and what is not is refused by name.

check_pause_and_resume() {
    start_ready 'echo ready; until [ -e resumed ]; do sleep 0.1; done; rm resumed'
    if try_verb pause; then
        assert_file "$SB/status" paused
        assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
        assert_file "$RUN/exit" ''
    fi
    try_verb resume || :
    assert_file "$SB/status" running
    run 'touch resumed'
    assert_ended 0 exited
}

check_stop_and_start() {
    start_ready 'echo kept >lasting; echo ready; sleep 600'
    if try_verb stop; then
        assert_file "$SB/status" stopped
        assert grep -qxE '137|143|lost' "$RUN/wait"
        assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
        cat "$SB/info" "$SB/capabilities" "$SB"/runs/*/status >/dev/null
        try_verb stop
        assert_file "$SB/status" stopped
    fi
    try_verb start || :
    assert_file "$SB/status" running
    assert_eq "$(run 'cat lasting')" kept
}

check_fork() {
    run 'echo original >forked'
    try_verb fork "$(basename "$(claim fork)")" || return 0
    use fork
    assert_eq "$(run 'cat forked; echo copy >forked')" original
    destroy fork
    use main
    assert_eq "$(run 'cat forked')" original
}

check_snapshot() {
    ! can snapshot || [ -e "$SNAPSHOTS" ] || [ -n "$LEAVE_SNAPSHOT" ] ||
        skip 'it needs --leave-snapshot'
    : >"$SCRATCH/snapped"
    run 'echo earlier >snapped'
    try_verb snapshot "$TAG" || return 0
    run 'echo later >snapped'
    create clone "from=$TAG"
    use clone
    assert_eq "$(run 'cat snapped')" earlier
    destroy clone
}

fetch() {
    curl --silent --noproxy '*' --max-time "$PATIENCE" --output fetched "http://127.0.0.1:$1/page"
}

check_forward() {
    command -v curl >/dev/null || skip 'curl is not installed here'
    run 'busybox --list | grep -qx httpd' || skip "the sandbox lacks BusyBox's httpd"
    port=$((20000 + $$ % 10000))
    start_run "seq 100000 >page; exec busybox httpd -f -p 127.0.0.1:$port"
    here=$(sbxfs ctl "$SB/ctl/forward" "0:$port")
    assert_file "$SB/forwards" "$here $port"
    wait_until fetch "$here"
    seq 100000 | assert cmp - fetched
    back=$((port - 10000)) # leads out to the host, and from there in again
    ctl "$SB/ctl/reach" "$back:127.0.0.1:$here"
    assert_file "$SB/reaches" "$back 127.0.0.1:$here"
    assert run "busybox wget -q -Y off -O - http://127.0.0.1:$back/page | cmp - page"
    wait_for_text "$SB/journal/network" '"rule":"reach"'
    ctl "$SB/ctl/reach" close "$back"
    ctl "$SB/ctl/forward" close "$here"
    refute fetch "$here"
}

# Drops each limit that is refused by name, so that one sandbox has all the others.
create_limited() {
    limits='cpus=1 memory=512M pids=100 disk=1G network=none'
    until said=$(create limited "$limits" 2>&1); do
        assert_contains "$said" 'Operation not supported'
        sentence=$(cat "$MNT/error") accepted=
        for limit in $limits; do
            case ${sentence##*"$TAG-limited"} in
            *"${limit%=*}"*) ;;
            *) accepted="${accepted:+$accepted }$limit" ;;
            esac
        done
        [ "$accepted" != "$limits" ] || fail "no limit is named in: $sentence"
        limits=$accepted
        [ ! -e "$MNT/$PROVIDER/$TAG-limited" ] || destroy limited
        [ -n "$limits" ] || return 1
    done
}

# The limit on processors shows only in timings, and that on the network only to another host.
check_limits() {
    create_limited || return 0
    use limited
    for limit in $limits; do
        assert grep -q "\"${limit%=*}\"" "$SB/info"
        case $limit in
        memory=*)
            run 'dd if=/dev/zero of=/dev/null bs=64M count=1'
            refute run 'dd if=/dev/zero of=/dev/null bs=1200M count=1'
            ;;
        pids=*)
            start_run 'for n in $(seq 120); do sleep 600 & echo $n; done'
            cat "$RUN/wait"
            refute grep -qx 120 "$RUN/journal/stdout"
            ctl "$SB/ctl/kill" kill
            ;;
        disk=*)
            refute run 'dd if=/dev/zero of=filler bs=1M count=1300; status=$?; rm filler; exit $status'
            ;;
        esac
    done
    assert_eq "$(run 'echo usable')" usable
    destroy limited
}
