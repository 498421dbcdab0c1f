# The local driver: what a sandbox sees, and how it comes and goes.
. "$SOURCE/tests/support/local.sh"

# shells: sh usersh

test_host_programs_work() {
    need cc python3
    create local/a
    assert_eq "$(run 'echo "int main(void) { return 7; }" >a.c; cc a.c; ./a.out; echo $?')" 7
    assert_eq "$(run 'python3 -c "import ssl, multiprocessing as m; m.Lock(); print(6 * 7)"')" 42
    assert_eq "$(run 'echo $PWD $HOME $(whoami) $(uname -n)')" '/workspace /home/sandbox sandbox a'
    assert run 'touch /tmp/a /var/tmp/b ~/c /dev/shm/d && getent hosts localhost a'
    for place in / /usr /etc /dev /sys /.sbxfs; do
        assert_fails 'Read-only file system' run "touch $place/new"
    done
}

test_host_is_out_of_sight() {
    export DAEMON_SECRET=swordfish
    spawn sleep 987
    create local/other
    run 'echo private >mine; echo private >/tmp/mine; echo private >~/mine'
    create local/a
    assert_eq "$(run 'find /workspace /tmp /home -type f')" ''
    for path in "$HOME" "$STATE" "$MNT" /root /run /sys/class /etc/shadow /etc/ssl/private \
        /etc/ssh/sshd_config /etc/machine-id /var/log; do
        refute run "test -e $path"
    done
    seen=$(run 'env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>&1 | tr "\0" " "')
    assert_contains "$seen" 'sbxfs-guest serve'
    assert_lacks "$seen" swordfish
    assert_lacks "$seen" 'sleep 987'
    assert_lacks "$seen" "$SCRATCH"
    assert_eq "$(run 'sed -n "s/:.*//p" /proc/net/dev | xargs')" lo
    assert_eq "$(jq -c '.isolation | [.interfaces, .user_namespace]' "$SB/info")" '["lo","yes"]'
}

test_has_no_privilege() {
    create local/a
    assert_eq "$(run 'grep ^Cap /proc/self/status | cut -f2 | sort -u')" 0000000000000000
    assert run 'grep -q "^NoNewPrivs:.1" /proc/self/status'
    assert_eq "$(run 'find /proc/sys/kernel/core_pattern /proc/sys/vm -type f -writable')" ''
    ids=$(grep -E '^(Uid|Gid|Groups):' "/proc/$(supervisor)/status" | cut -f2- | xargs)
    assert_lacks " $ids " ' 0 '
    run 'touch made'
    refute test "$(stat -c %u "$(box)/files/workspace/made")" = 0
}

test_is_one_process_with_nothing_of_the_daemons() {
    create local/a
    assert_eq "$(find /proc/[0-9]*/fd/2 -lname "$(box)/log" 2>/dev/null | cut -d/ -f3 | xargs -I@ \
        sh -c 'readlink /proc/@/ns/pid' | sort -u)" "$(readlink "/proc/$(supervisor)/ns/pid")"
    held=$(find "/proc/$(supervisor)/fd" -mindepth 1 -printf '%l\n' |
        grep -vE '^(anon_inode|socket|pipe):|^/\.sbxfs/' | sort -u | xargs)
    assert_eq "$held" "/dev/null $(box)/log"
}

test_outlives_the_daemon() {
    create local/a
    pid=$(supervisor)
    start_run 'until [ -e go ]; do sleep 0.02; done; echo finished'
    kill_daemon
    mount_sbxfs
    remount_sbxfs
    touch "$SB/workspace/go"
    assert_file "$RUN/wait" 0
    assert_file "$RUN/journal/stdout" finished
    assert_eq "$(supervisor)" "$pid"
}

test_long_state_path_with_odd_characters() {
    STATE="$SCRATCH/$(printf 'a b,c:d%0150d' 0)"
    make_image image
    create "local/$(printf 'n%062d' 0)" "image=$SCRATCH/image"
    assert_eq "$(run 'cat /etc/issue')" original
    ctl "$SB/ctl/destroy" destroy
}

test_dead_supervisor_is_stopped_and_starts_again() {
    create local/a
    run 'echo kept >file'
    start_run 'sleep 1000'
    kill -9 "$(supervisor)"
    wait_for "$SB/status" stopped
    assert_eq "$(jq -r .reason "$SB/info")" 'its supervisor died'
    ctl "$SB/ctl/start" start
    assert_file "$RUN/wait" lost
    assert_eq "$(run 'cat file')" kept
}

