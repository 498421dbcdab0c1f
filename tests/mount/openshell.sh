# The openshell driver, against the stand-in.
. "$SOURCE/tests/standins/openshell/lib.sh"

# Made without sbxfs, and past the moment when it is not found.
make_elsewhere() {
    gateway sandbox create --name "$1" --detach -- sleep infinity >/dev/null
    rm -f openshell/gw/*/"$1/unseen"
}

lives_a_whole_life() {
    start_openshell "$1"
    create os/a image=base cpus=1.5 memory=512M label.team=red provider=github env.TOKEN=s3cret
    assert_contains "$(grep ' create ' openshell/calls)" '--from=base --cpu=1500m --memory=536870912 --label=team=red --provider=github'
    assert_eq "$(run 'echo "$PWD $TOKEN"')" '/sandbox s3cret'
    refute grep s3cret openshell/calls
    head -c 9000000 /dev/urandom >big
    cp big "$SB/workspace/big"
    assert cmp big "$BOXES/a/sandbox/big"

    calls=$(grep -vc ' list ' openshell/calls)
    run true
    assert_eq "$(grep -vc ' list ' openshell/calls)" "$calls"

    ctl "$SB/ctl/stop" stop
    assert_file "$BOXES/a/phase" Stopped
    assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
    ctl "$SB/ctl/start" start
    assert_eq "$(run 'echo "$TOKEN"; ls')" 's3cret
big'
    assert_errno EOPNOTSUPP ctl "$SB/ctl/fork" b
    ctl "$SB/ctl/destroy" destroy
    refute test -e "$BOXES/a"
}

test_life_on_the_old_generation() {
    lives_a_whole_life 0.0
}

test_life_on_the_new_generation() {
    lives_a_whole_life 0.1
}

test_kills_under_the_filter() {
    start_openshell 0.1
    create os/a
    assert_fails 'not permitted' run 'kill -0 0'
    start_run '(setsid sleep 301 &); sleep 302 & echo ready; while :; do sleep 303 & sleep 0.05; done'
    wait_for "$RUN/journal/stdout" ready
    ctl "$RUN/ctl/kill" kill
    assert_file "$RUN/exit" 137
    assert_eq "$(run 'cat /proc/[0-9]*/cmdline | tr "\0" " " | grep -c "slee[p] 30" || :')" 0
}

