# The local driver for an ordinary user, when the tests run as root. Where only root may open
# /dev/fuse that user cannot mount, so these go through tests/programs/unmounted.c.
. "$SOURCE/tests/support/local.sh"

as_user() {
    setpriv --reuid 4321 --regid 4321 --clear-groups env -u XDG_RUNTIME_DIR \
        "DBUS_SESSION_BUS_ADDRESS=unix:path=$HOME/no-bus" "$@"
}

become_user() {
    need_root
    cp "$BUILD/tests/unmounted" .
    chown 4321:4321 "$HOME"
    STATE=$HOME/state
    RUNS=0
    defer destroy_all
}

user() {
    as_user "$SCRATCH/unmounted" "$STATE" "$@"
}

destroy_all() {
    for box in "$STATE"/local/local/*; do
        [ ! -e "$box" ] || user "${box##*/}" destroy
    done
    refute ls -d "$STATE"/local/local/* 2>/dev/null
}

# assert_prints NAME SCRIPT WORDS
assert_prints() {
    RUNS=$((RUNS + 1))
    status=$(user "$1" run "r$RUNS" "$2")
    assert_eq "$(cat "$STATE/journal/local/$1/runs/r$RUNS"/std* | xargs)" "$3"
    assert_eq "$status" 0
}

test_isolation() {
    become_user
    export DAEMON_SECRET=swordfish
    as_user mkdir "$HOME/data"
    user a create "volume=~/data:/data" "volume=$HOME:/all:ro"
    assert_prints a 'echo "int main;" | cc -xc - && python3 -c "print(42)" | tee /data/out' 42
    assert_file "$HOME/data/out" 42
    assert_prints a "find /all/state -mindepth 1; ls -d $HOME 2>&- || echo hidden" hidden
    assert_prints a 'cat /proc/[0-9]*/environ 2>&- | grep -c swordfish; id -u' '0 1000'
    assert_prints a 'grep -E "^(CapEff|Seccomp):" /proc/self/status | cut -f2' '0000000000000000 2'
    assert_prints a 'sed -n "s/:.*//p" /proc/net/dev' lo
    assert_prints a 'find /.sbxfs/sbxfs-guest /usr -maxdepth 1 -writable' ''
}

test_limits_without_cgroups() {
    become_user
    for limit in cpus=1 memory=1G pids=10; do
        assert_fails "Operation not supported: ${limit%=*} cannot be enforced" user a create $limit
    done
    user a create profile=maximum
    assert_prints a 'bash -c "ulimit -Hu"' 100
    user b create
    assert_prints b 'bash -c "ulimit -Hu"' "$(jq -e .pids "$STATE/local/local/b/limits")"
    assert_eq "$(jq .memory "$STATE/local/local/b/limits")" null
}

test_pause_without_cgroups() {
    become_user
    user a create
    assert_prints a 'while :; do echo >>ticks; /bin/true; done &
        python3 -c "import subprocess, threading
def spin():
    while True: subprocess.run(\"echo >>ticks\", shell=True)
for i in range(3): threading.Thread(target=spin).start()" &' ''
    ticks=$STATE/local/local/a/files/workspace/ticks
    for round in 1 2 3; do
        wait_until size_differs "$ticks" "$(stat -c %s "$ticks" || :)"
        user a pause
        size=$(stat -c %s "$ticks")
        user a snapshot "s$round"
        refute size_differs "$ticks" "$size"
        user a resume
    done
    assert_prints a 'cat /proc/[0-9]*/status 2>&- | grep -c "^State:.T"; :' 0
    refute test -s "$STATE/local/local/a/cgroups"
}

test_resume_leaves_a_suspended_job_alone() {
    become_user
    user a create
    assert_prints a 'setsid sleep 600 & echo $! >pid; kill -STOP $!
        until grep -q "^State:.T" /proc/$!/status; do :; done' ''
    user a pause
    user a resume
    assert_prints a 'sed -n "s/^State:.\(.\).*/\1/p" /proc/$(cat pid)/status' T
}

is_stopped_or_gone() {
    ! grep -qs '^State:.[^TZ]' "/proc/$1/status"
}

# A parent in vfork cannot stop while its child lives. It must not go on when that child goes.
test_pause_holds_a_parent_in_vfork() {
    become_user
    user a create
    files=$STATE/local/local/a/files/workspace
    cat >"$files/parent.c" <<'END'
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
static void *doze(void *unused) { for (;;) pause(); }
int main(int count, char **words)
{
    for (int more = atoi(words[1]); more > 0; more--)
        pthread_create(&(pthread_t){ 0 }, NULL, doze, NULL);
    if (vfork() == 0)
        mkdir("waiting", 0700), doze(NULL);
    return rmdir("waiting");
}
END
    assert_prints a 'cc -pthread -o parent parent.c' ''
    for threads in 0 1; do
        assert_prints a "./parent $threads $SCRATCH &" ''
        wait_until test -d "$files/waiting"
        user a pause
        parent=$(pgrep -o -f "^./parent $threads $SCRATCH")
        kill -KILL "$(pgrep -P "$parent")"
        wait_until is_stopped_or_gone "$parent"
        assert test -d "$files/waiting"
        user a resume
        wait_until test ! -d "$files/waiting"
    done
}

test_image_and_copies() {
    become_user
    make_image image
    tar -C image -cf image.tar .
    user a create "image=$SCRATCH/image.tar"
    assert_prints a 'rm -r /etc/doomed; echo new >/etc/issue
        mkdir locked; echo in >locked/file; chmod 0 locked/file locked' ''
    user a fork b
    user b stop
    user b start
    assert_prints b 'chmod -R 700 locked; cat locked/file /etc/issue; ls /etc' \
        'in new hosts issue resolv.conf'
}

test_forbidden_user_namespaces() {
    become_user
    assert_fails 'user.max_user_namespaces' as_user bwrap --dev-bind / / --unshare-user \
        --disable-userns ./unmounted "$STATE" a create
    assert_contains "$SAID" 'bwrap: '
}
