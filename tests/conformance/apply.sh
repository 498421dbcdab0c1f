# sbxfs diff, sbxfs apply and git's remote helper. They need git on the host.

check_diff_and_apply() {
    command -v git >/dev/null || skip 'the host has no git'
    mkdir checkout
    seq 20 >checkout/both
    echo old >checkout/deleted
    sbxfs push checkout "$SB:applied"
    ctl "$SB/ctl/checkpoint" pushed
    mkdir dest
    mv checkout dest/applied
    run 'cd applied; sed -i 2s/2/two/ both; rm deleted; ln -s /bin/sh link; printf "\0" >binary'
    sed -i 19s/19/nineteen/ dest/applied/both

    assert_contains "$(sbxfs diff "$SB" --from pushed --stat)" '4 files changed'
    assert_eq "$(sbxfs apply "$SB" dest --from pushed | xargs)" \
        'A applied/binary M applied/both D applied/deleted A applied/link'
    assert_eq "$(grep '[a-z]' dest/applied/both | xargs)" 'two nineteen'
    assert_eq "$(readlink dest/applied/link)" /bin/sh

    sed -i 2s/two/mine/ dest/applied/both
    assert_contains "$(sbxfs apply "$SB" dest --from pushed 2>&1)" 'nothing new'
    run 'cd applied; sed -i 2s/two/again/ both; touch new'
    assert_fails 'applied/both: conflict' sbxfs apply "$SB" dest --from pushed
    refute test -e dest/applied/new
    run 'rm -r applied'
    rmdir "$SB/checkpoints/pushed"
}

# A sandbox with only BusyBox can show just that the helper reaches it, and says what is missing.
check_git_remote() {
    command -v git >/dev/null || skip 'the host has no git'
    if ! run 'command -v git >/dev/null'; then
        assert_fails 'the sandbox has no git' git ls-remote "sbxfs::$SB"
        return
    fi
    run 'git init -q remote; cd remote; echo text >file; git add file
        git -c user.name=Test -c user.email=test@example.org commit -qm inside'
    git clone -q "sbxfs::$SB:remote" cloned
    assert_file cloned/file text
    run 'rm -rf remote'
}
