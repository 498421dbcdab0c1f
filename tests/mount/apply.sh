# sbxfs diff and sbxfs apply, used as they are meant. apply-hostile.sh has the sandbox that is not.
# shellcheck disable=SC2119
. "$SOURCE/tests/support/trees.sh"
. "$SOURCE/tests/support/git.sh"
. "$SOURCE/tests/support/apply.sh"

test_every_kind_of_change_arrives() {
    put app/edited old
    put app/gone/deep/file
    put app/was-file
    put app/was-dir/file
    put app/was-link-target
    put app/private secret
    ln -s was-link-target app/link
    printf 'a\r\nb' >app/crlf
    chmod 600 app/private
    open_project
    (
        cd "$REMOTE"
        echo new >edited
        rm -r gone was-file was-dir link
        put was-file/inside
        put was-dir text
        put link text
        ln -s /usr/bin/env tool
        printf 'a\r\nc' >crlf
        printf '\0\1\2' >binary
        : >empty
        chmod +x private
        put "$(printf 'new dir/-odd\n"\377')" name
        put ignored.o
    )
    describe_tree app >before
    sbxfs apply --dry-run "$SB" >planned
    assert_described before describe_tree app
    sbxfs apply "$SB" >written
    assert cmp planned written
    assert_contains "$(cat written)" 'A "new dir/-odd\n\"\377"'
    assert diff -r --no-dereference -x .git -x ignored.o app "$REMOTE"
    refute test -e app/ignored.o
    assert_eq "$(stat -c %a app/private)" 700
    assert_contains "$(sbxfs apply "$SB" 2>&1)" 'nothing new'
}

test_the_result_is_what_git_merge_gives() {
    mkdir app
    for name in both renamed-there renamed-here mode same; do seq -f "$name %g" 40 >app/$name; done
    open_project
    git clone -q app theirs
    for side in "$REMOTE" theirs; do (
        cd "$side"
        sed -i '5s/$/ agent/' both renamed-there renamed-here same
        mkdir moved && mv renamed-there moved
        chmod +x mode
    ); done
    (
        cd app
        sed -i '30s/$/ host/' both renamed-there renamed-here mode
        sed -i '5s/$/ agent/' same
        mv renamed-here new-name
    )
    cp -a app merged
    init_and_commit theirs
    init_and_commit merged
    git -C merged pull -q --no-rebase --no-edit ../theirs main
    sbxfs apply "$SB"
    assert diff -r -x .git app merged
    assert test -x app/mode

    sed -i '6s/$/ again/' "$REMOTE/renamed-here" "$REMOTE/moved/renamed-there"
    assert_eq "$(sbxfs apply "$SB" | xargs)" 'M moved/renamed-there M new-name'
    assert_eq "$(grep -c -e again -e agent -e host app/new-name)" 3
}

test_a_conflict_changes_nothing() {
    for name in text clean deleted; do put app/$name one; done
    printf '\0one' >app/binary
    open_project
    for name in text clean deleted added; do put "$REMOTE/$name" agent; done
    printf '\0agent' >"$REMOTE/binary"
    put app/text host
    put app/added host
    printf '\0host' >app/binary
    rm app/deleted
    describe_tree app >before
    assert_status 1 sbxfs apply "$SB" 2>said
    assert_eq "$(sed -n 's/^sbxfs: \(.*\): conflict: .*/\1/p' said | xargs)" 'added binary deleted text'
    assert_described before describe_tree app

    assert_status 1 sbxfs apply --markers "$SB" >listed
    assert_eq "$(xargs <listed)" 'U added M clean U text'
    assert_file app/text '<<<<<<< host
host
=======
agent
>>>>>>> sandbox'
    put app/text settled
    assert_fails 'because of 2 conflicts' sbxfs apply "$SB"
    sbxfs apply "$SB" -- text
    assert_file app/text settled
}

test_very_many_conflicts_in_one_file() {
    mkdir app
    seq -f 'line %g' 2000 >app/file
    open_project
    sed -i 's/0$/0 agent/' "$REMOTE/file"
    sed -i 's/0$/0 host/' app/file
    assert_fails 'U file' sbxfs apply --markers "$SB"
    assert_eq "$(grep -c '^<<<' app/file)" 200
}

