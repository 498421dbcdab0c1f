# The helper for arm64, under qemu-user. Debian 12's is too old to let it be a subreaper.

# Sets $ARM64 to the shell of a sandbox that claims to be arm64. With no binfmt handler, its chmod
# puts the emulator in front of the helper, once that has arrived and been checked.
emulate() {
    need qemu-execve-aarch64
    [ -e "$BUILD/providers/guest/sbxfs-guest-aarch64" ] || skip 'the build found no cross compiler'
    mkdir tools
    cat >tools/uname <<END
#!/bin/sh
$(command -v uname) "\$@" | sed s/$(uname -m)/aarch64/
END
    cat >tools/chmod <<END
#!/bin/sh
$(command -v chmod) "\$@" || exit
case \${2-} in
*/sbxfs-upload-*)
    cp "\$2" "\$2.elf" && mv "\$2.elf" $SCRATCH/arrived
    echo '#!/bin/sh
exec qemu-execve-aarch64 $SCRATCH/arrived "\$@"' >"\$2"
esac
END
    chmod +x tools/*
    ARM64="env PATH=$SCRATCH/tools:$PATH sh"
}

test_each_sandbox_gets_its_own_helper() {
    emulate
    create command/arm "via='$ARM64'" "guest-dir=$SCRATCH/arm"
    assert cmp arrived "$BUILD/providers/guest/sbxfs-guest-aarch64"
    assert_contains "$(cat "$SB/info")" aarch64
    assert_eq "$(run 'echo arm')" arm
    create command/native via=sh "guest-dir=$SCRATCH/native"
    assert cmp native/sbxfs-guest-* "$BUILD/providers/guest/sbxfs-guest"
    assert_eq "$(run 'echo native')" native

    before=$(stat -c %i arrived)
    remount_sbxfs
    SB=$MNT/command/arm
    assert_status 7 run 'exit 7'
    assert_eq "$(stat -c %i arrived)" "$before"
}

test_runs_kills_and_files_conform() { # timeout: 300
    emulate
    conform --only runs --only kill --only workspace command "via=$ARM64" \
        "workspace=$SCRATCH/{name}" "guest-dir=$SCRATCH/{name}.guest"
}

test_another_architecture_is_refused_by_name() {
    emulate
    sed -i s/aarch64/riscv64/ tools/uname
    mount_sbxfs
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" command/a "via='$ARM64'" "guest-dir=$SCRATCH/guest"
    assert_error "$MNT" "architecture is 'riscv64'"
    assert_error "$MNT" "$(uname -m) and aarch64"
    refute test -e guest
}
