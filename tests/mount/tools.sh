# Programs that people use every day, through the mount. What they leave is checked from inside.

enter_workspace() {
    create local/tools
    cd "$SB/workspace"
}

make_tree() {
    mkdir -p "$1/src/deep/er" "$1/empty"
    for n in $(seq 30); do
        seq "$n" 3000 >"$1/src/file $n.txt"
    done
    head -c 3000000 /dev/urandom >"$1/src/deep/er/large"
    printf '#!/bin/sh\necho ran\n' >"$1/script"
    chmod 750 "$1/script"
    ln "$1/script" "$1/src/hard"
    ln -s ../script "$1/src/soft"
    # rsync takes two times within one second to be the same.
    find "$1" -exec touch -h -d '2001-02-03 04:05:06.123456789' {} +
}

DESCRIBE='{
    find . ! -type d -printf "%p %y %m %n %s %T@ %l\n" -o -printf "%p %m\n"
    find . -type f -exec cksum {} +
} | LC_ALL=C sort'

# usage: assert_copied DIR NAME, where NAME is in the workspace
assert_copied() {
    (cd "$1" && eval "$DESCRIBE") >"$SCRATCH/expected"
    (cd "$SB/workspace/$2" && eval "$DESCRIBE") | assert diff "$SCRATCH/expected" -
    run "$DESCRIBE" "cwd=$2" | assert diff "$SCRATCH/expected" -
}

test_cp() {
    make_tree tree
    enter_workspace
    cp -a "$SCRATCH/tree" in
    assert_copied "$SCRATCH/tree" in
    cp -a in again
    assert_copied "$SCRATCH/tree" again
    cp -a again "$SCRATCH/back"
    assert_copied "$SCRATCH/back" in
    rm -r in again
    assert_eq "$(run 'ls -A')" ''
}

test_tar() {
    make_tree tree
    enter_workspace
    tar -C "$SCRATCH" --format=posix -c tree | tar -x
    assert_copied "$SCRATCH/tree" tree
}

test_rsync() {
    need rsync
    make_tree tree
    enter_workspace
    rsync -aH "$SCRATCH/tree" .
    assert_copied "$SCRATCH/tree" tree
    assert_eq "$(rsync -aHi "$SCRATCH/tree" .)" ''

    run 'echo more >>tree/src/deep/er/large; touch tree/extra; rm tree/src/soft'
    rsync -aH --delete --inplace --no-whole-file "$SCRATCH/tree" .
    assert_copied "$SCRATCH/tree" tree
}

test_git() {
    need git
    git config --global user.name Test
    git config --global user.email test@example.invalid
    make_tree origin
    git -C origin init -q
    git -C origin add .
    git -C origin commit -qm first
    enter_workspace
    git clone -q "$SCRATCH/origin" .
    assert_eq "$(git status --porcelain)" ''

    echo outside >>script
    git commit -qam outside
    run 'echo inside >>script; git -c user.name=Test -c user.email=test@example.invalid \
        commit -qam inside; echo new >new'
    assert_eq "$(git status --porcelain)" '?? new'
    assert_eq "$(git log --format=%s | xargs)" 'inside outside first'
    git gc -q --prune=now
    git fsck --strict
    git checkout -q HEAD~2
    assert_eq "$(run 'git fsck --strict && git log --format=%s && ./script' | xargs)" 'first ran'
}

test_npm() {
    need npm
    mkdir greet
    echo '{"name": "greet", "version": "1.0.0", "bin": {"greet": "cli.js"}}' >greet/package.json
    printf '#!/usr/bin/env node\nconsole.log("hello");\n' >greet/cli.js
    tar -czf greet.tgz --transform s/^greet/package/ greet
    enter_workspace
    echo '{"name": "app", "version": "1.0.0"}' >package.json
    npm install --offline --no-audit --no-fund --no-update-notifier --silent "$SCRATCH/greet.tgz"
    assert_eq "$(readlink node_modules/.bin/greet)" ../greet/cli.js
    assert_eq "$(node_modules/.bin/greet)" hello
    assert_eq "$(run 'cd node_modules/.bin && test -x greet && readlink greet')" ../greet/cli.js
}

test_sed_in_place() {
    enter_workspace
    run 'echo one two >file; chmod 640 file'
    sed -i s/one/1/ file
    run 'sed -i s/two/2/ file'
    assert_file file '1 2'
    assert_eq "$(run 'stat -c %a file; ls -A' | xargs)" '640 file'
}

test_vim() {
    need vim
    enter_workspace
    run 'echo 0 >file'
    # One saves by renaming and the other in place.
    for how in no yes; do
        vim -N -u NONE -i NONE -es -c "set swapfile writebackup backupskip= backupcopy=$how" \
            -c "\$put ='$how'" -c wq file
    done
    assert_eq "$(run 'cat file; ls -A' | xargs)" '0 no yes file'
}

test_compiler() {
    need cc make
    enter_workspace
    printf '#include "status.h"\nint main(void) { return STATUS; }\n' >main.c
    echo '#define STATUS 3' >status.h
    printf 'main: main.o\nmain.o: status.h\n' >Makefile
    make -s
    assert_status 3 ./main
    assert_status 3 run 'make -q && ./main'

    run 'echo "#define STATUS 4" >status.h; make -s'
    assert make -q
    assert_status 4 ./main
}

test_sqlite() {
    need sqlite3
    enter_workspace
    rows='with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
        insert into t select i, randomblob(200) from n'
    for mode in delete wal; do
        sqlite3 $mode.db "pragma journal_mode = $mode; create table t(i, b); $rows" >/dev/null
        run "sqlite3 $mode.db 'delete from t where i % 2; $rows'"
        assert_eq "$(sqlite3 $mode.db 'vacuum; pragma integrity_check; select count(*) from t' |
            xargs)" 'ok 7500'
    done
}

# Only locks that hold across the mount keep these increments from being lost.
test_sqlite_from_both_sides_at_once() {
    need sqlite3
    enter_workspace
    sqlite3 db 'create table t(n); insert into t values (0)'
    { echo .timeout 30000 && yes 'update t set n = n + 1;' | head -n 50; } >add.sql
    start_run 'sqlite3 -bail db <add.sql'
    sqlite3 -bail db <add.sql
    assert_file "$RUN/wait" 0
    assert_eq "$(sqlite3 db 'pragma integrity_check; select n from t' | xargs)" 'ok 100'
}

test_fio() {
    need fio
    enter_workspace
    cat >jobs.fio <<'END'
[global]
size=4M
verify=crc32c
verify_state_save=0
[sequential]
rw=write
bs=1M
[random]
rw=randwrite
bsrange=1k-64k
fsync=64
[mapped]
rw=randwrite
bs=16k
ioengine=mmap
END
    fio --output="$SCRATCH/logs/fio" jobs.fio
    run 'fio --verify_only --output=/dev/null jobs.fio'
}
