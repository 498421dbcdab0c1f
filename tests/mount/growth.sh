# What must not grow with use. tests/bench/soak looks at much more.

heap() {
    json_field "$MNT/stats" heap
}

# A run keeps its script, so each that is held shows in the heap.
run_something_large() {
    cat script >"$SB/ctl/run"
    assert_file "$SB/wait" 0
}

# The kernel gives names back in its own time, and only new ones make the daemon ask for them.
is_light() {
    ctl "$MNT/ctl/ensure" local/lasting
    sbxfs run "$MNT/local/lasting" -- true
    [ $(($(heap) - $1)) -lt 3000000 ]
}

test_the_kernel_does_not_keep_what_is_gone_in_memory() {
    head -c 500000 /dev/zero | tr '\0' '#' >script
    create local/lasting
    run_something_large
    before=$(heap)
    for n in $(seq 20); do
        create "local/brief$n"
        run_something_large
        ctl "$SB/ctl/destroy" destroy
    done
    wait_until is_light "$before"

    SB=$MNT/local/lasting
    for n in $(seq 20); do run_something_large; done
    ctl "$MNT/ctl/prune" older-than=0
    wait_until is_light "$before"
}

test_a_name_that_is_in_use_stays() {
    create local/lasting
    cd "$SB/runs" || exit
    for n in $(seq 10); do
        create "local/brief$n"
        ctl "$SB/ctl/destroy" destroy
    done
    assert_eq "$(readlink /proc/$$/cwd)" "$MNT/local/lasting/runs"
}
