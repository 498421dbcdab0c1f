# Git on the host starts no program that the sandbox chose, and still works.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/workspace.sh"

export GIT_CONFIG_NOSYSTEM=1 GIT_EDITOR=true GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.org
export GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.org

# The sandbox is a directory of this machine, so $MARK makes the file `ran` wherever it is started.
open_repository() {
    need git
    open_workspace 0
    export MARK="$SCRATCH/mark"
    printf '#!/bin/sh\n: >%s/ran\n' "$SCRATCH" >"$MARK"
    chmod +x "$MARK"
    inside 'repository .'
}

# usage: inside SCRIPT; as the sandbox would run it, and the mount has caught up when it returns
inside() {
    (cd "$REMOTE" && eval "$1") >inside.log 2>&1 &
    wait $! || fail "$1: $(cat inside.log)"
    run true
    rm -f ran
}

repository() {
    git init -q -b main "$@"
    echo one >"$1/f"
    git -C "$1" add f
    git -C "$1" commit -qm first
}

# It fails only if git lost its directory, as it can while the making of that is replayed for inotify.
use_on_host() {
    (cd "$W" && eval "$1") >use.log 2>&1 </dev/null || :
    ! grep -qi 'unable to .* current working directory' use.log
}

# usage: assert_guarded SETUP USE. USE starts the mark with trust=git, and not before or after.
assert_guarded() {
    previous=none
    for trust in none git none; do
        [ "$previous" = git ] || inside "find . -mindepth 1 -delete; repository .; $1"
        previous=$trust
        ctl "$SB/ctl/set" "trust=$trust"
        wait_until use_on_host "$2"
        if [ "$trust" = git ]; then
            rm ran || fail "it proves nothing: $1: $(cat use.log)"
        elif [ -e ran ]; then
            fail "git ran the sandbox's program after: $1"
        fi
    done
}

test_settings_start_no_program() { # timeout: 120
    open_repository
    assert_guarded 'git config core.fsmonitor $MARK' 'git status'
    assert_guarded 'git config filter.x.clean $MARK; echo "* filter=x" >.git/info/attributes' \
        'git hash-object f'
    assert_guarded 'git config diff.external $MARK; echo two >f' 'git diff'
    assert_guarded 'git config alias.st "!$MARK"' 'git st'
    assert_guarded 'mkdir h; cp $MARK h/pre-commit; git config core.hooksPath h' 'git commit'
    assert_guarded 'git config -f more core.fsmonitor $MARK; git config include.path ../more' \
        'git status'
    assert_guarded 'git config extensions.worktreeConfig true
        git config --worktree core.fsmonitor $MARK' 'git status'
    assert_guarded 'printf "[core \"fsmonitor\0\"]\nurl = $MARK\n" >>.git/config' 'git status'
    assert_guarded 'printf "[user]name=\\\\\r\n[x]\r\n[CORE]FSMonitor=\\\\\n$MARK" >>.git/config' \
        'git status'
    assert_guarded 'git init --bare $SCRATCH/volume; cp $MARK $SCRATCH/volume/hooks/pre-receive
        git remote add origin $SCRATCH/volume' 'git push -f origin main'
}

test_hooks_and_unfinished_work_start_no_program() { # timeout: 120
    open_repository
    assert_guarded 'cp $MARK .git/hooks/pre-commit' 'git commit'
    assert_guarded 'cp $MARK tool; ln tool .git/hooks/pre-commit' 'test -x tool && git commit'
    assert_guarded 'cp $MARK tool; ln -s ../../tool .git/hooks/pre-commit' 'git commit'
    assert_guarded 'mkdir h; cp $MARK h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks' \
        'git commit'
    assert_guarded 'GIT_SEQUENCE_EDITOR="sed -i \"1i break\nexec $MARK\"" git rebase -i --root' \
        'git status && git rebase --continue'
    assert_guarded 'echo two >f; git commit -am second; mkdir git-merge-x; cp $MARK git-merge-x/y
        GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -i HEAD~; git commit --amend -m other
        echo x/y >.git/rebase-merge/strategy' 'git rebase --continue'
}

