# The cloudflare driver and its Worker, against the stand-in in tests/standins/cloudflare.
. "$SOURCE/tests/standins/cloudflare/lib.sh"

test_conformance() { # timeout: 300
    start_cloudflare
    conform cf
    assert_eq "$(sandboxes)" ''
}

test_the_worker_needs_its_secret() {
    start_cloudflare
    export SBXFS_CLOUDFLARE_URL="$URL/~env" SBXFS_CLOUDFLARE_SECRET="$KEY"
    configure '[cloudflare]' '[other]' 'driver = cloudflare' "url = http://localhost:${URL##*:}/~other"
    configure '[wrong]' 'driver = cloudflare' 'api-key = wrong-secret'
    add_cloudflare unset "$URL/~unset"
    mount_sbxfs
    for line in 'cloudflare.*ready' 'other.*is not sent to this url' 'wrong.*refused.*401' \
        'unset.*refused.*the Worker has no secret'; do
        wait_until grep -q "^$line" "$MNT/providers"
    done
    for secret in '' undefined; do
        assert_fails 403 curl -fsS --noproxy '*' -H "Authorization: Bearer $secret" \
            "$URL/~unset/v1/sandboxes/a"
    done
    assert_not_leaked "$KEY"
}

test_options_pages_and_namesakes() {
    start_cloudflare
    create cf/a image=custom instance=basic network=none env.TOKEN=hush-hush
    assert_eq "$(jq -c '[.image, .instance, .enableInternet]' "$STANDIN/main:a.json")" \
        '["custom","basic",false]'
    assert_eq "$(run 'echo "$PWD $TOKEN"')" '/workspace hush-hush'
    ctl "$SB/ctl/snapshot" s
    create cf/b from=s
    assert_eq "$(jq -r '.image, .limits.network' "$SB/info" | xargs)" 'custom none'
    for option in cpus=1 memory=1G pids=10 network=host profile=maximum; do
        assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" cf/c $option
    done
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" cf/c image=absent
    assert_error "$MNT" 'did not start'
    assert_eq "$(sandboxes)" 'a:running b:running snapshot.s:stopped'

    assert_fails 404 api DELETE '/v1/sandboxes/a?id=of-an-earlier-one'
    for n in $(seq 10 39); do api POST "/v1/sandboxes/s$n" '{}' >/dev/null; done
    remount_sbxfs
    assert_eq "$(find "$MNT/cf" -maxdepth 1 -name 's[0-9]*' | wc -l)" 30
}

test_with_no_mount_a_run_goes_on_and_an_idle_sandbox_is_saved() { # timeout: 120
    start_cloudflare 'idle-stop = 1s'
    create cf/worker
    start_run 'until [ -e enough ]; do sleep 0.1; done; exit 7'
    create cf/idle
    run 'echo kept >note'
    unmount_sbxfs
    wait_until has_sandboxes 'idle:stopped worker:running'
    before=$(grep -c 'worker/exec.*hold' "$STANDIN/calls") || :
    wait_until eval '[ "$(grep -c "worker/exec.*hold" "$STANDIN/calls")" -gt "$before" ]'
    mount_sbxfs
    touch "$MNT/cf/worker/workspace/enough"
    assert_file "$MNT/cf/worker/wait" 7
    ctl "$MNT/ctl/ensure" cf/idle
    assert_file "$SB/workspace/note" kept
}

test_a_disk_is_never_lost_in_silence() {
    start_cloudflare
    create cf/a
    run 'echo kept >note'
    echo failing-snapshots >"$STANDIN/habits"
    assert_errno EREMOTEIO ctl "$SB/ctl/stop" stop
    assert_error "$SB" 'store is full'
    assert_eq "$(run 'cat note')" kept

    api POST /machines/main:a/destroy >/dev/null
    wait_until eval 'ls "$MNT/cf" >/dev/null; grep -qx failed "$SB/status"'
    assert_errno EEXIST ctl "$MNT/ctl/ensure" cf/a
    assert_error "$MNT" 'and its disk with it'
}

meet_failure() {
    a=$MNT/$LANE/a
    refused list "$MNT" destroy "$LANE/none"
    for route in create shell; do
        refused $route "$MNT" create "$LANE/a"
        wait_until not test -e "$a"
        assert_eq "$(sandboxes)" '' "after $KIND at $route"
    done
    wait_until is_done "$MNT/ctl/ensure" "$LANE/a"
    refused get "$a" stop
    refused stop "$a" stop
    wait_until is_done "$a/ctl/stop" stop
    refused start "$a" start
    assert_eq "$(sandboxes) $(cat "$a/status")" 'a:stopped stopped'
    meet_last_failures sandboxes running lose_answer_to_delete
}

add_lane() {
    add_cloudflare "$LANE" "$LANE_URL" "$(lane_timeouts)"
}

test_every_call_meets_every_failure() { # timeout: 240
    start_cloudflare
    each_failure add_lane
    mount_sbxfs -o log=actions
    all_failures meet_failure
    assert_not_leaked "$KEY"
}
