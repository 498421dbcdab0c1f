# sbxfs mcp, with the official TypeScript SDK as the client. The cases are in tools/mcp/test.

run_group() {
    package=$SOURCE/tools/mcp/test
    refute grep -q '"resolved"' "$package/package-lock.json"
    need_modules "$package"
    SBXFS_MOUNT=$MNT node --test-reporter=spec "$package/server.test.js" "$1"
}

test_protocol() { # timeout: 180
    create local/box
    run_group protocol
}

test_runs() { # timeout: 180
    create local/box
    run_group runs
}

test_files() { # timeout: 180
    create local/box
    run_group files
}

test_files_with_raw_links() { # timeout: 180
    mount_sbxfs -o symlinks=raw
    create local/box
    run_group files
}

test_its_own_sandbox() { # timeout: 180
    mount_sbxfs
    run_group own
}

test_mistakes_in_the_arguments() {
    create local/box
    export SBXFS_MOUNT="$MNT"
    assert_fails 'there is no sandbox local/absent' sbxfs mcp local/absent
    assert_fails "there is no provider 'absent'" sbxfs mcp --provider absent
    assert_fails 'for a new sandbox' sbxfs mcp local/box -o memory=1G
}
