# What the journal keeps of a project: diff, commits and info.
. "$SOURCE/tests/support/projects.sh"

# Makes the checkout `app` and a sandbox of it, and sets JOURNAL.
open_app() {
    make_checkout app
    create local/box "project=$SCRATCH/app" "$@"
    JOURNAL=$STATE/journal/local/box
}

open_linked() {
    create_linked box 0 "project=$SCRATCH/$1"
    JOURNAL=$STATE/journal/command/box
}

destroy() {
    ctl "$SB/ctl/destroy" "${1-destroy}"
    refute test -e "$SB"
}

# usage: fetch_saved REPOSITORY [BUNDLE]. Prints each ref's name and subject.
fetch_saved() {
    git -C "$1" fetch -q --no-recurse-submodules "$JOURNAL/${2-commits}" '+refs/*:refs/saved/*'
    git -C "$1" for-each-ref --format='%(refname:lstrip=2)=%(subject)' refs/saved |
        sed 's|^unnamed/[0-9a-f]*|unnamed|' | sort | paste -sd ,
}

test_destroy_keeps_edits_commits_and_stashes() {
    open_app
    run 'set -e
        git checkout -qb left && echo l >left && git add left && git commit -qm "on left"
        git checkout -q --detach main && git commit -qm detached --allow-empty
        git checkout -q main 2>/dev/null && git branch unmoved && git tag -am tagged v2
        echo a >>README && git stash push -qm older
        echo b >new && git stash push -qum newer
        echo 4 >>src/main.c && git commit -qam "on main"'
    echo last >"$SB/workspace/written"
    cp "$SB/diffs/base" expected
    destroy
    assert cmp expected "$JOURNAL/diff"
    assert_eq "$(patched_paths "$JOURNAL/diff")" 'src/main.c written'
    assert_eq "$(fetch_saved app)" 'heads/left=on left,heads/main=on main,stash=On main: newer,stashes/0=On main: newer,stashes/1=On main: older,tags/v2=tagged,unnamed=detached'
    git -C app pull -q --ff-only "$JOURNAL/commits"
    assert_eq "$(git -C app log -1 --format=%s)" 'on main'
    assert_contains "$(git -C app bundle verify "$JOURNAL/commits" 2>&1)" 'requires this ref'
    assert_eq "$(json_field "$JOURNAL/info" status) $(json_field "$JOURNAL/info" path)" \
        "gone $SCRATCH/app"
}

test_without_commits_there_is_no_bundle() {
    open_app
    run 'git checkout -q HEAD~ 2>/dev/null; git checkout -qb old; git checkout -q main'
    destroy
    assert_file "$JOURNAL/diff" ''
    refute test -e "$JOURNAL/commits"
}

test_is_saved_after_runs_and_outlasts_the_sandbox_going() {
    make_checkout app
    open_linked app
    run 'echo more >>README; git commit -qam inside'
    wait_for_text "$JOURNAL/diff" +more
    wait_until test -e "$JOURNAL/commits"
    run 'rm -rf .git; echo later >>README'
    wait_for_text "$JOURNAL/diff" +later
    destroy
    assert_eq "$(fetch_saved app)" heads/main=inside
}

test_is_saved_during_a_long_run() {
    open_app
    start_run 'echo more >>README; sleep 600'
    wait_for_text "$JOURNAL/diff" +more
    assert_file "$RUN/status" running
}

test_save_that_an_unmount_cut_off_is_made_later() {
    open_app
    run 'echo more >>README'
    remount_sbxfs
    ls "$SB/workspace" >/dev/null
    wait_for_text "$JOURNAL/diff" +more
}

test_is_saved_before_a_stop() {
    open_app
    echo more >>"$SB/workspace/README"
    ctl "$SB/ctl/stop" stop
    assert_contains "$(cat "$JOURNAL/diff")" +more
    ctl "$SB/ctl/start" start
    echo later >>"$SB/workspace/README"
    ctl "$SB/ctl/stop" stop
    remount_sbxfs
    destroy
    assert_contains "$(cat "$JOURNAL/diff")" +later
    assert_eq "$(grep -c '"status": *"running"' "$JOURNAL/events")" 2
}

