# Walls on the hosted providers, against their stand-ins.
[ -n "${IS_IN_NAMESPACE-}" ] || need_modules "$SOURCE/tests/standins" # while there is a network
. "$SOURCE/tests/support/network.sh"

# usage: check_wall PROVIDER/NAME
check_wall() {
    start_internet
    create "$1" allow=other.test secret.KEY=api.test secret-value.KEY=the-real-key
    assert_eq "$(jq -r .limits.network "$SB/info")" none
    assert_eq "$(run 'busybox wget -q -O - http://other.test/')" 'hello from 192.0.2.10'
    assert_fails 'allow+=second.test would allow it' run 'busybox wget -q -O - http://second.test/'
    run 'busybox wget -q --header "X-Key: $KEY" -O /dev/null https://api.test/'
    assert grep -q the-real-key "$NET/requests"
    refute grep -rsl -D skip the-real-key "$STANDIN"
}

test_blaxel() { # timeout: 120
    . "$SOURCE/tests/standins/blaxel/lib.sh"
    start_blaxel
    check_wall bl/box
    assert_eq "$(record box '.spec.network.proxy.forbiddenDomains[]')" '*'
}

test_boxlite() { # timeout: 120
    . "$SOURCE/tests/standins/boxlite/lib.sh"
    start_boxlite serve
    check_wall box/a
    assert_eq "$(asked a '[.network[].mode]')" '["disabled","disabled"]'
}

test_daytona() { # timeout: 120
    . "$SOURCE/tests/standins/daytona/lib.sh"
    start_daytona 'lease = 1h'
    check_wall d/a
    assert_eq "$(record a .networkBlockAll)" true
}
