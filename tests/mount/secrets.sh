# secret.NAME: the sandbox uses a key that it never holds.
. "$SOURCE/tests/support/network.sh"

VALUE=sk-real-4f9a7c21e8
HELLO='hello from 192.0.2.10'
WITH_KEY='-H "X-Key: $KEY"'

put_secret() {
    mkdir -p "$SCRATCH/secrets"
    printf '\357\273\277%s\r\n' "$1" >"$SCRATCH/secrets/KEY"
}

begin() {
    start_internet
    put_secret $VALUE
    create local/box "$@"
    trust_servers
}

# Prints that header of the last request that a server got.
seen() {
    tail -n 1 "$NET/requests" | jq -r ".headers[\"$1\"]"
}

assert_value_is_nowhere() {
    refute grep -rsl -D skip -e $VALUE "$STATE" "$SCRATCH/logs" "$SB/info" "$SB/error" "$MNT/error"
    refute run "cat /proc/*/environ /proc/*/cmdline 2>/dev/null | grep -q sk-re[a]l-"
}

test_the_key_is_swapped_in_headers_for_its_hosts_alone() {
    begin secret.KEY=api.test allow=other.test
    placeholder=$(run 'echo $KEY')
    for way in --http1.1 --http2 "--noproxy '*'"; do
        assert_eq "$(fetch "$way" -H '"Authorization: Bearer $KEY"' -H '"X-Key: a${KEY}b$KEY"' https://api.test/)" "$HELLO"
        assert_eq "$(seen authorization) $(seen x-key)" "Bearer $VALUE a${VALUE}b$VALUE"
        fetch "$way" -u '"me:$KEY"' https://api.test/ >/dev/null
        assert_eq "$(seen authorization)" "Basic $(printf me:%s $VALUE | base64)"
    done
    assert_visit '.host == "api.test" and .secrets == ["KEY"] and .rule == "api.test"'

    # The other host's own certificate arrives, so its TLS was left alone.
    fetch "$WITH_KEY" --cacert authority.pem https://other.test/ >/dev/null
    assert_eq "$(seen x-key)" "$placeholder"
    fetch "$WITH_KEY" http://api.test/ >/dev/null
    assert_eq "$(seen x-key)" "$placeholder"
    assert_value_is_nowhere
}

test_bodies_and_paths_pass_unchanged_and_an_echoed_header_is_masked() {
    begin secret.KEY=api.test
    placeholder=$(run 'echo $KEY')
    for way in --http1.1 --http2; do
        assert_eq "$(fetch $way "$WITH_KEY" -d '"$KEY"' '"https://api.test/body?$KEY"')" "$placeholder"
        assert_eq "$(tail -n 1 "$NET/requests" | jq -r .url)" "/body?$placeholder"
        assert_contains "$(fetch $way -i "$WITH_KEY" https://api.test/mirror)" 'x-seen: ****'
        refute fetch $way -X TRACE "$WITH_KEY" https://api.test/
    done
    assert_value_is_nowhere
}

test_the_key_goes_only_to_the_verified_host_that_it_is_for() {
    begin secret.KEY=api.test,api.test:445,second.test allow=other.test
    for way in --http1.1 --http2; do
        refute fetch $way "$WITH_KEY" -H Host:other.test https://api.test/
        assert_visit '.verdict == "refused" and (.reason | test("named other.test inside"))'
        assert_fails 'TLS with api.test failed: self-signed certificate' fetch $way "$WITH_KEY" https://api.test:445/
        assert_fails 'hostname mismatch' fetch $way "$WITH_KEY" https://second.test/
    done
    assert_file "$NET/requests" ''
    refute fetch --cacert authority.pem https://api.test/
    assert_visit '.verdict == "failed" and (.reason | test("must trust the file"))'
    ctl "$SB/ctl/set" deny=api.test
    assert_fails 403 fetch "$WITH_KEY" https://api.test/
}

test_keep_alive_streams_and_uploads_work() {
    begin secret.KEY=api.test
    run 'head -c 20M /dev/urandom >big'
    for way in --http1.1 --http2; do
        : >"$NET/requests"
        fetch $way "$WITH_KEY" https://api.test/ https://api.test/empty https://api.test/version >got
        assert_eq "$(tail -n 1 got | cut -c 1)" "$(echo $way | cut -c 7)"
        fetch $way "$WITH_KEY" --head https://api.test/ https://api.test/ >/dev/null
        assert_eq "$(jq -r '"\(.port) \(.headers["x-key"])"' "$NET/requests" | uniq -c | awk '{ print $1, $3 }' | xargs)" \
            "3 $VALUE 2 $VALUE"
        assert fetch $way -T big https://api.test/body '| cmp - big'
        assert fetch $way -T - https://api.test/body '<big | cmp - big'

        rm -f "$NET/go-on"
        start_run "curl -sSN $way $WITH_KEY https://api.test/stream"
        wait_for "$RUN/journal/stdout" first
        touch "$NET/go-on"
        assert_file "$RUN/wait" 0
    done
}

