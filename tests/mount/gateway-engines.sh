# Walls and secrets in containers, on the real engines.
. "$SOURCE/tests/support/network.sh"
. "$SOURCE/tests/engines/cases.sh"

check_walls() {
    start_internet
    start_engine
    mount_sbxfs
    assert_create_fails EINVAL 'beside network=outbound' box/open allow=api.test network=outbound
    for user in root 1234; do
        create "box/u$user" "user=$user" allow=other.test,other.test:7 secret.KEY=api.test secret-value.KEY=real
        assert_eq "$(jq -r .limits.network "$SB/info")" none
        for way in -Yon -Yoff; do
            assert_eq "$(run "wget -q $way -O - http://other.test/")" 'hello from 192.0.2.10'
            assert_fails 'allow+=second.test would allow it' run "wget -q $way -O - http://second.test/"
        done
        [ $user != root ] || assert_eq "$(run 'stat -c %a $SSL_CERT_FILE ${SSL_CERT_FILE%/*}' | xargs)" '644 755'
        assert_eq "$(run 'echo hello | nc other.test 7')" hello
        assert_fails unreachable run 'nc 192.0.2.10 7'
        run 'wget -q --header "X-Key: $KEY" -O /dev/null https://api.test/'
        assert_eq "$(tail -n 1 "$NET/requests" | jq -r '.headers["x-key"]')" real
    done
    ctl "$SB/ctl/fork" copy
    SB=$BOX/copy
    ctl "$SB/ctl/set" allow=second.test
    assert_eq "$(run 'wget -q -Yoff -O - http://second.test/')" 'hello from 192.0.2.20'
}

test_docker() { # timeout: 180
    ENGINE=docker
    check_walls
}

test_podman() { # timeout: 180
    ENGINE=podman
    check_walls
}
