# project=, include= and exclude=. The host's git also works in `local` sandboxes.
. "$SOURCE/tests/support/projects.sh"
. "$SOURCE/tests/support/trees.sh"

# usage: open_project DIR [KEY=VALUE...]. Its workspace is $REMOTE.
open_project() {
    _dir=$1
    shift
    boxes=$((${boxes:-0} + 1))
    create_linked "box$boxes" 0 "'project=$SCRATCH/$_dir'" "$@"
}

# usage: assert_refused ERRNO SENTENCE KEY=VALUE...
assert_refused() {
    _errno=$1 _sentence=$2
    shift 2
    [ -e "$MNT/ctl" ] || mount_sbxfs
    assert_errno "$_errno" ctl "$MNT/ctl/create" local/refused "$@"
    assert_error "$MNT" "$_sentence"
    refute test -e "$MNT/local/refused"
    refute test -e "$STATE/records/local/refused"
}

copied() {
    (cd "$REMOTE" && find . -name .git -prune -o ! -type d -printf '%P\n' | LC_ALL=C sort | xargs)
}

inside() {
    git -C "$REMOTE" "$@"
}

assert_same_answer() {
    _dir=$1
    shift
    assert_eq "$(inside "$@")" "$(git -C "$_dir" "$@")"
}

# Neither a file nor an object has the text.
assert_nowhere_inside() {
    refute grep -r "$1" "$REMOTE"
    inside cat-file --batch-all-objects --batch >objects
    refute grep -a "$1" objects
}

test_dirty_checkout_arrives_as_it_is() {
    make_checkout app
    git -C app tag -am release v1
    git -C app branch other HEAD~
    put app/forced.o
    put app/staged
    git -C app add -f staged forced.o
    echo edited | tee -a app/staged >>app/README
    rm app/src/main.c
    put app/untracked/file
    ln -s /etc/passwd app/link
    describe_exactly app >before
    open_project app
    assert_described before describe_exactly app

    assert_eq "$(copied)" '.gitignore README forced.o link staged untracked/file'
    assert_eq "$(stat -c '%a %y' "$REMOTE/README")" "$(stat -c '%a %y' app/README)"
    assert_same_answer app status --porcelain --branch
    assert_same_answer app diff HEAD
    assert_same_answer app log --all --decorate --stat
    inside fsck --strict --no-dangling
    assert_eq "$(ls "$SB/checkpoints")" base
    assert_file "$SB/diffs/base" ''
    assert_eq "$(json_field "$SB/info" path)" "$SCRATCH/app"
    assert_eq "$(json_field "$SB/info" head)" "$(git -C app rev-parse HEAD)"
    assert_eq "$(json_field "$SB/info" files)" 6
}

test_git_works_in_a_local_sandbox() {
    make_checkout home/app
    create local/box 'project=~/app'
    run 'echo 4 >>src/main.c; mkdir build; echo x >build/out; git commit -qam third'
    assert_eq "$(run 'git log --format="%an %ae %s" -1; git status --porcelain')" \
        'Test User user@example.org third'
    assert_eq "$(patched_paths "$SB/diffs/base")" src/main.c
    assert_eq "$(xargs <home/app/src/main.c)" '1 2 3'
    remount_sbxfs
    git -C home/app apply "$SB/diffs/base"
    assert_eq "$(xargs <home/app/src/main.c)" '1 2 3 4'
    assert_errno EBUSY rmdir "$SB/checkpoints/base"
    ctl "$MNT/ctl/ensure" local/box 'project=~/app'
}

test_credentials_and_hooks_stay_behind() {
    make_checkout app
    cd app
    git add -f .env
    git commit -qm 'by mistake'
    git reset -q HEAD~
    git stash -q --all
    git stash apply -q
    git remote add origin https://user:hunter2@example.org/app.git?key=hunter2
    git remote add token https://hunter2@example.org/app.git
    git remote add keyed ssh://git:hunter2@example.org/app.git
    git remote add short git@example.org:app.git
    git remote add helper 'ext::sh -c hunter2'
    git config branch.main.remote https://x:hunter2@example.org/app.git
    git config http.extraHeader 'Authorization: hunter2'
    git config url.https://hunter2@example.org/.insteadOf https://example.org/
    git config --global credential.helper '!echo password=hunter2'
    git config user.name 'Quoted "Name" \ # here'
    put .git/hooks/pre-commit hunter2
    put ../monitor '#!/bin/sh' "touch $SCRATCH/ran"
    chmod +x ../monitor
    git config core.fsmonitor "$SCRATCH/monitor"
    cd "$SCRATCH"
    open_project app
    assert_nowhere_inside hunter2
    refute test -e ran
    assert_eq "$(inside config --get-regexp 'remote.*url' | cut -d ' ' -f 2 | xargs)" \
        'https://example.org/app.git https://example.org/app.git ssh://git@example.org/app.git git@example.org:app.git'
    assert_eq "$(inside config --local user.name)" 'Quoted "Name" \ # here'
}

