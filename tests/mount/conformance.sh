# The conformance suite on `local`, and the suite's own promises.

test_local() { # timeout: 300
    need busybox curl
    conform local
}

test_interrupted_it_cleans_up() {
    TMPDIR=$SCRATCH "$SOURCE/tests/conformance/run" --config "$CONFIG" local >said &
    wait_for_text said 'ok      errors/'
    kill $!
    assert_status 1 wait $!
    assert_eq "$(echo cf.*)" 'cf.*'
}

# With that variable, the shell lists its libraries and exits with 0, whatever its script.
test_a_broken_sandbox_fails_it() {
    assert_fails 'FAILED  runs/statuses' conform --only runs/statuses command via=sh \
        "workspace=$SCRATCH" "guest-dir=$SCRATCH/{name}" env.LD_TRACE_LOADED_OBJECTS=1
    assert_contains "$SAID" '0 passed, 1 failed'
}