test_no_other_way_to_a_repository_does() { # timeout: 120
    open_repository
    armed='git config core.fsmonitor $MARK'
    assert_guarded "repository a/b; cd a/b; $armed" 'git -C a/b status'
    assert_guarded "repository sub; git add sub; cd sub; $armed" 'git status'
    assert_guarded "$armed; mv .git store; echo gitdir: store >.git" 'git status'
    assert_guarded "$armed; mv .git store; ln -s store .git" 'git status'
    assert_guarded "$armed; mv .git store; mkdir .git; cp store/HEAD .git
        echo ../store >.git/commondir" 'git status'
    assert_guarded "$armed; mv .git/config real; ln -s ../real .git/config" 'git status'
    assert_guarded "$armed; ln .git/config real" 'cat real; git status'
    for name in store store.git .git/objects/store; do
        assert_guarded "repository new; cd new; $armed; git config core.worktree .
            mv .git ../$name" "cd $name; git status"
    done
    assert_guarded "$armed; git config core.worktree .; mv .git store
        ln -sf refs/heads/main store/HEAD" 'cd store; git status'
    assert_guarded "rm -rf $SCRATCH/volume; repository $SCRATCH/volume; rm -r .git
        echo gitdir: $SCRATCH/volume/.git >.git; $armed" 'git status'
}

test_the_sandbox_cannot_revive_a_withheld_link() {
    need inotifywait
    open_repository
    inside 'ln -s hook .git/hooks/pre-commit'
    spawn inotifywait -m -e create "$W/.git/hooks" >events 2>&1
    wait_for_text events established
    inside 'cd .git/hooks; mkdir .sbxfs-withheld; cp $MARK .sbxfs-withheld/hook; : >last'
    wait_for_text events last
    assert_errno EACCES cat "$W/.git/hooks/pre-commit"
    assert_eq "$(find "$W/.git/hooks" -name ".sbxfs*")" ''
    assert_errno EACCES cat "$W/.git/hooks/pre-commit"
}

test_an_index_leads_nowhere_else() {
    open_repository
    repository volume
    git -C volume config core.fsmonitor "$MARK"
    # Git refuses to add such a path, so one of the same length is replaced in the file.
    assert_guarded 'git update-index --add --cacheinfo "160000,$(git -C $SCRATCH/volume rev-parse HEAD),a$SCRATCH/volume"
        sed -i "s|a$SCRATCH/volume|/$SCRATCH/volume|" .git/index' 'git status'
    assert_error "$SB" 'leads out of the work tree'
}

test_every_view_and_every_copy_is_guarded() {
    open_repository
    inside 'git config core.fsmonitor $MARK; cp $MARK .git/hooks/pre-commit'
    ctl "$SB/ctl/checkpoint" saved
    cp -a "$W" by-cp
    rsync -a "$W/" by-rsync
    mkdir by-tar
    tar -C "$W" -cf archive .
    tar -C by-tar -xf archive
    for dir in "$SB/checkpoints/saved" "$SB/rootfs$REMOTE" by-cp by-rsync by-tar; do
        assert_eq "$(git -C "$dir" status --short)" ''
        cmp "$dir/.git/config" "$W/.git/config"
        git -C "$dir" commit -qm second --allow-empty 2>said || assert_contains "$dir" checkpoints
    done
    refute test -e ran

    # A copy that comes back is the sandbox's own again.
    cp -a by-cp "$W/again"
    rsync -a by-rsync/ "$W/once-more"
    for dir in again once-more; do
        cmp "$REMOTE/$dir/.git/config" "$REMOTE/.git/config"
        assert_eq "$(stat -c %a "$REMOTE/$dir/.git/hooks/pre-commit")" 755
    done
}