test_websockets_and_grpc_work() {
    begin secret.KEY=api.test,api.test:444
    cp "$(command -v node)" "$STATE/local/local/box/files/workspace/"
    cat >"$SB/workspace/websocket.js" <<'END'
const headers = { connection: "Upgrade", upgrade: "websocket", "sec-websocket-key": "x", "x-key": process.env.KEY };
require("https").get("https://api.test:444/", { headers }).on("upgrade", (response, socket) => {
  socket.end("a frame");
  socket.pipe(process.stdout);
});
END
    # As gRPC does: HTTP/2 alone, a stream in both directions, and the status in a trailer.
    cat >"$SB/workspace/grpc.js" <<'END'
const session = require("http2").connect(process.argv[2]);
const call = session.request({ ":method": "POST", ":path": "/grpc", te: "trailers", "x-key": process.env.KEY });
call.write("ping");
call.once("data", (echo) => call.end(`${echo} again`)).pipe(process.stdout);
call.on("trailers", (trailers) => console.error(trailers["grpc-status"])).on("end", () => session.close());
END
    assert_eq "$(run './node websocket.js') $(seen x-key)" "a frame $VALUE"
    assert_eq "$(run './node grpc.js https://api.test' 2>status) $(seen x-key)" "pingping again $VALUE"
    assert_file status 0
    refute run './node grpc.js https://api.test:444' 2>/dev/null
    assert_visit '.verdict == "failed" and (.reason | test("speaks only HTTP/2, as gRPC does"))'
    assert_eq "$(fetch --http2 https://api.test:444/version)" 1.1
}

test_each_sandbox_has_its_own_authority_which_strict_verifiers_accept() {
    begin secret.KEY=*.wild.test,192.0.2.10
    assert run 'openssl s_client -proxy ${https_proxy#*//} -connect a.wild.test:443 -verify_hostname a.wild.test \
        -x509_strict -verify_return_error -CAfile $NODE_EXTRA_CA_CERTS </dev/null' >/dev/null 2>&1
    assert_eq "$(fetch "$WITH_KEY" https://192.0.2.10/) $(seen x-key)" "$HELLO $VALUE"
    assert test "$(run 'grep -c BEGIN $SSL_CERT_FILE')" -gt 1
    refute grep -rq 'PRIVATE KEY' "$STATE/local" "$SB/info"
    first=$(run 'cat $NODE_EXTRA_CA_CERTS')
    remount_sbxfs
    assert_eq "$(run 'cat $NODE_EXTRA_CA_CERTS')" "$first"
    assert_eq "$(fetch https://a.wild.test/)" "$HELLO"
    ctl "$SB/ctl/fork" copy
    SB=$MNT/local/copy
    refute test "$(run 'cat $NODE_EXTRA_CA_CERTS')" = "$first"
    assert_eq "$(fetch "$WITH_KEY" https://a.wild.test/) $(seen x-key)" "$HELLO $VALUE"
}

test_the_file_is_read_at_each_use() {
    begin secret.KEY=api.test
    fetch "$WITH_KEY" https://api.test/ >/dev/null
    put_secret rotated
    assert_eq "$(fetch "$WITH_KEY" https://api.test/) $(seen x-key)" "$HELLO rotated"
    put_secret "$(printf 'a\r\nInjected: yes')"
    assert_fails 'the secret KEY has no usable value' fetch --http1.1 "$WITH_KEY" https://api.test/
    refute grep -i injected "$NET/requests"
}

test_a_value_in_memory_is_forked_and_lost_at_a_remount() {
    start_internet
    mount_sbxfs -o log=requests
    create local/box secret.KEY=api.test secret-value.KEY=$VALUE
    ctl "$SB/ctl/fork" copy
    for SB in "$MNT/local/copy" "$SB"; do
        assert_eq "$(fetch "$WITH_KEY" https://api.test/) $(seen x-key)" "$HELLO $VALUE"
    done
    assert_value_is_nowhere
    remount_sbxfs
    assert_fails 'set secret-value.KEY' fetch --http1.1 "$WITH_KEY" https://api.test/
    ctl "$SB/ctl/set" secret-value.KEY=again
    assert_eq "$(fetch "$WITH_KEY" https://api.test/) $(seen x-key)" "$HELLO again"
    SB=$MNT/local/copy
    ctl "$MNT/ctl/ensure" local/copy secret.KEY=api.test secret-value.KEY=ensured
    assert_eq "$(fetch "$WITH_KEY" https://api.test/) $(seen x-key)" "$HELLO ensured"
}

