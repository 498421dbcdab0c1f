# The files of a sandbox on this machine do not pass through its supervisor.
. "$SOURCE/tests/support/workspace.sh"

open_near() {
    check_guest
    REMOTE=$SCRATCH/remote
    mkdir "$REMOTE"
    create command/box via=sh "workspace=$REMOTE" "guest-dir=$REMOTE.guest"
    W=$SB/workspace
    ls "$W" >/dev/null
}

parent_of() {
    sed -n 's/^PPid:\t//p' "/proc/$1/status"
}

# usage: assert_served_without SUPERVISOR DIR; DIR is the workspace as the host has it
assert_served_without() {
    head -c 5M /dev/urandom >large
    kill -STOP "$1"
    assert cp large "$SB/workspace/copy"
    assert cmp large "$2/copy"
    cp large "$2/theirs"
    wait_until cmp -s large "$SB/workspace/theirs"
    kill -CONT "$1"
    assert_eq "$(run 'cksum <copy')" "$(cksum <large)"
}

test_a_command_on_this_machine_needs_no_supervisor_for_files() {
    open_near
    assert_served_without "$(parent_of "$(worker_pid)")" "$REMOTE"
}

test_a_local_sandbox_needs_no_supervisor_for_files() {
    create local/box
    remount_sbxfs # so that the files are asked for before there is a link
    ls "$SB/workspace" >/dev/null
    box=$STATE/local/local/box
    assert_served_without "$(sed -n '2s/ .*//p' "$box/supervisor")" "$box/files/workspace"
}

count_descriptors() {
    find "/proc/$1/fd" -mindepth 1 | wc -l
}

has_descriptors() {
    [ "$(count_descriptors "$1")" -le "$2" ]
}

test_each_new_worker_has_a_socket_and_leaves_none_behind() {
    open_near
    run true
    supervisor=$(parent_of "$(worker_pid)")
    ours=$(count_descriptors "$(daemon_pid)") theirs=$(count_descriptors "$supervisor")
    for round in 1 2 3 4 5 6 7 8; do
        kill_worker
        echo "$round" >>"$W/rounds"
    done
    assert_eq "$(xargs <"$REMOTE/rounds")" '1 2 3 4 5 6 7 8'
    wait_until has_descriptors "$(daemon_pid)" "$ours"
    wait_until has_descriptors "$supervisor" "$theirs"
    assert_served_without "$supervisor" "$REMOTE"
}

has_written() {
    [ "$(sed -n 's/^wchar: //p' "/proc/$1/io")" -ge "$2" ]
}

# Leaves $writer part of the way through copying `large` to f, since $worker is stopped.
queue_a_write() {
    open_near
    head -c 16M /dev/urandom >large
    mkfifo source
    dd of="$W/f" bs=1M iflag=fullblock conv=fsync status=none <source 2>said &
    writer=$!
    exec 3>source
    wait_until test "/proc/$writer/fd/1" -ef "$W/f"
    worker=$(worker_pid)
    kill -STOP "$worker"
    spawn cat large >&3 2>/dev/null
    exec 3>&-
    wait_until has_written "$writer" 2000000
}

test_a_queued_write_fails_when_the_worker_dies() {
    queue_a_write
    kill -9 "$worker"
    assert_status 1 wait "$writer"
    assert_contains "$(cat said)" 'Input/output error'
    assert_error "$SB" 'a change to f did not reach the sandbox'
}

test_a_queued_write_arrives_when_the_worker_goes_on() {
    queue_a_write
    kill -CONT "$worker"
    assert wait "$writer"
    assert cmp large "$REMOTE/f"
}

test_a_request_that_timed_out_is_not_carried_out_late() {
    mount_sbxfs -o timeout=2s
    open_near
    worker=$(worker_pid)
    kill -STOP "$worker"
    assert_errno ETIMEDOUT mkdir "$W/late"
    mkdir "$W/served"
    kill -CONT "$worker"
    wait_until not is_alive "$worker"
    assert_eq "$(ls "$REMOTE")" served
}

test_a_killed_daemon_leaves_no_lock_in_the_sandbox() {
    open_near
    exec 3>"$W/lock"
    flock 3
    refute flock -n "$REMOTE/lock" true
    kill_daemon
    wait_until flock -n "$REMOTE/lock" true
    exec 3>&-
    mount_sbxfs
}

test_files_come_back_after_the_supervisor_is_killed() {
    open_near
    worker=$(worker_pid)
    kill -9 "$(parent_of "$worker")"
    wait_until not is_alive "$worker"
    wait_until mkdir -p "$W/after"
    assert_served_without "$(parent_of "$(worker_pid)")" "$REMOTE"
}
