# Destroying is confirmed, loses no output, and can be repeated.

# The record is made to name another server, which looks the same from here as a provider that has
# been pointed elsewhere. Its id is changed too, so this server does not have it, and must not be
# believed when it says so.
check_only_at_its_home() {
    record=$SCRATCH/first.state/records/$NAME/sandbox.json
    case $(json_field "$SB/info" driver) in
    local | command) return ;; # its record says all of where it is, and no setting can change that
    esac
    assert grep -q '"home":"[^"]' "$record"
    sbxfs unmount "$MNT"
    cp "$record" saved-record
    sed -E 's/"home":"[^"]*"(,"create_is_sent")/"home":"elsewhere"\1/; s/"id":"[^"]*"/"id":"0123abcd"/' \
        saved-record >"$record"
    mount_as first
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" elsewhere
    sbxfs unmount "$MNT"
    cp saved-record "$record"
    mount_as first
    assert_eq "$(run 'echo here')" here
}

check_with_a_live_run() {
    start_ready 'seq 100000; echo ready; sleep 600'
    journal=$(realpath "$RUN/journal/stdout")
    ctl "$SB/ctl/destroy" destroy
    refute is_listed main
    { seq 100000 && echo ready; } | assert cmp - "$journal"
    assert grep -aqE "^${RUN##*/} = exit (137|143)" "$MNT/journal/$NAME/output"
    destroy main
}

# The name is free again, which is what brings the sandbox back for this check.
check_by_label() {
    ctl "$MNT/ctl/destroy" "label.conformance=$TAG-other"
    assert_file "$SB/status" running
    ctl "$MNT/ctl/destroy" "label.conformance=$TAG-main"
    refute is_listed main
    sbxfs unmount "$MNT"
    mount_as first
    refute is_listed main
}
