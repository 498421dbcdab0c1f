# The Python package. Its cases are in tools/python/test.

run_class() {
    need python3
    mount_sbxfs
    SBXFS_MOUNT=$MNT PYTHONPATH=$SOURCE/tools/python python3 -B -X dev -W error \
        "$SOURCE/tools/python/test/test_sbxfs.py" --verbose "$1"
}

test_plain() { # timeout: 120
    run_class Plain
}

test_asyncio() { # timeout: 120
    run_class Asynchronous
}

# The system's Python has the build tools, so pip needs no index.
pip() {
    /usr/bin/python3 -m pip --quiet --disable-pip-version-check "$@" --no-index --no-build-isolation
}

test_it_installs_from_a_wheel_and_from_git() { # timeout: 120
    need git /usr/bin/python3
    mkdir -p repository/tools
    cp -r "$SOURCE/tools/python" repository/tools
    git init -q repository
    git -C repository add .
    git -C repository -c user.name=test -c user.email=test@example.org commit -qm package
    pip wheel ./repository/tools/python
    pip install --target from-wheel ./sbxfs-*-py3-none-any.whl
    pip install --target from-git "git+file://$PWD/repository#subdirectory=tools/python"

    # With no SBXFS_MOUNT, it finds the mount that holds the current directory.
    create local/box
    for installed in "$PWD/from-wheel" "$PWD/from-git"; do
        assert test -e "$installed/sbxfs/py.typed"
        assert grep -q sbxfs.inspect_sandbox "$installed"/*.dist-info/entry_points.txt
        assert_eq "$(cd "$MNT" && PYTHONPATH=$installed /usr/bin/python3 -c \
            'import sbxfs; print(sbxfs.get("local/box").run("echo hi").stdout)')" hi
    done
}
