# The boxlite driver, against the stand-in in tests/standins/boxlite.
. "$SOURCE/tests/standins/boxlite/lib.sh"

test_conformance_on_serve() { # timeout: 300
    start_boxlite serve
    conform box
    assert_eq "$(boxes)" ''
}

# The link is the same as on serve.
test_conformance_on_hosted() { # timeout: 300
    start_boxlite hosted 'prefix = org/team'
    conform --only lifecycle --only capabilities --only destroy box
    assert_eq "$(boxes)" ''
}

test_the_official_sdk_accepts_serve() {
    start_boxlite serve
    assert_eq "$(node "$STANDINS/boxlite/sdk.js" "$URL" "$KEY")" 'done'
    assert_eq "$(boxes)" ''
}

test_the_official_sdk_accepts_hosted() {
    start_boxlite hosted
    assert_eq "$(node "$STANDINS/boxlite/sdk.js" "$URL/api" "$KEY" org/team)" 'done'
    assert_eq "$(boxes)" ''
}

test_requests_fit_the_description() {
    need_spec boxlite.openapi.yaml
    start_boxlite serve
    habits paged
    create box/a image=debian:12 cpus=2 memory=512M disk=2G network=none user=0
    for verb in 'fork b' 'snapshot s' 'disk-snapshot d' stop 'disk-restore d' start; do
        ctl "$SB/ctl/${verb% *}" "${verb#* }"
    done
    fault attach 500 once
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" box/c
    ctl "$MNT/ctl/destroy" box/a box/b box/snapshot.s
    assert_eq "$(cut -d ' ' -f 2 "$STANDIN/calls" | sort -u | xargs)" \
        'attach clone config create delete exec get kill list restore snapshot start stop'
    assert grep -q pageToken "$STANDIN/calls"

    # The description does find fault.
    api POST /boxes '{"cpus": 33}' >/dev/null
    assert_contains "$(cat "$STANDIN/invalid")" 'body/cpus must be <= 32'
    rm "$STANDIN/invalid"
}

test_options_reach_the_box() {
    start_boxlite serve
    create box/a image=debian:12 cpus=2 memory=1.5G disk=3G network=none env.TOKEN=hush-hush
    assert_eq "$(asked a '[.image, .cpus, .memory_mib, .disk_size_gb, .auto_stop, .auto_resume]')" \
        '["debian:12",2,1536,3,0,false]'
    assert_eq "$(asked a '[.network[].mode]')" '["disabled","disabled"]'
    assert_lacks "$(asked a .)" hush-hush
    assert_eq "$(jq -c .limits "$SB/info")" \
        '{"cpus":2,"memory":1610612736,"disk":3221225472,"network":"none"}'
    assert_eq "$(run 'echo "$PWD $TOKEN"')" '/workspace hush-hush'

    habits old
    create box/b workspace=/srv/app
    assert_eq "$(asked b .network)" '{"outbound":{"mode":"enabled"}}'
    assert_eq "$(run 'pwd; test ! -e /workspace')" /srv/app
}

test_refusals_name_their_cause() {
    start_boxlite hosted
    mount_sbxfs
    for option in pids=10 cpus=1.5 cpus=33 memory=64M memory=200000k disk=1500M network=host \
        profile=development volume=/a:/b command=true; do
        assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/a $option
        assert_error "$MNT" "cannot enforce ${option%=*}"
    done
    assert_errno EINVAL ctl "$MNT/ctl/create" box/snapshot.a
    assert_eq "$(calls create)" 0

    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/a memory=512M
    assert_error "$MNT" 'cannot enforce memory=512M: it gave 1024 MiB'
    assert_errno EINVAL ctl "$MNT/ctl/create" box/a image=debian
    assert_error "$MNT" "400: Unsupported image 'debian'"
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/a from=s
    assert_eq "$(boxes)" ''

    create box/a
    refute grep -qxE 'fork|snapshot' "$SB/capabilities"
    for verb in pause fork snapshot disk-snapshot disk-restore; do
        assert_errno EOPNOTSUPP ctl "$SB/ctl/$verb" "$([ $verb = pause ] || echo b)"
        assert_error "$SB" "'$verb'"
    done
}

