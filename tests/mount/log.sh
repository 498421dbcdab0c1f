# The daemon's log.
# shellcheck disable=SC2016

assert_logged() {
    for _pattern; do
        wait_until grep -qE "^[0-9-]{10}T[0-9:.]{12}Z $_pattern" "$LOG"
    done
}

mount_in_background() {
    sbxfs mount --config "$CONFIG" --state "$STATE" "$@" "$MNT"
    defer sbxfs unmount "$MNT"
    LOG=$STATE/daemon.log
}

test_a_daemon_in_the_background_logs_when_asked() {
    mount_in_background
    create local/quiet
    ctl "$SB/ctl/destroy" destroy
    assert_file "$LOG" ''

    assert_eq "$(sbxfs ctl "$MNT/ctl/log" ' Actions')" "$LOG"
    create local/a
    assert_status 3 run 'exit 3'
    assert_errno EINVAL ctl "$SB/ctl/kill" softly
    ctl "$SB/ctl/destroy" destroy
    assert_logged 'mount: ctl/create from pid [0-9]+ begins' \
        'local/a: provider call \(creat[a-z]+\) took [0-9]+ ms: ok' \
        'local/a: link up' 'local/a: run.ended .*"exit":3' \
        'local/a: control .*"verb":"kill".*"result":"EINVAL".*softly' \
        'local/a: sandbox.destroyed'
    refute grep -q LOOKUP "$LOG"

    ctl "$MNT/ctl/log" requests
    refute test -e "$MNT/local/a"
    assert_logged '.*opcode: LOOKUP' '.*error: -2'

    ctl "$MNT/ctl/log" errors
    : >"$LOG"
    assert_errno EINVAL ctl "$MNT/ctl/log" loud
    assert_error "$MNT" requests
    assert_errno EINVAL ctl "$MNT/ctl/log" actions requests
    assert_eq "$(sbxfs ctl "$MNT/ctl/log")" "$LOG"
    assert_file "$LOG" ''
}

test_links_are_logged_with_their_reasons() {
    mount_sbxfs -o log=actions,timeout=1s
    assert_contains "$(sbxfs ctl "$MNT/ctl/log")" 'standard error'
    create_linked a
    start_run 'sleep 600'
    stall_link
    assert_logged 'command/a: link down: .*silent' 'command/a: link session ended: .*reached'
    mend_link
    wait_for "$SB/status" running

    remount_sbxfs -o log=actions
    wait_until run true
    cut_link
    assert_logged 'process [0-9]+ \([a-z]+\) ended with' 'command/a: link attempt failed: .'
    mend_link
    assert_logged 'command/a: link resumed' 'mount: winding down'
}

test_it_holds_no_secret_and_only_text() {
    mount_sbxfs -o debug
    create local/a env.KEY=hunter2
    assert_errno EEXIST ctl "$MNT/ctl/create" local/a env.KEY=hunter2
    assert_errno EINVAL ctl "$SB/ctl/stop" env.KEY=hunter2
    sbxfs run -e MORE=hunter2 "$SB" -- sh -c 'echo "$KEY $MORE" | tee said' >/dev/null
    assert_file "$SB/workspace/said" 'hunter2 hunter2'
    mkdir "$SB/runs/odd"
    printf 'no\033[2J\377such\nforged line' >"$SB/runs/odd/argv"
    ctl "$SB/runs/odd/ctl/start" start || :
    assert_logged 'local/a: run.ended .*"odd".*such.*forged line' '.*opcode: WRITE'
    refute grep hunter2 "$LOG"
    refute grep -v '^[0-9-]*T' "$LOG"
    refute env LC_ALL=C grep '[^ -~]' "$LOG"
}

test_it_is_bounded_and_comes_back_when_deleted() {
    mount_in_background -o log=actions
    for _ in first second; do
        truncate -s 4M "$LOG"
        ctl "$MNT/ctl/prune" prune
        assert_logged 'mount: control .*"prune"'
        assert test "$(stat -c %s "$LOG")" -lt 4096
        assert_eq "$(stat -c '%s %a' "$LOG.old")" '4194304 600'
    done
    assert_eq "$(echo "$LOG"*)" "$LOG $LOG.old"
    rm "$LOG"
    ctl "$MNT/ctl/prune" prune
    assert_logged 'mount: control .*"prune"'
}

test_http_calls_are_logged_without_credentials() {
    . "$SOURCE/tests/mount/kubernetes.sh"
    start_server 1
    add_provider pods "token: $TOKEN" 'selector = hidden=query'
    add_provider wrong 'token: hunter2'
    mount_sbxfs -o debug
    assert_logged '.*: GET /api/v1/namespaces/pods/pods: status 200 at try 1, after [0-9]+ ms: ok' \
        '.*: GET /api/v1/namespaces/wrong/pods: status 401' 'wrong: provider call \(listing\).*401'
    refute grep -E "hunter2|$TOKEN|hidden" "$LOG"
}
