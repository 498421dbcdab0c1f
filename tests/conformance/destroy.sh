# Destroying is confirmed, loses no output, and can be repeated.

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
