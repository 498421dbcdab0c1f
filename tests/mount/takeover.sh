# Runs outlive the daemon, the mount and the link; and when they cannot, the files say so.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/runs.sh"

# Prints 1 to 30000 on both streams, a third at once and a third after each `step`.
start_counting() {
    start_run 'for part in 0 1 2; do
            while [ $part != 0 ] && [ ! -e go$part ]; do sleep 0.01; done
            seq $((part * 10000 + 1)) $((part * 10000 + 10000)) | tee /dev/stderr
            : >did$part
        done; exit 7'
    wait_for_text "$RUN/journal/stdout" 10000
    ID=${RUN##*/}
}

step() {
    : >"$REMOTE/go$1"
    wait_until test -e "$REMOTE/did$1"
}

# An unfinished line may be cut by another run's, so line ends are not compared.
assert_merged() {
    tr -d '\n' <"$3" >expected
    LC_ALL=C grep "^$1 $2 " "$SB/journal/output" | cut -b $((${#1} + 4))- | tr -d '\n' |
        cmp - expected
}

assert_once() {
    assert_eq "$(LC_ALL=C grep -E "$1" "$3" | grep -cE "$2")" 1 "lines with $1 and $2 in $3"
}

assert_in_sequence() {
    sed 's/^{"seq":\([0-9]*\),.*}$/\1/' "$1" | awk 'NR > 1 && $0 != last + 1 { exit 1 } { last = $0 }' ||
        fail "$1 is out of sequence"
}

# usage: assert_whole ID EXIT STDOUT STDERR
assert_whole() {
    RUN=$SB/runs/$1
    assert_end exited "$2"
    cmp "$3" "$RUN/journal/stdout"
    cmp "$4" "$RUN/journal/stderr"
    assert_merged "$1" '|' "$3"
    assert_merged "$1" '!' "$4"
    assert_once "^$1 = " "exit $2\$" "$SB/journal/output"
    for events in "$RUN/journal/events" "$SB/journal/events"; do
        assert_once "\"run\":\"$1\"" '"run.started"' "$events"
        assert_once "\"run\":\"$1\"" '"run.ended"' "$events"
        assert_in_sequence "$events"
    done
}

assert_counted() {
    seq 30000 >numbers
    assert_whole "$ID" 7 numbers numbers
}

follow_output() {
    spawn tail -c +1 -f "$SB/journal/output" >tailed
}

assert_followed() {
    wait_until cmp -s tailed "$SB/journal/output"
}

test_after_a_crash_of_the_daemon() {
    create_checked a
    start_counting
    follow_output
    wait_for_text tailed 10000
    kill_daemon
    step 1
    mount_sbxfs
    wait_for_text tailed 20000
    assert_file "$RUN/status" running
    kill_daemon
    step 2
    mount_sbxfs
    assert_counted
    assert_followed
}

test_after_an_unmount() {
    create local/a
    start_ready 'echo ready; read -r word; echo "$word"; exit 4' stdin=pipe shell=s
    remount_sbxfs
    echo again >"$RUN/stdin"
    assert_end exited 4
    assert_eq "$(xargs <"$RUN/journal/stdout")" 'ready again'
}

test_a_timeout_needs_no_daemon() {
    create_checked a
    start_ready "$HOLD echo ready; sleep 60" timeout=1
    unmount_sbxfs
    wait_until is_gone
    mount_sbxfs
    assert_end timed-out 137
}

outlast() {
    check_guest
    mount_sbxfs -o timeout=1
    create_linked a
    start_counting
    spawn cat "$RUN/follow" >followed
    follower=$!
    "$1"
    step 1
    wait_for "$SB/status" unreachable
    assert_file "$RUN/status" running
    assert_file "$RUN/exit" ''
    step 2
    mend_link
    assert_counted
    wait $follower
    cmp numbers followed
}

test_across_a_cut_link() {
    outlast cut_link
}

test_across_a_silent_link() {
    outlast stall_link
}

test_a_kill_over_a_broken_link_is_an_error() {
    mount_sbxfs -o timeout=1
    create_linked a
    start_ready 'echo ready; sleep 60'
    cut_link
    wait_for "$SB/status" unreachable
    refute ctl "$RUN/ctl/kill" kill 2>/dev/null
    assert_file "$RUN/exit" ''
    mend_link
    wait_until ctl "$RUN/ctl/kill" kill 2>/dev/null
    assert_end killed 137
}

test_a_second_mount_has_the_same_runs() {
    create_checked a
    start_counting
    ctl "$SB/ctl/run" 'echo from the first'
    first=$SB
    use_mount second
    create_linked a
    step 1
    wait_for "$SB/runs/1/journal/stdout" 'from the first'
    ctl "$SB/ctl/run" 'echo ready; sleep 60'
    wait_for "$first/runs/2/journal/stdout" ready
    ctl "$first/runs/2/ctl/kill" kill
    assert_file "$SB/runs/2/wait" 137
    step 2
    assert_counted
    SB=$first
    assert_counted
}

test_a_resent_start_starts_once() {
    check_guest
    create_linked a 200
    draft_run once
    echo 'echo started >>starts; echo hello' >"$RUN/cmd"
    spawn ctl "$RUN/ctl/start" start 2>/dev/null
    wait_until test -s "$REMOTE/starts"
    stall_link
    kill_daemon
    mend_link
    mount_sbxfs
    ctl "$RUN/ctl/start" start 2>said || assert_file said 'printf: write error: Operation already in progress'
    assert_end exited 0
    assert_file "$REMOTE/starts" started
    assert_file "$RUN/journal/stdout" hello
}

diverge() {
    create_checked a
    start_counting
    stored=$(realpath "$RUN/journal/stdout")
    unmount_sbxfs
    "$1" "$stored"
    : >"$REMOTE/go1"
    : >"$REMOTE/go2"
    mount_sbxfs
    assert_end failed failed differ
}

change_a_byte() {
    printf X | dd of="$1" bs=1 seek=100 conv=notrunc status=none
}

add_too_much() {
    seq 50000 >>"$1"
}

test_changed_bytes_fail_the_run() {
    diverge change_a_byte
}

test_extra_bytes_fail_the_run() {
    diverge add_too_much
}

test_a_dead_helper_loses_its_runs() {
    create_checked a
    supervisor=$(supervisor_pid)
    ctl "$SB/ctl/run" 'exit 1'
    ctl "$SB/ctl/run" "$HOLD sleep 60 & exit 2"
    ctl "$SB/ctl/run" 'exit 3'
    assert_eq "$(cat "$SB"/runs/[123]/wait | xargs)" '1 2 3'
    rmdir "$SB/runs/3"
    start_ready "$HOLD setsid sleep 60 & echo ready; sleep 60"
    kill -9 "$supervisor"
    assert_end lost lost 'helper died'
    assert_file "$RUN/journal/stdout" ready
    assert_gone

    last=${RUN##*/}
    use_mount second
    create_linked a
    wait_for "$SB/runs/$last/exit" lost
    assert_eq "$(readlink "$SB/runs/last")" "$last"
    assert_eq "$(cat "$SB"/runs/[12]/wait | xargs)" '1 2'
    ctl "$SB/ctl/run" true
    assert_eq "$(readlink "$SB/runs/last")" 4
}

test_a_new_helper_clears_up_after_the_old() {
    create_checked a
    supervisor=$(supervisor_pid)
    start_ready "$HOLD setsid sleep 60 & echo \$PPID ready; sleep 60"
    read -r keeper _ <"$RUN/journal/stdout"
    unmount_sbxfs
    kill -STOP "$supervisor"
    kill -9 "$keeper" "$supervisor"
    wait_until not is_alive "$supervisor"
    printf '\377\0\0\0\3torn' >>"$(echo "$REMOTE".guest/sbxfs-runs/*-"${RUN##*/}")"
    mount_sbxfs
    assert_end lost lost
    assert_file "$RUN/journal/stdout" "$keeper ready"
    assert_gone
}

# What was stored is a true beginning, and all is well again once there is room.
overflow() {
    create_linked a
    assert_status 3 run 'exit 3'
    earlier=$RUN
    start_run "$HOLD seq 100000000"
    assert_end failed failed 'No space left on device'
    wait_until is_gone
    seq 100000000 | head -c "$(wc -c <"$RUN/journal/stdout")" | cmp - "$RUN/journal/stdout"
    mount -o remount,size=200m "$1"
    remount_sbxfs
    assert_end failed failed 'No space left on device'
    assert_file "$earlier/exit" 3
    assert_eq "$(run 'echo room')" room
    assert_in_sequence "$SB/journal/events"
}

test_a_full_disk_in_the_sandbox() {
    small_disk "$SCRATCH/remote/a.guest" 4m
    overflow "$SCRATCH/remote/a.guest"
}

test_a_full_disk_here() {
    small_disk "$STATE" 4m
    overflow "$STATE"
}

test_a_start_on_a_full_disk_fails() {
    small_disk "$SCRATCH/remote/a.guest" 4m
    create_linked a
    run true
    refute sh -c 'cat /dev/zero >"$0"' "$REMOTE.guest/filler" 2>/dev/null
    draft_run full
    echo ': >ran' >"$RUN/cmd"
    assert_errno ENOSPC ctl "$RUN/ctl/start" start
    assert_end failed failed 'No space left on device'
    refute test -e "$REMOTE/ran"
    rm "$REMOTE.guest/filler"
    assert_eq "$(run 'echo room')" room
}

fault_crash() {
    kill_daemon
    sleep "$1"
    mount_sbxfs
}

fault_unmount() {
    remount_sbxfs
}

fault_cut() {
    cut_link
    sleep "$1"
    mend_link
}

fault_stall() {
    stall_link
    sleep "$1"
    mend_link
}

fault_stall_and_cut() {
    stall_link
    sleep "$1"
    fault_cut 0.02
}

fault_stall_and_crash() {
    stall_link
    sleep "$1"
    kill_daemon
    mend_link
    mount_sbxfs
}

# It counts until the next but one has started, and keeps its own copy of what it prints.
start_witness() {
    draft_run "w$1"
    echo "echo >>starts$1; n=0
        until [ -e stop$1 ]; do
            seq \$((n + 1)) \$((n += 200)) | tee -a out$1; printf \"\$n,\" | tee -a err$1 >&2
            sleep 0.005
        done; touch out$1 err$1; exit $(($1 % 256))" >"$RUN/cmd"
    ctl "$RUN/ctl/start" start 2>/dev/null &
    : >"$REMOTE/stop$(($1 - 2))"
}

# A fault may have come before the start did; starting again is always safe.
is_started() {
    ctl "$SB/runs/w$1/ctl/start" start 2>/dev/null || [ "$(cat "$SB/runs/w$1/status")" != new ]
}

# Only a start that was never confirmed may have failed, and then nothing may have run.
check_witness() {
    RUN=$SB/runs/w$1
    if [ -e "doubted$1" ] && [ "$(cat "$RUN/wait")" = failed ]; then
        assert_end failed failed 'never reached the sandbox'
        refute test -e "$REMOTE/starts$1"
    else
        assert_whole "w$1" $(($1 % 256)) "$REMOTE/out$1" "$REMOTE/err$1"
        assert_eq "$(wc -l <"$REMOTE/starts$1")" 1 "the starts of w$1"
    fi
}

# FAULTS and SEED choose how many there are, and which.
test_random_faults() { # timeout: 3600
    faults=${FAULTS:-30} seed=${SEED:-1} witnesses=0
    echo "FAULTS=$faults SEED=$seed"
    create_linked a 2
    follow_output
    wait_until test -e "/proc/$!/fd/3"
    awk -v count="$faults" -v seed="$seed" 'BEGIN {
        srand(seed)
        kinds = split("crash crash crash cut cut stall stall_and_cut stall_and_crash unmount", kind)
        while (count--)
            printf "%s %.3f %.3f\n", kind[1 + int(rand() * kinds)], rand() ^ 2 / 8, rand() / 16
    }' >plan
    count=0
    while read -r kind before length; do
        starter=
        if [ $((count % 5)) = 0 ] && [ "$kind" != unmount ]; then
            start_witness $((witnesses += 1))
            starter=$!
        fi
        count=$((count + 1))
        sleep "$before"
        "fault_$kind" "$length" </dev/null
        [ -n "$starter" ] || continue
        wait "$starter" || : >"doubted$witnesses"
        wait_until is_started $witnesses
    done <plan

    touch "$REMOTE/stop$((witnesses - 1))" "$REMOTE/stop$witnesses"
    for n in $(seq $witnesses); do
        check_witness "$n"
    done
    echo "$(find "$REMOTE" -name 'starts*' | wc -l) of $witnesses runs reached the sandbox"
    assert test -s "$SB/journal/output"
    assert_in_sequence "$MNT/journal/events"
    assert_followed
}