test_a_rename_on_the_host_brings_the_guard_along() {
    open_repository
    inside 'git config core.fsmonitor $MARK; cp $MARK .git/hooks/pre-commit; cp .git/config armed
        mv .git store'
    cat "$W/store/config" "$W/armed" "$W/store/hooks/pre-commit" >/dev/null
    mv "$W/store" "$W/.git"
    git -C "$W" commit -qm second --allow-empty 2>said
    mv "$W/armed" "$W/.git/config"
    assert_eq "$(git -C "$W" status --short)" ''
    refute test -e ran
    mv "$W/.git/config" "$W/armed"
    cmp "$W/armed" "$REMOTE/armed"
}

test_swapping_files_under_git_wins_nothing() {
    open_repository
    inside 'cp -a .git evil; git config -f evil/config core.fsmonitor $MARK; rm evil/HEAD
        ln -s evil link; echo gitdir: link >file'
    spawn python3 -c '
import ctypes, itertools, os, sys, time
os.chdir(sys.argv[1])
for other in itertools.cycle([b"link", b"link", b"evil", b"evil", b"file", b"file"]):
    ctypes.CDLL(None).syscall({"x86_64": 316}.get(os.uname().machine, 276), -100, b".git", -100, other, 2)
    time.sleep(0.002)' "$REMOTE"
    for _ in $(seq 150); do
        git -C "$W" status >/dev/null 2>&1 || :
    done
    refute test -e ran
}

test_git_and_the_guard_read_a_configuration_alike() {
    open_repository
    py "$REMOTE/.git" "$W/.git" "${ROUNDS:-100}" <<'END'
import random, subprocess
pieces = ["[core]", "[user]", '[remote "a"]', "[core.x]", '[core "pager', '"]', "pager", "pager=x",
          "name", "bare=1", "url=y", "=", " ", "\t", "\r", "\0", "\\", '"', "#", ";", "[", "\ufeff"]
pieces += ["\n", "\r\n", "\\\n", "\npager=x\n", "\nname=", "[core]", "[user]"] * 3
def settings(path):
    git = subprocess.run(["git", "config", "-f", path, "-lz"], capture_output=True)
    return git.returncode, [item.split(b"\n") for item in git.stdout.split(b"\0") if item]
def is_harmless(key):
    return b"." not in key or key in (b"user.name", b"core.bare") or key.startswith(b"remote.")
random.seed(1)
for round in range(int(sys.argv[3])):
    text = "".join(random.choices(pieces, k=random.randint(1, 10))).encode()
    real, shown = (f"{top}/{round}/config" for top in sys.argv[1:3])
    os.mkdir(os.path.dirname(shown))
    with open(shown, "wb") as file:
        file.write(text)
    status, seen = settings(shown)
    assert all(is_harmless(item[0]) for item in seen), text
    status, wanted = settings(real)
    if not status and b"\0" not in text:
        names = [[item for item in items if item[0] == b"user.name"] for items in (seen, wanted)]
        assert names[0] == names[1], text
    edited = open(shown, "rb").read()
    with open(shown, "wb") as file:
        file.write(edited)
    assert open(real, "rb").read() == text, text
END
}

test_the_host_never_loses_the_sandboxs_settings() {
    open_repository
    inside 'git config core.fsmonitor $MARK; printf "[alias] x = \"!a \\\\\n b\"\n" >>.git/config'
    config=$W/.git/config
    cp "$REMOTE/.git/config" expected
    assert_eq "$(stat -c %s "$config")" "$(wc -c <"$config")"

    git -C "$W" config user.name somebody
    git config -f expected user.name somebody
    cmp expected "$REMOTE/.git/config"
    sed -i s/somebody/anybody/ "$config" expected
    cmp expected "$REMOTE/.git/config"
    echo '[core] checkStat = minimal' | tee -a "$config" >>expected
    cmp expected "$REMOTE/.git/config"
    py "$config" expected <<'END'
for path in sys.argv[1:]:
    with open(path, "r+b", buffering=0) as file:
        text = file.read()
        file.seek(text.index(b"anybody"))
        file.write(b"me\n")
        file.truncate()
    text = open(path).read()
    with open(path, "w", buffering=1) as file:
        for letter in text:
            file.write(letter)
            file.flush()
END
    cmp expected "$REMOTE/.git/config"
    assert_eq "$(git -C "$W" config user.name)" me
    refute git -C "$W" config core.fsmonitor
}