test_paused_one_is_resumed_to_be_saved() {
    open_app
    echo more >>"$SB/workspace/README"
    ctl "$SB/ctl/pause" pause
    destroy
    assert_contains "$(cat "$JOURNAL/diff")" +more
}

test_one_that_stopped_unsaved_is_started_to_be_saved() {
    make_checkout app
    open_linked app
    truncate -s 600M "$REMOTE/huge"
    ctl "$SB/ctl/stop" stop
    assert_contains "$(cat "$JOURNAL/events")" project.unsaved
    rm "$REMOTE/huge"
    echo more >>"$REMOTE/README"
    destroy
    assert_contains "$(cat "$JOURNAL/diff")" +more
}

test_failure_refuses_a_plain_destroy_but_not_force() {
    open_app
    run 'echo more >>README; git commit -qam inside; truncate -s 600M huge'
    assert_fails 'File too large' ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" "nothing was deleted, since its work could not be saved"
    assert_file "$SB/status" running
    assert_contains "$(json_field "$SB/info" unsaved)" 'such as huge'
    destroy force
    assert_contains "$(grep project.unsaved "$JOURNAL/events")" 'such as huge'
    assert_contains "$(json_field "$JOURNAL/info" unsaved)" 'such as huge'
    assert_eq "$(fetch_saved app)" heads/main=inside
}

test_force_and_ttl_save_what_they_can() {
    open_app
    echo forced >>"$SB/workspace/README"
    destroy force
    create local/box "project=$SCRATCH/app"
    assert_contains "$(cat "$JOURNAL~1/diff")" +forced
    refute test -e "$JOURNAL/diff" -o -e "$JOURNAL/info"
    echo expired >>"$SB/workspace/README"
    ctl "$SB/ctl/set" ttl=+1s
    wait_until not test -e "$SB"
    assert_contains "$(cat "$JOURNAL/diff")" +expired
}

test_auto_remove_saves_it() {
    open_app auto-remove
    echo more >>"$SB/workspace/README"
    unmount_sbxfs
    assert_contains "$(cat "$JOURNAL/diff")" +more
    assert_eq "$(json_field "$JOURNAL/info" status)" gone
}

test_failed_one_is_not_destroyed_unsaved_but_a_gone_one_is() {
    need jq
    make_checkout app
    PATH=$SOURCE/providers/drivers/plugin:$PATH
    configure '[dir]' "root = $SCRATCH/boxes"
    for name in failed gone; do
        create "dir/$name" "project=$SCRATCH/app"
        run 'echo more >>README'
        ctl "$SB/ctl/stop" stop
    done
    unmount_sbxfs
    sed -i s/stopped/failed/ boxes/failed/report
    rm -r boxes/gone
    mount_sbxfs
    wait_for "$SB/status" gone
    assert_eq "$(json_field "$SB/journal/info" status)" gone
    destroy
    assert_contains "$(cat "$STATE/journal/dir/gone/diff")" +more

    SB=$MNT/dir/failed
    wait_for "$SB/status" failed
    assert_errno EHOSTDOWN ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'its journal has only the last save'
    destroy force
}

test_unreachable_one_is_not_destroyed_unsaved() {
    make_checkout app
    mount_sbxfs -o timeout=1s
    open_linked app
    echo more >>"$REMOTE/README"
    stall_link
    refute ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'could not be saved'
    mend_link
    wait_until ctl "$SB/ctl/destroy" destroy
    assert_contains "$(cat "$JOURNAL/diff")" +more
}

test_history_does_not_cross_the_link_again() {
    make_checkout app
    head -c 3000000 /dev/urandom >app/large
    commit_all app
    open_linked app
    git -C "$REMOTE" commit -qm inside --allow-empty
    destroy
    assert test "$(json_field "$MNT/stats" bytes_in)" -lt 100000
    assert test "$(stat -c %s "$JOURNAL/commits")" -lt 1000
}

