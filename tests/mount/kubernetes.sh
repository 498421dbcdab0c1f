# The kubernetes driver against a stand-in. tests/engines/kubernetes has the real cluster.

TOKEN=right-token

# usage: start_server PODS
start_server() {
    need python3 openssl jq
    mkdir -p api
    printf %s $TOKEN >api/token
    openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=api \
        -addext subjectAltName=DNS:api.test,IP:127.0.0.1 -out api/server.pem -keyout api/server.key 2>/dev/null
    spawn "$SOURCE/tests/standins/kubernetes/apiserver" api "$1" >port 2>logs/api
    wait_until test -s port
    CLUSTER="server: 'https://127.0.0.1:$(cat port)', tls-server-name: api.test"
    PODS=$MNT/pods
}

# usage: add_provider NAME USER [SETTING...]
add_provider() {
    cat >"$1.yaml" <<END
current-context: here
contexts: [{name: here, context: {cluster: near, user: me, namespace: $1}}]
clusters: [{name: near, cluster: {$CLUSTER, certificate-authority: api/server.pem}}]
users: [{name: me, user: {$2}}]
END
    configure "[$1]" 'driver = kubernetes' "kubeconfig = $SCRATCH/$1.yaml"
    shift 2
    configure "$@"
}

assert_provider() {
    assert_contains "$(grep "^$1[[:space:]]" "$MNT/providers" | tr -s '\t ' ' ')" " $2"
    assert_contains "$(grep "^$1[[:space:]]" "$MNT/providers")" "${3-}"
}

count_pods() {
    find "$PODS" -mindepth 1 -maxdepth 1 -name 'pod-*' | wc -l
}

test_kubeconfig() {
    start_server 1
    mkdir first second
    printf '%s\r\n' 'current-context: work' 'users:' '- name: me' '  user:' '    tokenFile: secret' \
        '    as: ada' >first/config
    echo $TOKEN >first/secret
    cat >second/config <<END
current-context: other
contexts:
- {name: work, context: {cluster: near, user: me}}
- {name: other, context: {cluster: near, user: me, namespace: other}}
- {name: wary, context: {cluster: unsigned, user: me}}
clusters:
- {name: near, cluster: {$CLUSTER, certificate-authority-data: $(base64 -w0 api/server.pem)}}
- {name: unsigned, cluster: {$CLUSTER}}
users: [{name: me, user: {token: overridden}}]
END
    export KUBECONFIG="$SCRATCH/first/config:$SCRATCH/absent::$SCRATCH/second/config"
    echo 'users: [{token: hush-hush' >broken.yaml
    configure '[usual]' 'driver = kubernetes' '[other]' 'driver = kubernetes' 'context = other' \
        '[wary]' 'driver = kubernetes' 'context = wary' \
        '[typo]' 'driver = kubernetes' 'context = wrok' \
        '[absent]' 'driver = kubernetes' "kubeconfig = $SCRATCH/absent" \
        '[broken]' 'driver = kubernetes' "kubeconfig = $SCRATCH/broken.yaml"
    add_provider chosen "token: $TOKEN" 'namespace = elsewhere' 'selector = a=b,c in (d)'
    add_provider wrong 'token: hush-hush'
    add_provider legacy 'auth-provider: {name: gcp}'
    add_provider grouped "token: $TOKEN, as-groups: [viewers]"
    mount_sbxfs

    for name in usual other chosen; do assert_provider $name ready; done
    assert grep -q '^GET /api/v1/namespaces/default/pods.* ada$' api/requests
    assert grep -q '^GET /api/v1/namespaces/other/pods' api/requests
    assert grep -q '/elsewhere/pods.*labelSelector=a%3Db%2Cc%20in%20%28d%29' api/requests
    assert_provider wary unreachable certificate
    assert_provider typo unusable 'the nearest is work'
    assert_provider absent unusable "$SCRATCH/absent"
    assert_provider broken unusable broken.yaml
    assert_provider wrong refused 401
    assert_provider legacy unusable auth-provider
    assert_provider grouped unusable as-groups
    assert_lacks "$(cat "$MNT/providers" "$LOG")" hush-hush
}

test_credentials_are_renewed() {
    start_server 1
    cat >plugin <<'END'
#!/bin/sh
echo "$1 $FLAVOUR $KUBERNETES_EXEC_INFO" >>"$SCRATCH/asked"
jq -n --rawfile token "$SCRATCH/api/token" --arg expiry "$2" '{kind: "ExecCredential",
    apiVersion: "client.authentication.k8s.io/v1", status: {$token, expirationTimestamp: $expiry}}'
