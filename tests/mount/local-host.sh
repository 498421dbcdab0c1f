# The local driver on hosts of different kinds, and what it shows of their settings.
. "$SOURCE/tests/support/local.sh"

# shells: sh usersh

test_system_programs_work() {
    need man fakeroot dpkg lscpu
    create local/a
    assert_contains "$(run 'dpkg -s dpkg')" 'Status: install ok installed'
    assert_contains "$(run "man -l - <<END
.TH DEMO 1
words
END")" words
    assert_eq "$(run 'manpath 2>&1')" "$(PATH=$(run 'echo $PATH') manpath)"
    assert_eq "$(run 'id -nu 0; getent group root' | xargs)" 'root root:x:0:'
    assert_eq "$(run 'touch f; tar --owner=7 --group=7 -cf f.tar f
        fakeroot sh -ec "tar -xf f.tar; stat -c %u f"')" 7
    assert_eq "$(run 'lscpu -p=cpu')" "$(lscpu -p=cpu)"
}

test_doctor_tries_a_sandbox_and_leaves_nothing() {
    mkdir broken temporary
    export TMPDIR="$SCRATCH/temporary" SBXFS_MOUNT="$MNT"
    assert_contains "$(sbxfs doctor)" 'ok    a sandbox'
    printf '#!/bin/sh\necho "bwrap: out of order" >&2; exit 1\n' >broken/bwrap
    chmod 755 broken/bwrap
    assert_fails 'FAIL  a sandbox' env "PATH=$SCRATCH/broken:$PATH" sbxfs doctor
    assert_contains "$SAID" 'bwrap: out of order'
    assert_eq "$(ls -A temporary)" ''
    mount_sbxfs
    assert_contains "$(sbxfs doctor)" 'ok    a sandbox'
    refute ls -d "$MNT"/local/doctor-*
}

# shells: sh

# The daemon gets a /etc and a package database of the case's own, over the machine's.
use_private_etc() {
    need_root
    mkdir -p upper work dpkg
    cat >private-etc <<END
mount -t overlay -o lowerdir=/etc,upperdir=$SCRATCH/upper,workdir=$SCRATCH/work overlay /etc
mount --bind $SCRATCH/dpkg /var/lib/dpkg
exec "\$@"
END
    # Each sandbox starts from the daemon's namespace, so the case itself must move into it.
    [ -n "${IS_PRIVATE-}" ] || {
        IS_PRIVATE=1 unshare -m sh -e private-etc sh -c \
            'rmdir "$HOME"; . "$SOURCE/tests/support/lib.sh"; . "$0"; "$1"' \
            "$SOURCE/tests/mount/local-host.sh" "$1"
        exit
    }
}

# usage: ship FILE TEXT
ship() {
    mkdir -p "${1%/*}"
    echo "$2" >"$1"
    printf 'Package: demo\nConffiles:\n %s %.32s\n\n' "$1" "$(md5sum <"$1")" >>/var/lib/dpkg/status
}

test_only_settings_as_shipped_are_shown() {
    use_private_etc test_only_settings_as_shipped_are_shown
    for name in plain later edited closed locked/file replaced; do
        ship "/etc/demo/$name" shipped
    done
    echo swordfish | tee /etc/demo/added >>/etc/demo/edited
    chmod go= /etc/demo/closed /etc/demo/locked
    ln -s ../demo/plain /etc/demo/link
    echo mine >mine
    create local/a "volume=$SCRATCH/mine:/etc/demo/replaced:ro"
    echo swordfish >>/etc/demo/later
    assert_eq "$(run 'ls /etc/demo' | xargs)" 'later link plain replaced'
    assert_eq "$(run 'cat /etc/demo/*' | xargs)" 'shipped shipped shipped mine'

    rm /etc/demo/plain /etc/demo/link
    ship /etc/demo/new shipped
    create local/b
    assert_eq "$(run 'ls /etc/demo/' | xargs)" 'later new replaced'
}

