# The e2b driver, against the stand-in in tests/standins/e2b.
. "$SOURCE/tests/standins/e2b/lib.sh"

test_conformance() { # timeout: 300
    start_e2b
    conform e
    assert_eq "$(sandboxes)$(api GET /snapshots)" '[]'
}

test_the_official_sdk_shares_a_sandbox() {
    start_e2b
    assert_eq "$(sdk life)" 'done'
    theirs=$(sdk create)
    sdk run "$theirs" 'echo hello >note'
    : >"$STANDIN/calls"
    mount_sbxfs
    SB=$MNT/e/$theirs
    assert_eq "$(jq -r '.status, .image, .limits.memory' "$SB/info" | xargs)" 'running base 536870912'
    assert_eq "$(grep -cv ' GET ' "$STANDIN/calls")" 0
    assert_eq "$(run 'cat note')" hello
    assert_not_leaked envd-token-
}

test_options_and_refusals() {
    start_e2b
    create e/a image=code-interpreter-v1 network=none label.team=red env.TOKEN=hush-hush user=root
    asked=$STANDIN/$(id_of "$SB").json
    assert_eq "$(jq -c '[.templateID, .timeout, .autoPause, .metadata.team]' "$asked")" \
        '["code-interpreter-v1",600,true,"red"]'
    assert_eq "$(jq -c '[.allow_internet_access, .network.allowPublicTraffic]' "$asked")" '[false,false]'
    refute grep -q hush-hush "$asked"
    ctl "$SB/ctl/set" network=outbound
    assert_eq "$(api GET "/sandboxes/$(id_of "$SB")" | jq .allowInternetAccess)" true

    for option in cpus=1 memory=1G disk=1G pids=10 network=host profile=maximum volume=a:/b; do
        assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" e/b $option
        assert_error "$MNT" "${option%=*}"
    done
    for option in image=absent from=base label.sbxfs.name=a; do
        assert_errno EINVAL ctl "$MNT/ctl/create" e/b $option
    done
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" e/b user=absent
    assert_error "$MNT" "invalid username: 'absent'"
    echo ignores-network >"$STANDIN/habits"
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" e/b network=none
    assert_eq "$(sandboxes)" a:running

    theirs=$(api POST /v2/sandboxes '{"templateID": "base", "network": {"allowOut": ["example.org"]}}' |
        jq -r .sandboxID)
    wait_until is_listed "$theirs"
    assert_errno EOPNOTSUPP ctl "$MNT/e/$theirs/ctl/set" network=none
    assert_error "$MNT" 'would erase'
    assert_errno EOPNOTSUPP ctl "$MNT/e/$theirs/ctl/fork" copy
}

is_listed() {
    ls "$MNT/e" >/dev/null && test -e "$MNT/e/$1"
}

has_status() {
    ls "$MNT/e" >/dev/null && grep -qx "$2" "$MNT/e/$1/status"
}

test_a_run_outlasts_the_lease_and_an_idle_sandbox_does_not() {
    start_e2b 'lease = 2s'
    create e/worker
    start_run 'until [ -e enough ]; do sleep 0.1; done; exit 7'
    create e/idle
    run 'echo kept >note'
    wait_until eval 'cat "$SB/info" "$SB/status" >/dev/null; has_status idle standby'
    assert_eq "$(sandboxes) $(calls connect)" 'idle:paused worker:running 0'
    assert_eq "$(run 'cat note')" kept

    # With no mount, or at the plan's limit, the run stands still and is not lost.
    unmount_sbxfs
    wait_until has_sandboxes 'idle:paused worker:paused'
    mount_sbxfs
    touch "$MNT/e/worker/workspace/enough"
    assert_file "$MNT/e/worker/wait" 7
}

test_a_run_goes_on_past_the_plans_limit() {
    start_e2b
    echo 2 >"$STANDIN/max-seconds"
    create e/a
    start_run 'until [ -e enough ]; do sleep 0.1; done; exit 7'
    wait_until eval '[ "$(calls connect)" -gt 0 ]'
    touch "$STANDIN/$(id_of "$SB")/root/enough"
    assert_file "$RUN/wait" 7
}

test_a_pause_from_outside_is_not_undone() {
    start_e2b
    create e/a
    start_run 'sleep 600'
    api POST "/sandboxes/$(id_of "$SB")/pause"
    wait_until has_status a paused
    assert_errno EHOSTDOWN ctl "$SB/ctl/fork" b
    assert_eq "$(sandboxes)" a:paused
    ctl "$SB/ctl/stop" stop
    remount_sbxfs
    assert_file "$SB/status" stopped
}

