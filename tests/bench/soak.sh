# What the soak does. Each scene works in $SB and the current directory, checks its own results,
# and leaves nothing but ended runs. Names have $ROUND in them, so that none is ever used again.
# shellcheck shell=bash disable=SC2016
. "$SOURCE/tests/support/runs.sh"

scene_runs() {
    local count=$((RANDOM * 2 + 1)) status=$((RANDOM % 100)) id
    id=$(sbxfs ctl "$SB/ctl/run" "seq $count; echo $ROUND >&2; printf unended; exit $status")
    RUN=$SB/runs/$id
    cmp "$RUN/follow" <(seq $count && printf unended)
    assert_end exited $status
    assert_file "$RUN/journal/stderr" "$ROUND"
    assert_eq "$(seq 5000 | sbxfs run -i -e "WORD=$ROUND" "$SB" -- sh -c 'wc -l; echo $WORD')" \
        $'5000\n'"$ROUND"
    start_run yes output-limit=200K
    assert_end failed failed
    assert_eq "$(stat -c %s "$RUN/journal/stdout")" 204800
    draft_run "unstarted$ROUND"
}

scene_kills() {
    start_ready "$HOLD"' (setsid sleep 600 &); echo ready; sleep 600'
    ctl "$SB/ctl/kill" kill
    assert_end killed 137
    assert_gone
    start_ready 'trap "exit 7" TERM; echo ready; while :; do sleep 1; done'
    ctl "$RUN/ctl/kill" term
    assert_end killed 7
    start_run 'sleep 600' timeout=100ms
    assert_end timed-out 137
    rmdir "$SB/runs/unstarted$ROUND"
}

scene_shells() {
    run "cd /tmp; word=$ROUND" shell=dev
    assert_eq "$(run 'echo "$PWD $word"' shell=dev)" "/tmp $ROUND"
    assert_eq "$(run pwd inherit=dev)" /tmp
    assert_file "$SB/shells/dev/cwd" /tmp
    ctl "$SB/shells/dev/ctl/kill" kill
}

scene_terminal() {
    start_ready 'echo ready; read -r word; echo "$word $(stty size)"' tty=24x80
    ctl "$RUN/ctl/resize" 50 132
    echo "typed$ROUND" >"$RUN/stdin"
    assert_end exited 0
    assert_contains "$(cat "$RUN/journal/stdout")" "typed$ROUND 50 132"
}

digest='find . -type f -print0 | sort -z | xargs -0 md5sum'

scene_workspace() {
    local dir=$SB/workspace/tree$ROUND
    cp -r "$SCRATCH/tree" "$dir"
    head -c 2M /dev/urandom >"$dir/noise"
    mv "$dir/d0" "$dir/moved"
    flock "$dir/noise" true
    run "cd tree$ROUND; seq 999 >>noise; rm -r d1; mkdir new; date >new/file"
    assert_eq "$(cd "$dir" && eval "$digest")" "$(run "cd tree$ROUND; $digest")"
    refute test -e "$dir/absent$ROUND"
    cmp "$SB/rootfs/usr/bin/env" /usr/bin/env
    rm -r "$dir"
}

scene_checkpoints() {
    echo "$ROUND" >"$SB/workspace/kept"
    ctl "$SB/ctl/checkpoint" "c$ROUND"
    run 'echo changed >kept; touch added'
    assert_file "$SB/changes/c$ROUND" $'A added\nM kept'
    assert_file "$SB/checkpoints/c$ROUND/kept" "$ROUND"
    ctl "$SB/ctl/restore" "c$ROUND"
    assert_file "$SB/workspace/kept" "$ROUND"
    refute test -e "$SB/workspace/added"
    rmdir "$SB/checkpoints/c$ROUND"
}

scene_transfers() {
    sbxfs push "$SCRATCH/tree" "$SB:pushed$ROUND"
    sbxfs pull "$SB:pushed$ROUND" pulled
    diff -r "$SCRATCH/tree" pulled
    assert_fails absent sbxfs pull "$SB:absent" pulled
    run "rm -r pushed$ROUND"
    rm -r pulled
}