test_generated_settings_are_fresh_at_each_start() {
    use_private_etc test_generated_settings_are_fresh_at_each_start
    mkdir -p /etc/java-99/closed /etc/java-99/gone /etc/ssl/certs
    echo first | tee /etc/java-99/edited /etc/java-99/later /etc/timezone >/dev/null
    echo swordfish | tee /etc/java-99/secret /etc/java-99/closed/file >/dev/null
    chmod go= /etc/java-99/secret /etc/java-99/closed
    ln -s ../timezone /etc/java-99/link
    echo 'a zone' >zone
    ln -sf "$SCRATCH/zone" /etc/localtime
    mkdir -m 700 private
    echo swordfish >private/certificate
    ln -sf "$SCRATCH/private/certificate" /etc/ssl/cert.pem
    chmod o+r "$SCRATCH"
    create local/a
    assert_eq "$(run 'ls /etc/java-99' | xargs)" 'edited gone later link'
    assert_eq "$(run 'cat /etc/java-99/link /etc/localtime' | xargs)" 'first a zone'
    refute run 'test -e /etc/ssl/cert.pem'

    echo other | tee /etc/java-99/edited /etc/timezone >/dev/null
    chmod go= /etc/java-99/later
    rmdir /etc/java-99/gone
    ln -sf /usr/bin/env /etc/localtime
    echo mine >mine
    for options in '' "volume=$SCRATCH/mine:/etc/java-99/mine:ro"; do
        create "local/b${options:+2}" ${options:+"$options"}
        assert_eq "$(run 'ls /etc/java-99' | xargs)" "edited link${options:+ mine}"
        assert_eq "$(run 'cat /etc/java-99/edited /etc/java-99/link' | xargs)" 'other other'
        assert_eq "$(run 'realpath /etc/localtime')" /usr/bin/env
        assert_eq "$(run 'id -nu; getent hosts 127.0.1.1' | xargs)" "sandbox 127.0.1.1 ${SB##*/}"
    done
}