END
    chmod +x plugin
    exec='exec: {apiVersion: client.authentication.k8s.io/v1, command'
    add_provider pods "$exec: ./plugin, args: [lasting, '2999-01-01T00:00:00Z'], \
        env: [{name: FLAVOUR, value: true}], provideClusterInfo: true}"
    add_provider brief "$exec: ./plugin, args: [brief, '2001-01-01T00:00:00.5+01:00']}"
    add_provider missing "$exec: ./absent, installHint: get it from the admin}"
    add_provider failing "$exec: sh, args: [-c, 'echo log in first >&2; exit 1']}"
    add_provider babbling "$exec: echo, args: [hush-hush]}"
    add_provider edited "token: $TOKEN"
    mount_sbxfs
    assert_provider missing refused 'get it from the admin'
    assert_provider failing refused 'log in first'
    assert_provider babbling refused ExecCredential
    assert_lacks "$(cat "$MNT/providers")" hush-hush
    ctl "$MNT/brief/pod-0/ctl/destroy" destroy
    assert test "$(grep -c '^brief' asked)" -gt 2
    assert_eq "$(sed -n 's/^lasting true //p' asked | jq -c '.spec | [.interactive, .cluster.server]')" \
        "[false,\"https://127.0.0.1:$(cat port)\"]"

    printf %s next-token >api/token
    sed -i s/$TOKEN/next-token/ edited.yaml
    for name in pods edited; do
        echo 'POST 422 got through' >api/fault
        assert_errno EINVAL ctl "$MNT/ctl/create" $name/new
    done
    assert_eq "$(grep -c '^lasting' asked)" 2
}

test_paging_and_410() {
    start_server 600
    add_provider pods "token: $TOKEN"
    echo 'continue=500 410 the continue parameter is too old' >api/fault
    mount_sbxfs
    assert_eq "$(count_pods)" 600
    assert_eq "$(grep -c continue=500 api/requests)" 2
    assert_eq "$(jq -c '[.image, .limits]' "$PODS/pod-599/info")" \
        '["app:1",{"cpus":0.25,"memory":1610612736}]'

    curl --silent --insecure --noproxy '*' --header "Authorization: Bearer $TOKEN" -X DELETE \
        "https://127.0.0.1:$(cat port)/api/v1/namespaces/pods/pods/pod-7" >/dev/null
    wait_until not test -e "$PODS/pod-7"
    assert_eq "$(grep -c continue=500 api/requests)" 2 'the watch was enough'

    echo 'watch=1 410 too old resource version' >api/fault
    : >api/expire
    wait_until not test -e "$PODS/pod-0"
    wait_until awk '/watch=1/ { n++ } END { exit n < 3 }' api/requests
    assert_eq "$(count_pods)" 598
    assert_eq "$(json_field "$MNT/stats" connects)" 0
    : >"$CONFIG" # or the tear-down would destroy them one by one
    remount_sbxfs
}

test_errors() {
    start_server 1
    add_provider pods "token: $TOKEN"
    mount_sbxfs
    for option in network=none pids=10 disk=1G profile=maximum from=x idle=1h; do
        assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" pods/new $option
        assert_error "$MNT" "${option%=*}"
    done
    for mistake in Upper under_score 'a.-b' 'new user=ada' 'new volume=/host:/data' 'new workspace=x'; do
        assert_errno EINVAL ctl "$MNT/ctl/create" "pods/$mistake"
    done
    refute grep -q POST api/requests

    while read -r errno fault; do
        echo "POST $fault" >api/fault
        assert_errno "$errno" ctl "$MNT/ctl/create" pods/new
        assert_error "$MNT" "${fault#* }"
        refute test -e "$PODS/new"
    done <<'END'
EACCES 403 pods is forbidden: User "me" cannot create resource "pods"
EINVAL 403 pods "new" is forbidden: violates PodSecurity "restricted:latest"
EDQUOT 403 pods "new" is forbidden: exceeded quota: small
EINVAL 404 namespaces "pods" not found
EREMOTEIO 500 etcdserver: leader changed
END
    echo 'DELETE 403 pods "pod-0" is forbidden: User "me" cannot delete' >api/fault
    assert_errno EACCES ctl "$PODS/pod-0/ctl/destroy" destroy
    assert_file "$PODS/pod-0/status" running
    echo 'DELETE 429 Too many requests' >api/fault
    ctl "$PODS/pod-0/ctl/destroy" destroy
    refute test -e "$PODS/pod-0"
}

make_root() {
    need busybox bwrap
    mkdir -p api/root/bin
    cp "$(command -v busybox)" api/root/bin/
    for applet in sh mkdir chmod mv rm head wc cat; do ln -s busybox api/root/bin/$applet; done
}

