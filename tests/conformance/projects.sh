# A checkout goes in, and the work comes out. The host needs git, and the sandbox does not.

host_git() {
    GIT_CONFIG_GLOBAL=/dev/null git -c user.name=Test -c user.email=test@example.org "$@"
}

check_diff_applies() {
    command -v git >/dev/null || skip 'the host has no git'
    mkdir -p copy/patched
    printf 'one\r\ntwo' | tee copy/patched/text >copy/patched/gone
    sbxfs push copy/patched "$SB:patched"
    ctl "$SB/ctl/checkpoint" unpatched
    run 'printf "\r\nthree" >>text; chmod +x text; rm gone; ln -s text link; mkdir -p a/b out
        printf "\0\1" >"a/b/$(printf "odd\n\377")"; echo out/ >.gitignore; touch out/x' cwd=patched
    GIT_DIR=/nowhere host_git -C copy apply --whitespace=nowarn <"$SB/diffs/unpatched"
    run 'rm -r out' cwd=patched
    assert diff -r --no-dereference copy/patched "$SB/workspace/patched"
    assert test -x copy/patched/text
    rmdir "$SB/checkpoints/unpatched"
}

check_destroy_keeps_the_work() {
    command -v git >/dev/null || skip 'the host has no git'
    host_git init -q app
    echo one | tee app/tracked app/left-out >app/.env
    echo .env >app/.gitignore
    host_git -C app add .
    host_git -C app commit -qm first
    create project "'project=$PWD/app'" exclude=left-out
    use project
    assert_eq "$(run 'cat tracked; ls .env left-out .git/HEAD 2>/dev/null || :' | xargs)" 'one .git/HEAD'
    assert_file "$SB/diffs/base" ''

    # The commit is made here, and its files are put where git inside would have written them.
    host_git clone -q --shared app twin
    host_git -C twin checkout -qb agent
    host_git -C twin commit -qm inside --allow-empty
    (cd twin && tar -cf "$SB/workspace/commit.tar" .git/objects/?? .git/refs/heads/agent)
    run 'tar -xof commit.tar && rm commit.tar && echo two >>tracked'
    journal=$(readlink "$SB/journal")
    destroy project
    host_git -C app apply "$journal/diff"
    assert_eq "$(xargs <app/tracked)" 'one two'
    host_git -C app fetch -q "$journal/commits" agent
    assert_eq "$(host_git -C app log -1 --format=%s FETCH_HEAD)" inside
    assert_eq "$(json_field "$journal/info" status)" gone
}
