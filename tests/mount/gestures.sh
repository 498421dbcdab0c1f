# Everyday commands that must not cost a sandbox, and keys that must stay with their provider.

age_is_over() {
    [ $(($(date +%s) - $(date +%s -d "$(json_field "$SB/info" created_at)"))) -gt "$1" ]
}

seconds_left() {
    echo $(($(date +%s -d "$(json_field "$SB/info" expires_at)") - $(date +%s)))
}

test_a_ttl_that_has_run_out_is_refused() {
    create local/a
    run 'echo work >file'
    wait_until age_is_over 1
    assert_errno EINVAL ctl "$SB/ctl/set" label.changed=yes ttl=1s
    assert_error "$SB" 'ttl=+1s'
    assert_errno EINVAL ctl "$SB/ctl/set" ttl=+0
    assert_errno EINVAL ctl "$MNT/ctl/ensure" local/a ttl=1s replace
    assert_lacks "$(cat "$SB/info")" changed
    assert_eq "$(run 'cat file')" work
}

test_a_ttl_can_count_from_now() {
    create local/a ttl=+1h
    assert test "$(seconds_left)" -gt 3500 -a "$(seconds_left)" -le 3601
    ctl "$SB/ctl/set" ttl=+2h
    remount_sbxfs
    assert test "$(seconds_left)" -gt 7100 -a "$(seconds_left)" -le 7201
    ctl "$MNT/ctl/ensure" local/a ttl=+3h
    assert test "$(seconds_left)" -gt 10700 -a "$(seconds_left)" -le 10801
}

test_a_mistyped_replacement_keeps_the_old_sandbox() {
    mkdir data
    create local/a "volume=$SCRATCH/data:/data:ro"
    run 'echo work >file'
    for mistake in "volume=$SCRATCH/dtaa:/data:ro" "image=$SCRATCH/no-such-image" from=nothing; do
        refute ctl "$MNT/ctl/ensure" local/a "$mistake" replace
        assert_eq "$(run 'cat file')" work "$mistake"
    done
    assert_eq "$(ls "$MNT/local") $(ls "$STATE/journal/local")" 'a a'

    ctl "$MNT/ctl/ensure" local/a "volume=$SCRATCH/data:/other:ro" replace
    assert_eq "$(run 'ls -A . /other | xargs')" '.: /other:'
    assert_eq "$(ls "$MNT/local")" a
}

# The trial of the replacement must leave alone what the old sandbox lives in.
test_a_replacement_can_take_the_same_directories() {
    set -- "guest-dir=$SCRATCH/guest" "workspace=$SCRATCH/work"
    create command/a via=sh "$@"
    start_run 'sleep 600'
    assert_errno EINVAL ctl "$MNT/ctl/ensure" command/a via=no-such-shell "$@" replace
    assert_error "$MNT" 'command/a was kept'
    assert_file "$RUN/status" running
    ctl "$MNT/ctl/ensure" command/a "via='env X=new sh'" "$@" replace
    assert_eq "$(run 'echo $X $PWD')" "new $SCRATCH/work"
}

test_advice_to_replace_says_what_it_erases() {
    create command/a via=sh "guest-dir=$SCRATCH/guest" "workspace=$SCRATCH/work"
    assert_errno EINVAL ctl "$SB/ctl/set" via=bash
    assert_error "$SB" 'erases its workspace'
    assert_errno EEXIST ctl "$MNT/ctl/ensure" command/a via=bash
    assert_error "$MNT" 'erases its workspace'
}

test_a_variable_is_not_set_in_a_stopped_sandbox() {
    create local/a env.A=old
    ctl "$SB/ctl/stop" stop
    assert_errno EHOSTDOWN ctl "$SB/ctl/set" env.A=new label.changed=yes
    assert_lacks "$(cat "$SB/info")" changed
    ctl "$SB/ctl/start" start
    assert_eq "$(run 'echo $A')" old
}