test_lists_every_page_and_only_looks() {
    start_openshell 0.0
    for n in $(seq 100 304); do
        echo "$BOXES/s$n"
    done | xargs mkdir
    for box in "$BOXES"/*; do
        printf '%s\n\n' "id-${box##*/}" >"$box/record"
        echo Stopped >"$box/phase"
    done
    echo Unknown >"$BOXES/s304/phase"
    for generation in 0.0 0.1; do
        echo $generation >openshell/generation
        STATE=$SCRATCH/state-$generation
        mount_sbxfs
        assert_eq "$(find "$MNT/os" -maxdepth 1 -name 's*' | wc -l)" 205
        assert_file "$MNT/os/s303/status" stopped
        assert_lacks "$(cat "$MNT/os/s304/status")" gone
        assert_eq "$(json_field "$MNT/os/s100/info" created_at | cut -c -19)" 2026-01-02T03:04:05
        unmount_sbxfs
    done
    refute grep -Ev ' (list|get) ' openshell/calls
    rm -r "${BOXES:?}"/*
    STATE=$SCRATCH/state
}

test_refuses_what_it_cannot_do() {
    start_openshell 0.1
    mount_sbxfs
    while read -r errno part name option; do
        assert_errno "$errno" ctl "$MNT/ctl/create" "os/$name" "$option"
        assert_error "$MNT" "$part"
    done <<'END'
EINVAL hyphens Capital
EINVAL hyphens twenty-letters-long1
EINVAL hyphens a--b
EINVAL absolute a policy=policy.yaml
EINVAL characters a label.a=b/c
EREMOTEIO /no/policy a policy=/no/policy
EOPNOTSUPP pids b pids=10
EOPNOTSUPP network b network=none
EOPNOTSUPP profile b profile=maximum
END
    echo vm >openshell/runtime
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" os/b memory=1G
    assert_error "$MNT" "'vm'"
    fault info 403
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" os/b cpus=1
    assert_error "$MNT" trust-limits
    assert_eq "$(ls "$BOXES")" ''
}

test_a_namesake_is_never_touched() {
    start_openshell 0.1
    create os/a
    fault list 500
    gateway wipe
    make_elsewhere a
    ctl "$SB/ctl/destroy" force
    assert_errno EEXIST ctl "$MNT/ctl/create" os/a
    assert_file "$BOXES/a/phase" Ready
    assert_eq "$(ls -A "$BOXES/a/tmp")" ''
}

test_a_create_that_fails_late_leaves_no_orphan() {
    start_openshell 0.1
    mount_sbxfs
    fault create bad-image
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" os/a
    assert_error "$MNT" ImagePullBackOff
    fault create never-ready
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" os/b create-timeout=1s
    wait_until not test -e "$BOXES/a"
    wait_until not test -e "$BOXES/b"
}

test_a_stale_destroy_is_bounded_and_keeps_its_record() {
    start_openshell 0.0
    mount_sbxfs -o destroy-timeout=1s
    create os/a
    fault delete silence
    assert_errno ETIMEDOUT ctl "$SB/ctl/destroy" force
    remount_sbxfs -o destroy-timeout=1s
    wait_for "$SB/status" unconfirmed
    fault
    wait_until not test -e "$SB"
    refute test -e "$BOXES/a"
}

test_unreachable_is_not_gone() {
    start_openshell 0.1
    create os/a
    for kind in crash mute; do
        fault delete $kind
        assert_errno EREMOTEIO ctl "$SB/ctl/destroy" destroy
    done
    fault all down
    assert_errno EHOSTUNREACH ctl "$MNT/ctl/create" os/b
    refute test -e "$MNT/os/b"
    fault all outage
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" force
    assert_error "$SB" 'transport error'
    assert test -e "$SB/status"
    fault
    gateway wipe
    wait_until ctl "$MNT/ctl/destroy" os/a
    refute test -e "$SB"
}

test_a_change_of_gateway_loses_nothing() {
    start_openshell 0.1
    create os/a
    mkdir openshell/other
    sed -i 's/^gateway = gw/gateway = other/' "$CONFIG"
    remount_sbxfs
    assert_contains "$(ls "$MNT/os")" a
    run true
    ctl "$SB/ctl/destroy" destroy
    refute test -e "$BOXES/a"
}

# usage: fails_as 'ERRNO...' COMMAND...
fails_as() {
    expected=$1
    shift
    assert_fails '' "$@"
    for errno in $expected; do
        (FAILED=/dev/null && assert_errno "$errno" sh -c 'echo "$0"; false' "$SAID") 2>/dev/null && return
    done
    fail "$(cat "openshell/fault.$OPENSHELL_WORKSPACE"): $* said '$SAID', expected $expected"
}

# usage: meet_failure KIND 'ERRNO...'. Each call fails that way in turn, in a workspace of its own.
meet_failure() {
    export OPENSHELL_WORKSPACE="w$1"
    provider=$MNT/$OPENSHELL_WORKSPACE boxes=openshell/gw/$OPENSHELL_WORKSPACE
    SB=$provider/a
    gateway sandbox create --name a --detach -- sleep infinity >/dev/null
    rm "$boxes/a/unseen"
    wait_until sh -c 'ls "$0" | grep -qx a' "$provider"

    fault list "$1"
    wait_until sh -c 'ls "$0" >/dev/null; ! grep -q "^${0##*/}[[:space:]].*ready" "$0/../providers"' "$provider"
    assert test -d "$SB"
    fault
    wait_until sh -c 'ls "$0" >/dev/null; grep -qx running "$0/a/status"' "$provider"

    for call in get stop; do
        fault $call "$1"
        fails_as "$2" ctl "$SB/ctl/stop" stop
    done
    for call in get delete; do
        # A deletion that says it has begun is waited for, to the bound.
        fault $call "$1"
        fails_as "$2 ETIMEDOUT" ctl "$SB/ctl/destroy" destroy
        assert test -e "$SB/status"
        [ $call = delete ] || meet_failure_while_alive "$@"
    done
    assert_file "$boxes/a/phase" Ready

    fault create "$1"
    fails_as "$2" ctl "$MNT/ctl/create" "$OPENSHELL_WORKSPACE/b" "${3-}"
    fault get "$1"
    fails_as "$2" ctl "$MNT/ctl/create" "$OPENSHELL_WORKSPACE/c"
    fault
    wait_until ctl "$MNT/ctl/destroy" "$OPENSHELL_WORKSPACE/a"
    wait_until sh -c '[ -z "$(ls "$0")" ]' "$boxes"
}

meet_failure_while_alive() {
    for call in ssh-config ssh-proxy; do
        fault $call "$1"
        assert_fails '' ls "$SB/workspace/"
        assert_lacks "$(cat "$SB/status")" gone
    done
    fault
    wait_until ctl "$SB/ctl/stop" stop
    fault start "$1"
    fails_as "$2" ctl "$SB/ctl/start" start
    assert_file "$SB/status" stopped
    fault
    wait_until ctl "$SB/ctl/start" start
}

test_every_call_meets_every_failure() { # timeout: 180
    start_openshell 0.1
    cat >kinds <<'END'
401 EACCES
403 EACCES
404 EREMOTEIO
409 EREMOTEIO
429 EDQUOT
500 EREMOTEIO
504 EHOSTUNREACH
empty EREMOTEIO
cut EREMOTEIO
END
    while read -r kind _; do
        configure "[w$kind]" 'driver = openshell' 'gateway = gw' "gateway-workspace = w$kind"
    done <kinds
    configure '[wsilence]' 'driver = openshell' 'gateway = gw' 'gateway-workspace = wsilence' \
        'call-timeout = 1s' 'change-timeout = 1s'
    mount_sbxfs -o timeout=2s,destroy-timeout=4s
    pids=
    while read -r kind errno; do
        meet_failure "$kind" "$errno" </dev/null &
        pids="$pids $!"
    done <kinds
    meet_failure silence 'EHOSTUNREACH ETIMEDOUT' create-timeout=1s
    for pid in $pids; do
        wait "$pid"
    done
}

test_conformance() { # timeout: 300
    start_openshell 0.1
    echo 'version: 1' >policy.yaml
    conform os "policy=$SCRATCH/policy.yaml"
}
