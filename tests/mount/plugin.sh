# Plug-in drivers: the example, the protocol, and plug-ins that misbehave.

use_plugins() {
    need jq
    mkdir -p bin
    PATH=$SCRATCH/bin:$SOURCE/providers/drivers/plugin:$PATH
}

# usage: plugin NAME LINE... The lines run first; what they leave falls to the example.
plugin() {
    program=bin/sbxfs-provider-$1
    shift
    printf '%s\n' '#!/bin/sh' 'IFS= read -r request' "$@" \
        '[ "$1" != connect ] || { printf "%s\n" "$request"; exec cat; } | sbxfs-provider-dir "$@"' \
        'printf "%s\n" "$request" | sbxfs-provider-dir "$@"' >"$program"
    chmod +x "$program"
}

test_the_example() {
    use_plugins
    configure '[d]' 'driver = dir' "root = $SCRATCH/root"
    create d/a
    assert_eq "$(run pwd)" "$SCRATCH/root/a/workspace"
    assert_errno EOPNOTSUPP ctl "$SB/ctl/pause" pause
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" d/b memory=1G
    ctl "$SB/ctl/stop" stop
    assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
    ctl "$SB/ctl/start" start

    use_mount second
    mount_sbxfs
    wait_for "$MNT/d/a/status" running
    ctl "$MNT/d/a/ctl/destroy" destroy
    assert_eq "$(ls root)" ''
    wait_for "$SB/status" gone
}

