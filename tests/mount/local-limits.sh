# The local driver's limits, profiles and networks, measured from inside.
. "$SOURCE/tests/support/local.sh"

# Forks until it cannot, says how many processes it has, and stays.
FILL='exec python3 -c "import os, signal
count = 1
try:
    while count < 300:
        os.fork() or signal.pause()
        count += 1
except OSError:
    pass
print(count, flush=True)
signal.pause()"'

need_cgroups() {
    [ "$(id -u)" = 0 ] || grep -qs 'cpu.*memory.*pids' \
        "/sys/fs/cgroup/user.slice/user-$(id -u).slice/user@$(id -u).service/cgroup.controllers" ||
        skip 'it needs root, or a systemd user session on cgroup v2'
}

test_memory() {
    need_cgroups
    create local/a memory=48M
    assert_eq "$(jq .limits.memory "$SB/info")" 50331648
    assert run 'python3 -c "b\"x\" * (16 << 20)"'
    assert_status 137 run 'exec python3 -c "b\"x\" * (64 << 20)"'
    assert_contains "$(jq -r .reason "$RUN/info")" memory
    assert_fails 'No space left' run 'head -c 48M /dev/zero >/dev/shm/fill'
    assert_eq "$(run 'head -c 100M /dev/zero >/tmp/big; echo usable | tee file')" usable
    assert_file "$SB/workspace/file" usable
}

# Reads a limit of the group that the runs of $SB are in, by its name in either version.
read_limit() {
    tr '\0' '\n' <"$(box)/cgroups" | while read -r group; do
        for file; do
            [ ! -e "$group/runs/$file" ] || cat "$group/runs/$file"
        done
    done
}

test_default_limits() {
    need_cgroups
    create local/a
    memory=$(jq .limits.memory "$SB/info") pids=$(jq .limits.pids "$SB/info")
    assert test "$memory" -lt "$(awk '/^MemTotal/ { printf "%.0f", $2 * 1024 }' /proc/meminfo)"
    assert test "$memory" -gt $((256 << 20))
    assert test "$pids" -lt "$(cat /proc/sys/kernel/pid_max)"
    assert test "$pids" -gt 1000
    assert_eq "$(read_limit memory.max memory.limit_in_bytes) $(read_limit pids.max)" "$memory $pids"
    assert_contains "$(run 'cat /.sbxfs/cgroup/oom; ls /.sbxfs/cgroup/join')" memory
    remount_sbxfs
    assert_eq "$(jq -c '.limits | [.memory, .pids, .cpus]' "$SB/info")" "[$memory,$pids,null]"
}

test_set_limits() {
    need_cgroups
    create local/a
    start_run 'exec python3 -uc "import signal; held = b\"x\" * (40 << 20); print(1); signal.pause()"'
    wait_for "$RUN/journal/stdout" 1
    before=$(jq -c .limits "$SB/info")
    assert_errno EINVAL ctl "$SB/ctl/set" cpus=1 memory=8M
    assert_error "$SB" 'using more than that'
    assert_eq "$(jq -c .limits "$SB/info") $(cat "$RUN/status")" "$before running"
    assert_contains '-1 max 100000' "$(read_limit cpu.max cpu.cfs_quota_us)"

    ctl "$SB/ctl/set" cpus=0.5 memory=100M pids=30
    assert_eq "$(jq -c '.limits | [.cpus, .memory, .pids]' "$SB/info")" '[0.5,104857600,30]'
    assert_contains "$(read_limit cpu.max cpu.cfs_quota_us) $(read_limit pids.max)" 50000
    assert_eq "$(run 'grep -c "\(cpu[,:].*\|^0::.*\)/runs$" /proc/self/cgroup')" 1
    ctl "$SB/ctl/kill" kill
    assert_status 137 run 'exec python3 -c "b\"x\" * (120 << 20)"'
    ctl "$SB/ctl/set" cpus=1.5 memory=200M
    assert run 'python3 -c "b\"x\" * (120 << 20)"'

    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/set" memory=64M
    ctl "$SB/ctl/start" start
    assert_eq "$(read_limit memory.max memory.limit_in_bytes) $(read_limit pids.max)" '67108864 30'
}

test_shared_memory() {
    create local/a shm=3M
    assert_eq "$(run 'df -k --output=size /dev/shm | tail -n 1' | xargs)" 3072
}