test_users_own_ignore_rules_count() {
    make_checkout app
    put home/.config/git/ignore '*.swp'
    put app/.git/info/exclude notes
    put app/notes
    put app/a.swp
    open_project app
    assert_eq "$(copied)" '.gitignore README src/main.c'
    touch "$REMOTE/notes" "$REMOTE/b.swp" "$REMOTE/new"
    assert_eq "$(patched_paths "$SB/diffs/base")" new
}

test_include_and_exclude() {
    make_checkout app
    put app/docs/big
    put app/src/secret
    put app/build/cache/x
    put app/src/a.o
    commit_all app
    put app/docs/staged hunter3
    put app/src/secret hunter3
    git -C app add -A
    open_project app include=.env include=build/ exclude=cache exclude=./docs \
        "exclude=$SCRATCH/app/src/secret"
    assert_eq "$(copied)" '.env .gitignore README build/out src/main.c'
    assert_nowhere_inside hunter3
    assert_eq "$(inside status --porcelain)" ''
    assert_file "$SB/diffs/base" ''
    echo more | tee -a "$REMOTE/.env" >"$REMOTE/build/new"
    assert_eq "$(patched_paths "$SB/diffs/base")" .env
    inside commit -qam nothing --allow-empty
    assert_eq "$(inside diff HEAD~)" ''

    open_project app exclude=.git
    refute test -e "$REMOTE/.git"
    assert_eq "$(copied)" '.gitignore README docs/big docs/staged src/main.c src/secret'
}

test_build_output_in_a_later_checkpoint_is_ignored() {
    make_checkout app
    open_project app
    echo 1 | tee "$REMOTE/main.o" >"$REMOTE/new"
    ctl "$SB/ctl/checkpoint" built
    echo 2 | tee "$REMOTE/main.o" >"$REMOTE/new"
    assert_eq "$(patched_paths "$SB/diffs/built")" new
}

test_linked_worktree() {
    make_checkout app
    put app/staged hunter2
    git -C app add staged
    git -C app worktree add -q ../linked -b feature
    put linked/feature
    commit_all linked
    open_project linked
    assert test -d "$REMOTE/.git"
    assert_nowhere_inside hunter2
    assert_same_answer linked log --all --decorate
    assert_eq "$(inside status --porcelain --branch)" '## feature'

    git -C linked checkout -q --detach
    git -C linked commit -qm detached --allow-empty
    open_project linked
    assert_same_answer linked log --decorate

    rm -rf app
    assert_refused EIO "cannot read the checkout $SCRATCH/linked" "project=$SCRATCH/linked"
}

test_subdirectory_has_only_its_own_history() {
    make_checkout mono
    put mono/.gitignore .env '*.o' '/packages/*/dist/' '/README.tmp' 'packages/**/gen' '!keep.o'
    put mono/sibling hunter2
    put 'mono/packages/a p/one'
    commit_all mono one
    git -C mono checkout -qb side
    put 'mono/packages/a p/side'
    commit_all mono side
    git -C mono checkout -q main
    put 'mono/packages/a p/two'
    commit_all mono "$(printf 'two\n\nbody')"
    git -C mono merge -q side -m merged
    put mono/sibling hunter2 again
    commit_all mono 'hunter2 elsewhere'
    echo edited >>'mono/packages/a p/one'
    put 'mono/packages/a p/.env' hunter2
    describe_exactly mono >before
    open_project 'mono/packages/a p'
    assert_described before describe_exactly mono

    assert_eq "$(copied)" 'one side two'
    assert_nowhere_inside hunter2
    inside fsck --strict
    assert_eq "$(inside log --graph --format='%an %ad %B')" \
        "$(git -C mono log --graph --format='%an %ad %B' -- packages)"
    assert_eq "$(inside status --porcelain)" ' M one'
    assert_eq "$(json_field "$SB/info" subdirectory)" 'packages/a p/'
    cd "$REMOTE"
    for file in dist/x deep/dist/x a.o keep.o README.tmp gen deep/gen; do put "$file"; done
    assert_eq "$(patched_paths "$SB/diffs/base")" 'README.tmp deep/dist/x keep.o'
}