test_the_maximum_profile() {
    start_boxlite serve
    create box/a profile=maximum
    assert_eq "$(asked a .network.outbound.mode)" disabled
    assert_eq "$(run 'id -u; ulimit -Hn; ulimit -Hf; touch mine' | xargs)" '65534 1024 2097152'
    start_run 'for n in $(seq 120); do sleep 600 & echo $n; done'
    refute grep -qx 0 "$RUN/wait"
    assert grep -qx 50 "$RUN/journal/stdout"
    refute grep -qx 101 "$RUN/journal/stdout"
    ctl "$SB/ctl/kill" kill

    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/b profile=maximum user=root
    assert_error "$MNT" 'profile=maximum for root'
    assert_eq "$(boxes)" a:running
}

test_an_old_server_is_refused_by_version() {
    start_boxlite serve
    habits 0.9
    mount_sbxfs
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/a
    assert_error "$MNT" '0.10 or later'
}

test_a_user_that_is_ignored_is_refused() {
    start_boxlite hosted
    habits ignores-user
    mount_sbxfs
    for user in 1000 nobody 0:7; do
        assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/a user=$user
        assert_error "$MNT" "cannot enforce user=$user"
    done
    assert_eq "$(boxes)" ''
    create box/a user=root:0
}

test_a_slow_boot_and_changes_that_overlap() {
    start_boxlite hosted
    habits slow-boot
    create box/a
    assert_eq "$(calls create)" 1
    run 'echo kept >file; touch /tmp/file'
    ctl "$SB/ctl/stop" stop
    assert_eq "$(boxes)" a:stopped
    ctl "$SB/ctl/start" start
    assert_eq "$(run 'cat file; test ! -e /tmp/file')" kept
    api POST /boxes/a/stop >/dev/null
    ctl "$SB/ctl/destroy" force
    assert_eq "$(boxes)" ''
}

test_reuse_by_name() {
    start_boxlite serve
    api POST /boxes '{"name": "theirs", "image": "debian:12"}' >/dev/null
    id=$(id_of theirs)
    mount_sbxfs
    assert_file "$MNT/box/theirs/status" stopped
    cat "$MNT/box/theirs/info" "$MNT/box/theirs/capabilities" >/dev/null
    assert_eq "$(calls start) $(calls exec)" '0 0'
    ctl "$MNT/ctl/ensure" box/theirs image=debian:12 memory=1G
    assert_eq "$(id_of theirs) $(boxes)" "$id theirs:running"
    assert_errno EEXIST ctl "$MNT/ctl/ensure" box/theirs image=alpine
    ctl "$MNT/ctl/ensure" box/theirs image=alpine replace
    assert_eq "$(asked theirs .image)" alpine

    # One that no listing has shown yet is not taken over, and the start of an id is no name.
    fault list 500
    api POST /boxes '{"name": "unseen"}' >/dev/null
    assert_errno EEXIST ctl "$MNT/ctl/create" box/unseen
    fault
    create box/a
    assert_eq "$(boxes)" 'a:running theirs:running unseen:configured'
}

has_status() {
    ls "$MNT/box" >/dev/null && grep -qx "$2" "$MNT/box/$1/status"
}

test_a_stale_box_is_replaced() {
    start_boxlite serve
    for status in failed unknown; do
        api POST /boxes "{\"name\": \"$status\"}" >/dev/null
        echo $status >"$STANDIN/$(id_of $status).status"
    done
    create box/deleted
    api DELETE /boxes/deleted
    wait_until has_status deleted gone
    ctl "$MNT/ctl/ensure" box/failed
    ctl "$MNT/ctl/ensure" box/deleted
    assert_errno EEXIST ctl "$MNT/ctl/ensure" box/unknown
    ctl "$MNT/ctl/ensure" box/unknown replace
    assert_eq "$(boxes)" 'deleted:running failed:running unknown:running'

    assert_errno EREMOTEIO ctl "$MNT/ctl/create" box/a image=missing
    assert_error "$MNT" 'manifest unknown'
    assert_lacks "$(boxes)" a:
}

test_ensure_starts_a_failed_box_and_keeps_its_disk() {
    start_boxlite serve
    create box/a
    run 'echo work >file'
    unmount_sbxfs
    api POST /boxes/a/stop >/dev/null
    echo failed >"$STANDIN/$(id_of a).status"
    mount_sbxfs
    wait_until has_status a failed
    ctl "$MNT/ctl/ensure" box/a
    assert_eq "$(run 'cat file')" work
}

