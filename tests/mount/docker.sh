# The docker driver, against the real engine.
# shellcheck disable=SC2034
ENGINE=docker
. "$SOURCE/tests/engines/cases.sh"

test_conformance() { # timeout: 300
    case_conformance
}

test_options() { # timeout: 120
    case_options
}

test_copies() { # timeout: 120
    case_copies
}

test_copies_are_true() { # timeout: 120
    case_copies_are_true
}

test_workspace() { # timeout: 120
    case_workspace
}

test_set_and_ensure() { # timeout: 120
    case_set_and_ensure
}

test_own_process() { # timeout: 120
    case_own_process
}

test_the_helper_leaves_nothing_behind() { # timeout: 120
    case_the_helper_leaves_nothing_behind
}

test_settings_of_the_docker_command() { # timeout: 120
    case_settings_of_the_docker_command
}

test_command() { # timeout: 120
    case_command
}

test_made_elsewhere() { # timeout: 120
    case_made_elsewhere
}

test_helper_goes_anywhere() { # timeout: 120
    case_helper_goes_anywhere
}

test_pull() { # timeout: 120
    case_pull
}

test_logins_from_the_environment() { # timeout: 120
    case_logins_from_the_environment
}

test_stopped_while_unmounted() { # timeout: 120
    case_stopped_while_unmounted
}

test_engine_restart() { # timeout: 120
    case_engine_restart
}

test_tls_through_a_context() { # timeout: 120
    need python3 openssl
    start_engine
    meta=$HOME/.docker/contexts/meta/0123 tls=$HOME/.docker/contexts/tls/0123/docker
    spawn tls-front "$tls" "$SCRATCH/engine/sock" >port
    wait_until test -s port
    port=$(cat port)
    mkdir -p "$meta" stranger
    echo "{\"Name\": \"far\", \"Endpoints\": {\"docker\": {\"Host\": \"tcp://localhost:$port\"}}}" \
        >"$meta/meta.json"
    cp "$tls/cert.pem" "$tls/key.pem" stranger
    configure '[far]' 'driver = docker' 'context = far' "config-dir = $HOME/.docker" \
        '[misnamed]' 'driver = docker' "host = tcp://127.0.0.1:$port" "certificates = $tls" \
        '[untrusted]' 'driver = docker' "host = tcp://localhost:$port" \
        "certificates = $SCRATCH/stranger" \
        '[unknown]' 'driver = docker' 'context = near' "config-dir = $HOME/.docker"

    create far/secure "image=$IMAGE" network=none
    head -c 20M /dev/urandom >noise
    cp noise "$SB/workspace/"
    run 'cat noise' >echoed
    assert cmp noise echoed
    assert grep -q '^misnamed.*unreachable.*certificate' "$MNT/providers"
    assert grep -q '^untrusted.*unreachable.*certificate' "$MNT/providers"
    assert grep -q "^unknown.*unusable.*no Docker context 'near'" "$MNT/providers"

    export DOCKER_HOST="localhost:$port" DOCKER_TLS_VERIFY=1 DOCKER_CERT_PATH="$tls"
    configure '[schemeless]' 'driver = docker' 'context = default'
    remount_sbxfs
    assert_eq "$(ls "$MNT/schemeless")" secure
}

test_found_by_its_variable() {
    start_engine
    export DOCKER_HOST="unix://$SCRATCH/engine/sock"
    configure '[usual]' 'driver = docker'
    mount_sbxfs
    assert grep -q '^usual.*ready' "$MNT/providers"
    assert_errno EINVAL ctl "$MNT/ctl/create" usual/x
    assert_error "$MNT" 'two characters'
}

# usage: add_context CONFIG_DIR NAME SOCKET; it becomes the current one
add_context() {
    mkdir -p "$1/contexts/meta/$2"
    echo "{\"Name\": \"$2\", \"Endpoints\": {\"docker\": {\"Host\": \"unix://$3\"}}}" \
        >"$1/contexts/meta/$2/meta.json"
    echo "{\"currentContext\": \"$2\"}" >"$1/config.json"
}

