# The kubernetes driver against a real cluster; `tests/engines/kubernetes test` runs these. Each
# has a namespace of its own, in which the provider `pods` has only the role of the manual.
# shellcheck disable=SC2034

IMAGE=localhost/busybox:1

admin() {
    kubectl --kubeconfig "$CLUSTER/kubeconfig" --namespace "$NAMESPACE" "$@"
}

# usage: write_kubeconfig FILE USER_AS_YAML
write_kubeconfig() {
    sed -e "s|^users:.*|users: [{name: admin, user: $2}]|" -e "s|pki/|$CLUSTER/pki/|" \
        -e "s|user: admin}|user: admin, namespace: $NAMESPACE}|" "$CLUSTER/kubeconfig" >"$1"
}

delete_pods() {
    admin delete pods --all --grace-period 1 --wait=false >/dev/null
}

use_cluster() {
    NAMESPACE=case-$(openssl rand -hex 4) PODS=$MNT/pods PATIENCE=90
    admin create namespace "$NAMESPACE" >/dev/null
    defer delete_pods
    admin create configmap kube-root-ca.crt --from-file "ca.crt=$CLUSTER/pki/apiserver.crt" >/dev/null
    admin create serviceaccount default >/dev/null
    admin create serviceaccount sbxfs >/dev/null
    sed -n '/^```yaml$/,/^```$/{/```/!p}' "$SOURCE/docs/kubernetes.md" | admin create -f - >/dev/null
    admin create rolebinding sbxfs --role sbxfs --serviceaccount "$NAMESPACE:sbxfs" \
        --user certified >/dev/null
    TOKEN=$(admin create token sbxfs)
    write_kubeconfig kubeconfig "{token: $TOKEN}"
    configure '[pods]' 'driver = kubernetes' "kubeconfig = $SCRATCH/kubeconfig" "image = $IMAGE"
}

pod() {
    admin get pod "$1" --output json | jq -cr "$2"
}

info() {
    jq -cr "$1" "$SB/info"
}

assert_no_pods() {
    assert_eq "$(admin get pods --output name)" ''
}

# usage: start_elsewhere NAME SCRIPT [JQ_FILTER]
start_elsewhere() {
    admin run "$1" --image $IMAGE --restart Never --dry-run=client --output json \
        --command -- sh -c "$2" | jq "${3:-.}" | admin create -f - >/dev/null
    SB=$PODS/$1
    wait_until test -e "$SB/runs/main"
}

case_conformance() {
    use_cluster
    conform pods
    assert_no_pods
}

case_options() {
    use_cluster
    admin label namespace "$NAMESPACE" pod-security.kubernetes.io/enforce=restricted >/dev/null
    printf '{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "%s",
        "metadata": {"name": "%s"}}' runc "$NAMESPACE" absent "$NAMESPACE-absent" |
        admin create -f - >/dev/null
    configure 'selector = team=blue, tier!=db'
    create pods/full cpus=0.5 memory=200M user=1234:99 "runtime-class=$NAMESPACE" label.k=v \
        env.SECRET=hush-hush node.kubernetes.io/os=linux
    assert_eq "$(info '[.limits.cpus, .limits.memory, .provider.runtimeClassName]')" \
        "[0.5,209715200,\"$NAMESPACE\"]"
    assert_eq "$(run 'echo $(id -u) $(id -g) $PWD $SECRET; touch file')" '1234 99 /workspace hush-hush'
    assert_eq "$(run 'cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us || cut -d " " -f 1 /sys/fs/cgroup/cpu.max')" 50000
    assert_eq "$(info .isolation.seccomp)" 2
    refute run 'test -e /var/run/secrets/kubernetes.io'
    assert_lacks "$(pod full .)" hush-hush
    ctl "$SB/ctl/set" label.k=w
    assert_eq "$(pod full '.metadata.labels | .k + .team')" wblue
    assert_errno EINVAL ctl "$SB/ctl/set" 'label.k="no spaces"'
    assert_eq "$(info .labels.k)" w

    admin label pod full team- >/dev/null
    assert_eq "$(run 'echo still')" still
    assert_errno EINVAL ctl "$MNT/ctl/create" pods/root
    assert_error "$MNT" 'violates PodSecurity'
    assert_errno EINVAL ctl "$MNT/ctl/create" pods/odd user=1 runtime-class=unheard-of
    assert_error "$MNT" 'unheard-of'
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" pods/odd user=1 "runtime-class=$NAMESPACE-absent"
    assert_error "$MNT" 'no runtime for'

    admin label namespace "$NAMESPACE" pod-security.kubernetes.io/enforce- >/dev/null
    create pods/free profile=development workspace=/bin
    assert_eq "$(info .isolation.seccomp)" 0
    assert test -f "$SB/workspace/busybox"
}

