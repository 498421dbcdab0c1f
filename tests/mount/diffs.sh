# diffs/NAME. The workspace of create_linked is $REMOTE, so cases edit it directly.
. "$SOURCE/tests/support/projects.sh"

checkpoint() {
    ctl "$SB/ctl/checkpoint" "$1"
}

bytes_received() {
    json_field "$MNT/stats" bytes_in
}

# SEED and ROUNDS choose other trees.
test_applying_it_to_the_checkpoint_gives_the_workspace() { # timeout: 180
    check_guest
    need git
    create_linked box
    first=$((${SEED:-1} * 1000))
    for seed in $(seq "$first" $((first + ${ROUNDS:-25} - 1))); do
        checkpoint "c$seed"
        cp -a "$REMOTE" copy
        find copy -mindepth 1 -type d -empty -delete # a patch cannot speak of these
        scramble "$seed" $((seed % 5 * 60 + 30)) "$REMOTE"
        apply_patch "$SB/diffs/c$seed" copy || fail "git refuses the patch of seed $seed"
        assert_same_to_git "$REMOTE" copy "with seed $seed"
        rm -rf copy
    done
}

test_between_checkpoints_it_is_the_same_patch() {
    check_guest
    create_linked box 0 checkpoint=runs
    put remote/box/.gitignore dev 'b.c'
    put remote/box/.git/info/exclude null
    for seed in 1 2 3 4 5 6; do
        run "$(command -v scramble) $seed 120 ."
        cat "$SB/diffs/run-${RUN##*/}" >expected
        assert test -s expected
        assert cmp expected "$RUN/diff"
    done
}

test_is_what_git_would_write() {
    create_linked box
    seq 20 >"$REMOTE/numbers"
    put gone && mv gone "$REMOTE"
    checkpoint c
    assert_file "$SB/diffs/c" ''
    assert_eq "$(ls "$SB/diffs")" c
    cp -a "$REMOTE" twin
    name_git_user
    git init -q twin
    commit_all twin
    for tree in "$SB/workspace" twin; do
        sed -i s/7/seven/ "$tree/numbers"
        chmod +x "$tree/numbers"
        rm "$tree/gone"
        printf 'a\0b' >"$tree/binary"
        ln -s numbers "$tree/link"
    done
    git -C twin add -A
    git -C twin diff --cached --binary --full-index >expected
    assert diff expected "$SB/diffs/c"
    assert_errno ENOENT cat "$SB/diffs/other"
    ctl "$SB/ctl/stop" stop
    assert_errno EHOSTDOWN cat "$SB/diffs/c"
}

test_leaves_out_what_git_cannot_hold() {
    create_linked box
    cd "$REMOTE"
    put file
    checkpoint c
    put .git/config
    put deep/.GIT/hooks/x
    mkdir empty
    mkfifo fifo
    chmod 600 file
    touch file
    assert_file "$SB/diffs/c" ''
    assert_contains "$(cat "$SB/changes/c")" 'A .git/config'
}

test_ignore_rules_cover_only_new_files() {
    check_guest
    create_linked box
    cd "$REMOTE"
    put old.o
    put lost.o
    printf '\357\273\277*.o\r\nbuild/\r\nlogs/*\r\n!logs/keep\r\n' >.gitignore
    put .git/info/exclude private
    checkpoint c
    echo more >>old.o
    rm lost.o
    for file in new.o :odd.o private build/a/b logs/x logs/keep src/build src/a/build/x src/a/b.c \
        src/own src/wanted.o nested/.git/HEAD nested/private; do
        put "$file"
    done
    put src/.gitignore /own '!wanted.o'
    assert_eq "$(patched_paths "$SB/diffs/c")" \
        'logs/keep lost.o nested/private old.o src/.gitignore src/a/b.c src/build src/wanted.o'
}

test_only_what_changed_crosses_the_link() {
    create_linked box
    cd "$REMOTE"
    put .gitignore node_modules/ '*.bin'
    head -c 3000000 /dev/urandom >same
    checkpoint c
    touch same
    cp same new.bin
    mkdir node_modules
    seq -f node_modules/%050g 3000 | xargs touch
    put small
    before=$(bytes_received)
    assert_eq "$(patched_paths "$SB/diffs/c")" small
    assert test $(($(bytes_received) - before)) -lt 5000
}

test_large_new_directory_comes_whole() {
    check_guest
    create_linked box
    checkpoint c
    cd "$REMOTE"
    mkdir -p new/a new/b/c new/skipped
    seq -f new/a/%g 4200 | xargs touch
    put new/b/c/last
    put new/skipped/file
    put new/.gitignore skipped
    assert_eq "$(grep -c '^diff --git' "$SB/diffs/c")" 4202
}

test_no_file_configures_git() {
    git config --global diff.noprefix true
    git config --global diff.external "touch $SCRATCH/ran"
    put "home/.config/git/ignore" '*'
    put "home/.config/git/attributes" '* binary'
    GIT_DIR=/nowhere GIT_DIFF_OPTS=-u0 mount_sbxfs
    create_linked box
    cd "$REMOTE"
    put text one two
    checkpoint c
    put .gitattributes '* -diff diff=evil filter=evil'
    put .git/config '[diff "evil"]' "command = touch $SCRATCH/ran"
    printf 'one\nthree\r\n' >text
    assert_contains "$(cat "$SB/diffs/c")" "$(printf '+++ b/text\n@@ -1,2 +1,2 @@\n one\n-two\n+three\r')"
    refute test -e "$SCRATCH/ran"
}

test_refuses_what_is_too_large() {
    create_linked box
    checkpoint c
    truncate -s 513M "$REMOTE/huge"
    before=$(bytes_received)
    assert_fails 'File too large' cat "$SB/diffs/c"
    assert_error "$SB" 'over the 512 MiB that a diff can hold: remove, ignore or pull large ones such as huge'
    assert test $(($(bytes_received) - before)) -lt 5000
    echo huge >"$REMOTE/.gitignore"
    assert_eq "$(patched_paths "$SB/diffs/c")" .gitignore
    assert_eq "$(find "$STATE/records" -path '*/scratch/*')" ''
}

test_says_that_the_host_lacks_git() {
    mkdir bin
    put bin/git '#!/bin/sh' 'exit 127'
    chmod +x bin/git
    PATH=$PWD/bin:$PATH mount_sbxfs
    create_linked box
    checkpoint c
    put "remote/box/new"
    refute cat "$SB/diffs/c"
    assert_error "$SB" 'cannot run git, which this needs on the host'
}

test_one_open_is_one_moment() {
    create_linked box
    checkpoint c
    echo first >"$SB/workspace/file"
    exec 3<"$SB/diffs/c"
    echo second >"$SB/workspace/file"
    assert_contains "$(cat <&3)" +first
    assert_contains "$(cat "$SB/diffs/c")" +second
}

test_broken_link_fails_the_open() {
    mount_sbxfs -o timeout=1s
    create_linked box
    checkpoint c
    stall_link
    refute cat "$SB/diffs/c"
    mend_link
    wait_until cat "$SB/diffs/c"
}