# usage: remove_cgroups LIST. It fails while one is still busy.
remove_cgroups() {
    # shellcheck disable=SC2016
    xargs -0 -r -n 1 -a "$1" sh -c '[ ! -d "$0" ] || find "$0" -depth -type d -delete'
}

test_gone_with_its_files() {
    create local/a
    pid=$(supervisor)
    unmount_sbxfs
    # The list of its cgroups goes with its files, so only this case can remove them.
    cat "$(box)/cgroups" >groups 2>/dev/null || :
    defer wait_until remove_cgroups "$SCRATCH/groups"
    rm -rf "$(box)"
    mount_sbxfs
    wait_for "$SB/status" gone
    refute is_alive "$pid"
}

test_forgotten_sandbox_is_kept_until_erased() {
    create local/a
    pid=$(supervisor)
    assert_errno EINVAL ctl "$MNT/ctl/local.erase" a
    ctl "$SB/ctl/forget" force
    assert_errno EEXIST ctl "$MNT/ctl/create" local/a
    assert_error "$MNT" ctl/local.erase
    assert is_alive "$pid"
    ctl "$MNT/ctl/local.erase" a
    refute is_alive "$pid"
    create local/a
}

test_recycled_pid_is_spared() {
    create local/a
    ctl "$SB/ctl/stop" stop
    spawn sleep 1000
    sed -i "2s/^[0-9]* .*/$! 1/" "$(box)/supervisor"
    remount_sbxfs
    wait_for "$SB/status" stopped
    ctl "$SB/ctl/destroy" destroy
    assert is_alive $!
}

test_destroy_leaves_nothing() {
    create local/a
    run 'mkdir -p locked/in; chmod 0 locked/in locked; (setsid sleep 1000 &) >/dev/null 2>&1'
    namespace=$(readlink "/proc/$(supervisor)/ns/pid")
    members=$(find /proc/[0-9]*/ns/pid -lname "pid:?$(echo "$namespace" | tr -dc 0-9)?" \
        2>/dev/null | cut -d/ -f3)
    assert test "$(echo "$members" | wc -l)" -ge 3
    ctl "$SB/ctl/destroy" destroy
    for pid in $members; do
        refute is_alive "$pid"
    done
    assert_eq "$(ls -A "$STATE/local/local")" ''
}

# A bwrap that never gets as far as a sandbox.
stall_bwrap() {
    mkdir fake
    printf '#!/bin/sh\nexec sleep 1000\n' >fake/bwrap
    chmod 755 fake/bwrap
    start_daemon_through env "PATH=$SCRATCH/fake:$PATH"
}

test_create_cut_short_by_a_crash() {
    stall_bwrap
    mount_sbxfs
    mkdir "$MNT/local/a"
    stalled() {
        find /proc/[0-9]*/fd/2 -lname "$STATE/local/local/a/log" 2>/dev/null | cut -d/ -f3 | grep .
    }
    wait_until stalled
    bwrap=$(stalled)
    kill_daemon
    kill -9 "$(sed -n 's/^PPid:.//p' "/proc/$bwrap/status")"
    mount_sbxfs
    ctl "$MNT/ctl/destroy" local/a
    refute is_alive "$bwrap"
    refute test -e "$STATE/local/local/a"
}

test_create_past_its_deadline() {
    stall_bwrap
    mount_sbxfs
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" local/a create-timeout=300ms
    wait_until not test -e "$STATE/local/local/a"
}

test_missing_bubblewrap() {
    mkdir bin
    ln -s "$(command -v fusermount3)" bin/
    start_daemon_through env "PATH=$SCRATCH/bin"
    mount_sbxfs
    assert_refused EOPNOTSUPP 'install the package bubblewrap'
}

test_bubblewraps_message_reaches_the_caller() {
    echo text >file
    mount_sbxfs
    assert_refused EREMOTEIO 'bwrap: ' "volume=$SCRATCH/file:/usr:ro"
}

