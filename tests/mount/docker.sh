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
