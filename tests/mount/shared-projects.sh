# The local sandboxes of one large project share its files, when root has mounted.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/local.sh"
. "$SOURCE/tests/support/projects.sh"
. "$SOURCE/tests/support/trees.sh"

# Only a large project is shared.
make_large_checkout() {
    need_root
    make_checkout app
    mkdir app/many
    for _number in $(seq 1100); do echo "$_number" >"app/many/$_number"; done
    ln -s README app/link
    commit_all app many
}

create_app() {
    _name=$1
    shift
    create "local/$_name" "project=$SCRATCH/app" "$@"
}

# Prints the name of the base layer under the workspace of the sandbox with that name.
layer_of() {
    readlink "$STATE/local/local/$1/bases/workspace"
}

assert_same_layer() {
    assert test -n "$(layer_of "$1")"
    assert_eq "$(layer_of "$2")" "$(layer_of "$1")" "the layers of $1 and $2"
}

assert_is_plain() {
    refute test "$(run 'stat -fc %T .')" = overlayfs
}

assert_nothing_is_left() {
    wait_until is_state_without '*.pack'
    assert_eq "$(ls -A "$STATE/local/local/.bases")" ''
}

is_state_without() {
    [ -z "$(find "$STATE" -name "$1" 2>&1)" ]
}

# All that a sandbox's programs can tell of its project, but for when its repository was built.
describe_inside() {
    run 'find . -mindepth 1 -name .git -prune -o -printf "%p %y %m %T@ %l %u\n" | sort
        find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cat | cksum
        stat -c %a .
        for git in $(find . -name .git | sort); do (
            cd "$git/.."
            git status --short --branch; git ls-files --stage -v; git for-each-ref
            cat .git/config .git/info/exclude .git/HEAD
        ) done'
    jq -c '.project | del(.saved_at, .bytes)' "$SB/info"
}

# usage: assert_like_whole_copy [OPTION...]. A profile that nests containers never shares.
assert_like_whole_copy() {
    _shared=$SB
    describe_inside >shared
    create_app whole profile=development "$@"
    assert_is_plain
    describe_inside >whole
    ctl "$SB/ctl/destroy" force
    SB=$_shared
    diff whole shared >&2 || fail "$SB is not like a whole copy"
}

test_a_second_create_shares_the_files_of_the_first() {
    make_large_checkout
    echo edit >>app/README
    put app/untracked
    create_app a
    assert_like_whole_copy
    create_app b
    assert_same_layer a b
    assert test "$(find "$(box)" | wc -l)" -lt 60
    assert_eq "$(find "$STATE/local" -name '*.pack' | wc -l)" 1
    assert_file "$SB/changes/base" ''
    # The base's stamps hold, so finding no change has not had to read any file.
    refute test -e "$(box)/files/changes/checkpoints/.objects/verified"
    assert_eq "$(ls "$SB/checkpoints") $(cat "$SB/checkpoints/base/many/7")" 'base 7'
    assert_like_whole_copy
}

test_no_sandbox_sees_what_another_did_or_was_given() {
    make_large_checkout
    create_app a env.TOKEN=hunter3
    run 'echo a >>many/1; rm many/2; echo "$TOKEN" >token; echo x >~/x; git commit -qam mine'
    assert_file "$SB/workspace/token" hunter3
    ctl "$SB/ctl/checkpoint" mine
    create_app b
    assert_same_layer a b
    assert_like_whole_copy
    assert_eq "$(ls "$SB/checkpoints") $(run 'echo "${TOKEN-none}"; ls ~')" 'base none'
    refute grep -rq 'hunter[23]' "$(box)" "$STATE/local/local/.bases"
    run 'echo b >>many/3; rm -r /.sbxfs/guest/*checkpoints/.objects'
    assert_eq "$(cat "$MNT/local/a/workspace/many/3" "$MNT/local/a/checkpoints/base/many/2" | xargs)" '3 2'
}

test_a_change_on_the_host_is_never_missed() { # timeout: 240
    make_large_checkout
    make_checkout library
    git -C app submodule -q add ../library library
    create_app last0
    number=0
    while read -r change; do
        (cd app && sh -ec "$change")
        create_app "last$((number += 1))"
        assert test -n "$(layer_of "last$number")"
        assert_like_whole_copy
        ctl "$MNT/local/last$((number - 1))/ctl/destroy" force
    done <<'END'
cp -p many/1 ../old; echo 9 >many/1; touch -r ../old many/1
git add many/1
echo new >new
echo new >>.git/info/exclude
rm README
chmod 700 src
git tag v1
git checkout -qb other
git config --global user.name Other
git -C library commit -q --allow-empty -m inside
git config filter.x.clean cat; echo 'many/5 filter=x' >.git/info/attributes
touch .gitattributes; git add .gitattributes
echo 'many/6 filter=x' >.git/info/attributes
END
}