# usage: check_everyday_use DIR
check_everyday_use() {
    echo more >>"$1/f"
    assert_eq "$(git -C "$1" status --short f)" ' M f'
    assert_contains "$(git -C "$1" diff)" +more
    git -C "$1" commit -qam more
    assert_eq "$(git -C "$1" log -1 --format=%s)" more
}

test_a_remote_that_the_user_names_is_shown() {
    open_repository
    for name in 'mine #1' other private; do
        repository "$name"
    done
    (cd "$W" && git clone -q "../../../../../../mine #1" clone)
    git -C "$W/clone" remote add other "file://$SCRATCH/other"
    git clone -q "$W/clone" "$W/second"
    inside 'git -C clone remote add private $SCRATCH/private'
    git -C "$W/clone" config user.name somebody
    remount_sbxfs
    git -C "$W/clone" pull -q
    git -C "$W/clone" fetch -q other
    git -C "$W/second" pull -q
    assert_fails 'not appear to be a git repository' git -C "$W/clone" fetch private
}

test_git_works_with_lazy_writes() {
    mount_sbxfs -o sync=lazy
    open_repository
    inside 'git config core.fsmonitor $MARK'
    repository "$W/new"
    git -C "$W" worktree add -q ours
    git -C "$W" config user.name somebody
    for dir in . new ours; do
        check_everyday_use "$W/$dir"
    done
    refute test -e ran
    assert_eq "$(run 'cd ours; git config user.name; git config core.fsmonitor' | xargs)" "somebody $MARK"
}

test_ordinary_repositories_work() { # timeout: 120
    open_repository
    inside 'git config core.checkStat minimal; git config core.trustctime false
        git remote add origin git@example.org:a/b.git; git branch config; git branch hooks/index
        git worktree add theirs; repository modern --object-format=sha256; repository lib
        git -c protocol.file.allow=always submodule add $REMOTE/lib deps/lib; git commit -m lib
        repository large; cd large; seq -f %0200g 1200 | xargs touch; git add .; git commit -m many
        git -C ../lib update-index --index-version 4 --split-index'
    assert_eq "$(git -C "$W" config core.checkStat)" minimal
    assert_eq "$(git -C "$W" remote get-url origin)" git@example.org:a/b.git
    git -C "$W" worktree add -q ours
    git -C "$W" worktree prune
    git init -q --bare "$W/shared.git"
    git -C "$W" push -q shared.git config hooks/index
    for dir in . theirs ours modern lib deps/lib large; do
        check_everyday_use "$W/$dir"
        assert_eq "$(git -C "$REMOTE/$dir" log -1 --format=%s)" more "$dir"
    done
    git -C "$W/ours" rebase -q -i HEAD~
    git -C "$W" gc -q
    git -C "$REMOTE" fsck 2>said >&2
    ctl "$SB/ctl/set" trust=git
    check_everyday_use "$W/theirs"
}

test_files_that_only_have_gits_names_are_left_alone() {
    open_repository
    inside 'mkdir -p app/hooks app.git/src; cp $MARK app/hooks/pre-commit; echo a title >app/HEAD
        printf "[core]\npager = less\n" | tee app/config >app.git/src/config; ln -s src app.git/link'
    for file in app/hooks/pre-commit app/HEAD app/config app.git/link/config; do
        cmp "$W/$file" "$REMOTE/$file"
    done
    assert test -x "$W/app/hooks/pre-commit"
    inside 'git init --bare store'
    assert_errno EACCES cat "$W/store/HEAD"
    assert_error "$SB" 'store/HEAD is withheld from git on the host'
    assert_error "$SB" trust=git
}

test_trust_is_given_at_creation_and_outlasts_a_mount() {
    create local/a trust=git
    run 'mkdir .git; echo "[alias] x = y" >.git/config'
    remount_sbxfs
    assert_file "$SB/workspace/.git/config" '[alias] x = y'
    assert_errno EINVAL ctl "$SB/ctl/set" trust=all
}
