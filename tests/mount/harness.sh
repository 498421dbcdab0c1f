# The harness itself: a test that cannot fail proves nothing.

inner_case() {
    warden "$1" sh -c ". \"\$SOURCE/tests/support/lib.sh\"; $2"
}

test_a_failure_in_a_subshell_counts() {
    assert_fails "got 'a', expected 'b'" inner_case 30 '(assert_eq a b) || :'
}

test_a_failure_shows_the_logs() {
    assert_fails 'last words' inner_case 30 'echo last words >"$LOG"; false'
}

test_a_sanitizer_report_fails_the_case() {
    assert_fails overflow inner_case 30 'echo "x.c:1:1: runtime error: overflow" >"$LOG"'
}

test_the_deadline_ends_every_descendant() {
    assert_fails 'not done in 1 s' inner_case 1 "setsid sleep 600 & echo \$! >$SCRATCH/pid; wait"
    assert_contains "$SAID" 'sleep 600'
    refute is_alive "$(cat pid)"
}

test_a_mount_left_behind_fails_and_is_cleared() {
    need_root
    assert_fails 'still mounted' inner_case 30 "mount -t tmpfs left home; pwd >$SCRATCH/inner"
    refute test -e "$(cat inner)"
}

test_only_the_absent_shared_folder_excuses_a_skip_in_ci() {
    export CI=
    assert_status 77 inner_case 30 'need no-such-program'
    export CI=true
    assert_status 1 inner_case 30 'need no-such-program'
    assert_status 77 inner_case 30 'need_shared no-such-file'
}

test_relay_keeps_bytes_and_status() {
    head -c 5000000 /dev/urandom >sent
    for rtt in 0 20; do
        assert_status 7 relay --rtt $rtt sh -c 'cat; exit 7' <sent >received
        assert cmp sent received
    done
}

test_relay_delays() {
    before=$(date +%s%3N)
    assert_eq "$(echo hello | relay --rtt 300 cat)" hello
    assert test $(($(date +%s%3N) - before)) -ge 300
}

test_relay_stalls_and_cuts() {
    mkfifo input
    relay --stall stall --cut down cat <input >output &
    exec 3>input
    : >stall
    echo one >&3
    refute test -s output
    rm stall
    wait_for output one
    : >down
    assert_status 255 wait $!
    assert_fails 'the link is down' relay --cut down true
}