test_what_decides_nothing_does_not_prevent_sharing() {
    make_large_checkout
    create_app a
    put app/build/more
    put app/.env KEY=other
    git -C app status >/dev/null
    git -C app gc -q
    mkdir data
    ln -s app alias
    create local/b "project=$SCRATCH/alias" workspace=/src "volume=$SCRATCH/data:/data" \
        exclude=absent allow=example.org
    assert_same_layer a b
    assert_eq "$(run 'pwd; cat many/7; git status --short' | xargs)" '/src 7'
    assert_eq "$(jq -c .project.exclude "$SB/info")" '["absent"]'
}

test_each_has_its_own_options() {
    make_large_checkout
    spawn tcp serve 0 echo reached >port
    wait_until test -s port
    for name in a b; do
        create_app $name "env.NAME=$name" "reach=7007:127.0.0.1:$(cat port)" pids=77
        assert_eq "$(run 'bash -c "cat </dev/tcp/127.0.0.1/7007"; echo "$NAME"' | xargs)" "reached $name"
        assert_eq "$(jq .limits.pids "$SB/info")" 77
    done
    assert_same_layer a b
    make_image root
    create_app c "image=$SCRATCH/root"
    assert_same_layer a c
    assert_eq "$(run 'cat /etc/issue many/7' | xargs)" 'original 7'
}

test_other_patterns_get_other_files() {
    make_large_checkout
    create_app a include=.env
    for option in exclude=absent exclude=README exclude=.git; do
        create_app b "$option"
        refute test -e "$SB/workspace/.env"
        assert_like_whole_copy "$option"
        ctl "$SB/ctl/destroy"
    done
}

test_a_directory_that_is_no_checkout_is_shared_by_its_size() {
    need_root
    mkdir app
    head -c 17M /dev/urandom >app/large
    wait_until is_settled app/large
    create_app a
    create_app b
    assert_same_layer a b
    assert cmp app/large "$SB/workspace/large"
}

is_settled() {
    [ "$(date +%s%3N)" -gt $(($(stat -c %.3Z "$1" | tr -d .) + 100)) ]
}

test_a_file_that_is_mapped_on_the_host_is_read_again() {
    need python3
    make_large_checkout
    mkfifo step
    spawn python3 -c '
import mmap, os
pages = mmap.mmap(os.open("app/README", os.O_RDWR), 3)
pages[:] = b"old"
open("ready", "w").close()
open("step").read()
pages[:] = b"new"'
    writer=$!
    wait_until test -e ready
    create_app a
    : >step
    wait "$writer"
    create_app b
    assert_eq "$(cat "$MNT"/local/[ab]/workspace/README | xargs)" 'old new'
}

test_what_cannot_be_shared_is_copied() {
    make_large_checkout
    create_app a
    mkdir data
    create local/empty
    ctl "$SB/ctl/snapshot" shot
    for option in workspace=below from=shot "volume=$SCRATCH/data:/workspace/data"; do
        create_app b "$option"
        assert_is_plain
        assert_eq "$(run 'cat many/* | wc -l')" 1100
        ctl "$SB/ctl/destroy"
    done
    long=$(printf %0200d/%0200d 1 2)
    put "app/$long/file"
    create_app long
    assert_is_plain
    run "mv $long short"
}

test_a_small_project_or_one_in_memory_is_copied() {
    mount_small_disk 32m "$SCRATCH/memory"
    make_large_checkout
    cp -a app memory/
    create local/memory "project=$SCRATCH/memory/app"
    assert_is_plain
    create_app small exclude=many
    assert_is_plain
}

test_creates_at_the_same_moment_share() {
    make_large_checkout
    mount_sbxfs
    creates=
    for name in a b c d e; do
        spawn ctl "$MNT/ctl/create" "local/$name" "project=$SCRATCH/app"
        creates="$creates $!"
    done
    for pid in $creates; do wait "$pid"; done
    for name in b c d e; do assert_same_layer a $name; done
    SB=$MNT/local/e
    assert_like_whole_copy
}

# usage: begin_creates NAME... The first is held in its copy, and the others wait for it.
begin_creates() {
    hold_history
    configure '[local]' "project=$SCRATCH/app"
    mount_sbxfs
    for _name; do mkdir "$MNT/local/$_name"; done
    wait_until not test -e hold
}

test_what_is_written_during_a_create_is_not_shared() {
    make_large_checkout
    begin_creates a b
    spawn sh -c "echo mine >'$MNT/local/a/workspace/early'"
    writer=$!
    wait_for_text "$MNT/stats" '"misses": 1'
    release_history
    assert wait "$writer"
    wait_for "$MNT/local/b/status" running
    assert_file "$MNT/local/a/workspace/early" mine
    refute test -e "$MNT/local/b/workspace/early"
    assert_same_layer a b
}

test_a_change_during_the_copy_is_not_missed() {
    make_large_checkout
    begin_creates a
    wait_until test -e "$STATE/records/local/a/project/manifest"
    echo changed >app/many/1
    release_history
    wait_for "$MNT/local/a/status" running
    create_app b
    assert_eq "$(cat "$MNT"/local/[ab]/workspace/many/1 | xargs)" '1 changed'
}

