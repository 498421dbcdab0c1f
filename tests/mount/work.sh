# sbxfs work
# shellcheck disable=SC2016
. "$SOURCE/tests/support/terminal.sh"

in_project() {
    need git
    mount_sbxfs
    export SBXFS_MOUNT="$MNT"
    git config --global user.name Tester
    git config --global user.email tester@example.org
    git init -q -b main app
    cd app || exit
    echo old >file
    git add file
    git commit -qm start
    printf '%s\n' screen client >.git/info/exclude
}

sandboxes() {
    ls "$MNT/local"
}

test_apply_brings_the_work_and_destroys() {
    in_project
    echo typed | sbxfs work --apply -- sh -c 'cat >file; git commit -qam inside; sleep 600 &' 2>../err >../out
    assert_file file typed
    assert_eq "$(sandboxes)" ''
    assert_contains "$(cat ../out)" ' inside'
    eval "$(sed -n 's/.*to get its commits: //p' ../err)"
    assert_contains "$(git log --all --format=%s)" inside
}

test_without_a_terminal_it_keeps() {
    in_project
    assert_status 3 sbxfs work -- sh -c 'echo new >file; exit 3' >../out 2>../err
    assert_file file old
    assert_contains "$(cat ../out)" file
    assert_contains "$(cat ../err)" "sbxfs apply local/$(sandboxes)"
    sbxfs apply "local/$(sandboxes)"
    assert_file file new
}

test_without_a_terminal_it_keeps_output_outside_the_workspace() {
    in_project
    sbxfs work -- sh -c 'echo report >~/report.md'
    assert_eq "$(sbxfs run "local/$(sandboxes)" -- sh -c 'cat ~/report.md')" report
}

# usage: assert_asks SCRIPT LINE. The script leaves the files as they were, and LINE names its work.
assert_asks() {
    open_terminal sbxfs work -- sh -ec "$1"
    wait_until screen_has 'What now\|restored'
    assert screen_has 'no changes to apply'
    assert screen_has "$2"
    type_line keep
    wait_until screen_has 'restored 0'
    assert_file "$MNT/local/$(sandboxes)/status" running
}

test_it_destroys_unasked_what_git_only_looked_at() {
    in_project
    open_terminal sbxfs work -- sh -ec 'touch file; git status; git --no-pager log'
    wait_until screen_has 'restored 0'
    assert_eq "$(sandboxes)" ''
}

test_it_asks_about_a_repository_in_a_plain_directory() {
    in_project
    git clone -q . ../multi/app
    cd ../multi
    assert_asks 'cd app; echo work >>file; git -c user.name=a -c user.email=a@b stash -q' \
        'objects in app/.git,'
}

test_it_asks_about_a_new_repository() {
    in_project
    assert_asks 'git init -q sub
        git -C sub -c user.name=a -c user.email=a@b commit -qm new --allow-empty' 'objects in sub/.git,'
}

test_it_asks_about_a_linked_worktree() {
    in_project
    assert_asks 'git worktree add -q --detach /tmp/wt; cd /tmp/wt; echo work >>file
        git commit -qam aside' 'commit .* aside'
}

test_it_asks_about_what_is_only_staged() {
    in_project
    assert_asks 'echo work >>file; git add file; git show HEAD:file >file' 'objects in .git,'
}

test_it_names_the_commits_of_a_submodule() {
    in_project
    git clone -q . ../library
    git -c protocol.file.allow=always submodule -q add "$SCRATCH/library" vendor/lib
    git commit -qm library
    sbxfs work --apply -- sh -ec 'cd vendor/lib; git checkout -qb fix
        git commit -qm below --allow-empty; git checkout -q main' >../out 2>../err
    assert_contains "$(cat ../out)" 'objects in vendor/lib/.git,'
    fetch=$(sed -n 's|.*to get the commits of vendor/lib, in that repository: ||p' ../err)
    cd vendor/lib
    eval "$fetch"
    assert_contains "$(git log --all --format=%s)" below
}

test_a_failure_or_a_conflict_loses_nothing() {
    in_project
    assert_status 3 sbxfs work --apply -- sh -c 'echo half >file; exit 3'
    assert_file file old
    assert_file "$MNT/local/$(sandboxes)/workspace/file" half
    sbxfs rm "local/$(sandboxes)"

    spawn sbxfs work --apply -- sh -c 'echo theirs >file; echo up; until [ -e go ]; do sleep 0.02; done' >../out
    wait_for_text ../out up
    echo mine >file
    : >"$MNT/local/$(sandboxes)/workspace/go"
    assert_status 125 wait $!
    assert_file file mine
    assert_file "$MNT/local/$(sandboxes)/workspace/file" theirs
    assert_fails memory sbxfs work -o memroy=1G true
}