test_a_repeat_brings_only_what_is_new() {
    mkdir app
    seq 30 >app/file
    put app/tried old
    open_project
    cp -a app other
    sed -i 's/^2$/first/' "$REMOTE/file"
    put "$REMOTE/tried" new
    put "$REMOTE/scratch"
    put "$REMOTE/kept"
    sbxfs apply "$SB"
    sed -i 's/^first$/reworded/' app/file
    remount_sbxfs

    sed -i 's/^20$/second/' "$REMOTE/file"
    run 'echo old >tried; rm scratch; echo kept >>.gitignore'
    assert_eq "$(sbxfs apply "$SB" | xargs)" 'M .gitignore M file D scratch M tried'
    assert_eq "$(grep '[a-z]' app/file | xargs)" 'reworded second'
    assert_eq "$(sbxfs apply "$SB" other | xargs)" 'M .gitignore M file'

    git -C app checkout -q .
    assert_contains "$(sbxfs apply "$SB" 2>&1)" --again
    assert_eq "$(sbxfs apply --again "$SB" -- file)" 'M file'
    rm -rf other
    git clone -q app other
    assert_eq "$(sbxfs apply "$SB" other | xargs)" 'M .gitignore M file'
}

test_declined_hunks_are_offered_again() {
    mkdir app
    printf '%s' "$(seq 40)" >app/file
    open_project
    sed -i -e '1i top' -e '20d' -e 's/^40$/end/' "$REMOTE/file"
    chmod +x "$REMOTE/file"
    put "$REMOTE/new"
    printf 'n\nwhat\nYES\nn\ny\r\nn\n' | sbxfs apply -p "$SB" >asked
    assert_contains "$(cat asked)" 'the next apply offers it again'
    assert_eq "$(cat app/file)" "$(echo top && seq 39 && echo end)"
    refute test -x app/file -o -e app/new

    sbxfs apply -p "$SB" </dev/null >asked
    refute test -x app/file
    yes | sbxfs apply -p "$SB" >asked
    assert_eq "$(grep -c 'Apply this' asked)" 3
    assert diff -r -x .git app "$REMOTE"
}

test_paths_and_checkpoints() {
    put app/src/a.c
    put app/doc/b.md
    open_project
    put "$REMOTE/src/a.c" early
    ctl "$SB/ctl/checkpoint" middle
    put "$REMOTE/doc/b.md" late
    put "$REMOTE/doc/c.txt" late
    for path in doc src/a.c doc/c.txt; do
        (cd app && assert_fails "write '-- $path'" sbxfs apply "$SB" $path)
    done
    assert_contains "$(sbxfs apply -n --markers "$SB" app/doc -- . 2>&1)" 'A doc/c.txt'
    assert_fails 'has doc/d.txt' sbxfs apply "$SB" -- src doc/d.txt
    assert_eq "$(sbxfs apply -n "$SB" -- ./src/ '*.md' | xargs)" 'M doc/b.md M src/a.c'
    assert_eq "$(sbxfs apply "$SB" --from middle | xargs)" 'M doc/b.md A doc/c.txt'
    assert_eq "$(sbxfs apply "$SB")" 'M src/a.c'

    assert_fails "no checkpoint 'absent'" sbxfs apply "$SB" --from absent
    assert_fails 'cannot open absent' sbxfs apply "$SB" absent
    assert_fails 'in a git directory' sbxfs apply "$SB" app/.git/hooks
    assert_status 2 sbxfs diff "$SB" -- ../outside
    create local/plain
    assert_fails 'project=DIR' sbxfs diff "$SB"
    ctl "$SB/ctl/checkpoint" base
    assert_fails 'has no project' sbxfs apply "$SB"
}

test_diff_in_a_pipe_is_a_patch() {
    put app/a one
    put app/b one
    open_project
    printf '\0\033[2J' >"$REMOTE/a"
    put "$REMOTE/b" two
    sbxfs diff "$SB" | assert cmp - "$SB/diffs/base"
    sbxfs diff "$SB" -- a | git -C app apply
    assert cmp app/a "$REMOTE/a"
    assert_file app/b one
    assert_contains "$(sbxfs diff --stat "$SB")" '2 files changed, 1 insertion(+), 1 deletion(-)'
}

