# The vercel driver, against the stand-in in tests/standins/vercel.
. "$SOURCE/tests/standins/vercel/lib.sh"

test_conformance() { # timeout: 300
    start_vercel
    conform v
    assert_eq "$(sandboxes)" ''
}

test_the_official_sdk_accepts_the_stand_in() {
    start_vercel
    assert_eq "$(node "$STANDINS/vercel/sdk.js" "$URL" "$KEY")" 'done'
    assert_eq "$(sandboxes)" ''
}

test_options_and_refusals() {
    start_vercel
    create v/a image=custom memory=4G network=none label.team=red env.TOKEN=hush-hush
    assert_eq "$(jq -c '[.image, .resources.vcpus, .tags.team, .persistent, .keepLastSnapshots.expiration]' \
        "$STANDIN/a.json")" '["custom",2,"red",true,0]'
    refute grep -q hush-hush "$STANDIN/a.json"
    assert_eq "$(run pwd) $(jq -r .limits.network "$SB/info")" '/vercel/sandbox none'
    ctl "$SB/ctl/set" network=outbound
    assert_eq "$(record a '[.sandbox, .session | .networkPolicy.mode]')" '["allow-all","allow-all"]'

    for option in cpus=1.5 memory=3G disk=1G pids=10 network=host profile=maximum; do
        assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" v/b $option
        assert_error "$MNT" "${option%=*}"
    done
    for words in 'b image=absent' 'b from=absent' 'b label.a=1 label.b=2 label.c=3 label.d=4' \
        sessions snapshot--b; do
        assert_errno EINVAL ctl "$MNT/ctl/create" "v/$words"
    done
    echo ignores-network >"$STANDIN/habits"
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" v/b network=none
    assert_eq "$(sandboxes)" a:running
}

test_sandboxes_made_elsewhere() {
    start_vercel
    for name in a b; do api POST '/v3/sandboxes?' "{\"name\": \"$name\"}" >/dev/null; done
    api POST '/v3/sandboxes?' '{"name": "c", "persistent": false, "networkPolicy":
        {"mode": "custom", "injectionRules": [{"headers": {"Key": "injected-secret"}}]}}' >/dev/null
    api POST "/v2/sandboxes/sessions/$(record a .session.id)/stop?" >/dev/null
    wait_until has_sandboxes 'a:stopped b:running c:running'
    : >"$STANDIN/calls"
    mount_sbxfs
    assert_eq "$(cat "$MNT"/v/*/status | xargs)" 'stopped running running'
    assert_eq "$(grep -cvE '^main (list|get) ' "$STANDIN/calls")" 0

    SB=$MNT/v/c
    assert_eq "$(run 'echo reached')" reached
    assert_errno EOPNOTSUPP ctl "$SB/ctl/stop" stop
    assert_error "$SB" 'would erase its files'
    assert_errno EOPNOTSUPP ctl "$SB/ctl/set" network=none
    assert_not_leaked injected-secret
    assert_not_leaked terminal-token
}

test_a_run_outlasts_the_lease_and_an_idle_sandbox_does_not() {
    start_vercel 'lease = 4s'
    create v/worker
    start_run 'until [ -e enough ]; do sleep 0.1; done; exit 7'
    create v/idle
    run 'echo kept >note'
    wait_until eval 'ls "$MNT/v" >/dev/null; cat "$SB/info" >/dev/null; grep -qx stopped "$SB/status"'
    wait_until has_sandboxes 'idle:stopped worker:running'
    ctl "$MNT/ctl/ensure" v/idle
    assert_file "$SB/workspace/note" kept

    # With no mount to renew it, the one with a run is given all the time that the plan allows.
    unmount_sbxfs
    assert test "$(record worker .session.timeout)" -gt $((45 * 60000 - 3000))
    assert test "$(record idle .session.timeout)" -lt 60000
    mount_sbxfs
    touch "$MNT/v/worker/workspace/enough"
    assert_file "$MNT/v/worker/wait" 7
}

test_a_copy_is_of_the_present() {
    start_vercel
    create v/a env.TOKEN=hush label.team=red
    run 'echo first >note'
    ctl "$SB/ctl/snapshot" s
    assert_errno EEXIST ctl "$SB/ctl/snapshot" s
    start_run 'echo second >note; echo ready; sleep 600'
    wait_for "$RUN/journal/stdout" ready
    assert_errno EBUSY ctl "$SB/ctl/fork" b
    ctl "$RUN/ctl/kill" kill
    ctl "$SB/ctl/fork" b
    assert_eq "$(SB=$MNT/v/b run 'echo $TOKEN $(cat note)')" 'hush second'
    assert_eq "$(sandboxes)" 'a:running b:running snapshot--s:stopped'

    echo loses-snapshots >"$STANDIN/habits"
    assert_errno EREMOTEIO ctl "$SB/ctl/fork" c
    assert_error "$SB" 'older files'
    : >"$STANDIN/habits"
    ctl "$MNT/ctl/destroy" label.team=red
    create v/c from=s
    assert_file "$SB/workspace/note" first
    assert_eq "$(sbxfs ctl "$MNT/ctl/v.snapshot" list)" s
}

test_tokens_and_projects() {
    start_vercel
    claims=$(printf '{"owner_id": "team_acme", "project_id": "prj_main"}' | base64 -w 0)
    export VERCEL_OIDC_TOKEN="head.$claims.$KEY" SBXFS_VERCEL_URL="$URL/~env"
    configure '[vercel]' '[other]' 'driver = vercel' "url = http://localhost:${URL##*:}/~other"
    create vercel/a
    assert grep -q '^other.*VERCEL_OIDC_TOKEN is not sent to this url' "$MNT/providers"
    assert_eq "$(LANE=other calls)" 0

    # Another project's "not found" says nothing.
    export VERCEL_TOKEN="$KEY" VERCEL_TEAM_ID=team_acme VERCEL_PROJECT_ID=prj_other
    remount_sbxfs
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'vercel-project back'
    VERCEL_PROJECT_ID=prj_main
    remount_sbxfs
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(LANE='env' sandboxes)" ''
    assert_not_leaked "$KEY"
}

test_every_byte_crosses_a_terminal_that_keeps_breaking() {
    start_vercel
    echo 700001 >"$STANDIN/cut-after"
    create v/a
    head -c 3M /dev/urandom >sent
    cp sent "$SB/workspace/sent"
    run 'cat sent' | assert cmp - sent
    assert test "$(calls attach)" -gt 4
}

meet_failure() {
    a=$MNT/$LANE/a
    refused list "$MNT" destroy "$LANE/none"
    for route in create interactive attach; do
        refused $route "$MNT" create "$LANE/a"
        wait_until not test -e "$a"
        assert_eq "$(sandboxes)" '' "after $KIND at $route"
    done
    wait_until is_done "$MNT/ctl/ensure" "$LANE/a"
    refused policy "$a" set network=none
    refused update "$a" set network=outbound
    refused get "$a" stop
    refused stop "$a" stop
    wait_until is_done "$a/ctl/stop" stop
    refused snapshot "$a" fork b
    refused fork "$a" fork b
    refused resume "$a" start
    assert_eq "$(sandboxes) $(cat "$a/status")" 'a:stopped stopped'
    meet_last_failures sandboxes running lose_answer_to_delete
}

add_lane() {
    add_vercel "$LANE" "$LANE_URL" "$(lane_timeouts)"
}

test_every_call_meets_every_failure() { # timeout: 240
    start_vercel
    each_failure add_lane
    mount_sbxfs -o log=actions
    all_failures meet_failure
    assert_not_leaked "$KEY"
    assert_not_leaked terminal-token
}