test_the_environments_key_goes_to_no_other_server() {
    start_boxlite serve
    export BOXLITE_API_KEY="$KEY"
    configure '[keyless]' 'driver = boxlite' "url = $URL"
    mount_sbxfs
    wait_until grep -q '^keyless.*refused.*missing API key' "$MNT/providers"
}

test_a_stop_from_outside_is_not_undone() {
    start_boxlite serve
    api POST /boxes '{"name": "a"}' >/dev/null # an exec would boot this one
    mount_sbxfs
    ctl "$MNT/ctl/ensure" box/a
    SB=$MNT/box/a
    start_run 'sleep 600'
    api POST /boxes/a/stop >/dev/null
    assert_file "$RUN/wait" lost
    wait_for "$SB/status" stopped
    assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
    assert_eq "$(boxes)" a:stopped

    api POST /boxes '{"name": "b", "entrypoint": ["sh", "-c", "exit 3"]}' >/dev/null
    api POST /boxes/b/start >/dev/null
    wait_until has_boxes 'a:stopped b:stopped'
    wait_until has_status b stopped
    wait_until eval 'has_status b stopped && grep -q "exited with 3" "$MNT/box/b/info"'
}

test_auto_remove() {
    start_boxlite hosted
    create box/kept
    create box/passing auto-remove
    unmount_sbxfs
    assert_eq "$(boxes)" kept:running
}

test_clones_and_snapshots() {
    start_boxlite serve
    habits copies-only-stopped
    create box/a env.TOKEN=hush-hush
    run 'echo first >file'
    ctl "$SB/ctl/disk-snapshot" d
    assert_errno EEXIST ctl "$SB/ctl/disk-snapshot" d
    ctl "$SB/ctl/snapshot" s
    assert_errno EEXIST ctl "$SB/ctl/snapshot" s
    start_run 'echo second >file; echo ready; sleep 600'
    wait_for "$RUN/journal/stdout" ready
    assert_errno EBUSY ctl "$SB/ctl/fork" b
    assert_file "$RUN/status" running
    ctl "$RUN/ctl/kill" kill
    ctl "$SB/ctl/fork" b
    assert_eq "$(boxes)" 'a:running b:running snapshot.s:stopped'
    assert_eq "$(sbxfs run "$MNT/box/b" -- sh -c 'echo $TOKEN $(cat file; ls -d /.sbxfs* | wc -l)')" \
        'hush-hush second 1'
    refute test -e "$MNT/box/b/runs/${RUN##*/}"

    assert_errno EBUSY ctl "$SB/ctl/disk-restore" d
    assert_file "$SB/workspace/file" second
    ctl "$SB/ctl/stop" stop
    assert_errno EINVAL ctl "$SB/ctl/disk-restore" other
    assert_errno EINVAL ctl "$SB/ctl/disk-restore" ''
    ctl "$SB/ctl/disk-restore" d
    ctl "$SB/ctl/start" start
    assert_file "$SB/workspace/file" first
    assert_eq "$(run 'cat file')" first

    ctl "$SB/ctl/destroy" destroy
    assert_errno EINVAL ctl "$MNT/ctl/create" box/c from=other
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/c from=s network=none
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/c from=s cpus=4
    assert_errno EINVAL ctl "$MNT/ctl/create" box/c from=s image=python:3.12
    create box/c from=s
    assert_file "$SB/workspace/file" first
    assert_eq "$(sbxfs ctl "$MNT/ctl/box.snapshot" list)" s
    assert_errno EINVAL ctl "$MNT/ctl/box.snapshot" delete b
    ctl "$MNT/ctl/box.snapshot" DELETE s
    assert_eq "$(boxes)" 'b:running c:running'
}