# Ends every process of the sandbox at once, as the kubelet has the kernel do on cgroup v2.
kill_container() {
    id=$(pod "${SB##*/}" '.status.containerStatuses[0].containerID')
    nsenter --target "$(cat "$CLUSTER/pid")" --mount \
        ctr --namespace k8s.io tasks kill --all --signal KILL "${id#*//}"
}

case_the_workspace_outlives_its_container() {
    use_cluster
    for options in memory=100M 'workspace=/bin user=1234' "'workspace=/new dir'"; do
        create pods/greedy "$options"
        start_run 'echo kept >file; echo ready; sleep 600'
        wait_for "$RUN/journal/stdout" ready
        kill_container
        assert_file "$RUN/wait" lost
        wait_for_text "$SB/info" 'has been restarted'
        wait_for "$SB/status" running
        assert_eq "$(run 'cat file')" kept
        [ "$options" != memory=100M ] || assert_contains "$(run 'df -k /dev/shm')" ' 51200 '
        ctl "$SB/ctl/destroy" destroy
    done
}

injects() {
    admin run probe --image $IMAGE --dry-run=server --output json | grep -q '"mesh"'
}

case_sidecars() {
    use_cluster
    openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=injector \
        -addext subjectAltName=IP:127.0.0.1 -out hook.crt -keyout hook.key 2>/dev/null
    spawn sidecar-injector hook.crt hook.key $IMAGE >port 2>logs/injector
    wait_until test -s port
    jq -n --arg name "$NAMESPACE" --arg port "$(cat port)" --rawfile authority hook.crt '{
        apiVersion: "admissionregistration.k8s.io/v1", kind: "MutatingWebhookConfiguration",
        metadata: {$name}, webhooks: [{name: "mesh.example.org", sideEffects: "None",
            admissionReviewVersions: ["v1"],
            namespaceSelector: {matchLabels: {"kubernetes.io/metadata.name": $name}},
            clientConfig: {url: "https://127.0.0.1:\($port)", caBundle: ($authority | @base64)},
            rules: [{apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"],
                resources: ["pods"]}]}]}' | admin create -f - >/dev/null
    wait_until injects
    create pods/ours
    assert_eq "$(pod ours '.spec.containers[0].name') $(run 'ls -d /.sbxfs')" 'mesh /.sbxfs'
    start_elsewhere theirs 'sleep 600' '.spec.containers[0].env = [{name: "WHO", value: "app"}]'
    assert_eq "$(pod theirs '.spec.containers[0].name') $(run 'echo $WHO')" 'mesh app'
}

case_early_failures() {
    use_cluster
    mount_sbxfs
    for failure in 'image=localhost:1/none:1 ErrImagePull' 'memory=9000G Insufficient' \
        'node.disk=none selector' 'image=localhost/pause:1 /bin/sh' 'volume=none:/data persistent' \
        'image=localhost/none:1,pull=never ErrImageNeverPull'; do
        assert_errno EREMOTEIO ctl "$MNT/ctl/create" pods/bad "$(echo "${failure% *}" | tr , ' ')"
        assert_error "$MNT" "${failure#* }"
    done
    assert_errno EINVAL ctl "$MNT/ctl/create" pods/bad image=UPPER/Case::
    assert_error "$MNT" InvalidImageName
    assert_no_pods
}

