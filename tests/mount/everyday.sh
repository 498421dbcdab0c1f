# The everyday subcommands: create, fork, rm, ls, runs, run -d, attach, logs, wait and kill.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/runs.sh"
. "$SOURCE/tests/support/terminal.sh"

AWAIT_GO='until [ -e go ]; do sleep 0.02; done'

mounted() {
    mount_sbxfs
    export SBXFS_MOUNT="$MNT"
}

test_create_fork_and_rm() {
    mounted
    assert_eq "$(sbxfs create local/a 'label.note=two words' label.job=1)" local/a
    invented=$(sbxfs create)
    assert test -d "$MNT/$invented/workspace"
    assert_eq "$(sbxfs create --json local ttl=1h | jq -r .options.ttl)" 1h
    assert_fails memory sbxfs create memroy=1G
    assert_fails "no provider 'lokal'" sbxfs create lokal
    assert_fails 'exists' sbxfs create local/a

    echo kept >"$MNT/local/a/workspace/file"
    assert_eq "$(sbxfs fork local/a/workspace b local/c label.try=1 | xargs)" 'local/b local/c'
    assert_file "$MNT/local/c/workspace/file" kept
    assert_fails 'is in local/ too' sbxfs fork local/a docker/d
    assert_eq "$(sbxfs ls --json -l job=1 -l try=1 | jq -r '.[].sandbox' | xargs)" 'local/b local/c'

    assert_fails 'is not a sandbox' sbxfs rm local/a/workspace/file
    assert_eq "$(sbxfs rm label.try=1 | xargs)" 'destroyed local/b destroyed local/c'
    assert_status 1 sbxfs rm local/absent local/a local/a >out 2>err
    assert_file out 'destroyed local/a'
    assert_contains "$(cat err)" 'there is no sandbox local/absent'
    assert_eq "$(sbxfs rm --force --json "$invented" | jq -r '.[0]')" "$invented"
    assert_status 2 sbxfs rm
}

test_create_fills_in_what_the_caller_knows() {
    need git
    mounted
    mkdir 'My App'
    echo text >'My App/file'
    made=$(KEY=value-of-4f1c9e sbxfs create 'project=My App' secret.KEY=llm.example.org)
    assert_contains "$made" local/my-app-
    assert_file "$MNT/$made/workspace/file" text
    assert_eq "$(jq -r .project.path "$MNT/$made/info")" "$SCRATCH/My App"
    assert test -n "$(sbxfs run "$made" printenv KEY)"
    refute grep -rqs -D skip value-of-4f1c9e "$STATE"
    assert_fails KEY sbxfs create secret.KEY=llm.example.org
    assert_fails 'project=absent' sbxfs create project=absent
}

test_detached_runs_and_their_results() {
    mounted
    for n in 0 3; do
        sbxfs create "local/s$n" label.job=j ttl=330m
        assert_eq "$(sbxfs run -d --name shard "local/s$n" sh -c "$AWAIT_GO; echo out; echo err >&2; exit $n")" \
            "local/s$n/runs/shard"
    done
    sbxfs create local/other
    sbxfs run local/other false || :
    assert_fails 'already' sbxfs run -d --name shard local/s0 true
    assert_fails 'cannot go with -d' sbxfs run -d --rm local/new true
    assert_eq "$(sbxfs runs local/s3 --json | jq -r '.[].status')" running

    spawn sbxfs logs -f local/s3/runs/shard >followed 2>followed-err
    follower=$!
    spawn sbxfs logs -f local/s3 >merged
    touch "$MNT/local/s0/workspace/go" "$MNT/local/s3/workspace/go"
    assert_status 3 sbxfs wait --label job=j >out
    assert_eq "$(xargs <out)" 'local/s0/runs/shard 0 local/s3/runs/shard 3'
    assert_eq "$(sbxfs wait --json local/s0 | jq -c 'map(.exit)')" '[0]'
    assert_status 125 sbxfs wait local/s0 local/absent
    assert_status 125 sbxfs wait --label job=none
    wait $follower
    assert_eq "$(cat followed followed-err | xargs)" 'out err'
    assert_eq "$(sbxfs ls | awk '$1 == "local/s3" { print $6, $7 }')" '3 5h'

    sbxfs rm label.job=j
    wait $!
    assert_contains "$(cat merged)" 'shard = exit 3'
    assert_eq "$(sbxfs runs --json -l job=j)" '[]'
    assert_eq "$(sbxfs runs --all --failed --label job=j | awk 'NR > 1 { print $1, $2, $3 }')" \
        'local/s3/runs/shard exited 3'
    assert_eq "$(sbxfs runs --all --json | jq length)" 3
    assert_fails '--all lists its runs' sbxfs runs local/s3
    assert_eq "$(sbxfs logs local/s3/runs/shard 2>&1 | xargs)" 'out err'
    assert_contains "$(sbxfs logs local/s0)" 'shard | out'
    assert_fails 'there is no sandbox' sbxfs logs local/never

    # The name is used again, and the earlier journal has no info, as one from 0.1.0.
    sbxfs create local/s3
    rm "$MNT/journal/local/s3~1/runs/shard/info"
    assert_eq "$(sbxfs runs local/s3 --all --json | jq -c 'map([.sandbox, .exit])')" '[["local/s3~1",3]]'
}

test_kill() {
    mounted
    create local/a
    start_ready 'trap "exit 9" USR1; echo ready; while :; do sleep 0.02; done'
    sbxfs kill -s USR1 "$RUN/ctl"
    assert_end exited 9
    start_run 'sleep 600'
    spared=$RUN
    start_ready 'echo ready; exec sleep 600'
    assert_fails 'there is no run' sbxfs kill local/a/runs/absent
    assert_fails 'there is no' sbxfs kill local/a/rusn/1
    sbxfs kill --grace 5s "$RUN"
    assert_file "$RUN/exit" 143
    assert_file "$spared/status" running
    (cd "$SB/workspace" && sbxfs kill .)
    assert_file "$spared/exit" 137
}

test_a_persistent_shell() {
    mounted
    create local/a
    sbxfs run --shell dev local/a cd /usr
    assert_eq "$(sbxfs run --shell dev local/a/workspace pwd)" /usr
}

test_attach() {
    mounted
    create local/a
    job=$(sbxfs run -di local/a sh -c 'echo first; cat; exit 4')
    spawn sbxfs attach "$job" >out </dev/null
    wait_for out first
    kill -HUP $!
    assert_status 129 wait $!
    assert_file "$MNT/$job/status" running
    assert_status 4 sh -c 'echo typed | sbxfs attach "$0"' "$job" >out
    assert_eq "$(xargs <out)" 'first typed'

    job=$(sbxfs run -dit local/a sh)
    open_terminal sbxfs attach "$job"
    type_line 'stty size'
    wait_until screen_has '30 90'
    in_tmux send-keys 'C-]'
    wait_until screen_has 'restored 0'
    assert_file "$MNT/$job/status" running
}

test_the_prompt_names_the_sandbox() {
    mounted
    create local/a
    open_terminal sbxfs shell local/a
    wait_until screen_has '^(local/a) '
    type_line 'PS1="mine> "'
    wait_until screen_has '^(local/a) mine>'
}