test_settings_and_doctor() {
    start_boxlite hosted
    export BOXLITE_REST_URL="$URL/~env/api/v1/" BOXLITE_API_KEY=" $KEY" BOXLITE_REST_PATH_PREFIX=org/team
    configure '[inherits]' 'driver = boxlite' '[other]' 'driver = boxlite' "url = $URL/api" \
        '[path]' 'driver = boxlite' "url = $URL" "api-key = $KEY" \
        '[ftp]' 'driver = boxlite' 'url = ftp://127.0.0.1' \
        '[wrong]' 'driver = boxlite' 'api-key = blk_wrong'
    mount_sbxfs
    assert_fails 'ok    inherits/' sbxfs doctor "$MNT"
    assert grep -qx 'env list GET /api/v1/org/team/boxes' "$STANDIN/calls"
    for line in 'other/ +refused .*401' 'wrong/ +refused .*401: invalid or missing API key' \
        'path/ +unreachable .*404: Cannot GET /v1/config' 'ftp/ +unusable'; do
        echo "$SAID" | assert grep -qE "^FAIL +$line"
    done
    assert_not_leaked blk_
}

test_a_change_of_server_loses_nothing() {
    start_boxlite serve
    create box/a
    sed -i 's|^url = .*|&/~elsewhere|' "$CONFIG"
    remount_sbxfs
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'set url and prefix back'
    sed -i 's|/~elsewhere||' "$CONFIG"
    remount_sbxfs
    run true
}

# The link.

test_a_run_makes_no_call() {
    start_boxlite serve
    create box/a
    before=$(grep -vc ' list ' "$STANDIN/calls") # it lists every 30 s, whatever is done
    lists=$(calls list) began=$(date +%s)
    for n in $(seq 20); do
        assert_eq "$(run "echo $n")" "$n"
    done
    ctl "$SB/ctl/run" 'sleep 600'
    ctl "$SB/ctl/kill" kill
    assert_eq "$(grep -vc ' list ' "$STANDIN/calls")" "$before"
    assert test $(($(calls list) - lists)) -le $((1 + ($(date +%s) - began) / 30))
}

# usage: assert_exact BYTES, through the workspace and back through a run.
assert_exact() {
    head -c "$1" /dev/urandom >sent
    cp sent "$SB/workspace/sent"
    run 'cat sent' | assert cmp - sent
}

test_a_flood_loses_nothing_to_a_slow_reader() {
    start_boxlite serve
    create box/a
    habits slow-reader
    assert_exact 4M
    run 'for n in $(seq 3000); do echo $n; done' >counted
    seq 3000 | assert cmp - counted
    refute test -e "$STANDIN/overflows"
    assert_eq "$(calls attach)" 1
}

test_output_is_exact_whatever_the_stream_does() {
    check_guest
    start_boxlite hosted
    create box/a
    printf '%s 50\n' shred drop halve change garble repeat notice cut kill >"$STANDIN/mishaps"
    assert_exact 2M
    assert_file "$STANDIN/mishaps" ''
    assert_eq "$(calls attach)" 9
    wait_until run '[ "$(pgrep -cP 0)" = 2 ]' # the first process, and one relay
}

# With no heartbeat to come to the rescue.
test_a_loss_at_the_very_end_is_noticed() {
    start_boxlite serve
    mount_sbxfs -o timeout=1h
    create box/a
    for _ in $(seq 10); do run true; done
    start_run 'until [ -e go ]; do sleep 0.05; done; echo last; sleep 600'
    echo 'blackout 0' >"$STANDIN/mishaps"
    : >"$STANDIN/$(id_of a)/workspace/go"
    wait_for "$RUN/journal/stdout" last
    wait_until eval '[ "$(calls attach)" = 2 ]'
}

# Failures.

meet_failure() {
    a=$MNT/$LANE/a
    refused config "$MNT" destroy "$LANE/none"
    refused list "$MNT" destroy "$LANE/none"
    for route in get create start exec attach,kill; do
        refused $route "$MNT" create "$LANE/a"
        wait_until not test -e "$a"
        assert_eq "$(boxes)" '' "after $KIND at $route"
    done

    wait_until is_done "$MNT/ctl/ensure" "$LANE/a"
    refused clone "$a" fork b
    refused snapshot "$a" disk-snapshot d
    refused get "$a" stop
    refused stop "$a" stop
    wait_until has_boxes a:running
    wait_until is_done "$a/ctl/stop" stop
    refused restore "$a" disk-restore d
    refused start "$a" start
    assert_eq "$(boxes)" a:stopped
    refused delete "$a" destroy
    [ "$ERRNO" = ETIMEDOUT ] || [ "$KIND" = empty ] || [ "$KIND" = cut ] ||
        assert_eq "$(boxes) $(cat "$a/status")" 'a:stopped stopped'
    wait_until is_done "$MNT/ctl/destroy" "$LANE/a"
    assert_eq "$(boxes)" ''
}