case_command() {
    use_cluster
    create pods/job 'env.WORD="$(HOME) $$"' "command='echo \"\$WORD\" \$(pwd); exit 7'"
    assert_file "$SB/runs/main/wait" 7
    assert_file "$SB/runs/main/journal/stdout" '$(HOME) $$ /workspace'
    wait_for "$SB/status" stopped
    assert_lacks "$(pod job .)" '$(HOME)'
    assert_eq "$(admin get secrets --output json | jq -r '.items[].metadata.ownerReferences[].name')" job
    create pods/own image-command
    assert_file "$SB/runs/main/follow" 'from the image'
    create pods/long "command='echo up; exec sleep 600'"
    assert_eq "$(run 'echo beside')" beside
    assert_errno EOPNOTSUPP ctl "$SB/runs/main/ctl/signal" HUP
    ctl "$SB/runs/main/ctl/kill" term
    assert_file "$SB/runs/main/exit" 143
    assert_eq "$(pod long .status.phase)" Failed
    create pods/careless workspace=/app "command='pwd; exec sleep 600'"
    wait_for "$SB/runs/main/journal/stdout" /app
    run 'rm -rf /app'
    remount_sbxfs
    assert_eq "$(run pwd)" /app
}

case_made_elsewhere() {
    use_cluster
    mount_sbxfs
    start_elsewhere job 'seq 50000; until [ -e /tmp/go ]; do sleep 0.1; done; printf end; exit 3'
    wait_for_text "$SB/runs/main/journal/stdout" 50000
    assert_eq "$(admin exec job -- find / /tmp -maxdepth 1 -name '.sbxfs*')" ''
    admin exec job -- touch /tmp/go
    assert_file "$SB/runs/main/wait" 3
    { seq 50000 && printf end; } | assert cmp - "$SB/runs/main/journal/stdout"
    wait_for "$SB/status" stopped
    assert_errno EEXIST ctl "$MNT/ctl/create" pods/job

    start_elsewhere stubborn 'echo up; sleep 600; :'
    ctl "$SB/runs/main/ctl/kill" kill
    assert_file "$SB/runs/main/exit" 137
    assert_file "$SB/runs/main/journal/stdout" up

    start_elsewhere deleted 'trap "echo bye; exit 5" TERM; echo up; sleep 600 & wait'
    wait_for_text "$SB/runs/main/journal/stdout" up
    admin delete pod deleted >/dev/null
    wait_for_text "$MNT/journal/pods/deleted/output" 'main = exit 5'
    assert grep -qx 'main | bye' "$MNT/journal/pods/deleted/output"

    start_elsewhere again 'echo once; exit 4' '.spec.restartPolicy = "Always"'
    wait_for "$SB/runs/main/wait" 4
    assert_eq "$(json_field "$MNT/stats" connects)" 0
    ctl "$MNT/ctl/destroy" pods/job pods/again pods/stubborn
    assert_no_pods
}

case_helper_goes_anywhere() {
    use_cluster
    mount_sbxfs
    locked='.spec.containers[0].securityContext = {runAsUser: 1234, readOnlyRootFilesystem: true}'
    start_elsewhere plain 'sleep 600' '.spec.containers[0].workingDir = "/tmp"'
    echo hello >"$SB/workspace/note"
    assert_eq "$(admin exec plain -- cat /tmp/note)" hello

    start_elsewhere scratch 'sleep 600' "$locked"' | .spec.volumes = [{name: "v", emptyDir: {}}] |
        .spec.containers[0].volumeMounts = [{name: "v", mountPath: "/my data"}]'
    assert_eq "$(run 'id -u')" 1234

    start_elsewhere locked 'sleep 600' "$locked"
    assert_errno EOPNOTSUPP ls "$SB/workspace/"
    assert_error "$SB" 'writable and executable'

    start_elsewhere bare '' '.spec.containers[0] |= (.image = "localhost/pause:1" | del(.command))'
    assert_errno EOPNOTSUPP ls "$SB/workspace/"
    assert_error "$SB" 'needs /bin/sh'
}