test_diff_on_a_terminal() {
    put app/script one
    open_project
    printf 'two\033[2K\rhidden \342\200\256 \233\n#\0\n' >"$REMOTE/script"
    head -c 1000 /dev/zero >"$REMOTE/blob"
    put "$REMOTE/.gitattributes" '* -diff'
    PAGER='tee paged' on_terminal "sbxfs diff $SB" >/dev/null
    assert_contains "$(cat paged)" "$(printf '\033[32m+two^[[2K^Mhidden <E2><80><AE> <9B>\033[m')"
    assert_contains "$(cat paged)" '+#^@'
    assert_contains "$(cat paged)" '+(new binary contents, 1000 bytes)'
}

# Each call that changes the tree is made to fail, and then to be fatal, in its turn.
test_all_or_nothing() { # timeout: 180
    need strace
    put app/edited old
    put app/was-dir/file
    put app/was-file
    open_project
    (cd "$REMOTE" && rm -r was-dir was-file && put edited new && put was-dir && put was-file/a/b)
    cp -a app original
    for fault in error=EIO signal=KILL; do
        for turn in 1 2 3 4 5 6 7; do
            refute strace -f -o /dev/null -e trace=renameat2 \
                -e inject=renameat2:$fault:when=$turn env ASAN_OPTIONS=detect_leaks=0 \
                sbxfs apply "$SB" 2>said
            assert_contains "$(cat said)" 'nothing was applied'
            assert diff -r app original
        done
    done
    sbxfs apply "$SB"
    assert diff -r -x .git app "$REMOTE"
}

# Starts an apply, and stops the process that writes when it has replaced one file of two.
stop_halfway() {
    need strace
    put app/a old
    put app/b old
    open_project
    put "$REMOTE/a" new
    put "$REMOTE/b" new
    ASAN_OPTIONS=detect_leaks=0 strace -f -o traced -e trace=renameat2 \
        -e inject=renameat2:signal=STOP:when=2 sbxfs apply "$SB" &
    tracer=$!
    wait_for_text traced 'stopped by SIGSTOP'
    writer=$(sed -n 's/ .*stopped by SIGSTOP.*//p' traced)
    command=$(sed -n 's/^PPid:.//p' "/proc/$writer/status")
    assert_eq "$(cat app/a app/b | xargs)" 'new old'
}

test_a_killed_command_still_finishes() {
    stop_halfway
    kill -9 "$command"
    kill -INT "$writer"
    kill -CONT "$writer"
    refute wait $tracer
    assert diff -r -x .git app "$REMOTE"
    assert_contains "$(sbxfs apply "$SB" 2>&1)" 'nothing new'
}

test_a_crash_is_taken_back_by_the_next_apply() {
    stop_halfway
    kill -9 "$command" "$writer"
    refute wait $tracer
    assert_eq "$(git -C app status -s)" ' M a'
    put app/a mine
    assert_fails 'a has been changed' sbxfs apply "$SB"
    mv app/a mine
    assert_contains "$(sbxfs apply "$SB" -- nothing 2>&1)" 'took back'
    assert_eq "$(git -C app status -s --ignored)" ''
}

test_an_edit_during_the_apply_is_kept() {
    stop_halfway
    put app/b mine
    kill -CONT "$writer"
    assert_status 1 wait $tracer
    assert_eq "$(cat app/a app/b | xargs)" 'old mine'
}

test_a_full_disk_changes_nothing() {
    mount_small_disk 1M "$SCRATCH/app"
    put app/a old
    open_project
    put "$REMOTE/a" new
    head -c 2M /dev/zero >"$REMOTE/large"
    assert_fails 'nothing was applied: cannot write large: No space' sbxfs apply "$SB"
    assert_eq "$(git -C app status -s --ignored)" ''
}

test_random_edits_arrive_in_random_parts() { # timeout: 120
    mkdir app
    scramble "${SEED:-1}" 40 app
    create_linked box 0 "project=$SCRATCH/app"
    for round in $(seq "${ROUNDS:-6}"); do
        scramble "${SEED:-1}$round" 15 "$REMOTE"
        # A choice may be impossible, such as a file in the place of a directory that is kept.
        awk -v seed="$round" 'BEGIN { srand(seed); while (n++ < 200) print rand() < 0.5 ? "y" : "n" }' |
            sbxfs apply -p "$SB" >/dev/null 2>said || assert_contains "$(cat said)" conflict
        sbxfs apply "$SB" >/dev/null
        assert_same_to_git app "$REMOTE" "in round $round"
    done
}
