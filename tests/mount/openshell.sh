# The openshell driver, against the stand-in.
. "$SOURCE/tests/standins/openshell/lib.sh"

# Made without sbxfs, and past the moment when it is not found.
make_elsewhere() {
    gateway sandbox create --name "$1" --detach -- sleep infinity >/dev/null
    rm -f "openshell/gw/${OPENSHELL_WORKSPACE:-default}/$1/unseen"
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

    assert_eq "$(ls -A "$SB/workspace/")" big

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

# The pause outlasts the second for which a listing is believed.
test_a_run_on_a_live_link_calls_no_gateway() {
    start_openshell 0.1
    create os/a
    sleep 1.1
    : >openshell/calls
    run true
    ctl "$SB/ctl/run" 'echo numbered'
    assert_file "$SB/wait" 0
    assert_file "$SB/runs/last/follow" numbered
    assert_eq "$(sbxfs run "$SB" echo named)" named
    assert_file openshell/calls ''
}

test_a_stop_that_empties_tmp_loses_nothing() {
    start_openshell 0.1
    for runtime in kubernetes vm; do
        echo $runtime >openshell/runtime
        create os/$runtime env.TOKEN=s3cret
        run 'echo first >file; touch /tmp/scrap'
        ctl "$SB/ctl/checkpoint" saved
        run 'echo second >file'
        ctl "$SB/ctl/stop" stop
        ctl "$SB/ctl/start" start
        assert_eq "$(run 'echo "$TOKEN"; ls /tmp')" s3cret
        assert_file "$SB/changes/saved" 'M file'

        unmount_sbxfs
        gateway sandbox stop $runtime
        gateway sandbox start $runtime
        mount_sbxfs
        ctl "$SB/ctl/restore" saved
        assert_eq "$(run 'echo "$TOKEN" $(cat file); git init -q && git status --short')" 's3cret first
?? file'
    done
}

test_an_emptied_guest_dir_is_refused_until_renewed() {
    start_openshell 0.0
    echo vm >openshell/runtime
    create os/a env.TOKEN=s3cret guest-dir=/tmp/helper
    ctl "$SB/ctl/checkpoint" saved
    ctl "$SB/ctl/stop" stop
    assert_errno EREMOTEIO ctl "$SB/ctl/start" start
    assert_error "$SB" 'env and checkpoints are lost'
    remount_sbxfs
    assert_fails 'env and checkpoints are lost' sbxfs run "$SB" touch ran
    refute test -e "$BOXES/a/sandbox/ran"

    ctl "$SB/ctl/renew" renew
    ctl "$MNT/ctl/ensure" os/a env.TOKEN=again
    assert_eq "$(run 'echo "$TOKEN"')" again
    assert_eq "$(ls "$SB/checkpoints")" ''
}

test_a_rate_limit_is_waited_out() {
    start_openshell 0.1
    fault create busy
    create os/a
    for call in get stop; do
        fault $call busy
        ctl "$SB/ctl/stop" stop
        assert_file "$BOXES/a/phase" Stopped
        ctl "$SB/ctl/start" start
    done
    fault delete busy
    ctl "$SB/ctl/destroy" destroy
    refute test -e "$BOXES/a"
    assert_eq "$(grep -c ' delete ' openshell/calls)" 3
    fault create quota
    : >openshell/calls
    assert_errno EDQUOT ctl "$MNT/ctl/create" os/b
    assert_eq "$(grep -c ' create ' openshell/calls)" 1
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
    assert_eq "$(ls -A "$BOXES/a/root/tmp")" ''
}

test_the_clean_up_of_a_create_spares_a_namesake_that_is_listed() {
    start_openshell 0.1
    make_elsewhere a
    fault all outage
    mount_sbxfs
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" os/a
    assert_file "$MNT/os/a/status" unconfirmed
    fault get 500
    wait_until sh -c 'ls "$0/os" >/dev/null; grep -q "^os.*ready" "$0/providers"' "$MNT"
    fault
    wait_until sh -c 'ls "$0" >/dev/null; grep -qsx running "$0/a/status"' "$MNT/os"
    refute grep ' delete ' openshell/calls
}

test_a_failed_mkdir_does_not_adopt_a_namesake() {
    start_openshell 0.1 auto-remove=yes
    mount_sbxfs
    fault create quota
    mkdir "$MNT/os/a"
    wait_for "$MNT/os/a/status" failed
    fault
    make_elsewhere a
    wait_until sh -c 'ls "$0" >/dev/null; grep -qsx running "$0/a/status"' "$MNT/os"
    unmount_sbxfs
    assert_file "$BOXES/a/phase" Ready
}

test_one_made_elsewhere_vanishes_under_a_verb() {
    start_openshell 0.1
    make_elsewhere a
    mount_sbxfs
    assert_file "$MNT/os/a/status" running
    fault list 500
    gateway wipe
    assert_errno ENODEV ctl "$MNT/os/a/ctl/stop" stop
    wait_until not test -e "$MNT/os/a"
}

test_a_change_of_endpoint_loses_nothing() {
    start_openshell 0.1
    mkdir openshell/other
    export OPENSHELL_GATEWAY_ENDPOINT=https://gw
    create os/a
    OPENSHELL_GATEWAY_ENDPOINT=https://other
    remount_sbxfs
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'set that back'
    OPENSHELL_GATEWAY_ENDPOINT=https://gw
    remount_sbxfs
    ctl "$SB/ctl/destroy" destroy
    refute test -e "$BOXES/a"
}

test_a_create_that_fails_late_leaves_no_orphan() {
    start_openshell 0.1
    mount_sbxfs
    fault create bad-image
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" os/a
    assert_error "$MNT" ImagePullBackOff
    fault create clash
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" os/c
    fault create never-ready
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" os/b create-timeout=1s
    wait_until not test -e "$BOXES/a"
    wait_until not test -e "$BOXES/b"
    wait_until not test -e "$BOXES/c"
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

# usage: select_for_the_system NAME URL
select_for_the_system() {
    mkdir -p "$OPENSHELL_SYSTEM_GATEWAY_DIR/gateways/$1"
    echo "$1" >"$OPENSHELL_SYSTEM_GATEWAY_DIR/active_gateway"
    echo "{\"gateway_endpoint\": \"$2\"}" >"$OPENSHELL_SYSTEM_GATEWAY_DIR/gateways/$1/metadata.json"
}

test_a_change_of_the_systems_gateway_loses_nothing() {
    start_openshell 0.1
    mkdir openshell/other
    sed -i '/^gateway = /d' "$CONFIG"
    select_for_the_system first https://gw
    create os/a
    select_for_the_system first https://other
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" https://gw

    select_for_the_system first https://gw
    select_for_the_system second https://other
    remount_sbxfs
    ctl "$SB/ctl/destroy" destroy
    refute test -e "$BOXES/a"
}

test_an_endpoint_needs_no_name() {
    start_openshell 0.1
    sed -i '/^gateway = /d' "$CONFIG"
    export OPENSHELL_GATEWAY_ENDPOINT=https://gw
    create os/a
    assert_eq "$(run 'echo linked')" linked
}

crash_with_work() {
    start_openshell "$1"
    create os/a
    run 'echo work >file'
    unmount_sbxfs
    gateway sandbox crash a
    mount_sbxfs
    wait_for "$SB/status" failed
}

test_ensure_starts_a_sandbox_in_error() {
    crash_with_work 0.1
    ctl "$MNT/ctl/ensure" os/a
    assert_eq "$(run 'cat file')" work
}

test_ensure_keeps_a_sandbox_in_error_that_cannot_start() {
    crash_with_work 0.0
    assert_fails 'must be Stopped to start' sbxfs ctl "$MNT/ctl/ensure" os/a
    assert_file "$BOXES/a/sandbox/file" work
}

test_a_sandbox_with_an_invalid_policy_can_be_destroyed() {
    start_openshell 0.0
    create os/a
    touch "$BOXES/a/bad-policy"
    ctl "$SB/ctl/destroy" destroy
    refute test -e "$BOXES/a"

    # The listing that takes the place of `get` still tells a namesake apart.
    create os/b
    gateway wipe
    make_elsewhere b
    touch "$BOXES/b/bad-policy"
    ctl "$SB/ctl/destroy" force
    assert_file "$BOXES/b/phase" Ready
}

test_an_old_command_is_refused_by_version() {
    start_openshell 0.0
    touch openshell/no-detach
    mount_sbxfs
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" os/a
    assert_error "$MNT" '0.0.111 or later'
}

test_the_helpers_directory_is_not_listed_in_the_workspace() {
    start_openshell 0.1
    echo kubernetes >openshell/runtime
    create os/a env.TOKEN=s3cret
    run 'echo work >file; test -d .sbxfs'
    cp -r "$SB/workspace" copy
    assert_eq "$(ls -A copy)" file
    find "$SB/workspace" -mindepth 1 -delete
    assert_eq "$(run 'echo "$TOKEN"; ls')" s3cret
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

# usage: meet_failure KIND ERRNO_OF_A_QUESTION ERRNO_OF_AN_ORDER [OPTION]
# Each call fails that way in turn, in a workspace of its own.
meet_failure() {
    export OPENSHELL_WORKSPACE="w$1"
    provider=$MNT/$OPENSHELL_WORKSPACE boxes=openshell/gw/$OPENSHELL_WORKSPACE
    SB=$provider/a
    make_elsewhere a
    wait_until sh -c 'ls "$0" | grep -qx a' "$provider"

    fault list "$1"
    wait_until sh -c 'ls "$0" >/dev/null; ! grep -q "^${0##*/}[[:space:]].*ready" "$0/../providers"' "$provider"
    assert test -d "$SB"
    fault
    wait_until sh -c 'ls "$0" >/dev/null; grep -qx running "$0/a/status"' "$provider"

    fault get "$1"
    fails_as "$2" ctl "$SB/ctl/stop" stop
    fails_as "$2" ctl "$SB/ctl/destroy" destroy
    fault stop "$1"
    fails_as "$3" ctl "$SB/ctl/stop" stop
    for call in ssh-config ssh-proxy; do
        fault $call "$1"
        refute ls "$SB/workspace/" 2>/dev/null
        assert_lacks "$(cat "$SB/status")" gone
    done
    fault
    wait_until ctl "$SB/ctl/stop" stop
    fault start "$1"
    fails_as "$3" ctl "$SB/ctl/start" start
    assert_file "$SB/status" stopped
    # A deletion that says it has begun is waited for, to the bound.
    fault delete "$1"
    fails_as "$3 ETIMEDOUT" ctl "$SB/ctl/destroy" destroy
    assert test -e "$SB/status"
    assert_file "$boxes/a/phase" Stopped

    # A gateway that will not say what it runs on may ignore limits.
    fault info "$1"
    fails_as 'EOPNOTSUPP EHOSTUNREACH' ctl "$MNT/ctl/create" "$OPENSHELL_WORKSPACE/b" cpus=1
    fault create "$1"
    fails_as "$3" ctl "$MNT/ctl/create" "$OPENSHELL_WORKSPACE/c" "${4-}"
    fault get "$1"
    fails_as "$2" ctl "$MNT/ctl/create" "$OPENSHELL_WORKSPACE/d" env.TOKEN=s3cret
    fault
    wait_until ctl "$MNT/ctl/destroy" "$OPENSHELL_WORKSPACE/a"
    wait_until sh -c '[ -z "$(ls "$0")" ]' "$boxes"
}

meets_every_failure() {
    start_openshell "$1"
    cat >kinds <<'END'
401 EACCES EACCES
403 EACCES EACCES
404 EREMOTEIO EREMOTEIO
409 EREMOTEIO EREMOTEIO
429 EDQUOT EDQUOT
500 EREMOTEIO EREMOTEIO
503 EHOSTUNREACH ETIMEDOUT
504 EHOSTUNREACH ETIMEDOUT
empty EREMOTEIO EREMOTEIO
cut EREMOTEIO EREMOTEIO
silence EHOSTUNREACH ETIMEDOUT create-timeout=1s
END
    while read -r kind _; do
        configure "[w$kind]" 'driver = openshell' 'gateway = gw' "gateway-workspace = w$kind"
        case $kind in 429 | silence) configure 'call-timeout = 1s' ;; esac
        [ "$kind" != silence ] || configure 'change-timeout = 1s'
    done <kinds
    mount_sbxfs -o timeout=2s,destroy-timeout=4s
    pids=
    while read -r kind question order option; do
        meet_failure "$kind" "$question" "$order" "$option" </dev/null &
        pids="$pids $!"
    done <kinds
    for pid in $pids; do
        wait "$pid"
    done
    refute grep -rqs s3cret "$STATE" "$LOG" openshell/calls
}

test_failures_on_the_old_generation() { # timeout: 180
    meets_every_failure 0.0
}

test_failures_on_the_new_generation() { # timeout: 180
    meets_every_failure 0.1
}

conforms() {
    start_openshell "$1"
    echo "$2" >openshell/runtime
    echo 'version: 1' >policy.yaml
    conform os "policy=$SCRATCH/policy.yaml"
}

test_conformance_on_the_old_generation() { # timeout: 300
    conforms 0.0 docker
}

test_conformance_on_the_new_generation() { # timeout: 300
    conforms 0.1 kubernetes
}
