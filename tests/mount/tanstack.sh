# The TanStack provider, with the published @tanstack/ai-sandbox. Its cases are in tools/tanstack/test.

test_provider() { # timeout: 240
    need git python3
    package=$SOURCE/tools/tanstack
    refute grep -q '"resolved"' "$package/package-lock.json"
    need_modules "$package"
    "$package/node_modules/.bin/tsc" -p "$package" --noCheck --outDir dist
    ln -s "$package/node_modules" .
    echo '{ "type": "module" }' >package.json

    # Detached, since one case kills the daemon and mounts again.
    export SBXFS_MOUNT="$MNT" REMOUNT="sbxfs mount --config '$CONFIG' --state '$STATE' '$MNT'"
    sh -c "$REMOUNT"
    defer sbxfs unmount "$MNT"
    defer sh -c 'for file in "$0"/local/*/ctl/destroy; do [ ! -e "$file" ] || echo force >"$file"; done' "$MNT"
    node --test-reporter=spec dist/test/provider.test.js
}
