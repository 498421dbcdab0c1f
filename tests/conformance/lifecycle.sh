# Creating, finding and describing a sandbox.

check_listed_and_running() {
    assert is_listed main
    assert_file "$SB/status" running
    for verb in run kill destroy set checkpoint restore forward reach; do
        assert can $verb
    done
}

check_info() {
    assert_eq "$(json_field "$SB/info" sandbox)" "$NAME"
    assert_eq "$(json_field "$SB/info" conformance)" "$TAG-main" label
    assert date -d "$(json_field "$SB/info" created_at)"
    assert_eq "$(json_field "$SB/info" workspace)" "$(run pwd)"
    lifetime=$(($(date +%s -d "$(json_field "$SB/info" expires_at)") - $(date +%s)))
    assert test $lifetime -gt 3600 -a $lifetime -lt 7500
}

check_ensure_reuses() {
    run 'echo kept >reused'
    ensure main
    assert_eq "$(run 'cat reused')" kept
}

check_set_labels() {
    ctl "$SB/ctl/set" label.stage=second
    assert_eq "$(json_field "$SB/info" stage)" second
    assert_eq "$(json_field "$SB/info" conformance)" "$TAG-main"
}

check_set_variables() {
    ctl "$SB/ctl/set" env.FIRST=one "env.SECOND=hush-$TAG"
    ctl "$SB/ctl/set" "env.FIRST='two words'"
    assert_eq "$(run 'echo "$FIRST ${SECOND%-*}"')" 'two words hush'
    assert_lacks "$(cat "$SB/info" "$SB/journal/events")" "hush-$TAG"
}

check_a_ttl_that_has_run_out_is_refused() {
    assert_errno EINVAL ctl "$SB/ctl/set" ttl=1ms
    assert_file "$SB/status" running
}

check_racing_ensures_then_expiry() {
    racers=
    for racer in 1 2 3; do
        ensure brief "env.SECRET=hush-$TAG" &
        racers="$racers $!"
    done
    for racer in $racers; do
        assert wait "$racer"
    done
    use brief
    assert_eq "$(grep -c '"sandbox.created"' "$SB/journal/events")" 1
    assert_eq "$(run 'echo "${SECRET%-*}"')" hush
    assert_lacks "$(cat "$SB/info" "$SB/journal/events" "$SB/journal/output")" "hush-$TAG"

    ctl "$SB/ctl/set" ttl=+1s
    wait_until not grep -qsvx gone "$SB/status"
    destroy brief
}
