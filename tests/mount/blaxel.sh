# The blaxel driver against its stand-in.

start() {
    . "$SOURCE/tests/standins/blaxel/lib.sh"
    start_blaxel "$@"
}

test_conformance() { # timeout: 300
    start "idle-link = 1m"
    conform bl
    assert_eq "$(find "$STANDIN/main" -maxdepth 2 \( -name blaxel -o -path '*/snapshots.d/*' \))" ''
}