# The daemon has a /run of its own here, in which the system's socket is this case's engine.
test_the_engine_that_was_meant() {
    start_engine
    unset DOCKER_HOST DOCKER_CONTEXT XDG_RUNTIME_DIR
    add_context settings far "$SCRATCH/far.sock"
    mkdir damaged
    echo '{"currentContext": "far' >damaged/config.json
    configure '[current]' 'driver = docker' '[default]' 'driver = docker' 'context = default' \
        '[relative]' 'driver = docker' 'config-dir = settings' \
        '[damaged]' 'driver = docker' "config-dir = $SCRATCH/damaged"
    DOCKER_CONFIG=settings unshare --mount sh -ec 'mount -t tmpfs tmpfs /run
        ln -s "$SCRATCH/engine/sock" /run/docker.sock
        sbxfs mount --config "$0" --state state private
        cat private/providers >providers
        sbxfs unmount private' "$CONFIG"
    assert grep -q '^current.*unreachable.*far.sock' providers
    assert grep -q '^default.*ready' providers
    assert grep -q '^relative.*unusable.*absolute path' providers
    assert grep -q '^damaged.*unusable.*which Docker context' providers
}

test_another_context_cannot_confirm_a_destroy() { # timeout: 120
    start_engine
    need python3
    echo '/containers/json 200 []
/containers/ 404 {"message": "no such container"}' >rules
    spawn engine-front other.sock "$SCRATCH/engine/sock" rules >/dev/null 2>logs/other
    wait_until test -S other.sock
    unset DOCKER_HOST DOCKER_CONTEXT
    add_context settings first "$SCRATCH/engine/sock"
    : >"$CONFIG"
    configure '[usual]' 'driver = docker' "config-dir = $SCRATCH/settings" "image = $IMAGE"
    create usual/kept network=none

    add_context settings other "$SCRATCH/other.sock"
    remount_sbxfs
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'set its context or socket back'
    assert_eq "$(inspect kept .State.Running)" true
    add_context settings first "$SCRATCH/engine/sock"
    remount_sbxfs
    ctl "$SB/ctl/destroy" destroy
    assert_nothing_left
}

test_crawlers_stay_outside() { # timeout: 120
    start_engine
    create box/ours network=none
    echo needle >"$SB/workspace/file"
    start_elsewhere rooted 'exec sleep 600'
    start_elsewhere theirs 'echo needle >file; exec sleep 600' '{"WorkingDir": "/tmp"}'
    find "$MNT" >found
    du -s "$BOX"/* >/dev/null
    assert_eq "$(grep -rlsx needle "$MNT")" "$BOX/ours/workspace/file"
    assert grep -qx "$BOX/theirs/runs/main/status" found
    for name in rooted theirs; do
        assert_lacks "$(api GET "/containers/$name/changes")" sbxfs
    done

    wait_for "$BOX/theirs/workspace/file" needle
    assert test -d "$BOX/rooted/workspace/proc"
    assert_eq "$(grep -rlsx needle "$MNT" | sort | xargs)" \
        "$BOX/ours/workspace/file $BOX/theirs/workspace/file"
}

test_hung_engine() { # timeout: 120
    start_engine
    mount_sbxfs -o timeout=2,destroy-timeout=2
    create box/stuck network=none
    engine signal STOP
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" box/late create-timeout=1
    assert_errno ETIMEDOUT ctl "$SB/ctl/destroy" force
    assert_file "$SB/status" unconfirmed
    engine signal CONT
    wait_until not test -e "$SB"
    assert_nothing_left
}

test_many_containers() { # timeout: 120
    start_engine
    for n in $(seq 20); do
        api POST "/containers/create?name=idle-$n" "{\"Image\": \"$IMAGE\", \"Cmd\": [\"true\"]}"
    done >/dev/null
    mount_sbxfs
    assert_eq "$(cat "$BOX"/idle-*/status | uniq -c | xargs)" '20 stopped'
    refute test -e "$BOX/idle-1/runs/main"
    ctl "$BOX/idle-1/ctl/start" start
    assert_file "$BOX/idle-1/runs/main/wait" 0
    assert_eq "$(json_field "$MNT/stats" connects)" 0
}

test_an_engine_that_fails_in_part() { # timeout: 120
    start_engine
    start_front
    for name in sound damaged; do
        api POST "/containers/create?name=$name" "{\"Image\": \"$IMAGE\", \"Cmd\": [\"true\"]}"
    done >/dev/null
    printf '%s\n' "/$(inspect damaged .Id)/json 500 {\"message\": \"no such layer\"}" \
        '/info 200 {"CgroupDriver": "none"}' >rules
    mount_sbxfs
    assert_eq "$(cd "$MNT/front" && grep '' ./*/status | xargs)" './damaged/status:stopped ./sound/status:stopped'
    assert_error "$MNT/front/damaged" 'no such layer'

    # So answers a rootless engine, which would take the limit and then drop it.
    assert_fails 'no cgroups, so it cannot enforce memory' \
        sbxfs ctl "$MNT/ctl/create" front/limited memory=64M
    assert_eq "$(api GET '/containers/json?all=1' | jq length)" 2
}