test_pids() {
    need_cgroups
    create local/a pids=20
    run 'echo readable >file'
    start_run "$FILL"
    wait_for "$RUN/journal/stdout" 20
    remount_sbxfs # so that the helper must fork a new file server
    assert_file "$SB/workspace/file" readable
    ctl "$SB/ctl/kill" kill
    assert_file "$RUN/exit" 137
    assert_eq "$(run 'echo usable | cat')" usable
}

test_cpus() {
    need_cgroups
    create local/a cpus=0.1
    assert_eq "$(jq .limits.cpus "$SB/info")" 0.1
    # One period's quota may come at once. Load only makes it take longer.
    took=$(run 'python3 -c "import time
began, used = time.monotonic(), time.process_time()
while time.process_time() - used < 0.1: pass
print(int((time.monotonic() - began) * 1000))"')
    assert test "$took" -ge 600
}

test_cgroups_go_with_the_processes() {
    need_cgroups
    create local/a cpus=1 memory=64M pids=50
    groups=$(tr '\0' '\n' <"$(box)/cgroups")
    assert_lacks "$(run env)" SBXFS_CGROUP
    ctl "$SB/ctl/pause" pause
    groups="$groups $(tr '\0' '\n' <"$(box)/cgroups")"
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    assert_status 137 run 'exec python3 -c "b\"x\" * (80 << 20)"'
    groups="$groups $(tr '\0' '\n' <"$(box)/cgroups")"
    ctl "$SB/ctl/destroy" destroy
    assert_contains "$groups" /sbxfs-
    for group in $groups; do
        refute test -e "$group"
    done
}

# A directory counts as a sandbox, as that of a forgotten one does.
test_cgroups_go_soon_after_a_destroy_among_many() {
    need_cgroups
    for name in a b c; do
        create local/$name
        tr '\0' '\n' <"$(box)/cgroups" >$name.groups
    done
    (cd "$STATE/local/local" && seq -f other%g 200 | xargs mkdir)
    queue=$STATE/local/.cgroups
    mkdir "$queue"
    exec 7<"$queue"
    flock 7 # as a process would that is then killed
    SB=$MNT/local/a
    start_run 'sleep 600'
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(tr '\0' '\n' <"$(echo "$queue"/*)")" "$(cat a.groups)"
    assert_eq "$(xargs -I GROUP find GROUP -name cgroup.procs -exec cat {} + <a.groups 2>&-)" ''
    exec 7<&-

    ctl "$MNT/local/b/ctl/destroy" destroy
    ctl "$MNT/local/c/ctl/stop" stop
    unmount_sbxfs
    wait_until rmdir "$queue"
    cat ./*.groups | while read -r group; do
        refute test -e "$group"
    done
    rmdir "$STATE"/local/local/other*
}

test_profiles() {
    new_user_namespace='unshare(0x10000000)' trace_me='ptrace(0, 0, 0, 0)'
    create local/development profile=development
    assert run 'grep -q "^Seccomp:.0" /proc/self/status'
    assert_eq "$(try_call "$new_user_namespace")" 0

    create local/standard
    assert_eq "$(jq -r '.limits.profile, .isolation.seccomp' "$SB/info" | xargs)" 'standard 2'
    assert_eq "$(try_call "$new_user_namespace")" EPERM
    assert_eq "$(try_call 'syscall(425, 1, 0)')" ENOSYS # io_uring_setup
    assert_eq "$(try_call "$trace_me")" 0
    assert run 'touch file; chmod u+s file'

    create local/maximum profile=maximum
    assert_eq "$(try_call "$trace_me")" EPERM
    assert_eq "$(run 'ulimit -Hn')" 1024
    assert_fails 'File too large' run 'trap "" XFSZ; truncate -s 1025M big'
    start_run "$FILL"
    wait_until test -s "$RUN/journal/stdout"
    assert test "$(cat "$RUN/journal/stdout")" -le 100
    assert_eq "$(jq .limits.pids "$SB/info")" 100
    ctl "$SB/ctl/kill" kill
    assert run true
    assert_errno EINVAL ctl "$SB/ctl/set" network=outbound
}

test_missing_slirp() {
    need_root
    mkdir bin
    ln -s "$(command -v bwrap)" "$(command -v fusermount3)" bin/
    start_daemon_through env "PATH=$SCRATCH/bin"
    mount_sbxfs
    assert_refused EOPNOTSUPP 'needs slirp4netns' network=outbound
}