test_a_create_that_waits_can_be_destroyed_and_outlasts_the_first() {
    make_large_checkout
    begin_creates a b c
    assert_eq "$(json_field "$MNT/local/c/info" status)" creating
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" local/impatient create-timeout=100ms
    assert_error "$MNT" 'was not set up within create-timeout'
    ctl "$MNT/local/b/ctl/destroy"
    ctl "$MNT/local/a/ctl/destroy"
    SB=$MNT/local/c
    wait_for "$SB/status" running
    assert_eq "$(ls "$MNT/local") $(run 'cat many/* | wc -l')" 'c 1100'
}

test_an_unmount_ends_the_creates_that_wait() {
    make_large_checkout
    begin_creates a b c
    remount_sbxfs
    wait_until is_empty "$MNT/local"
    wait_until is_empty "$STATE/local/local"
}

is_empty() {
    [ -z "$(ls "$1")" ]
}

test_its_work_is_diffed_applied_restored_and_saved() {
    make_large_checkout
    create_app a
    create_app b
    assert_same_layer a b
    ctl "$MNT/local/a/ctl/destroy"
    work='echo more >>many/1; rm many/2; mv src lib; chmod +x README; git add -A; git commit -qm work'
    run "$work"
    assert_eq "$(patched_paths "$SB/diffs/base")" 'README lib/main.c many/1 many/2 src/main.c'
    ctl "$SB/ctl/restore" base
    assert_file "$SB/changes/base" ''
    assert_eq "$(run 'git status --short; git log -1 --format=%s; cat many/2' | xargs)" 'many 2'

    run "$work"
    cp -a app patched
    sbxfs apply "$SB" app >/dev/null
    assert_eq "$(xargs <app/many/1) $(ls app/lib)" '1 more main.c'
    ctl "$SB/ctl/destroy"
    apply_patch "$MNT/journal/local/b/diff" patched
    assert_same_to_git app patched
    git -C app fetch -q "$MNT/journal/local/b/commits" 'refs/*:refs/b/*'
    assert_eq "$(git -C app log -1 --format=%s refs/b/heads/main)" work
    assert_nothing_is_left
}

test_a_fork_has_its_changes_and_its_base() {
    make_large_checkout
    create_app a
    create_app b
    run 'echo more >>many/1'
    ctl "$SB/ctl/fork" c
    assert_same_layer a c
    for name in a b; do ctl "$MNT/local/$name/ctl/destroy"; done
    assert_eq "$(patched_paths "$MNT/local/c/diffs/base")" many/1
    create_app d
    assert_same_layer c d
    assert_like_whole_copy
    for name in c d; do ctl "$MNT/local/$name/ctl/destroy"; done
    assert_nothing_is_left
}

test_it_outlasts_a_remount_and_a_stop() {
    make_large_checkout
    create_app a
    run 'echo more >>many/1'
    ctl "$SB/ctl/stop"
    remount_sbxfs
    create_app b
    assert_same_layer a b
    assert_file "$SB/diffs/base" ''
    ctl "$MNT/local/a/ctl/start"
    assert_eq "$(patched_paths "$MNT/local/a/diffs/base")" many/1
}

test_a_layer_from_before_a_restart_of_the_machine_is_not_used() {
    make_large_checkout
    create_app a
    sed -i '1s/.*/another boot/' "$STATE/local/local/.bases/$(layer_of a)/template"
    create_app b
    assert test "$(layer_of a)" != "$(layer_of b)"
}

# usage: hold_lock DIR. It lasts until `release_lock`.
hold_lock() {
    mkfifo key
    spawn flock "$1" sh -c 'touch locked; read -r _ <key'
    wait_until test -e locked
}

release_lock() {
    echo >key
}

test_a_daemon_killed_in_a_later_create_leaves_the_first_whole() {
    make_large_checkout
    create_app a
    hold_lock "$STATE/local/.helper" # Each start needs it.
    spawn ctl "$MNT/ctl/create" local/b "project=$SCRATCH/app"
    wait_until test -e "$STATE/records/local/b/project/manifest"
    assert_same_layer a b
    kill_daemon
    release_lock
    mount_sbxfs
    wait_until not test -e "$MNT/local/b"
    assert_like_whole_copy
    ctl "$SB/ctl/destroy"
    assert_nothing_is_left
}

has_template() {
    [ -e "$STATE/local/local/.bases/$(layer_of "$1")/template" ]
}

test_a_daemon_killed_as_the_first_create_starts_again_leaves_nothing() {
    make_large_checkout
    begin_creates a b
    hold_lock "$STATE/local/.helper"
    release_history
    wait_until has_template a
    kill_daemon
    release_lock
    mount_sbxfs
    wait_until is_empty "$MNT/local"
    assert_nothing_is_left
}

test_what_asks_for_the_first_as_it_starts_again_waits() {
    make_large_checkout
    begin_creates a
    hold_lock "$STATE/local/.helper"
    release_history
    wait_until has_template a
    SB=$MNT/local/a
    spawn sh -c "echo mine >'$SB/workspace/early'"
    writer=$!
    release_lock
    wait "$writer"
    assert_eq "$(run 'cat early many/7' | xargs)" 'mine 7'
    create_app b
    assert_same_layer a b
    refute test -e "$SB/workspace/early"
}