test_bundle_stands_alone_if_the_host_lacks_the_history() {
    make_checkout app
    open_linked app
    git -C "$REMOTE" commit -qm inside --allow-empty
    git -C "$REMOTE" gc -q
    rm -rf app
    destroy
    git clone -q "$JOURNAL/commits" rescued
    assert_eq "$(git -C rescued log --format=%s | xargs)" 'inside second first'
}

test_commits_of_a_subdirectory_can_be_picked() {
    make_checkout app
    open_linked app/src
    echo 4 >>"$REMOTE/main.c"
    commit_all "$REMOTE" inside
    destroy
    git -C app fetch -q "$JOURNAL/commits"
    git -C app cherry-pick -Xsubtree=src FETCH_HEAD
    assert_eq "$(xargs <app/src/main.c)" '1 2 3 4'
}

test_commits_of_a_shallow_clone_and_its_submodule() {
    make_checkout library
    make_checkout origin
    git -C origin submodule -q add "$SCRATCH/library" vendor/library
    commit_all origin
    git clone -q --depth 1 --recurse-submodules "file://$SCRATCH/origin" app
    open_linked app
    git -C "$REMOTE/vendor/library" commit -qm below --allow-empty
    commit_all "$REMOTE" above
    destroy
    assert_eq "$(fetch_saved app)" heads/main=above
    git -C library fetch -q "$JOURNAL/commits.vendor%2Flibrary"
    assert_eq "$(git -C library log -1 --format=%s FETCH_HEAD)" below
}

test_repository_made_inside_a_plain_directory() {
    name_git_user
    put plain/file
    open_linked plain
    git init -q "$REMOTE"
    commit_all "$REMOTE" inside
    destroy
    git clone -q "$JOURNAL/commits" rescued
    assert_file rescued/file plain/file
}

# Prints the names of the journal's bundles on one line.
bundles() {
    find "$JOURNAL" -name 'commits*' -printf '%P\n' | LC_ALL=C sort | paste -sd ' '
}

# A repository that is made in the sandbox does not have the user's name.
AS_USER='git config --global user.name a; git config --global user.email a@b'

test_commits_of_linked_worktrees() {
    open_app
    run 'set -e
        git worktree add -q --detach /tmp/wt && cd /tmp/wt
        git commit -qm abandoned --allow-empty && git checkout -q --detach main 2>/dev/null
        git -c core.logAllRefUpdates=false worktree add -q --detach /tmp/unlogged
        git -c core.logAllRefUpdates=false -C /tmp/unlogged commit -qm current --allow-empty'
    destroy
    assert_eq "$(fetch_saved app)" unnamed=abandoned,unnamed=current
}

test_repositories_of_a_plain_directory() {
    make_checkout library
    make_checkout plain/app
    head -c 3000000 /dev/urandom >plain/app/large
    git -C plain/app submodule -q add "$SCRATCH/library" lib
    commit_all plain/app
    git -C plain/app gc -q
    make_checkout plain/untouched
    echo mine >>plain/untouched/README
    git -C plain/untouched stash -q
    open_linked plain
    (
        cd "$REMOTE/app"
        git checkout -qb fix && git commit -qm fixed --allow-empty && git checkout -q main
        echo more >>README && git stash push -qm aside
        git -C lib commit -qm below --allow-empty
    )
    destroy
    assert_eq "$(bundles)" 'commits.app commits.app%2Flib'
    assert_eq "$(fetch_saved plain/app commits.app)" \
        'heads/fix=fixed,stash=On main: aside,stashes/0=On main: aside'
    assert_eq "$(fetch_saved plain/app/lib commits.app%2Flib)" heads/main=below
    assert test "$(json_field "$MNT/stats" bytes_in)" -lt 200000
}

