# Runs belong to the sandbox, and outlast the mount that started them.

start_counting() {
    start_run 'n=0
        until [ -e enough ]; do echo $((n += 1)); sleep 0.02; done
        rm enough; echo $n >counted; exit 17'
    wait_until test -s "$RUN/journal/stdout"
}

assert_caught_up() {
    count=$(run 'touch enough; until [ -s counted ]; do sleep 0.1; done; cat counted; rm counted')
    wait_until test -e "$RUN"
    assert_ended 17 exited
    seq "$count" | assert cmp - "$RUN/journal/stdout"
}

# Local and command sandboxes are in no provider's list, and a plug-in need not have one.
may_be_unlisted() {
    driver=$(awk -v name="$PROVIDER" '$1 == name { print $2 }' "$MNT/providers")
    [ "$driver" = local ] || [ "$driver" = command ] ||
        command -v "sbxfs-provider-$driver" >/dev/null
}

check_after_unmount() {
    start_counting
    sbxfs unmount "$MNT"
    mount_as first
    assert_caught_up
}

check_after_a_crash() {
    start_counting
    pid=$(json_field "$MNT/stats" pid)
    kill -9 "$pid"
    wait_until not grep -qs '^State:[^ZX]*$' "/proc/$pid/status"
    mount_as first
    assert_caught_up
    assert_eq "$(run 'echo usable')" usable
}

# With a state directory of its own, as on another machine.
check_from_another_mount() {
    start_counting
    first=$RUN MNT=$SCRATCH/second
    mount_as second
    trap 'sbxfs unmount "$MNT"' EXIT
    case $OPTIONS in
    *guest-dir=*) create main ;;
    *) is_listed main || ! may_be_unlisted || skip 'this provider lists only the sandboxes on record' ;;
    esac
    use main
    RUN=$SB/runs/${first##*/}
    assert_caught_up
    assert_file "$first/wait" 17
    assert cmp "$first/journal/stdout" "$RUN/journal/stdout"
}