test_files_that_new_rules_hide_are_kept() {
    in_project
    sbxfs work --apply -- sh -c 'mkdir -p new/deep; echo x >new/deep/file; echo x >screen' 2>../err
    assert_eq "$(grep '^  ' ../err)" '  screen'
    assert_eq "$(sandboxes)" ''

    sbxfs work --apply -- sh -c 'echo x >notes.md; echo notes.md >>.git/info/exclude' 2>../err
    assert grep -qx '  notes.md' ../err
    assert_file "$MNT/local/$(sandboxes)/workspace/notes.md" x
    assert_lacks "$(sbxfs logs "local/$(sandboxes)")" for-each-ref
    sbxfs rm "local/$(sandboxes)"

    open_terminal sbxfs work -- sh -c 'mkdir docs; echo x >docs/a; echo docs >.gitignore'
    wait_until screen_has 'What now'
    assert screen_has '^  docs/'
    type_line apply
    wait_until screen_has 'restored 0'
    assert_file "$MNT/local/$(sandboxes)/workspace/docs/a" x
}

test_a_signal_keeps_the_work() {
    in_project
    spawn sbxfs work --apply -- sh -c 'trap "exit 0" TERM; echo half >file; echo up; sleep 600 & wait' >../out
    wait_for_text ../out up
    kill $!
    wait $!
    assert_file file old
    assert_file "$MNT/local/$(sandboxes)/workspace/file" half
}

test_it_asks_on_a_terminal() {
    in_project
    open_terminal sbxfs work -- sh -c 'echo new >file; echo more >other'
    wait_until screen_has 'What now'
    assert screen_has other
    type_line maybe
    wait_until screen_has 'choose among the hunks'
    type_line Apply
    wait_until screen_has 'restored 0'
    assert_file file new
    assert_eq "$(sandboxes)" ''
}

test_a_discard_names_the_history_and_ctrl_c_keeps() {
    in_project
    git branch earlier
    open_terminal sbxfs work -- sh -c 'git checkout -qb idea; echo a >file; git commit -qam clever
        echo b >file; git stash -q'
    wait_until screen_has 'What now'
    type_line discard
    wait_until screen_has 'Discard these'
    for part in 'commit .* clever' 'branch idea' 'stash WIP'; do assert screen_has "$part"; done
    refute screen_has 'earlier\|commit .* start'
    in_tmux send-keys C-c
    wait_until screen_has 'kept local/app-'
    assert_file "$MNT/local/$(sandboxes)/workspace/file" a
}

test_a_discard_applies_nothing() {
    in_project
    open_terminal sbxfs work
    wait_until screen_has '^(local/app-'
    type_line 'echo new >file; exit 5'
    wait_until screen_has 'What now'
    type_line d
    wait_until screen_has 'restored 5'
    assert screen_has 'changes are saved as'
    assert_file file old
    assert_eq "$(sandboxes)" ''
}

# The gateway refuses the name without resolving it, so nothing leaves the machine.
test_it_says_what_to_allow() {
    need curl
    in_project
    assert_fails 'add -o allow=packages.example.org' sbxfs work -- curl -fsS https://packages.example.org/
}

test_a_key_for_a_server_on_this_machine() {
    need curl python3
    in_project
    spawn python3 -uc 'import http.server as http
class Echo(http.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.headers["Key"]); self.send_response(204); self.end_headers()
server = http.HTTPServer(("127.0.0.1", 0), Echo)
print(server.server_port); server.serve_forever()' >../heard 2>/dev/null
    wait_until test -s ../heard
    port=$(cat ../heard)
    set -- -- sh -c "curl -fsS -H \"Key: \$KEY\" http://localhost:$port/"
    assert_fails 'export it' sbxfs work -o "secret.KEY=localhost:$port" "$@"
    assert_fails "known is 'secret.NAME'" sbxfs work -o "secrets.LLM_KEY=localhost:$port" "$@"
    export KEY=real-value
    assert_fails "add -o reach=$port" sbxfs work -o "secret.KEY=localhost:$port" "$@"
    assert_contains "$SAID" "write -o secret.KEY=http://localhost:$port"
    sbxfs work -o "secret.KEY=http://localhost:$port" -o "reach=$port" "$@" 2>../err
    assert_lacks "$(cat ../err)" ' -o '
    assert_eq "$(xargs <../heard)" "$port real-value"
}

test_it_brings_the_callers_tools() {
    in_project
    mkdir -p "$HOME/kit/bin"
    printf '#!/bin/sh\necho made >file\n' >"$HOME/kit/bin/mytool"
    chmod +x "$HOME/kit/bin/mytool"
    PATH=$HOME/kit/bin:.:$PATH sbxfs work --apply -- mytool
    assert_file file made
}

test_it_mounts_if_need_be() {
    need git
    mkdir app "$XDG_CONFIG_HOME" "$XDG_CONFIG_HOME/sbxfs"
    export SBXFS_MOUNT="$SCRATCH/made"
    defer sbxfs unmount "$SBXFS_MOUNT"
    (cd app && sbxfs work --apply -- sh -c 'echo new >file')
    assert_file app/file new
}