test_untracked_and_ignored_subdirectories() {
    make_checkout app
    put app/new/file
    put app/new/.env
    open_project app/new
    assert_eq "$(copied) $(inside status --porcelain)" 'file ?? file'
    open_project app/build
    assert_eq "$(ls -A "$REMOTE")" out
}

test_submodules_and_nested_checkouts() {
    make_checkout library
    make_checkout app
    git -C app submodule -q add ../library vendor/library
    git -C app submodule -q add ../library unused
    echo '*.txt' >>app/.gitignore
    commit_all app
    git -C app submodule -q deinit unused
    put app/vendor/library/.env hunter2
    echo edited >>app/vendor/library/README
    make_checkout app/nested
    chmod 700 app/vendor
    open_project app
    assert_nowhere_inside hunter2
    assert_same_answer app status --porcelain
    assert_same_answer app submodule status
    assert_same_answer app -C vendor/library status --porcelain
    assert_same_answer app -C nested log
    assert_eq "$(stat -c %a "$REMOTE/vendor")" 700
    assert test -d "$REMOTE/unused"
    touch "$REMOTE/a.txt" "$REMOTE/vendor/library/a.txt" "$REMOTE/vendor/library/a.o"
    assert_eq "$(patched_paths "$SB/diffs/base")" vendor/library/a.txt

    open_project app exclude=vendor
    refute test -e "$REMOTE/vendor"
    assert_eq "$(inside status --porcelain)" '?? nested/'
}

test_shallow_partial_sparse_and_borrowing_clones() {
    make_checkout app
    put app/README changed
    commit_all app
    git -C app config uploadpack.allowFilter true
    git clone -q --depth 1 "file://$SCRATCH/app" shallow
    git clone -q --filter=blob:none "file://$SCRATCH/app" partial
    git clone -q --sparse app sparse
    git clone -q --shared app borrowing
    for clone in shallow partial sparse borrowing; do
        describe_exactly $clone >before
        open_project $clone
        assert_described before describe_exactly $clone
        assert_same_answer $clone log --all --decorate
        assert_eq "$(inside status --porcelain --branch)" '## main...origin/main'
        refute test -e "$REMOTE/.git/objects/info/alternates"
        inside fsck --no-dangling
    done
    open_project shallow/src
    assert_eq "$(inside log --format=%s)" more
}

test_files_of_a_filter_arrive_as_they_are() {
    make_checkout app
    put app/.gitattributes '*.bin filter=lfs -text'
    put app/pointer.bin 'version https://example.org/spec/v1' 'oid sha256:1234'
    cp app/pointer.bin app/fetched.bin
    commit_all app
    put app/fetched.bin 'the real contents'
    git -C app config filter.lfs.clean "touch $SCRATCH/ran"
    git -C app config filter.lfs.required true
    open_project app
    refute test -e ran
    assert cmp app/pointer.bin "$REMOTE/pointer.bin"
    assert_eq "$(inside status --porcelain)" ''
    inside reset -q --hard
    assert_file "$REMOTE/fetched.bin" 'the real contents'
    assert_file "$SB/diffs/base" ''
}

test_no_commit_a_conflict_and_sha256() {
    name_git_user
    git init -q -b trunk fresh
    open_project fresh
    assert_eq "$(inside status --porcelain --branch)" '## No commits yet on trunk'
    put fresh/staged
    git -C fresh add staged
    put fresh/loose
    open_project fresh
    assert_same_answer fresh status --porcelain
    inside commit -qm first

    git init -q --object-format=sha256 long
    put long/file 0 && commit_all long
    git -C long branch side
    put long/file 1 && commit_all long
    git -C long checkout -q side
    put long/file 2 && commit_all long
    refute git -C long merge main
    open_project long
    assert_same_answer long diff
    assert_same_answer long log --all
}

