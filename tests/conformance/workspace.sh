# Both sides see one set of files.

check_both_ways() {
    head -c 3000000 /dev/urandom >random
    cp random "$SB/workspace/in"
    assert_eq "$(run 'md5sum <in; cp in out')" "$(md5sum <random)"
    assert cmp random "$SB/workspace/out"
    rm "$SB/workspace/in" "$SB/workspace/out"
}

check_never_stale() {
    mkdir "$SB/workspace/fresh"
    cd "$SB/workspace/fresh"
    echo old | tee changed >removed
    assert_eq "$(grep -r old . | wc -l)" 2
    refute test -e added
    run 'echo new | tee changed >added; rm removed' cwd=fresh
    assert_eq "$(grep -r . . | sort | xargs)" './added:new ./changed:new'
}

check_names_links_and_modes() {
    mkdir "$SB/workspace/kinds"
    cd "$SB/workspace/kinds"
    odd=$(printf 'a b\n\377')
    echo text >draft
    mv draft "$odd"
    ln "$odd" hard
    ln -s hard soft
    chmod 751 hard
    touch -d @1234567890 hard
    assert_eq "$(run 'stat -c "%a %h %Y" a*; readlink soft; cat soft' cwd=kinds | xargs)" \
        '751 2 1234567890 hard text'
    assert_eq "$(run 'printf %s a*' cwd=kinds)" "$odd"
    assert_errno ENOTEMPTY rmdir ../kinds
}

check_open_file_outlives_its_name() {
    echo before >"$SB/workspace/held"
    exec 3<"$SB/workspace/held"
    rm "$SB/workspace/held"
    run 'echo after >held'
    assert_eq "$(cat <&3)" before
    assert_file "$SB/workspace/held" after
}

check_links_stay_inside() {
    run 'echo inside >target; ln -s "$PWD/target" absolute; ln -s / root'
    assert_file "$SB/workspace/absolute" inside
    assert_contains "$(realpath "$SB/workspace/root")" "$(realpath "$SB")/"
    assert_file "$SB/rootfs$(run pwd)/target" inside
    rm "$SB/workspace/absolute" "$SB/workspace/root"
}

check_deleting_from_above_removes_nothing() {
    echo work >"$SB/workspace/precious"
    refute rm -rf "$SB" 2>said
    assert_error "$SB" ctl/destroy
    assert_eq "$(run 'cat precious')" work
}

check_git_is_shown_no_program() {
    run 'mkdir -p repo/.git/hooks; cd repo/.git; printf "[core]\nbare\npager=x\n" >config
        : >hooks/pre-commit; chmod +x hooks/pre-commit'
    assert_eq "$(grep -v '^#' "$SB/workspace/repo/.git/config" | xargs)" '[core] bare'
    refute test -x "$SB/workspace/repo/.git/hooks/pre-commit"
    rm -r "$SB/workspace/repo"
}

check_push_and_pull() {
    mkdir -p tree/deep
    seq 50000 >tree/deep/numbers
    ln -s deep/numbers tree/link
    sbxfs push tree "$SB:pushed/tree"
    assert_eq "$(run 'tail -n 1 pushed/tree/link')" 50000
    sbxfs pull "$SB:pushed/tree" pulled
    assert diff -r --no-dereference tree pulled

    echo mine >pulled/deep/numbers
    touch -d tomorrow pulled/deep/numbers
    assert_fails 'deep/numbers: the destination' sbxfs pull "$SB:pushed/tree" pulled
    assert_fails 'nothing was copied' sbxfs pull --delete "$SB:pushed/tree" pulled
    rm tree/link
    assert_eq "$(sbxfs push --delete --dry-run tree "$SB:pushed/tree")" 'D link'
    sbxfs push --delete --exclude numbers tree "$SB:pushed/tree"
    assert_eq "$(run 'find pushed/tree ! -type d')" pushed/tree/deep/numbers
}

check_checkpoint_and_restore() {
    run 'echo first >saved'
    ctl "$SB/ctl/checkpoint" before
    run 'echo second >saved; touch unsaved'
    assert_file "$SB/checkpoints/before/saved" first
    assert_eq "$(xargs <"$SB/changes/before")" 'M saved A unsaved'
    ctl "$SB/ctl/restore" before
    assert_eq "$(run 'cat saved; ! test -e unsaved')" first
    rmdir "$SB/checkpoints/before"
}
