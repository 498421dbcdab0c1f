# Random operations from both sides of a workspace, against a plain directory. SEED and ROUNDS
# explore further; with KEEP=1, $SCRATCH/history has every step up to a failure.

# usage: check_model SEED ROUNDS [PROGRAM]
check_model() {
    mkdir reference
    model "${SEED:-$1}" "${ROUNDS:-$2}" "$SB" reference "${3:-$BUILD/tests/model}" ||
        fail "with seed ${SEED:-$1}"
}

test_local() { # timeout: 180
    create local/model
    cp "$BUILD/tests/model" "$SB/workspace/"
    run 'mv model /tmp/'
    check_model 1 100 /tmp/model
}

test_over_a_link() { # timeout: 180
    check_guest
    create_linked model 2
    check_model 2 50
}

test_lazy() { # timeout: 180
    check_guest
    mount_sbxfs -o sync=lazy
    create_linked model 2
    check_model 3 50
}

test_small_cache() { # timeout: 180
    mount_sbxfs -o cache=1M
    create_linked model
    check_model 4 60
}

keep_cutting() {
    while sleep 0.3; do
        cut_link
        sleep 0.02
        mend_link
    done
}

test_across_cuts() { # timeout: 180
    create_linked model 1
    spawn keep_cutting
    check_model 5 40
    kill $!
    assert_status 143 wait $!
}
