# The configuration file and the mount's options.

test_sections_become_providers_with_defaults() {
    printf '\357\273\277; mine\r\n\r\n  [ build ]  ; mounted as build/\r\n\tLabel.Team = "a b" ; why\r\n' >"$CONFIG"
    printf 'DRIVER\302\240=\302\240Local\r\nenv.GREETING = hello # too\r\n[Local]\r\nttl = 7d' >>"$CONFIG"
    create build/a
    assert_eq "$(cut -f 1,2 "$MNT/providers" | sort | xargs)" 'build local command command local local'
    assert_eq "$(json_field "$SB/info" Team)" 'a b'
    # shellcheck disable=SC2016
    assert_eq "$(run 'echo "$GREETING"')" hello
    create local/b ttl=1d
    assert_eq "$(json_field "$SB/info" ttl)" 1d
}

test_utf16_is_read() {
    printf '[build]\r\ndriver = local\r\nlabel.who = Zoë\r\n' | iconv -t UTF-16 >"$CONFIG"
    create build/a
    assert_eq "$(json_field "$SB/info" who)" Zoë
}

test_a_wrong_line_is_named() {
    while IFS='|' read -r text sentence; do
        printf '%b\n' "$text" >"$CONFIG"
        assert_fails "$sentence" sbxfs mount --config "$CONFIG" --state "$STATE" "$MNT"
    done <<'END'
[a]\ndriver = dokcer|line 2: unknown driver 'dokcer'
[local]\n\nmemroy = 1G|line 3: unknown key 'memroy'; the nearest known is 'memory'
[local]\nmemory = much|line 2: memory: 'much' is not a size
[local]\nttl = 1d\nttl = 2d|line 3: ttl is given twice
[local]\n[local]|line 2: there is a [local] already
ttl = 1d|line 1: 'ttl' needs a section above it
[build]\nttl = 1d|line 1: [build] needs a line such as
[local|line 1: a section starts with [NAME]
[ctl]\ndriver = local|line 1: 'ctl' is a name of the tree
[local]\nttl: 1d|line 2: write KEY = VALUE
[local]\nlabel.a = "b|line 2: a " quote is never closed
END
}

test_a_wrong_mount_option_is_named() {
    assert_fails "the nearest known is 'timeout'" \
        sbxfs mount --config "$CONFIG" --state "$STATE" -o timout=3 "$MNT"
    assert_fails 'close|lazy' sbxfs mount --config "$CONFIG" --state "$STATE" -o sync=never "$MNT"
}