has_listed() {
    [ "$(grep -c '/containers/json' requests)" -ge "$1" ]
}

# The core declines this name. Pauses of 0.2, 0.4, 0.8 and 1.6 s come between the tries.
test_a_container_that_cannot_be_listed_is_not_polled() {
    start_engine
    start_front
    api POST "/containers/create?name=$(printf %0250d 1)" "{\"Image\": \"$IMAGE\", \"Cmd\": [\"true\"]}" >/dev/null
    began=$(date +%s%3N)
    mount_sbxfs
    wait_until has_listed 6
    assert test $(($(date +%s%3N) - began)) -ge 2500
    assert_error "$MNT/front" 'its name is too long'
}

test_a_fork_keeps_its_runtime() { # timeout: 120
    start_engine
    mount_sbxfs
    start_elsewhere theirs 'exec sleep 600' '{"HostConfig": {"Runtime": "io.containerd.runc.v2"}}'
    ctl "$SB/ctl/fork" copy
    assert_eq "$(inspect copy .HostConfig.Runtime)" io.containerd.runc.v2
}

test_an_overlay_never_takes_the_workspace() { # timeout: 120
    start_engine
    create box/ours runtime=overlaid network=none user=ada
    run 'echo kept >file'
    assert_contains "$(inspect ours '.Mounts[].Destination')" /workspace
    for verb in fork snapshot; do
        assert_errno EOPNOTSUPP ctl "$SB/ctl/$verb" copy
        assert_error "$SB" --overlay2=none
    done
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/destroy" destroy
    assert_nothing_left

    start_elsewhere theirs 'exec sleep 600' '{"HostConfig": {"Runtime": "overlaid"}}'
    start_run 'sleep 600'
    assert_errno EOPNOTSUPP ctl "$SB/ctl/stop" stop
    assert_error "$SB" 'would drop the workspace'
    assert_file "$SB/status" running

    create box/direct runtime=direct network=none
    run 'echo kept >file'
    ctl "$SB/ctl/fork" copy
    assert_file "$BOX/copy/workspace/file" kept
}

# Debian 12's gVisor is too old for the helper, and later ones are not.
test_gvisor_works_or_names_the_cause() { # timeout: 120
    need runsc
    start_engine
    mount_sbxfs
    if ctl "$MNT/ctl/create" box/isolated runtime=runsc network=none; then
        assert_contains "$(SB=$BOX/isolated run dmesg)" gVisor
    else
        assert_error "$MNT" 'lacks PR_SET_CHILD_SUBREAPER'
        assert_nothing_left
    fi
}

test_swap_is_checked() { # timeout: 120
    start_engine
    start_front
    mount_sbxfs
    api POST '/containers/create?name=model' "{\"Image\": \"$IMAGE\", \"Cmd\": [\"true\"]}" >rules
    id=$(jq -r .Id rules)
    printf '%s\n' "/containers/create 201 {\"Id\": \"$id\"}" "/$id/json 200 $(inspect model \
        '.Name = "/swaps" | .HostConfig += {Memory: 67108864, MemorySwap: -1} | tojson')" >rules
    spawn ctl "$MNT/ctl/create" front/swaps memory=64M
    wait_until grep -q ^DELETE requests
    : >rules
    refute wait $!
    assert_error "$MNT" 'cannot limit swap'
}

# The second reading, after its end, is of a log that has lost its start.
test_a_rotated_log_adds_nothing_false() { # timeout: 120
    start_engine
    start_front
    mount_sbxfs
    echo 'follow=0 200 another and much longer log' >rules
    BOX=$MNT/front start_elsewhere theirs 'printf "first\n"; exec sleep 600' '{"Tty": true}'
    SB=$MNT/front/theirs
    wait_for_text "$SB/runs/main/journal/stdout" first
    ctl "$SB/runs/main/ctl/kill" kill
    assert grep -q follow=0 requests
    assert_file "$SB/runs/main/journal/stdout" "$(printf 'first\r')"
}