scene_forwards() {
    local port
    start_run './tcp serve 0 cat'
    wait_until test -s "$RUN/journal/stdout"
    port=$(sbxfs ctl "$SB/ctl/forward" "0:$(cat "$RUN/journal/stdout")")
    seq 50000 | tcp call "$port" | cmp - <(seq 50000)
    ctl "$RUN/ctl/kill" kill
    assert_eq "$(echo unheard | tcp call "$port" 2>/dev/null)" ''
    ctl "$SB/ctl/forward" close "$port"
}

scene_errors() {
    assert_errno EINVAL ctl "$SB/ctl/kill" softly
    assert_errno EINVAL ctl "$MNT/ctl/create" "local/bad$ROUND" colour=red
    assert_errno EEXIST ctl "$MNT/ctl/create" "${SB#"$MNT"/}"
    assert_errno ENOENT ctl "$SB/ctl/restore" "never$ROUND"
    assert_errno ENOENT cat "$SB/runs/never$ROUND/exit"
    assert_errno EPERM rmdir "$SB"
    assert_errno E2BIG dd if=/dev/zero of="$SB/ctl/set" bs=600K count=2
    draft_run "lost$ROUND" cwd=nowhere
    echo true >"$RUN/cmd"
    ctl "$RUN/ctl/start" start 2>/dev/null || :
    assert_end failed failed
}

scene_interrupts() {
    start_ready 'trap "" TERM; echo ready; exec sleep 600' stdin=pipe
    assert_status 124 timeout 0.2 cat "$RUN/wait"
    assert_status 124 timeout 0.2 cat "$RUN/follow" >/dev/null
    assert_status 124 timeout 0.2 dd if=/dev/zero of="$RUN/stdin" bs=64K status=none
    assert_status 124 timeout 0.2 sbxfs ctl "$RUN/ctl/kill" term 10m
    ctl "$RUN/ctl/kill" kill
    assert_end killed 137
}

# These two are for a sandbox behind the relay.

scene_cut() {
    start_run 'for n in $(seq 20); do seq $n 7 20000; sleep 0.02; done'
    cut_link
    (sleep 0.3 && mend_link) &
    seq 100000 >"$SB/workspace/across"
    wait $!
    assert_end exited 0
    cmp "$RUN/journal/stdout" <(for n in $(seq 20); do seq "$n" 7 20000; done)
    cmp "$REMOTE/across" <(seq 100000)
}

# Long enough for the session to be given up.
scene_outage() {
    start_ready 'echo ready; until [ -e go ]; do sleep 0.2; done; rm go; echo gone'
    stall_link
    assert_status 124 timeout 0.2 stat "$SB/rootfs/unseen$ROUND"
    refute stat "$SB/rootfs/unheard$ROUND" 2>/dev/null
    touch "$REMOTE/go"
    mend_link
    assert_end exited 0
    assert_file "$RUN/journal/stdout" $'ready\ngone'
}

# These make sandboxes of their own.

scene_life() {
    create "local/brief$ROUND" "env.WORD=$ROUND" "label.round=$ROUND"
    echo kept >"$SB/workspace/file"
    start_ready 'echo ready; sleep 600'
    ctl "$SB/ctl/pause" pause
    ctl "$SB/ctl/resume" resume
    ctl "$SB/ctl/stop" stop
    assert_end killed 143
    assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
    ctl "$SB/ctl/start" start
    assert_eq "$(run 'cat file; echo $WORD')" $'kept\n'"$ROUND"
    ctl "$SB/ctl/fork" "copy$ROUND"
    assert_file "$MNT/local/copy$ROUND/workspace/file" kept
    grep -r . "$SB" >/dev/null || :
    ctl "$MNT/ctl/destroy" "local/copy$ROUND" "label.round=$ROUND"
}

scene_other_ends() {
    assert_status 5 sbxfs run --rm "$MNT/local/same" -- sh -c 'exit 5'
    create "local/expiring$ROUND" ttl=1h
    ctl "$SB/ctl/set" ttl=+1ms
    wait_until not test -e "$SB"

    create "local/crashing$ROUND"
    start_ready 'echo ready; sleep 600'
    kill -9 "$(jq -e .provider.pid "$SB/info")"
    assert_end lost lost
    ctl "$SB/ctl/destroy" destroy

    create_linked "brief$ROUND"
    start_ready 'echo ready; sleep 600'
    ctl "$SB/ctl/destroy" destroy
    rm -r "$REMOTE"
    refute ctl "$MNT/ctl/create" "command/refused$ROUND" via=false 2>/dev/null
}
