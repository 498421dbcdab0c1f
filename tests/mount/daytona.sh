# The daytona driver, against the stand-in in tests/standins/daytona.
. "$SOURCE/tests/standins/daytona/lib.sh"

test_conformance() { # timeout: 300
    start_daytona
    conform d
    assert_eq "$(holdings)" ''
}

test_the_official_sdk_accepts_the_stand_in() {
    start_daytona
    assert_eq "$(node "$STANDINS/daytona/sdk.js" "$URL" "$KEY")" 'done'
    wait_until has_holdings ''
}

test_options_and_refusals() {
    start_daytona
    create d/a image=debian:12 cpus=2 memory=4G disk=5G network=none region=eu label.team=red env.TOKEN=hush
    assert_eq "$(record a '[.buildInfo[], .cpu, .memory, .disk, .networkBlockAll, .target, .labels.team, .env]')" \
        '["FROM debian:12\n",2,4,5,true,"eu","red",{}]'
    assert_eq "$(run 'echo $PWD $TOKEN $HISTFILE') $(jq -r .limits.network "$SB/info")" '/home/daytona hush none'
    ctl "$SB/ctl/set" network=outbound
    assert_eq "$(record a .networkBlockAll)" false

    for option in cpus=1.5 memory=512M disk=1G pids=10 network=host profile=maximum; do
        assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" d/b $option
        assert_error "$MNT" "${option%=*}"
    done
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" d/b from=daytona-small memory=2G
    assert_errno EINVAL ctl "$MNT/ctl/create" d/b from=absent
    assert_errno EINVAL ctl "$MNT/ctl/create" "d/b 'image=debian AS other'"
    assert_errno EDQUOT ctl "$MNT/ctl/create" d/b image=debian cpus=16
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" d/b image=absent
    assert_error "$MNT" 'pull access denied'
    echo ignores-network >"$STANDIN/habits"
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" d/b network=none
    assert_eq "$(holdings)" a:started
}

test_sandboxes_made_elsewhere() {
    start_daytona
    api POST /sandbox '{"name": "a"}' >/dev/null
    api POST /sandbox '{"name": "b", "snapshot": "daytona-vm"}' >/dev/null
    api POST /sandbox '{"name": "c", "autoDeleteInterval": 0, "domainAllowList": "example.org",
        "env": {"TOKEN": "their-secret"}}' >/dev/null
    wait_until has_holdings 'a:started b:started c:started'
    api POST /sandbox/a/stop >/dev/null
    wait_until has_holdings 'a:stopped b:started c:started'
    : >"$STANDIN/calls"
    mount_sbxfs
    assert_eq "$(cat "$MNT"/d/*/status | xargs)" 'stopped running running'
    assert_eq "$(grep -cvE '^main (list|get) ' "$STANDIN/calls")" 0

    SB=$MNT/d/b
    ctl "$SB/ctl/pause" pause
    assert_eq "$(record b .state) $(cat "$SB/status")" 'paused paused'
    ctl "$SB/ctl/resume" resume
    assert_errno EBUSY ctl "$SB/ctl/snapshot" s
    api POST /sandbox/b/autodelete/0 >/dev/null
    assert_errno EOPNOTSUPP ctl "$SB/ctl/stop" stop
    assert_eq "$(record b .desiredState) $(run 'echo usable')" 'started usable'

    SB=$MNT/d/c
    assert_errno EOPNOTSUPP ctl "$SB/ctl/stop" stop
    assert_error "$SB" 'would delete it'
    assert_errno EOPNOTSUPP ctl "$SB/ctl/set" network=none
    assert_eq "$(run 'echo $TOKEN')" their-secret
    ctl "$SB/ctl/fork" copy
    assert_eq "$(record copy .domainAllowList)" example.org
    refute grep -q their-secret "$SB/info"
}

test_a_run_outlasts_auto_stop_and_an_unused_sandbox_does_not() {
    start_daytona 'lease = 1m'
    echo 1000 >"$STANDIN/minute-ms"
    create d/worker
    start_run 'until [ -e enough ]; do sleep 0.1; done; exit 7'
    create d/idle
    unmount_sbxfs
    wait_until has_holdings 'worker:started idle:stopped'
    assert_eq "$(record worker .autoStopInterval)" 1440
    mount_sbxfs
    touch "$MNT/d/worker/workspace/enough"
    assert_file "$MNT/d/worker/wait" 7
    assert_eq "$(record worker .autoStopInterval) $(cat "$MNT/d/idle/status")" '1 stopped'
}