test_plain_directory_is_copied_whole() {
    check_guest
    make_awkward_tree plain
    put plain/.gitignore '*.o'
    put plain/built.o
    rm plain/*also* plain/src/deep/also*
    open_project plain
    assert_same_tree plain "$REMOTE"
    assert test "$(du -k "$REMOTE/sparse" | cut -f 1)" -lt 100
    assert_file "$SB/diffs/base" ''
    for file in sparse random nothing; do echo more >>"$REMOTE/$file"; done
    ln -sf elsewhere "$REMOTE/link"
    assert_eq "$(patched_paths "$SB/diffs/base")" 'link nothing random sparse'

    open_project plain exclude=src/ exclude=empty/
    refute test -e "$REMOTE/src" -o -e "$REMOTE/empty"
}

# SEED and ROUNDS choose other trees.
test_applying_diffs_base_to_the_project_gives_the_workspace() { # timeout: 180
    check_guest
    name_git_user
    first=$((${SEED:-1} * 1000))
    for seed in $(seq "$first" $((first + ${ROUNDS:-8} - 1))); do
        mkdir "$seed"
        scramble "$seed" 150 "$seed"
        if [ $((seed % 2)) = 0 ]; then
            git init -q "$seed"
            commit_all "$seed"
            scramble "$((seed + 500))" 30 "$seed"
        fi
        find "$seed" -name .git -prune -o -type d -print0 | sort -zr |
            xargs -0 rmdir --ignore-fail-on-non-empty
        open_project "$seed"
        assert_same_to_git "$seed" "$REMOTE" "with seed $seed"
        scramble "$((seed + 700))" 100 "$REMOTE"
        apply_patch "$SB/diffs/base" "$seed" || fail "git refuses the patch of seed $seed"
        assert_same_to_git "$REMOTE" "$seed" "after the patch of seed $seed"
        ctl "$SB/ctl/destroy" destroy
    done
}

test_mistakes_are_refused() {
    make_checkout app
    ln -s home link-to-home
    assert_refused EINVAL 'write a path that starts with / or ~/' project=app
    assert_refused EINVAL 'write a path that starts with / or ~/' project=
    assert_refused EINVAL 'add project=PATH' exclude=x
    assert_refused EINVAL 'takes one pattern' "project=$SCRATCH/app" include=../x
    assert_refused ENOENT "cannot copy the project $SCRATCH/typo" "project=$SCRATCH/typo"
    assert_refused ENOTDIR 'is not a directory' "project=$SCRATCH/app/README"
    assert_refused EINVAL 'is the whole machine' project=/tmp/..
    assert_refused EINVAL 'is your home directory' 'project=~'
    assert_refused EINVAL 'is your home directory' "project=$SCRATCH/link-to-home/"
    assert_refused EINVAL 'holds your home directory' "project=$SCRATCH"
    assert_refused EINVAL 'belongs to sbxfs' "project=$MNT/ctl"
    assert_refused EINVAL 'belongs to sbxfs' "project=$STATE/journal"
}

# Taken for a plain directory, it would be copied with its .env and its credentials.
test_checkout_that_git_refuses_is_refused() {
    need_root
    make_checkout app
    chown -R 65534 app
    assert_refused EIO safe.directory "project=$SCRATCH/app"
    assert_refused EIO safe.directory "project=$SCRATCH/app/src"
}

test_never_enters_the_mount_or_the_state_directory() {
    put mounts/file
    create local/other
    echo hunter2 >"$SB/workspace/secret"
    run 'cat secret'
    for kind in plain checkout; do
        requests=$(json_field "$MNT/stats" requests)
        open_project mounts 'include=*'
        refute test -e "$REMOTE/first/mnt" -o -e "$REMOTE/first/state"
        assert test $(($(json_field "$MNT/stats" requests) - requests)) -lt 60
        assert test -e "$REMOTE/file"
        [ $kind = checkout ] || git init -q mounts
    done
}

test_never_copies_the_folder_of_secrets() {
    put settings/secrets/KEY hunter2
    CONFIG=$SCRATCH/settings/config.ini
    : >"$CONFIG"
    open_project settings
    assert_eq "$(copied)" config.ini
    assert_refused EINVAL 'belongs to sbxfs' "project=$SCRATCH/settings/secrets"
}

test_nothing_in_the_workspace_is_replaced() {
    make_checkout app
    put remote/box1/src/mine
    mount_sbxfs
    assert_errno ENOTEMPTY ctl "$MNT/ctl/create" command/own via=sh "workspace=$SCRATCH/remote/box1" \
        "guest-dir=$SCRATCH/guest" "project=$SCRATCH/app"
    assert_error "$MNT" 'already has src, which the project would replace'
    mv remote/box1/src remote/box1/other
    open_project app
    assert_eq "$(copied)" '.gitignore README other/mine src/main.c'
    assert_file "$SB/diffs/base" ''
    echo more >>"$REMOTE/other/mine"
    assert_contains "$(cat "$SB/diffs/base")" 'new file mode'
}

test_failed_create_leaves_nothing() {
    make_checkout app
    head -c 3000000 /dev/urandom >app/large
    mount_small_disk 1m small
    mount_sbxfs
    assert_errno ENOSPC ctl "$MNT/ctl/create" command/box via=sh "workspace=$SCRATCH/small" \
        "guest-dir=$SCRATCH/guest" "project=$SCRATCH/app"
    assert_eq "$(ls -A small)" ''

    git -C app rev-parse HEAD~ | sed 's|..|app/.git/objects/&/|' | xargs rm
    assert_errno EIO ctl "$MNT/ctl/create" command/box via=sh "workspace=$SCRATCH/whole" \
        "guest-dir=$SCRATCH/guest" "project=$SCRATCH/app"
    assert_error "$MNT" "cannot copy the history of $SCRATCH/app"
    assert_eq "$(ls -A whole)$(ls "$MNT/command")$(ls "$STATE/records/command")" ''
}

test_long_create_shows_progress_and_can_be_destroyed() {
    make_checkout app
    put bin/git '#!/bin/sh' "case \"\$*\" in *pack-objects*) echo \$\$ >$SCRATCH/pid; exec sleep 600; esac" \
        "exec $(command -v git) \"\$@\""
    chmod +x bin/git
    PATH=$PWD/bin:$PATH mount_sbxfs
    spawn sbxfs ctl "$MNT/ctl/create" local/box "project=$SCRATCH/app"
    wait_for_text "$MNT/local/box/journal/output" 'copying the project: packing its history'
    assert_file "$MNT/local/box/status" creating
    ctl "$MNT/local/box/ctl/destroy" force
    wait_until not is_alive "$(cat pid)"
    refute test -e "$MNT/local/box"
}

# usage: use_while_copying PROVIDER. It leaves $runner and $writer waiting for the held create.
use_while_copying() {
    make_checkout app
    hold_history
    configure '[local]' "project=$SCRATCH/app" '[command]' "project=$SCRATCH/app" via=sh \
        "workspace=$SCRATCH/remote" "guest-dir=$SCRATCH/guest"
    mount_sbxfs -o log=requests
    SB=$MNT/$1/box
    mkdir "$SB"
    wait_until not test -e hold
    sbxfs run "$SB" -- git log -1 --format=%s >logged 2>&1 &
    runner=$!
    wait_for_text "$LOG" 'asks the helper for start'
    sh -c 'echo mine >"$1"' sh "$SB/workspace/early" 2>said &
    writer=$!
    wait_for_text "$LOG" 'asks the helper for files'
}

assert_early_use_waits() {
    use_while_copying "$1"
    release_history
    assert wait "$runner"
    assert wait "$writer"
    assert_file logged second
    assert_eq "$(patched_paths "$SB/diffs/base")" early
}

test_a_run_and_a_write_wait_for_the_copy_on_local() {
    assert_early_use_waits local
}

test_a_run_and_a_write_wait_for_the_copy_on_command() {
    assert_early_use_waits command
}

test_what_waits_for_the_copy_fails_if_that_is_destroyed() {
    use_while_copying local
    ctl "$SB/ctl/destroy" force
    refute wait "$runner"
    refute wait "$writer"
    assert_contains "$(cat logged)" destroyed
    assert_contains "$(cat said)" 'workspace/early'
}

test_edited_checkpoint_is_noticed() {
    make_checkout app
    open_project app
    echo more >>"$REMOTE/README"
    stored=$(grep -rlx one "$REMOTE.guest/sbxfs-checkpoints")
    echo two >"$stored"
    assert_fails 'Structure needs cleaning' cat "$SB/diffs/base"
    assert_error "$SB" 'something in the sandbox has altered its copy of README'
}

test_fork_is_a_project_with_the_same_base() {
    make_checkout app
    create local/first "project=$SCRATCH/app"
    run 'echo first >>README'
    rm -rf app
    ctl "$SB/ctl/fork" second
    ctl "$SB/ctl/destroy" destroy
    SB=$MNT/local/second
    run 'echo second >new'
    assert_eq "$(patched_paths "$SB/diffs/base")" 'README new'
    assert_eq "$(json_field "$SB/info" path)" "$SCRATCH/app"
}