test_a_secret_can_be_added_and_removed() {
    begin allow=other.test
    ctl "$SB/ctl/set" secret.KEY=api.test
    assert_eq "$(fetch "$WITH_KEY" https://api.test/) $(seen x-key)" "$HELLO $VALUE"
    ctl "$SB/ctl/set" secret.KEY=
    assert_eq "$(run 'echo "${KEY-gone}"')" gone
    assert_fails 403 fetch https://api.test/
}

test_mistakes_are_refused_and_quote_no_value() {
    mount_sbxfs
    while IFS='|' read -r options sentence; do
        assert_create_fails EINVAL "$sentence" local/box "$options"
        refute grep -r $VALUE "$MNT/error" "$STATE/journal" "$LOG"
    done <<END
secret.KEY=api.test|put it in $SCRATCH/secrets/KEY, or give secret-value.KEY
secret-value.KEY=$VALUE|needs secret.KEY=HOST
secret.KEY=$VALUE/+ secret-value.KEY=x|its value goes in secret-value.KEY
secret.KEY=* secret-value.KEY=$VALUE|but not *
secret.KEY=|needs the hosts
secret.../KEY=api.test|named as a variable is
secret.KEY=api.test secret-value.KEY=$VALUE env.KEY=$VALUE|would put in the sandbox
END
}

test_a_server_with_no_tls_can_be_bound() {
    start_internet
    put_secret $VALUE
    create local/box secret.KEY=http://api.test:8080,http://private.test reach=9000:private.test:80
    for way in '' "--noproxy '*'"; do
        assert_eq "$(fetch "$way" "$WITH_KEY" http://api.test:8080/) $(seen x-key)" "$HELLO $VALUE"
    done
    fetch "$WITH_KEY" http://localhost:9000/ >/dev/null
    assert_eq "$(seen x-key) $(seen host)" "$VALUE private.test:80"
}

# The command provider's sandbox is on this host, with the host's network and the daemon's environment.
test_a_sandbox_with_a_network_keeps_it_and_gains_nothing() {
    need setpriv
    start_internet
    export KEY=$VALUE
    create_linked box 0 secret.KEY=api.test,http://api.test:8080 secret-value.KEY=$VALUE
    for url in https://api.test/ http://api.test:8080/; do
        assert_eq "$(fetch "$WITH_KEY" $url) $(seen x-key)" "$HELLO $VALUE"
    done
    assert_eq "$(fetch https://other.test/)" "$HELLO"
    assert_eq "$(fetch http://api.test:8080/ http://private.test/ http://api.test:8080/ | xargs)" \
        "$HELLO hello from 10.9.0.10 $HELLO"
    assert_fails 'cannot resolve missing.test' fetch http://missing.test/
    assert_eq "$(jq -r .host "$SB/journal/network" | sort -u)" api.test
    refute run "cat /proc/\$PPID/environ | grep -q sk-re[a]l-"

    proxy=$(run 'echo $https_proxy')
    refute setpriv --reuid 65534 --regid 65534 --clear-groups curl -sk -x "$proxy" https://api.test/
    assert curl -sk -x "$proxy" https://api.test/ >/dev/null
}

test_a_volume_does_not_show_the_files_of_secrets() {
    put_secret $VALUE
    create local/box "volume=$SCRATCH:/host:ro"
    assert run 'test -e /host/config.ini && test ! -e /host/secrets/KEY'
    assert_create_fails EINVAL 'which no sandbox may see' local/other "volume=$SCRATCH/secrets:/keys:ro"
}

test_a_proxy_of_the_sandboxs_own_is_still_used_for_other_hosts() {
    start_internet
    create_linked box 0 secret.KEY=http://api.test secret-value.KEY=$VALUE \
        env.http_proxy=http://me:p%40ss@second.test:8080/
    assert_eq "$(fetch http://missing.test/)" 'hello from 192.0.2.20'
    assert_eq "$(seen proxy-authorization)" "Basic $(printf me:p@ss | base64)"
    assert_eq "$(fetch "$WITH_KEY" http://api.test/) $(seen x-key)" "$HELLO $VALUE"
}