test_bad_options_are_refused() {
    mount_sbxfs
    assert_refused EOPNOTSUPP disk disk=1G
    assert_refused EOPNOTSUPP command command=true
    assert_refused EINVAL 'the least is 4M' memory=512
    assert_refused EINVAL 'the least is 0.01' cpus=0.001
    assert_refused EINVAL "the sandbox's own" workspace=/
    assert_refused EINVAL "without '.', '..'" workspace=/a/../proc
    assert_refused EINVAL 'read-only' workspace=/usr/src/no-such-app
    assert_refused EINVAL 'SOURCE:PATH' volume=data:/data
    assert_refused EINVAL 'No such file' "volume=$SCRATCH/absent:/data"
    assert_refused EINVAL 'No such file' image=debian:12
    assert_refused EINVAL 'neither a directory nor a tar' image=/dev/null
    assert_refused EINVAL "no snapshot 'absent'" from=absent
    assert_refused EINVAL 'leave image out' from=s image=/srv
    assert_refused EINVAL snapshot from=../local
}

test_workspace_elsewhere() {
    create local/a workspace=/srv/app
    echo here >"$SB/workspace/file"
    assert_eq "$(run 'pwd; cat /srv/app/file' | xargs)" '/srv/app here'
    create local/b workspace=sub/dir
    assert_eq "$(run pwd)" /workspace/sub/dir
}

test_volumes() {
    mkdir -m 700 data 'read only'
    echo given >'read only/file'
    echo single >file
    create local/a "volume=$SCRATCH/file:/data/inner:ro" "volume=$SCRATCH/data:/data/" \
        "'volume=$SCRATCH/read only:/in:RO'"
    run 'cat /in/file /data/inner >/data/out'
    assert_eq "$(xargs <data/out)" 'given single'
    assert_eq "$(stat -c %u data/out)" "$(id -u)"
    assert_fails 'Read-only file system' run 'touch /in/new'
    ctl "$SB/ctl/destroy" destroy
    assert test -s data/out
}

test_volume_does_not_show_sbxfs() {
    create local/a "volume=$SCRATCH/mounts:/all:ro"
    assert_eq "$(run 'find /all/first/state /all/first/mnt -mindepth 1')" ''
    assert run 'test -e /all/first/pid'
    assert_refused EINVAL 'no sandbox may change' "volume=$SCRATCH:/all"
    assert_refused EINVAL 'no sandbox may see' "volume=$STATE/local:/all:ro"
    assert_refused EINVAL 'no sandbox may see' "volume=$SB/workspace:/all:ro"
    assert_refused EINVAL 'no sandbox may change' image=/
}

test_image_directory() {
    make_image image
    create local/a "image=$SCRATCH/image"
    assert_eq "$(jq -r .image "$SB/info")" "$SCRATCH/image"
    refute run 'test -e /usr'
    run 'echo changed >/etc/issue; rm /etc/doomed; mkdir /new'
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    ctl "$SB/ctl/fork" b
    for SB in "$MNT/local/a" "$MNT/local/b"; do
        assert_eq "$(run 'cat /etc/issue; ls -d /new /etc/doomed 2>&- || :' | xargs)" 'changed /new'
    done
    assert_eq "$(cat image/etc/* | xargs)" 'doomed original'
    assert_eq "$(echo image/*)" 'image/bin image/etc'
}

test_image_archive_is_unpacked_once() {
    make_image image
    tar -C image -czf image.tgz . -C / dev/null
    images=$STATE/local/local/.images
    create local/a "image=$SCRATCH/image.tgz"
    run 'echo changed >/etc/issue'
    create local/b "image=$SCRATCH/image.tgz"
    assert_eq "$(run 'cat /etc/issue; echo writable >/etc/issue')" original
    assert_eq "$(find "$images" -mindepth 1 -maxdepth 1 | wc -l)" 1
    ctl "$MNT/local/a/ctl/snapshot" s
    rm image.tgz
    ctl "$MNT/ctl/destroy" local/a local/b
    create local/c from=s
    assert_eq "$(run 'cat /etc/issue')" changed
    ctl "$MNT/ctl/destroy" local/c
    ctl "$MNT/ctl/local.delete-snapshot" s
    assert_eq "$(ls -A "$images")" ''

    echo 'no archive' >junk
    assert_refused EREMOTEIO 'tar: ' "image=$SCRATCH/junk"
    assert_eq "$(ls -A "$images")" ''
}

# shells: sh

test_volume_cannot_hold_a_set_id_file_of_roots() {
    need_root
    mkdir data
    create local/a "volume=$SCRATCH/data:/data" profile=development
    run 'touch /data/file; chmod 755 /data/file'
    assert_fails 'not permitted' run 'chmod u+s /data/file'
    assert_eq "$(try_call 'open(b"/data/new", 0o101, 0o2755)')" EPERM
    assert_eq "$(find data -perm /6000)" ''
}