case_eviction() {
    use_cluster
    create pods/drained
    start_run 'echo ready; sleep 600'
    wait_for_text "$RUN/journal/stdout" ready
    echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "drained"}}' |
        admin create --raw "/api/v1/namespaces/$NAMESPACE/pods/drained/eviction" -f - >/dev/null
    wait_for "$SB/status" gone
    assert_contains "$(info .reason)" Evict
    assert_file "$RUN/wait" lost
    assert_file "$RUN/journal/stdout" ready

    # The kubelet itself evicts a pod that fills its disk, and leaves the object.
    echo '{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec":
        {"limits": [{"type": "Container", "default": {"ephemeral-storage": "20Mi"}}]}}' |
        admin create -f - >/dev/null
    for name in forgotten greedy; do
        create pods/$name
        run 'echo filling; head -c 30000000 /dev/zero >filler' >/dev/null
    done
    wait_for "$PODS/forgotten/status" gone
    wait_for "$SB/status" gone
    assert_contains "$(info .reason)" Evicted
    remount_sbxfs
    assert_file "$SB/status" gone
    assert_file "$RUN/journal/stdout" filling
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(admin get pods --output name)" pod/forgotten
    ctl "$PODS/forgotten/ctl/forget" ''
    create pods/forgotten
    refute run 'test -e filler'
}

case_credentials() {
    use_cluster
    openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=certified \
        -CA "$CLUSTER/clients.crt" -CAkey "$CLUSTER/clients.key" -out my.crt -keyout my.key \
        -addext basicConstraints=CA:FALSE 2>/dev/null
    write_kubeconfig certified "{client-certificate: my.crt, client-key-data: $(base64 -w0 my.key)}"
    jq -n --rawfile crt my.crt --rawfile key my.key '{apiVersion: "client.authentication.k8s.io/v1",
        kind: "ExecCredential", status: {clientCertificateData: $crt, clientKeyData: $key}}' >answer
    write_kubeconfig plugin "{exec: {apiVersion: client.authentication.k8s.io/v1, command: cat, \
        args: [$SCRATCH/answer], interactiveMode: Never}}"
    write_kubeconfig wrong '{token: not-the-token}'
    write_kubeconfig unbound "{token: $(admin create token default)}"
    mkdir account
    echo "$TOKEN" >account/token
    printf %s "$NAMESPACE" >account/namespace
    cp "$CLUSTER/pki/apiserver.crt" account/ca.crt
    export KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=16443
    configure '[inside]' 'driver = kubernetes' "account-dir = $SCRATCH/account"
    for name in certified plugin wrong unbound; do
        configure "[$name]" 'driver = kubernetes' "kubeconfig = $SCRATCH/$name"
    done
    create pods/shared
    for name in certified plugin inside; do
        SB=$MNT/$name/shared
        wait_for "$SB/status" running
        assert_eq "$(run 'echo reached')" reached
    done
    assert grep -q '^wrong.*refused.*401' "$MNT/providers"
    assert grep -q '^unbound.*refused.*cannot list resource' "$MNT/providers"
}

case_restarts() {
    use_cluster
    mount_sbxfs -o timeout=60
    create pods/steady
    for part in apiserver kubelet containerd; do
        start_run 'echo before; until [ -e go ]; do sleep 0.1; done; rm go; echo after; exit 9'
        wait_for_text "$RUN/journal/stdout" before
        "$SOURCE/tests/engines/kubernetes" restart "$CLUSTER" $part
        wait_until admin exec steady -- touch go 2>/dev/null
        assert_file "$RUN/wait" 9
        assert_eq "$(xargs <"$RUN/journal/stdout")" 'before after'
    done
    start_elsewhere later 'echo seen'
    assert_file "$SB/runs/main/follow" seen
}
