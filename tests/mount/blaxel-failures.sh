# Every call that the blaxel driver makes, against every way of failing. Each way has a lane, which
# is a workspace and a provider of its own.
# shellcheck disable=SC2154

add_lane() {
    case $KIND in
    504 | empty | cut | silence) patience=1s ;;
    *) patience=3s ;;
    esac
    add_account "$LANE" "$LANE_URL" "call-timeout = $patience"
    configure "[$LANE-client]" 'driver = blaxel' "url = $LANE_URL/v0" 'blaxel-workspace = acme' \
        "client-credentials = client:$KEY" "call-timeout = $patience"
    fault token "$KIND"
}

# usage: in_every_lane FUNCTION
in_every_lane() {
    . "$SOURCE/tests/standins/blaxel/lib.sh"
    KEY=right-key
    start_blaxel
    each_failure add_lane
    mount_sbxfs -o log=actions
    all_failures "$1"
    assert_not_leaked $KEY
    assert_not_leaked "$(printf %s "client:$KEY" | base64)"
    assert_not_leaked visitor-
}

sandboxes() {
    api GET "/~$LANE/v0/sandboxes" --fail | jq -r '.[] | .metadata.name + ":" + .status' | xargs
}

leaves_nothing() {
    wait_until not is_listed "$LANE/$1"
    refute exists "$1"
}

ensure_a() {
    a=$MNT/$LANE/a
    wait_until is_done "$MNT/ctl/ensure" "$LANE/a"
}

destroy_a() {
    wait_until is_done "$MNT/ctl/destroy" "$LANE/a"
    assert_eq "$(sandboxes)" ''
}

fail_to_create() {
    refused token "$MNT" "$LANE-client.volume" list
    refused list "$MNT" destroy "$LANE/none"
    for route in create health write process read port; do
        refused $route "$MNT" create "$LANE/$route"
        leaves_nothing $route
    done
}

test_each_call_of_a_create() { # timeout: 240
    in_every_lane fail_to_create
}

fail_to_change() {
    ensure_a
    refused get "$a" set label.k=v
    refused update "$a" set label.k=v
    assert_eq "$(jq .labels.k "$a/info") $(record a .metadata.labels.k)" 'null null'
    refused archive "$a" stop
    assert_eq "$(sandboxes)" a:DEPLOYED
    wait_until is_done "$a/ctl/stop" stop
    refused unarchive "$a" start
    assert_eq "$(sandboxes) $(cat "$a/status")" 'a:ARCHIVED stopped'
    refused delete "$a" destroy
    [ "$ERRNO" = ETIMEDOUT ] || [ "$KIND" = empty ] || [ "$KIND" = cut ] ||
        assert_eq "$(sandboxes) $(cat "$a/status")" 'a:ARCHIVED stopped'
    destroy_a
}

test_each_call_of_a_change() { # timeout: 240
    in_every_lane fail_to_change
}

fail_to_copy() {
    ensure_a
    refused snapshot-list "$a" snapshot first
    refused snapshot-create "$a" snapshot first
    refused snapshot-get "$a" snapshot first
    refused fork "$a" fork b
    leaves_nothing b
    refused snapshot-fork "$MNT" create "$LANE/c" from=first
    leaves_nothing c
    refused snapshot-delete "$MNT" "$LANE.snapshot" delete first
    destroy_a
}

test_each_call_of_a_copy() { # timeout: 240
    in_every_lane fail_to_copy
}

# A 404 is what the routes that end in -get are asked for.
fail_to_store() {
    for kind in volume drive; do
        [ $kind = volume ] && size=size=1G || size=''
        refused ${kind}s-create "$MNT" "$LANE.$kind" create d ${size:+"$size"}
        refused ${kind}s-list "$MNT" "$LANE.$kind" list
        wait_until is_done "$MNT/ctl/$LANE.$kind" create d ${size:+"$size"}
        refused ${kind}s-delete "$MNT" "$LANE.$kind" delete d
        [ "$KIND" = 404 ] || refused ${kind}s-get "$MNT" "$LANE.$kind" delete d
    done
    ensure_a
    refused mount "$a" drive mount d /mnt
    refused mount-list "$a" drive list
    refused unmount "$a" drive unmount /mnt
    [ "$KIND" = 404 ] || refused preview-get "$a" preview open 3000
    refused preview-create "$a" preview open 3000
    refused preview-token "$a" preview open 3000
    refused preview-list "$a" preview list
    refused preview-delete "$a" preview close 3000
    destroy_a
}

test_each_call_of_storage_and_previews() { # timeout: 240
    in_every_lane fail_to_store
}

# The call takes effect, and only its answer goes wrong.
lose_answers() {
    case $KIND in 4*) return ;; esac
    a=$MNT/$LANE/a
    if recovered create "$MNT" create "$LANE/a"; then
        assert_eq "$(sandboxes)" a:DEPLOYED
    else
        leaves_nothing a
    fi
    ensure_a
    if recovered fork "$a" fork b; then
        assert_eq "$(sandboxes)" 'a:DEPLOYED b:DEPLOYED'
        wait_until is_done "$MNT/ctl/destroy" "$LANE/b"
    fi
    leaves_nothing b
    refused 'archive after' "$a" stop
    wait_for "$a/status" stopped
    refused 'unarchive after' "$a" start
    wait_for "$a/status" running
    refused 'delete after' "$a" destroy
    wait_until not grep -qsvx gone "$a/status"
    wait_until has_sandboxes
}

test_every_change_meets_every_lost_answer() { # timeout: 240
    in_every_lane lose_answers
}