test_nested_sandbox_has_hosts_and_resolver() {
    use_private_etc test_nested_sandbox_has_hosts_and_resolver
    assert_real_names() {
        assert_eq "$(run 'bwrap --unshare-user --ro-bind /usr /usr --ro-bind /etc /etc \
            --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 \
            /usr/bin/tail -qn 1 /etc/hosts /etc/resolv.conf')" \
            "$(echo "127.0.1.1 ${SB##*/}" && run 'tail -n 1 /etc/resolv.conf')"
    }
    create local/a profile=development
    assert_real_names
    ship /etc/demo/new shipped
    echo mine >mine
    create local/b profile=development "volume=$SCRATCH/mine:/etc/demo/mine:ro"
    assert_real_names
    create local/c profile=development "volume=$SCRATCH/mine:/etc/hosts:ro"
    assert_eq "$(run 'cat /etc/hosts')" mine
    SB=$MNT/local/a # whose copy the others have refreshed
    assert_eq "$(run 'cat /etc/demo/new')" shipped
    assert_real_names
}

test_new_file_among_the_hosts_certificates_is_refused() {
    use_private_etc test_new_file_among_the_hosts_certificates_is_refused
    mkdir -p /etc/ssl/certs certs
    echo host >/etc/ssl/certs/old.pem
    echo mine | tee mine >certs/my.pem
    mount_sbxfs
    assert_errno EINVAL ctl "$MNT/ctl/create" local/a "volume=$SCRATCH/mine:/etc/ssl/certs/my.pem:ro"
    assert_error "$MNT" "cannot add /etc/ssl/certs/my.pem, since /etc/ssl/certs is the host's own"
    create local/b "volume=$SCRATCH/mine:/etc/ssl/certs/old.pem:ro"
    assert_eq "$(run 'cat /etc/ssl/certs/old.pem')" mine
    create local/c "volume=$SCRATCH/certs:/etc/ssl/certs:ro" "volume=$SCRATCH/mine:/etc/ssl/certs/my.pem:ro"
    assert_eq "$(run 'cat /etc/ssl/certs/*')" mine
}

test_running_sandbox_sees_new_certificates_and_alternatives() {
    use_private_etc test_running_sandbox_sees_new_certificates_and_alternatives
    mkdir -p /etc/ssl/certs /etc/alternatives
    create local/a
    ship /etc/demo/new shipped
    create local/b # which refreshes the copy that both have
    echo trusted >/etc/ssl/certs/demo.pem
    ln -s /usr/bin/env /etc/alternatives/demo
    assert_eq "$(SB=$MNT/local/a run 'cat /etc/ssl/certs/demo.pem /etc/demo/new
        readlink /etc/alternatives/demo; whoami' | xargs)" 'trusted shipped /usr/bin/env sandbox'
}

test_limits_hold_with_a_volume_over_the_cgroups() {
    need_root
    mkdir empty
    create local/a memory=48M pids=77 "volume=$SCRATCH/empty:/sys/fs/cgroup:ro"
    assert_eq "$(run 'ls /sys/fs/cgroup; cat /.sbxfs/cgroup/pids.max')" 77
    assert_status 137 run 'exec python3 -c "b\"x\" * (64 << 20)"'
    assert_contains "$(jq -r .reason "$RUN/info")" 'out of memory: the kernel killed it'
}

test_resolver_may_link_out_of_etc() {
    use_private_etc test_resolver_may_link_out_of_etc
    echo 'nameserver 127.0.0.77' >resolver
    ln -sf "$SCRATCH/resolver" /etc/resolv.conf
    create local/a network=host
    assert_eq "$(run 'cat /etc/resolv.conf')" 'nameserver 127.0.0.77'
    create local/b
    assert_contains "$(run 'cat /etc/resolv.conf')" 'nameserver 127.0.0.1'
}

# The kernel's setting and bubblewrap's complaint are imitated; both are as Ubuntu 24.04 has them.
test_apparmor_is_named_with_its_cure() {
    use_private_etc test_apparmor_is_named_with_its_cure
    mkdir kernel fake
    echo 1 >kernel/apparmor_restrict_unprivileged_userns
    mount --bind kernel /proc/sys/kernel
    defer umount /proc/sys/kernel
    printf '#!/bin/sh\necho "bwrap: setting up uid map: Permission denied" >&2; exit 1\n' >fake/bwrap
    printf '#!/bin/sh\necho "$*" >>asked; cat\n' >fake/sudo
    chmod 755 fake/*
    PATH=$SCRATCH/fake:$PATH
    mount_sbxfs
    assert_refused EOPNOTSUPP 'AppArmor forbids user namespaces'
    assert_fails 'FAIL  a sandbox' sbxfs doctor "$MNT"
    assert_eq "$(sh -c "$(echo "$SAID" | sed -n 's/.*mount again: //p')")" \
        "abi <abi/4.0>, profile \"$(realpath "$BUILD/tools/sbxfs")\" flags=(unconfined) { userns, }"
    assert grep -qx 'tee /etc/apparmor.d/[^/]*\.tools\.sbxfs' asked
    assert grep -qx 'apparmor_parser -r' asked
}

test_runs_can_read_their_limits() {
    need_root
    create local/a memory=200M pids=77
    read_memory='cd /sys/fs/cgroup; cat memory.max 2>&- || cat memory/memory.limit_in_bytes'
    assert_eq "$(run "$read_memory")" 209715200
    assert_eq "$(run 'cd /sys/fs/cgroup; cat pids.max 2>&- || cat pids/pids.max')" 77
    ctl "$SB/ctl/set" memory=300M
    assert_eq "$(run "$read_memory")" 314572800
    assert_eq "$(run 'find /sys -writable ! -type l')" ''
    create local/b
    assert_eq "$(run 'find /sys/fs/cgroup -name tasks -o -name cgroup.threads |
        grep -vE "/(memory|pids|runs)/[^/]*$"; :')" ''
}

test_bubblewrap_without_sizes() {
    need_root
    mkdir old
    cat >old/bwrap <<END
#!/bin/sh
[ "\$1" != --version ] || exec echo bubblewrap 0.6.1
case " \$* " in *' --size '*) echo 'bwrap: Unknown option --size' >&2 && exit 1 ;; esac
exec $(command -v bwrap) "\$@"
END
    chmod 755 old/bwrap
    start_daemon_through env "PATH=$SCRATCH/old:$PATH"
    create local/a memory=100M
    assert run 'touch /dev/shm/file'
    assert_refused EOPNOTSUPP 'shm= needs bubblewrap 0.7' shm=1M
}

test_link_in_the_way_is_refused_without_openat2() {
    need strace
    mkdir data
    create local/a "volume=$SCRATCH/data:/workspace/in/data"
    ctl "$SB/ctl/stop" stop
    start_daemon_through strace -D -f -qq -o /dev/null --seccomp-bpf -e trace=openat2 \
        -e inject=openat2:error=ENOSYS env "ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0"
    remount_sbxfs
    rm -r "$(box)/files/workspace/in"
    ln -s "$SCRATCH/data" "$(box)/files/workspace/in"
    assert_errno EINVAL ctl "$SB/ctl/start" start
    assert_error "$SB" 'a symbolic link'
}