test_no_destroy_while_the_state_directory_is_elsewhere() {
    create local/a
    start_run 'sleep 600'
    mv "$STATE" "$STATE.moved"
    ctl "$SB/ctl/destroy" 2>said || :
    error=$(cat "$MNT/error")
    mv "$STATE.moved" "$STATE"
    assert_contains "$error" 'the state directory is no longer at'
    assert test -d "$SB"
}

# usage: plugin_with DESCRIPTION. The example, as the driver `own`, noting its environment.
plugin_with() {
    need jq
    mkdir bin
    PATH=$SCRATCH/bin:$SOURCE/providers/drivers/plugin:$PATH
    printf '%s\n' '#!/bin/sh' "[ \"\$1\" != describe ] || exec echo '$1'" \
        "env >$SCRATCH/\$1.env" 'exec sbxfs-provider-dir "$@"' >bin/sbxfs-provider-own
    chmod +x bin/sbxfs-provider-own
}

test_a_child_gets_no_credential_but_its_own() {
    plugin_with '{"protocol": 1, "credentials": ["OWN_TOKEN"], "settings": {"root": {}}}'
    configure '[own]' "root = $SCRATCH/root"
    export BL_API_KEY=k3y-1 BL_CLIENT_CREDENTIALS=k3y-2 BOXLITE_API_KEY=k3y-3 OWN_TOKEN=k3y-4 PLAIN=kept
    create command/a via=sh "guest-dir=$SCRATCH/guest" "workspace=$SCRATCH/work"
    assert_eq "$(run 'env | grep -e k3y -e PLAIN')" PLAIN=kept
    create own/a
    assert_eq "$(grep k3y create.env)" OWN_TOKEN=k3y-4
}

test_a_plugin_that_looks_elsewhere_destroys_nothing() {
    plugin_with '{"protocol": 1, "settings": {"root": {}, "colour": {}}}'
    configure '[own]' "root = $SCRATCH/here"
    create own/a
    printf '%s\n' '[own]' "root = $SCRATCH/there" >"$CONFIG"
    remount_sbxfs
    wait_for "$SB/status" unreachable
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy"
    assert_error "$SB" "it is at root=$SCRATCH/here"

    # A setting that leaves the sandbox within reach is no obstacle.
    printf '%s\n' '[own]' "root = $SCRATCH/here" 'colour = red' >"$CONFIG"
    remount_sbxfs
    wait_for "$SB/status" running
    ctl "$SB/ctl/destroy"
    assert_eq "$(ls here)" ''
}

test_a_path_spelt_another_way_replaces_nothing() {
    mkdir "$HOME/app" "$HOME/data"
    create local/a "project=$HOME/app" "volume=$HOME/data:$HOME/data:ro"
    run 'echo work >file'
    for same in "project=$HOME/app/" 'project=~/./app' "volume=$HOME/data:ro" "volume=$HOME/data/:$HOME/data:ro" workspace=/workspace/; do
        ctl "$MNT/ctl/ensure" local/a "$same" replace
        assert_eq "$(run 'cat file')" work "$same"
    done
    assert_errno EEXIST ctl "$MNT/ctl/ensure" local/a "volume=$HOME/data"
}

test_a_copy_of_the_state_directory_leaves_the_original_alone() {
    create command/a via=sh "guest-dir=$SCRATCH/guest" "workspace=$SCRATCH/work"
    start_run 'sleep 600'
    original=$STATE
    use_mount second
    mkdir -p "$STATE"
    cp -a "$original/." "$STATE"
    mount_sbxfs
    assert_errno EHOSTUNREACH ctl "$MNT/command/a/ctl/destroy" force
    assert_error "$MNT" 'of which this one is a copy'
    ctl "$MNT/command/a/ctl/forget" force
    assert_file "$RUN/status" running
    assert_eq "$(run 'echo here')" here
}