test_requests_carry_what_was_declared() {
    use_plugins
    cat >description <<'END'
{"protocol": 1, "enforces": ["memory", "cpus"], "from-the-future": true,
 "capabilities": ["pause", "resume", "snapshot", "fork", "set", "teleport"],
 "settings": {"root": {}, "token": {"secret": true}},
 "options": {"zone": {"type": "choice", "choices": ["eu", "us"], "settable": true},
             "tag": {"repeats": true}, "fast": {"type": "flag"}, "key": {"secret": true}}}
END
    plugin full "printf '%s\n' \"\$request\" >$SCRATCH/\$1.json; echo \"\$*\" >>$SCRATCH/arguments" \
        'case $1 in' "describe) exec cat $SCRATCH/description ;;" \
        'create | fork) printf "%s\n" "$request" | sbxfs-provider-dir create "$2" | jq ". + {memo: {n: 7}, limits: {memory: 5}}"; exit ;;' \
        "pause) sed -i s/running/paused/ $SCRATCH/root/a/report; exec echo {} ;;" \
        "resume) sed -i s/paused/running/ $SCRATCH/root/a/report; exec echo {} ;;" \
        'snapshot | set) exec echo {} ;;' 'esac'
    configure '[p]' 'driver = full' 'token = t0p-s3cret' "root = $SCRATCH/root"
    create p/a memory=1K cpus=1.5 zone=EU tag=x tag=y fast key=k3y-s3cret env.HIDDEN=env-s3cret label.team=red
    assert_eq "$(jq -c '[.protocol, .provider, .settings.token, .sandbox.name]' create.json)" '[1,"p","t0p-s3cret","a"]'
    assert_eq "$(jq -c '.sandbox.options | [.memory, .cpus, .zone, .tag, .fast, .key, .["label.team"]]' create.json)" \
        '[1024,1.5,"eu",["x","y"],true,"k3y-s3cret","red"]'
    assert jq -e '.owner == .sandbox.options["label.sbxfs.owner"]' create.json
    assert_eq "$(jq .limits.memory "$SB/info")" 5
    assert_errno EINVAL ctl "$MNT/ctl/create" p/b zone=mars

    remount_sbxfs
    ctl "$SB/ctl/set" zone=us
    assert_eq "$(jq -c '[.changes, .sandbox.memo, .sandbox.options.key]' set.json)" '[{"zone":"us"},{"n":7},null]'
    ctl "$SB/ctl/snapshot" monday
    assert_eq "$(jq -r .snapshot snapshot.json)" monday
    ctl "$SB/ctl/fork" twin
    assert_eq "$(jq -c '[.source.name, .sandbox.name]' fork.json)" '["a","twin"]'
    ctl "$SB/ctl/pause" pause
    assert_file "$SB/status" paused
    ctl "$SB/ctl/resume" resume
    refute grep -r s3cret arguments "$STATE" "$LOG" "$SB/info"
    refute grep env-s3cret ./*.json
}

test_bad_answers_are_errors() {
    use_plugins
    plugin moody "[ \"\$1\" != describe ] || exec echo '{\"protocol\": 1, \"capabilities\": [\"stop\"], \"settings\": {\"token\": {\"secret\": true}}}'" \
        "[ \"\$1\" != stop ] || { . $SCRATCH/mood; exit; }"
    configure '[p]' 'driver = moody' 'token = t0p"s3cret'
    create p/a
    while IFS='|' read -r errno part mood; do
        printf '%s\n' "$mood" >mood
        assert_errno "$errno" ctl "$SB/ctl/stop" stop
        assert_error "$SB" "$part"
        assert_lacks "$(cat "$SB/error")" s3cret
        wait_for "$SB/status" running
    done <<'END'
EREMOTEIO|answered with nothing|:
EREMOTEIO|not one JSON object: hello|echo hello
EREMOTEIO|not one JSON object: []|echo []
EREMOTEIO|not one JSON object|echo '{"cut'
EREMOTEIO|printed more than|yes
EREMOTEIO|status 139|ulimit -c 0; kill -SEGV $$
EREMOTEIO|status 3: oops|echo {}; echo oops >&2; exit 3
EREMOTEIO|"token":"***"|printf '%s\n' "$request" >&2; exit 1
EREMOTEIO|odd|echo '{"error": "novel", "message": "odd"}'
EACCES|bad key ***|echo '{"error": "denied", "message": "bad key t0p\"s3cret"}'; exit 1
EDQUOT|full|echo '{"error": "quota", "message": "full"}'
EHOSTUNREACH|away|echo '{"error": "unreachable", "message": "away"}'
END
}

test_a_taken_name_is_left_alone() {
    use_plugins
    configure '[d]' 'driver = dir' "root = $SCRATCH/root"
    mkdir -p root/theirs
    mount_sbxfs
    assert_errno EEXIST ctl "$MNT/ctl/create" d/theirs
    remount_sbxfs
    assert test -d root/theirs
}

test_the_example_spares_a_namesake() {
    use_plugins
    configure '[d]' 'driver = dir' "root = $SCRATCH/root"
    create d/a
    unmount_sbxfs
    use_mount second
    mount_sbxfs
    ctl "$MNT/ctl/destroy" d/a
    create d/a
    old=$(jq -c '{settings: {root: "root"}, sandbox: {id}}' "$SCRATCH"/mounts/first/state/records/d/a/sandbox.json)
    assert_fails 'another sandbox' sh -c 'echo "$0" | sbxfs-provider-dir destroy a' "$old"
    run true
}

test_one_that_hangs_is_killed_and_slows_no_other() {
    use_plugins
    plugin slow "[ \"\$1\" != create ] || { sleep 300 & echo \$! >$SCRATCH/pid; wait; }"
    configure '[p]' 'driver = slow' '[d]' 'driver = dir'
    mount_sbxfs
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" p/a create-timeout=1s &
    waiter=$!
    create d/a
    run true
    wait $waiter
    wait_until not is_alive "$(cat pid)"
}

test_one_that_cannot_describe_itself_harms_no_other() {
    use_plugins
    plugin hangs 'exec sleep 300'
    plugin floods 'exec yes'
    plugin crashes 'echo broken >&2; exit 1'
    plugin future "exec echo '{\"protocol\": 2}'"
    plugin greedy "exec echo '{\"protocol\": 1, \"options\": {\"ttl\": {}}}'"
    plugin typo "exec echo '{\"protocol\": 1, \"options\": {\"a\": {\"type\": \"txet\"}}}'"
    for name in hangs floods crashes future greedy typo dir; do
        configure "[$name]" "driver = $name"
        [ $name = dir ] || configure 'its-own-key = 1'
    done
    create dir/a
    run true
    while read -r name part; do
        assert_contains "$(grep "^$name" "$MNT/providers")" "$part"
        refute ctl "$MNT/ctl/create" "$name/a"
        assert_error "$MNT" "$part"
    done <<'END'
hangs did not finish
floods printed more than
crashes broken
future "protocol" must be 1
greedy has that key already
typo txet
END
}

test_records_outlast_a_broken_plugin() {
    use_plugins
    plugin flaky "[ ! -e $SCRATCH/broken ] || exit 1" \
        "[ \"\$1\" != describe ] || exec echo '{\"protocol\": 1, \"options\": {\"zone\": {}}}'"
    configure '[p]' 'driver = flaky'
    create p/a zone=eu
    : >broken
    remount_sbxfs
    assert_file "$SB/status" unreachable
    refute ctl "$SB/ctl/destroy" force
    rm broken
    remount_sbxfs
    assert_eq "$(json_field "$SB/info" zone)" eu
}

test_conformance() { # timeout: 300
    use_plugins
    configure '[dir]' "root = $SCRATCH/root"
    conform dir
}
