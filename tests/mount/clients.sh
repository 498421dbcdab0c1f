# What the MCP server and the Python package must both do. The whole job is a repository, one
# allowed host and a key, after which part of the work is applied.
. "$SOURCE/tests/support/network.sh"

begin() {
    need git python3
    start_internet
    mount_sbxfs
    export SBXFS_MOUNT="$MNT"
    git init -q app
    cp "$NET/authority.pem" app
    cat >app/agent <<'END'
curl -fsS -H "X-Key: $KEY" https://api.test/ >wanted &&
    curl -fsS --cacert authority.pem https://other.test/ >unwanted &&
    ! curl -fsS http://second.test/
END
    git -C app add .
}

assert_the_job_is_done() {
    assert_file app/wanted 'hello from 192.0.2.10'
    refute test -e app/unwanted
    assert_eq "$(jq -r '.headers["x-key"]' "$NET/requests" | xargs)" 'sk-real null'
}

has_answer() {
    jq -se 'any(.id == 2)' answers >/dev/null 2>&1
}

test_the_whole_job_through_mcp() {
    begin
    {
        echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}'
        echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"command":"sh agent"}}}'
        wait_until has_answer
    } | KEY=sk-real sbxfs mcp -o project=app -o allow=other.test -o secret.KEY=api.test >answers 2>said
    assert_eq "$(jq -s '.[1].result.isError' answers)" false
    assert_contains "$(cat said)" 'is kept, with its changes'
    sbxfs apply "$MNT"/local/mcp-* -- wanted
    assert_the_job_is_done
}

test_the_whole_job_through_python() {
    begin
    KEY=sk-real PYTHONPATH=$SOURCE/tools/python python3 -B - <<'END'
import sbxfs

with sbxfs.create(project="app", allow=["other.test"], secrets={"KEY": "api.test"}) as box:
    box.run(["sh", "agent"], check=True)
    assert b"+++ b/unwanted" in box.diff()
    box.apply(paths=["wanted"])
END
    assert_the_job_is_done
}

has_two_runs() {
    [ "$(grep -c '| up' "$SB/journal/output")" = 2 ]
}

test_a_dead_daemon_is_an_error_and_no_exit_status() {
    need python3
    create local/box
    export SBXFS_MOUNT="$MNT" PYTHONPATH="$SOURCE/tools/python"
    script='echo up; sleep 600'
    {
        echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}'
        echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"command":"'"$script"'"}}}'
        wait_until has_answer
    } | sbxfs mcp local/box >answers 2>/dev/null &
    server=$!
    python3 -B -c "import sbxfs; sbxfs.get('local/box').run('$script')" 2>raised &
    python=$!
    wait_until has_two_runs
    kill_daemon
    assert_status 1 wait $server
    assert_status 1 wait $python
    assert_contains "$(jq -s '.[1].result | select(.isError)' answers)" 'has gone'
    assert_contains "$(tail -n 1 raised)" 'has gone'
    mount_sbxfs
}