test_relative_paths() {
    start_server 1
    add_provider first "token: $TOKEN"
    add_provider second "token: $TOKEN"
    : >"$CONFIG"
    export KUBECONFIG="./first.yaml:$SCRATCH/second.yaml"
    configure '[usual]' 'driver = kubernetes' \
        '[relative]' 'driver = kubernetes' "kubeconfig = first.yaml:$SCRATCH/second.yaml" \
        '[mistyped]' 'driver = kubernetes' "kubeconfig = $SCRATCH/frist.yaml:$SCRATCH/second.yaml"
    mount_sbxfs
    assert_provider usual ready
    assert_provider relative unusable 'must be an absolute path'
    assert_provider mistyped unusable frist.yaml
    assert grep -q /namespaces/first/ api/requests
    refute grep -q /namespaces/second/ api/requests
}

test_runs_never_go_to_a_sidecar() {
    make_root
    : >api/sidecar
    start_server 1
    add_provider pods "token: $TOKEN"
    create pods/ours memory=1G
    assert_eq "$(run 'echo ran')" ran
    assert_eq "$(jq -r .provider.container "$SB/info" "$PODS/pod-0/info" | xargs)" 'sandbox app'
    assert grep -q 'exec.*container=sandbox' api/requests
    refute grep -q container=mesh api/requests
}

test_a_socks_proxy_resolves_the_name() {
    start_server 1
    spawn socks-proxy "$(cat port)" >asked 2>logs/socks
    wait_until test -s asked
    export NO_PROXY=api.test no_proxy=api.test
    CLUSTER="server: 'https://api.test', proxy-url: 'socks5://127.0.0.1:$(head -n 1 asked)'"
    add_provider pods "token: $TOKEN"
    mount_sbxfs
    assert_provider pods ready
    assert grep -qx api.test asked
}

test_a_create_outlasts_passing_trouble() {
    make_root
    start_server 0
    add_provider pods "token: $TOKEN"
    printf '%s\n' 'ContainerCreating ' 'ErrImagePull pull QPS exceeded' \
        'ImagePullBackOff Back-off pulling image "a"' \
        'ImagePullBackOff Back-off pulling image "a": ErrImagePull: pull QPS exceeded' >api/waiting
    echo 'POST 500 too late, try again' >api/fault
    create pods/patient
    assert_file api/waiting ''
    assert_eq "$(grep -c ^POST api/requests)" 2
    assert_eq "$(run 'echo ran')" ran

    echo 'ImagePullBackOff Back-off pulling image "a"' >api/waiting
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" pods/hopeless
    assert_error "$MNT" ImagePullBackOff
}

test_variables_stay_out_of_the_spec() {
    start_server 0
    add_provider pods "token: $TOKEN"
    mount_sbxfs
    echo 'POST.*secrets 403 secrets is forbidden' >api/fault
    assert_errno EACCES ctl "$MNT/ctl/create" pods/job command=true env.KEY=hush-hush
    assert_error "$MNT" 'needs a Secret'
    create pods/job command=true env.KEY=hush-hush
    curl --silent --insecure --noproxy '*' --header "Authorization: Bearer $TOKEN" \
        "https://127.0.0.1:$(cat port)/api/v1/namespaces/pods/pods/job" >pod
    assert_lacks "$(cat pod)" hush-hush
    assert_eq "$(jq -c '[.stringData.KEY, .metadata.name, .metadata.ownerReferences[0].uid]' api/secrets)" \
        "$(jq -c '["hush-hush", .spec.containers[0].envFrom[0].secretRef.name, .metadata.uid]' pod)"
}

test_the_account_of_a_pod_with_an_empty_kubeconfig() {
    need_root
    start_server 1
    mkdir "$HOME/.kube" account
    : >"$HOME/.kube/config"
    cp api/token account/token
    cp api/server.pem account/ca.crt
    echo inside >account/namespace
    configure '[pods]' 'driver = kubernetes'
    unset KUBECONFIG
    KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=$(cat port) unshare --mount sh -ec '
        mount -t tmpfs tmpfs /var/run
        mkdir -p /var/run/secrets/kubernetes.io
        cp -r account /var/run/secrets/kubernetes.io/serviceaccount
        sbxfs mount --config "$0" --state state private
        ls private/pods >listed
        sbxfs unmount private' "$CONFIG"
    assert_file listed pod-0
    assert grep -q /namespaces/inside/ api/requests
}

test_exec_v4_and_another_context() {
    make_root
    start_server 0
    add_provider pods "token: $TOKEN"
    create pods/old
    head -c 1M /dev/urandom >noise
    cp noise "$SB/workspace/"
    run 'cat noise' | assert cmp - noise
    assert_status 3 run 'exit 3'
    unmount_sbxfs
    wait_until test -e api/exec-ended
    refute test -e api/unknown-channel

    sed -i 's/namespace: pods/namespace: moved/' pods.yaml
    mount_sbxfs
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'set its context and namespace back'
    sed -i 's/namespace: moved/namespace: pods/' pods.yaml
    remount_sbxfs
    ctl "$SB/ctl/destroy" destroy
}