# The call takes effect, and only its answer goes wrong.
meet_late_failure() {
    case $KIND in 4*) return ;; esac
    a=$MNT/$LANE/a
    ! recovered create "$MNT" create "$LANE/a" || assert_eq "$(boxes)" a:running
    wait_until is_done "$MNT/ctl/ensure" "$LANE/a"
    ! recovered clone "$a" fork b || assert_eq "$(boxes)" 'a:running b:running'
    wait_until is_done "$MNT/ctl/destroy" "$LANE/b"
    assert_eq "$(boxes)" a:running
    refused 'stop after' "$a" stop
    wait_for "$a/status" stopped
    refused 'start after' "$a" start
    wait_for "$a/status" running
    refused 'delete after' "$a" destroy
    wait_until not grep -qsvx gone "$a/status"
    assert_eq "$(boxes)" ''
}

add_lane() {
    add_boxlite "$LANE" "$LANE_URL" "$(lane_timeouts)"
    [ -n "${spares_config-}" ] || fault config "$KIND"
}

test_every_call_meets_every_failure() { # timeout: 240
    start_boxlite serve
    each_failure add_lane
    mount_sbxfs -o log=actions
    all_failures meet_failure
    assert_not_leaked "$KEY"
}

test_every_change_meets_every_lost_answer() { # timeout: 240
    start_boxlite serve
    spares_config=yes
    each_failure add_lane
    mount_sbxfs -o log=actions
    all_failures meet_late_failure
    assert_not_leaked "$KEY"
}

test_a_crash_in_a_create_leaves_no_orphan_and_takes_no_namesake() {
    start_boxlite serve
    mount_sbxfs
    fault create silence after
    mkdir "$MNT/box/ours"
    wait_until has_boxes ours:configured
    fault get silence
    mkdir "$MNT/box/theirs"
    wait_until has_struck
    kill_daemon
    fault
    api POST /boxes '{"name": "theirs"}' >/dev/null
    mount_sbxfs
    wait_until has_boxes theirs:configured
    wait_until has_status theirs stopped
    refute test -e "$MNT/box/ours"
}

test_a_box_that_appears_after_its_create_gave_up_is_deleted() {
    start_boxlite serve
    mount_sbxfs -o destroy-timeout=1s
    fault create silence
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" box/late create-timeout=1s
    assert_file "$MNT/box/late/status" unconfirmed
    fault
    api POST /boxes '{"name": "late"}' >/dev/null
    wait_until not test -e "$MNT/box/late"
    assert_eq "$(boxes)" ''
}

test_a_stop_is_not_confirmed_while_the_box_is_stopping() {
    start_boxlite serve
    api POST /boxes '{"name": "a"}' >/dev/null
    told=$STANDIN/$(id_of a).status
    echo stopping >"$told"
    mount_sbxfs
    before=$(calls get)
    ctl "$MNT/box/a/ctl/stop" stop &
    wait_until eval '[ "$(calls get)" -ge $((before + 3)) ]'
    assert is_alive $!
    echo configured >"$told"
    before=$(calls get)
    wait_until eval '[ "$(calls get)" -ge $((before + 2)) ]'
    assert is_alive $!
    echo stopped >"$told"
    wait $!
}

test_hosted_errors_in_each_shape() {
    start_boxlite hosted
    mount_sbxfs
    while read -r route kind errno words; do
        fault "$route" "$kind"
        assert_errno "$errno" ctl "$MNT/ctl/create" box/a
        assert_error "$MNT" "answered $kind: $words"
        assert_eq "$(boxes)" ''
    done <<'END'
create 403 EACCES injected 403 for Bearer ***
create 429 EDQUOT injected 429
create 409 EREMOTEIO injected 409
get 404 EREMOTEIO injected 404
exec 500 EREMOTEIO injected 500
attach 401 EACCES no reason was given
attach 504 EHOSTUNREACH a web page
END
    fault create 429 once
    create box/a
    assert_not_leaked "$KEY"
}
