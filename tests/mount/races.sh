# Verbs at random, from several writers at once, on the same few sandboxes.

# Any of these may fail; none may hang, or harm the daemon.
meddle() {
    awk -v seed="$1" -v count="${MOVES:-60}" 'BEGIN {
        srand(seed)
        while (count--) print int(rand() * 22), int(rand() * 2)
    }' | while read -r move name; do
        box=$MNT/local/s$name
        case $move in
        0 | 1 | 2) ctl "$MNT/ctl/ensure" "local/s$name" ;;
        3) mkdir "$box" ;;
        4) ctl "$box/ctl/destroy" ;;
        5) ctl "$box/ctl/destroy" force ;;
        6) ctl "$box/ctl/stop" ;;
        7) ctl "$box/ctl/start" ;;
        8) ctl "$box/ctl/pause" && ctl "$box/ctl/resume" ;;
        9 | 10) ctl "$box/ctl/run" 'seq 20000; exec sleep 600' ;;
        11 | 12) ctl "$box/ctl/run" 'echo brief > file' && timeout 0.2 cat "$box/wait" ;;
        13) ctl "$box/ctl/kill" ;;
        14) ctl "$box/runs/last/ctl/kill" term 10ms ;;
        15) ctl "$MNT/ctl/prune" ;;
        16) mkdir "$box/runs/x" && ctl "$box/runs/x/cmd" true && ctl "$box/runs/x/ctl/start" ;;
        17) rmdir "$box/runs/x" ;;
        18) ctl "$box/workspace/note" text && cat "$box"/workspace/* ;;
        19) ctl "$box/ctl/checkpoint" c && cat "$box/changes/c" && rmdir "$box/checkpoints/c" ;;
        20) ctl "$box/ctl/forward" 0:80 && cat "$box/info" "$box/runs/last/info" ;;
        21) ctl "$MNT/ctl/ensure" "local/s$name" profile=development replace ;;
        esac || :
    done >/dev/null 2>&1
}

test_racing_verbs_leave_whole_journals() { # timeout: 180
    mount_sbxfs
    meddlers=
    for number in 1 2 3 4; do
        meddle "${SEED:-1}$number" &
        meddlers="$meddlers $!"
    done
    for meddler in $meddlers; do
        wait "$meddler"
    done
    ctl "$MNT/ctl/destroy" local/s0 local/s1
    assert_eq "$(ls "$MNT/local")" ''
    assert_eq "$(json_field "$MNT/stats" live_runs)" 0
    assert_eq "$(ls "$STATE/local/local")" ''
    python3 - "$MNT/journal/events" <<'END'
import json, sys
events = [json.loads(line) for line in open(sys.argv[1])]
assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
live = set()
for event in events:
    run = event["sandbox"], event.get("run")
    if event["type"] == "run.started":
        assert run not in live, event
        live.add(run)
    elif event["type"] == "run.ended":
        assert run in live or event["exit"] in ("failed", "lost"), event
        live.discard(run)
assert not live, live
assert any(event["type"] == "run.started" for event in events)
END
}
