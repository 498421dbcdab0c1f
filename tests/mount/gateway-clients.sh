# Real clients, through the gateway.
. "$SOURCE/tests/support/network.sh"
. "$SOURCE/tests/support/ssh.sh"

FILES=$NET/files

begin() {
    start_internet
    create local/box secret.KEY=api.test secret-value.KEY=the-real-key "$@"
    trust_servers
}

seen() {
    tail -n 1 "$NET/requests" | jq -r ".headers[\"$1\"]"
}

# usage: need_inside PROGRAM... The sandbox has only what is in /usr.
need_inside() {
    for program; do
        run "command -v $program" >/dev/null || skip "$program is not in /usr"
    done
}

test_git_over_https_and_ssh() {
    need git
    begin allow=git.test:22
    git init -q -b main source
    git -C source -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m first
    git clone -q --bare source "$FILES/locked/app.git"
    git -C "$FILES/locked/app.git" update-server-info
    assert run 'git clone -q https://me:$KEY@api.test/locked/app.git over-https'
    assert_eq "$(seen authorization)" "Basic $(printf me:the-real-key | base64)"

    prepare_sshd "$SCRATCH/ssh"
    sed -i s/127.0.0.1/192.0.2.10/ ssh/sshd_config
    spawn nsenter "--net=/proc/$INTERNET/ns/net" "$(command -v sshd)" -D -f ssh/sshd_config -E "$SCRATCH/logs/sshd"
    wait_for_text "$SCRATCH/logs/sshd" 'Server listening'
    cp ssh/key "$SB/workspace/"
    assert run "GIT_SSH_COMMAND='ssh -i key -o StrictHostKeyChecking=no -o LogLevel=ERROR' \
        git clone -q root@git.test:$SCRATCH/source over-ssh"
    assert_eq "$(run 'git -C over-https log --format=%s; git -C over-ssh log --format=%s' | xargs)" 'first first'
}

test_python_and_pip() {
    begin
    need_inside pip
    assert run "python3 -c 'import os, urllib.request as web
web.urlopen(web.Request(\"https://api.test/\", headers={\"X-Key\": os.environ[\"KEY\"]}))'"
    assert_eq "$(seen x-key)" the-real-key
    assert_fails 'allow+=other.test would allow it' run "python3 -c 'import urllib.request as web
web.urlopen(\"https://other.test/\")'"

    mkdir -p demo-1.dist-info "$FILES/locked/demo"
    printf '%s\n' 'Metadata-Version: 2.1' 'Name: demo' 'Version: 1' >demo-1.dist-info/METADATA
    printf '%s\n' 'Wheel-Version: 1.0' 'Root-Is-Purelib: true' 'Tag: py3-none-any' >demo-1.dist-info/WHEEL
    : >demo-1.dist-info/RECORD
    echo 'print("installed")' >demo.py
    wheel='demo-1-py3-none-any.whl'
    python3 -m zipfile -c "$FILES/locked/demo/$wheel" demo.py demo-1.dist-info
    echo "<!DOCTYPE html><a href='$wheel'>$wheel</a>" >"$FILES/locked/demo/index.html"
    assert run 'pip install -q --disable-pip-version-check -t . -i https://me:$KEY@api.test/locked/ demo'
    assert_eq "$(run 'python3 -m demo') $(seen authorization)" "installed Basic $(printf me:the-real-key | base64)"
}

test_node_and_npm() { # timeout: 120
    begin allow=other.test
    need_inside node npm
    assert_eq "$(run "node -e 'for (const url of [\"http://other.test/\", \"https://api.test/\"])
        fetch(url, { headers: { \"x-key\": process.env.KEY } }).then((reply) => console.log(reply.status))'" | xargs)" '200 200'
    assert grep -q the-real-key "$NET/requests"

    mkdir package
    echo '{"name": "demo", "version": "1.0.0"}' >package/package.json
    tar -czf "$FILES/demo.tgz" package
    jq '{name, "dist-tags": {latest: .version}, versions: {(.version): (. + {dist: {tarball: "https://api.test/demo.tgz"}})}}' \
        package/package.json >"$FILES/demo"
    printf '%s\n' registry=https://api.test/ '//api.test/:_authToken=${KEY}' update-notifier=false >"$SB/workspace/.npmrc"
    assert run 'npm install --loglevel=error --fetch-retries=0 --no-audit demo && test -e node_modules/demo/package.json'
    assert_eq "$(seen authorization)" 'Bearer the-real-key'
}

test_apt() {
    need dpkg-deb dpkg-scanpackages
    begin allow=other.test
    need_inside apt-get
    mkdir -p demo/DEBIAN
    printf '%s\n' 'Package: demo' 'Version: 1' 'Architecture: all' 'Maintainer: t <t@example.org>' \
        'Description: a test' >demo/DEBIAN/control
    dpkg-deb --build demo "$FILES/demo.deb" >/dev/null
    (cd "$FILES" && dpkg-scanpackages . >Packages 2>/dev/null)
    cat >"$SB/workspace/apt.conf" <<'END'
Dir { State "/workspace"; State::status "/dev/null"; Cache "/workspace"; Etc "/workspace"; };
END
    for url in http://other.test https://api.test; do
        assert run "export APT_CONFIG=apt.conf; rm -f *.deb; mkdir -p lists/partial apt.conf.d sources.list.d preferences.d
            echo 'deb [trusted=yes] $url ./' >sources.list
            apt() { apt-get -qq -o Acquire::https::CAInfo=\$SSL_CERT_FILE \"\$@\"; }
            apt update && apt download demo"
        assert cmp "$FILES/demo.deb" "$SB/workspace/demo_1_all.deb"
    done
}
