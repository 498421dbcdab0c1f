# The scripts of docs/recipes.md, taken from the page itself.

# Puts them on PATH, with this case's mount at ~/sbx. Their own `sbxfs mount` gets its configuration.
take_recipes() {
    need make
    "$SOURCE/tests/support/extract-recipes" "$HOME/bin"
    cat >"$HOME/bin/sbxfs" <<END
#!/bin/sh
[ "\$*" != "mount $HOME/sbx" ] || set -- mount --config "$CONFIG" --state "$STATE" "\$2"
exec "$BUILD/tools/sbxfs" "\$@"
END
    chmod +x "$HOME/bin/sbxfs"
    PATH=$HOME/bin:$PATH
    ln -s "$MNT" "$HOME/sbx"
    mount_sbxfs
}

# usage: project TARGET COMMAND
project() {
    mkdir -p project
    printf '%s:\n\t@%s\n' "$1" "$2" >project/Makefile
}

test_every_script_has_its_cases() {
    "$SOURCE/tests/support/extract-recipes" scripts
    assert_eq "$(cd scripts && echo *)" 'answer fan review tidy train'
}

test_fan() { # timeout: 120
    take_recipes
    create local/bystander
    project test 'echo "shard $(SHARD)"; test $(SHARD) != 7/20'
    assert_status 1 env -C project fan >said
    assert_eq "$(grep -e ' | ' -e ' = ' -e shards said)" '1 | shard 7/20
1 = exit 2
1 of 20 shards failed'
    assert_eq "$(cat "$MNT"/journal/local/fan-*/runs/1/stdout | sort -V)" "$(seq -f 'shard %g/20' 20)"
    assert_eq "$(ls "$MNT/local")" bystander

    project test 'test ! -e .env'
    echo .env | tee project/.env >project/.gitignore
    env -C project fan >said
    assert_file said '0 of 20 shards failed'
}

# The path of a descriptor is the one way to meet, every time, what racing callers meet by chance.
test_fan_shares_one_control_file() {
    mount_sbxfs
    exec 3<"$MNT/ctl/create"
    cat "$MNT/ctl/create" >usage
    assert_eq "$(readlink /dev/fd/3)" "$MNT/ctl/create (deleted)"
    sbxfs ctl /dev/fd/3 local/made
    assert_file "$MNT/local/made/status" running
}

test_fan_counts_a_shard_that_was_never_made() {
    configure '[local]' "image = $SCRATCH/absent"
    take_recipes
    assert_fails '20 of 20 shards failed' fan
    assert_contains "$SAID" "$SCRATCH/absent"
}

test_fan_clears_up_when_it_is_interrupted() { # timeout: 120
    take_recipes
    project test 'sleep 600'
    spawn env -C project setsid fan
    wait_for_text "$MNT/local/fan-$!-20/status" running
    wait_until test -e "$MNT/local/fan-$!-20/runs/1"
    kill -TERM -$!
    assert_status 1 wait $!
    assert_eq "$(ls "$MNT/local")" ''
}

test_review() {
    take_recipes
    mkdir project
    echo old >project/edited
    agent='echo "$0" >edited; sleep 600 & exit 3'
    for answer in y Y yes ' YES '; do
        printf 'sure\n%s\n' "$answer" | env -C project review sh -c "$agent" "$answer" >said
        assert_contains "$(cat said)" 'the agent ended with 3'
        assert_contains "$(cat said)" "+$answer"
        assert_file project/edited "$answer"
        assert_eq "$(ls "$MNT/local")" ''
    done

    echo n | assert_status 3 env -C project review sh -c "$agent" declined >said
    assert_status 3 env -C project review sh -c "$agent" unanswered </dev/null >said
    assert_file project/edited ' YES '
    assert_eq "$(cat "$MNT"/local/review-*/workspace/edited | sort | xargs)" 'declined unanswered'
}

test_train() {
    configure '[gpu]' 'driver = command' "via = relay --cut $SCRATCH/link.cut sh" \
        "workspace = $SCRATCH/project"
    take_recipes
    mkfifo epochs
    exec 3<>epochs
    project train 'echo started >>starts; head -n 1 ../epochs; head -n 1 ../epochs; head -n 1 ../epochs; false'
    spawn train >said 3>&-
    trainer=$!
    echo one >&3
    wait_for said one

    cut_link
    echo two >&3
    wait_for "$MNT/gpu/model/status" unreachable
    mend_link
    wait_for_text said two

    kill_daemon
    refute wait $trainer
    echo three >&3
    assert_status 2 train >said 3>&-
    assert_file said 'one
two
three'
    assert_status 2 train >again
    assert cmp said again
    assert_file project/starts started
    sbxfs unmount "$MNT"
}

test_tidy() {
    need jq
    take_recipes
    for name in old recent; do
        create local/$name
        ctl "$SB/ctl/destroy" destroy
    done
    touch -d '8 days ago' "$MNT/journal/local/old/events"
    create local/scratch label.scratch=yes
    create local/busy
    start_run 'sleep 600'
    tidy >said
    assert_contains "$(cat said)" 'deleted journal/local/old'
    assert_eq "$(ls "$MNT/local")" busy
    assert_eq "$(cd "$MNT/journal/local" && echo *)" 'busy recent scratch'
    assert_file "$RUN/status" running
    tidy >said

    configure '[away]' 'driver = docker' "socket = $SCRATCH/absent.sock"
    remount_sbxfs
    create local/scratch label.scratch=yes
    touch -d '8 days ago' "$MNT/journal/local/recent/events"
    assert_status 1 tidy >said 2>mailed
    assert_contains "$(cat mailed)" absent.sock
    assert_eq "$(ls "$MNT/local")" busy
    refute test -e "$MNT/journal/local/recent"
}

test_answer() {
    need python3
    take_recipes
    assert_eq "$(answer)" 42
    cp "$HOME/bin/answer" answer.py
    python3 - >said <<'END'
import errno
from concurrent.futures import ThreadPoolExecutor
from answer import SBX, ctl, run, sandbox

try:
    ctl(SBX / "ctl/create", "local/a memroy=1G")
except OSError as error:
    print(errno.errorcode[error.errno], "memory" in error.strerror)
try:
    with sandbox("local/a", "env.WORDS=it's two") as box:
        print(run(box, 'echo "$WORDS"\necho lines'), end="")
        meet = "touch {}; until [ $(ls | wc -l) = 4 ]; do sleep 0.05; done; printf {}"
        with ThreadPoolExecutor(4) as pool:
            print(*pool.map(lambda n: run(box, meet.format(n, n)), range(4)))
        job = box / "runs" / ctl(box / "ctl/run", "echo streamed; sleep 600")
        with (job / "follow").open() as lines:
            print(next(lines), end="")
        run(box, "echo broken >&2; exit 3")
except RuntimeError as error:
    print(error, end="")
END
    assert_file said "EINVAL True
it's two
lines
0 1 2 3
streamed
exit 3: broken"
    assert_eq "$(ls "$MNT/local")" ''
}