test_pages_and_namesakes() {
    start_e2b
    for name in a b c; do create e/$name; done
    run 'echo original >note'
    copy=$(api POST "/sandboxes/$(id_of "$SB")/fork" '{}' | jq -r '.[0].sandbox.sandboxID')
    remount_sbxfs
    assert_eq "$(cd "$MNT/e" && echo *)" "a b c $copy"
    ctl "$MNT/e/$copy/ctl/destroy" destroy
    assert_eq "$(run 'cat note')" original

    # E2B would make a second one of a name that only another mount knows.
    fault list 500 once
    use_mount second
    mount_sbxfs
    assert_errno EEXIST ctl "$MNT/ctl/create" e/a
    use_mount first
    assert_eq "$(sandboxes)" 'a:running b:running c:running'
}

test_forks_and_snapshots() {
    start_e2b
    create e/a env.TOKEN=hush
    start_run 'echo first >note; echo ready; sleep 600'
    wait_for "$RUN/journal/stdout" ready
    ctl "$SB/ctl/snapshot" s
    assert_errno EEXIST ctl "$SB/ctl/snapshot" s
    assert_errno EINVAL ctl "$SB/ctl/snapshot" Capital
    ctl "$SB/ctl/fork" b
    assert_file "$RUN/status" running
    assert_eq "$(SB=$MNT/e/b run 'echo $TOKEN $(cat note)')" 'hush first'
    create e/c from=s
    assert_errno EBUSY ctl "$MNT/ctl/e.snapshot" delete s

    # A fork's snapshot goes with it, also when the fork was deleted by someone else.
    api DELETE "/sandboxes/$(id_of "$MNT/e/b")"
    ctl "$MNT/ctl/destroy" e/b e/c
    assert_eq "$(sbxfs ctl "$MNT/ctl/e.snapshot" list | cut -f 1)" s
}

test_keys_and_teams() {
    start_e2b
    export E2B_API_KEY="$KEY" E2B_API_URL="$URL/~env" E2B_SANDBOX_URL="$URL/~env/envd"
    configure '[e2b]' '[other]' 'driver = e2b' "url = http://localhost:${URL##*:}/~other"
    create e2b/a
    assert grep -q '^other.*E2B_API_KEY is not sent to this url' "$MNT/providers"
    assert_eq "$(LANE=other calls)" 0

    # Another team's "not found" says nothing, and another key of the same team is as good.
    E2B_API_KEY=e2b_rival_key
    remount_sbxfs
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'api-key back'
    E2B_API_KEY=e2b_second_key
    remount_sbxfs
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(LANE='env' sandboxes)" ''
    assert_not_leaked _key
}

test_output_and_input_are_exact_across_broken_streams() {
    start_e2b
    create e/a
    head -c 3M /dev/urandom >sent
    fault input 502 after once
    cp sent "$SB/workspace/sent"
    echo 900001 >"$STANDIN/cut-after"
    run 'cat sent' | assert cmp - sent
    assert test "$(calls start)" -gt 4
    rm "$STANDIN/cut-after"
    wait_until run '[ "$(pgrep -cP 0)" = 2 ]' # the first process, and one relay
}

meet_failure() {
    a=$MNT/$LANE/a
    refused list "$MNT" destroy "$LANE/none"
    for route in list create get start input; do
        refused $route "$MNT" create "$LANE/a"
        wait_until not test -e "$a"
        assert_eq "$(sandboxes)" '' "after $KIND at $route"
    done
    wait_until is_done "$MNT/ctl/ensure" "$LANE/a"
    refused snapshot-list "$a" snapshot s
    refused snapshot "$a" fork b
    refused network "$a" set network=none
    refused pause "$a" pause
    wait_until is_done "$a/ctl/stop" stop
    refused connect "$a" start
    assert_eq "$(sandboxes) $(cat "$a/status")" 'a:paused stopped'
    meet_last_failures sandboxes running lose_last_answers
}

lose_last_answers() {
    refused 'snapshot after' "$a" fork b
    lose_answer_to_delete
    assert_eq "$(api GET /snapshots)" '[]'
}

add_lane() {
    add_e2b "$LANE" "$LANE_URL" "$(lane_timeouts)"
}

test_every_call_meets_every_failure() { # timeout: 240
    start_e2b
    each_failure add_lane
    mount_sbxfs -o log=actions
    all_failures meet_failure
    assert_not_leaked "$KEY"
    assert_not_leaked envd-token-
}