test_repositories_that_were_made_inside() {
    open_app
    long=$(printf '%0200d/%0200d' 0 0)
    run "set -e; $AS_USER"'
        new() { git init -q -b main $2 "$1"; git -C "$1" commit -qm new --allow-empty; }
        new "deep/a%
b"; new build/ignored; new wide --object-format=sha256; new '"$long"'
        git tag old HEAD~; git clone -q . untouched; git clone -q . clone
        git -C clone commit -qm cloned --allow-empty
        git -c protocol.file.allow=always submodule -q add "$PWD/untouched" added
        git -C added commit -qm added --allow-empty; git tag -d old'
    destroy
    assert_eq "$(bundles | sed 's/0\{192\}~[0-9a-f]\{16\}/LONG/')" \
        'commits.LONG commits.added commits.clone commits.deep%2Fa%25%0Ab commits.wide'
    git init -q empty
    assert_eq "$(fetch_saved empty commits.deep%2Fa%25%0Ab)" heads/main=new
    assert_fails prerequisite git -C empty fetch "$JOURNAL/commits.clone"
    assert_eq "$(fetch_saved app commits.clone)" heads/main=cloned
    assert_eq "$(fetch_saved app commits.added)" heads/main=added
    git init -q --object-format=sha256 wide
    assert_eq "$(fetch_saved wide commits.wide)" heads/main=new
}

test_a_damaged_repository_does_not_cost_the_others() {
    open_app
    run "$AS_USER"'
        for name in bad good; do git init -q -b main $name; git -C $name commit -qm $name --allow-empty; done
        rm -rf bad/.git/objects/??'
    refute ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'cannot save the commits of bad/.git'
    destroy force
    assert_eq "$(fetch_saved app commits.good)" heads/main=good
}

test_too_many_new_repositories_refuse_a_destroy() {
    open_app
    run 'for i in $(seq 257); do mkdir -p many/$i/.git; done'
    refute ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'over 256 repositories were made in the workspace'
    echo many >>"$SB/workspace/.gitignore"
    destroy
}

test_bundles_of_new_repositories_are_bounded() {
    open_app
    for i in $(seq 256); do : >"$JOURNAL/commits.earlier$i"; done
    run "$AS_USER; git init -q sub; git -C sub commit -qm new --allow-empty"
    refute ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'sub/.git: the journal would have over 256 bundles'
    rm "$JOURNAL/commits.earlier1"
    destroy
    assert test -s "$JOURNAL/commits.sub"
}

test_reftable_refuses_a_destroy_only_once_it_has_changed() {
    put plain/app/.git/HEAD 'ref: refs/heads/.invalid'
    put plain/app/.git/reftable/tables.list first
    open_linked plain
    put "$REMOTE/app/.git/reftable/tables.list" second
    refute ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'app/.git: its refs are in the reftable format'
    put "$REMOTE/app/.git/reftable/tables.list" first
    destroy
}

test_sandboxs_repository_configures_nothing() {
    check_guest
    make_checkout app
    git init -q private
    put private/secret hunter2
    commit_all private
    open_linked app
    git -C "$REMOTE" commit -qm inside --allow-empty
    cd "$REMOTE"
    put .git/config '[core]' "alternateRefsCommand = touch $SCRATCH/ran" 'not a setting'
    put .git/objects/info/alternates "$SCRATCH/private/.git/objects"
    put '.git/refs/heads/bad name' "$(cat .git/refs/heads/main)"
    put .git/refs/heads/main.lock junk
    git -C "$SCRATCH/private" rev-parse HEAD >.git/refs/heads/borrowed
    cd "$SCRATCH"
    refute ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'cannot save the commits of .git: git rev-list failed: fatal: bad object'
    rm "$REMOTE/.git/refs/heads/borrowed"
    destroy
    refute test -e ran
    assert_eq "$(fetch_saved app)" heads/main=inside
}

test_every_sandbox_leaves_its_last_info() {
    create local/box label.job=7
    refute test -e "$SB/journal/info"
    destroy
    JOURNAL=$STATE/journal/local/box
    assert_eq "$(json_field "$JOURNAL/info" status) $(json_field "$JOURNAL/info" job)" 'gone 7'
    refute test -e "$JOURNAL/diff"
    create local/box
    refute test -e "$SB/journal/info"
}