test_forks_and_snapshots() {
    start_daytona
    create d/a env.TOKEN=hush
    start_run 'echo first >note; echo ready; sleep 600'
    wait_for "$RUN/journal/stdout" ready
    ctl "$SB/ctl/snapshot" s
    assert_errno EEXIST ctl "$SB/ctl/snapshot" s
    ctl "$SB/ctl/fork" b network=none
    assert_eq "$(find "$MNT/d/b/runs" -maxdepth 1 -name '[0-9]*' | wc -l) $(cat "$RUN/status")" '0 running'
    assert_eq "$(SB=$MNT/d/b run 'echo $TOKEN $(cat note)') $(record b .networkBlockAll)" 'hush first true'

    echo loses-snapshots >"$STANDIN/habits"
    assert_errno EREMOTEIO ctl "$SB/ctl/fork" c
    assert_error "$SB" 'did not make it'
    : >"$STANDIN/habits"
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(holdings)" 'b:started s sbxfs-fork'
    ctl "$MNT/ctl/destroy" d/b
    assert_eq "$(sbxfs ctl "$MNT/ctl/d.snapshot" list | grep -v removing | xargs)" 's active'
    ctl "$MNT/ctl/d.snapshot" delete s
    assert_errno EINVAL ctl "$MNT/ctl/d.snapshot" delete s
    assert_eq "$(holdings)" ''
}

# Asking to destroy a name that is not known makes the daemon list again.
relist() {
    ctl "$MNT/ctl/destroy" d/none
}

test_a_listing_that_lags_undoes_nothing() {
    start_daytona
    create d/gone
    create d/a
    ctl "$SB/ctl/stop" stop
    relist
    echo stale-listing >"$STANDIN/habits"
    ctl "$MNT/ctl/destroy" d/gone
    ctl "$SB/ctl/start" start
    start_run 'sleep 600'
    create d/gone
    before=$(calls list)
    relist
    assert test "$(calls list)" -gt "$before"
    assert_eq "$(cat "$MNT/d/a/status" "$RUN/status" "$SB/status" | xargs)" 'running running running'
    assert_eq "$(run 'echo its namesake')" 'its namesake'
}

test_keys_and_organizations() {
    start_daytona
    export DAYTONA_JWT_TOKEN=right.jwt DAYTONA_ORGANIZATION_ID=acme DAYTONA_API_URL="$URL/~env"
    configure '[daytona]' '[other]' 'driver = daytona' "url = http://localhost:${URL##*:}/~other"
    create daytona/a
    assert grep -q '^other.*DAYTONA_JWT_TOKEN is not sent to this url' "$MNT/providers"
    assert_eq "$(LANE=other calls)" 0

    # Another organization's "not found" says nothing. A new key of the same one finds it by its id.
    export DAYTONA_API_KEY="$KEY" DAYTONA_API_URL="$URL/~elsewhere"
    remount_sbxfs
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    DAYTONA_API_KEY=${KEY}2 DAYTONA_API_URL=$URL/~env
    remount_sbxfs
    wait_until is_done "$SB/ctl/destroy" destroy
    assert_eq "$(LANE='env' holdings)" ''
    assert_not_leaked "$KEY"
    assert_not_leaked right.jwt
}

terminals() {
    api GET /toolbox/a/process/pty | jq -r '.sessions[].id'
}

test_terminals_break_and_are_deleted() {
    start_daytona
    create d/a
    start_run 'until [ -e enough ]; do sleep 0.1; done; exit 7'
    echo 700001 >"$STANDIN/cut-after"
    api DELETE "/toolbox/a/process/pty/$(terminals)" >/dev/null
    touch "$SB/workspace/enough"
    assert_file "$RUN/wait" 7

    head -c 3M /dev/urandom >sent
    cp sent "$SB/workspace/sent"
    run 'cat sent' | assert cmp - sent
    assert test "$(calls attach)" -gt 4
    wait_until eval '[ "$(terminals | wc -l)" = 1 ]'
}

meet_failure() {
    a=$MNT/$LANE/a
    refused list "$MNT" destroy "$LANE/none"
    for route in create terminal attach; do
        refused $route "$MNT" create "$LANE/a"
        wait_until not test -e "$a"
        assert_eq "$(holdings)" '' "after $KIND at $route"
    done
    wait_until is_done "$MNT/ctl/ensure" "$LANE/a"
    refused network "$a" set network=none
    refused get "$a" stop
    refused stop "$a" stop
    wait_until is_done "$a/ctl/stop" stop
    refused get-snapshot "$a" snapshot s
    for route in snapshot create; do
        refused $route "$a" fork b
        wait_until not test -e "$MNT/$LANE/b"
    done
    refused start "$a" start
    assert_eq "$(holdings) $(cat "$a/status")" 'a:stopped stopped'
    meet_last_failures holdings started lose_last_answers
}

lose_last_answers() {
    refused 'snapshot after' "$a" fork b
    wait_until not test -e "$MNT/$LANE/b"
    fault delete "$KIND" after
    wait_until is_struck sbxfs ctl "$a/ctl/destroy" destroy
    fault
    wait_until is_done "$MNT/ctl/destroy" "$LANE/a"
    assert_eq "$(holdings)" ''
}

add_lane() {
    case $KIND in
    504 | empty | cut | silence) set -- 'call-timeout = 1s' 'change-timeout = 1s' ;;
    esac
    add_daytona "$LANE" "$LANE_URL" "$@"
}

test_every_call_meets_every_failure() { # timeout: 240
    start_daytona
    each_failure add_lane
    mount_sbxfs -o log=actions
    all_failures meet_failure
    assert_not_leaked "$KEY"
}
