# What the tests of runs share, beyond lib.sh.
#
#   create_checked NAME [K=V...]   like create_linked, with the helper under the sanitizers
#   draft_run ID [K=V...]          makes runs/ID with those options, and sets RUN
#   start_ready SCRIPT [K=V...]    start_run, then waits until it has printed "ready"
#   assert_end STATUS EXIT [WHY]   waits for $RUN to end like that, with WHY in its reason
#   assert_gone                    no process is left of a script that began with $HOLD
#   supervisor_pid                 prints it, for a linked sandbox
#   send_program NAME              copies one of tests/programs into the workspace
#   small_disk DIR SIZE            mounts one there
# shellcheck disable=SC2034

# Every descendant inherits the lock, so it is free only when all of them are gone.
HOLD='exec 8>lock; flock -s 8;'

create_checked() {
    check_guest
    _checked_name=$1
    shift
    create_linked "$_checked_name" 0 "$@"
}

draft_run() {
    RUN=$SB/runs/$1
    shift
    mkdir "$RUN"
    [ $# = 0 ] || printf '%s\n' "$@" >"$RUN/options"
}

start_ready() {
    start_run "$@"
    wait_for_text "$RUN/journal/stdout" ready
}

assert_end() {
    [ "$(cat "$RUN/wait")" = "$2" ] || fail "expected $2 of $(cat "$RUN/info")"
    assert_file "$RUN/exit" "$2"
    assert_file "$RUN/status" "$1"
    [ $# -lt 3 ] || assert_contains "$(json_field "$RUN/info" reason)" "$3"
}

is_gone() {
    if [ -n "${REMOTE-}" ]; then
        flock -n "$REMOTE/lock" true
    else
        (run "flock -n lock true")
    fi
}

assert_gone() {
    is_gone || fail 'a process is left'
}

supervisor_pid() {
    # shellcheck disable=SC2016
    run 'sed -n "s/^PPid:.//p" /proc/$PPID/status'
}

send_program() {
    start_run "cat >$1 && chmod +x $1" stdin=pipe
    cat "$BUILD/tests/$1" >"$RUN/stdin"
    ctl "$RUN/ctl/eof" ''
    assert_end exited 0
}

small_disk() {
    need_root
    mkdir -p "$1"
    mount -t tmpfs -o "size=$2,mode=700" small "$1"
    defer umount -l "$1"
}
