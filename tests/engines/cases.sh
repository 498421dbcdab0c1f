# The cases that Docker and Podman share. The file that sources this sets ENGINE.
# The provider is `box`, and `api` speaks to its engine behind sbxfs's back.

IMAGE=localhost/busybox:1
REGISTRY=127.0.0.1:5000
PRIVATE=127.0.0.1:5001

engine() {
    verb=$1
    shift
    "$SOURCE/tests/engines/containers" "$verb" "$SCRATCH/engine" "$@"
}

stop_engine() {
    grep -v -e level=info -e level=warning "$SCRATCH/engine/log" | tail -n 5 >"$SCRATCH/logs/engine"
    engine stop
}

start_engine() {
    need_root
    need "$(echo "$ENGINE" | sed s/docker/dockerd/)" busybox curl jq
    defer stop_engine
    "$SOURCE/tests/engines/containers" start "$ENGINE" "$SCRATCH/engine"
    configure '[box]' "driver = $ENGINE" "socket = $SCRATCH/engine/sock" "image = $IMAGE" \
        "config-dir = $HOME/.docker"
    BOX=$MNT/box
}

# Adds the provider `front`: the same engine, but for the answers given in ./rules.
start_front() {
    need python3
    : >rules
    spawn engine-front front.sock "$SCRATCH/engine/sock" rules >requests 2>"$SCRATCH/logs/front"
    wait_until test -S front.sock
    configure '[front]' "driver = $ENGINE" "socket = $SCRATCH/front.sock" "image = $IMAGE"
}

# usage: api METHOD PATH [JSON]
api() {
    curl --silent --show-error --fail-with-body --unix-socket "$SCRATCH/engine/sock" -X "$1" \
        ${3:+--header Content-Type:application/json --data "$3"} "http://localhost$2"
}

inspect() {
    api GET "/containers/$1/json" | jq -r "$2"
}

info() {
    jq -r "$1" "$SB/info"
}

# usage: start_elsewhere NAME SCRIPT [JSON]
start_elsewhere() {
    api POST "/containers/create?name=$1" "$(
        jq -n --arg image $IMAGE --arg script "$2" --argjson more "${3:-"{}"}" '{Image: $image,
            Cmd: ["sh", "-c", $script], HostConfig: {NetworkMode: "none"}} * $more'
    )" >/dev/null
    api POST "/containers/$1/start"
    SB=$BOX/$1
    wait_until test -e "$SB/runs/main"
}

assert_nothing_left() {
    assert_eq "$(api GET '/containers/json?all=1')" '[]' containers
    assert_eq "$(api GET /volumes | jq -r '.Volumes[]?.Name')" "${1-}" volumes
}

case_conformance() {
    start_engine
    conform box network=none
    assert_nothing_left
    assert_lacks "$(api GET /images/json)" sbxfs-fork
}

case_options() {
    start_engine
    mkdir given
    echo hello >given/file
    create box/full cpus=0.5 memory=64M pids=50 user=ada env.TOKEN=hush-hush label.team=blue \
        "volume=$SCRATCH/given:/given:ro" volume=kept:/kept network=outbound
    assert_eq "$(info '.limits | [.cpus, .memory, .pids, .network] | join(" ")')" \
        '0.5 67108864 50 outbound'
    assert_eq "$(inspect full '.Config.Labels.team')" blue
    assert_contains "$(inspect full .Config.Env)" TOKEN=hush-hush
    assert_eq "$(run 'echo $(id -u) $PWD $(stat -c %u .) ${TOKEN%-*} $(cat /given/file)')" \
        '1234 /workspace 1234 hush hello'
    refute run 'touch /given/new'
    assert_contains "$(info .isolation.interfaces)" eth0
    assert_eq "$(info .isolation.seccomp)" 2
    refute grep -rqs hush-hush "$STATE" "$LOG" "$SB/info"
    ctl "$SB/ctl/destroy" destroy

    create box/strict profile=maximum
    assert_eq "$(run 'ulimit -n') $(info '"\(.limits.pids) \(.isolation.interfaces)"')" '1024 100 lo'
    refute test -e "$SB/runs/main"
    assert_eq "$(run 'httpd -p 8080 -h /etc && wget -qO- localhost:8080/passwd | cut -d: -f1 | xargs')" 'root ada'
    ctl "$SB/ctl/destroy" destroy

    echo '127.0.0.1 mine' >hosts
    create box/loose profile=development network=none "volume=$SCRATCH/given:/work" workspace=/work \
        "volume=$SCRATCH/hosts:/etc/hosts"
    assert_file hosts '127.0.0.1 mine'
    assert_eq "$(info .isolation.seccomp)" 0
    assert_file "$SB/workspace/file" hello
    assert_errno EOPNOTSUPP ctl "$SB/ctl/snapshot" partial
    assert_error "$SB" 'on the volume at /work'
    ctl "$SB/ctl/destroy" destroy

    assert_errno EINVAL ctl "$MNT/ctl/create" box/bad volume=./here:/there
    assert_errno EINVAL ctl "$MNT/ctl/create" box/bad workspace=relative
    assert_errno EINVAL ctl "$MNT/ctl/create" box/bad from=nothing
    assert_fails '' ctl "$MNT/ctl/create" box/bad user=nobody-at-all
    assert_error "$MNT" nobody-at-all
    assert_fails '' ctl "$MNT/ctl/create" box/bad memory=1k
    assert_nothing_left kept
}

case_copies() {
    start_engine
    create box/first network=none env.TOKEN=inherited label.team=blue workspace=/srv/app
    echo kept >"$SB/workspace/file"
    ctl "$SB/ctl/snapshot" saved
    assert_errno EEXIST ctl "$SB/ctl/snapshot" saved
    ctl "$SB/ctl/checkpoint" base
    ctl "$SB/ctl/pause" pause
    ctl "$SB/ctl/fork" second memory=96M
    assert_file "$SB/status" paused
    SB=$BOX/second
    assert_file "$SB/checkpoints/base/file" kept
    assert_eq "$(inspect second .HostConfig.Memory)" $((96 << 20))
    assert_eq "$(run 'echo $PWD $(cat file) $TOKEN')" '/srv/app kept inherited'
    assert_eq "$(info .isolation.interfaces)" lo
    create box/third from=saved network=outbound
    assert_file "$SB/workspace/file" kept
    assert_contains "$(info .isolation.interfaces)" eth0
    ctl "$MNT/ctl/destroy" label.team=blue
    assert_eq "$(echo "$BOX"/*/)" "$BOX/third/"
    ctl "$SB/ctl/destroy" destroy
    assert_nothing_left
    assert_lacks "$(api GET /images/json)" sbxfs-fork
}

case_copies_are_true() {
    start_engine
    mount_sbxfs
    mkdir given
    echo hello >given/file
    while read -r name words settings; do
        start_elsewhere "$name" 'exec sleep 600' "$settings"
        assert_errno EOPNOTSUPP ctl "$SB/ctl/fork" copy
        assert_error "$SB" "$(echo "$words" | tr _ ' ')"
    done <<END
in-memory on_the_tmpfs_at_/w {"WorkingDir": "/w", "HostConfig": {"Tmpfs": {"/w": ""}}}
database holds_the_volume_at_/data {"Volumes": {"/data": {}}}
bound share_with_the_original {"WorkingDir": "/w", "HostConfig": {"Binds": ["$SCRATCH/given:/w/in"]}}
END
    assert_errno EOPNOTSUPP ctl "$BOX/in-memory/ctl/snapshot" empty
    assert_lacks "$(api GET /images/json)" sbxfs-

    start_elsewhere pinned 'exec sleep 600' '{"WorkingDir": "/tmp", "HostConfig": {"CpusetCpus": "0",
        "CpuShares": 77, "ShmSize": 4194304, "Binds": ["'"$SCRATCH"'/given:/given:ro"]}}'
    ctl "$SB/ctl/fork" copy
    ctl "$BOX/copy/ctl/fork" copy-of-copy
    SB=$BOX/copy-of-copy
    assert_eq "$(run 'nproc; cat /given/file; ls /sys/class/net' | xargs)" '1 hello lo'
    assert_eq "$(inspect copy-of-copy '.HostConfig | "\(.CpuShares) \(.ShmSize)"')" '77 4194304'
}

# usage: derive_image NAME CHANGES_AS_JSON SCRIPT
derive_image() {
    start_elsewhere builder "$3"
    assert_file "$SB/runs/main/wait" 0
    api POST "/commit?container=builder&repo=localhost/$1&tag=1$(
        echo "$2" | jq -j '.[] | "&changes=" + @uri'
    )" '{}' >/dev/null
    ctl "$SB/ctl/destroy" destroy
}

case_workspace() {
    start_engine
    mount_sbxfs
    derive_image app '["WORKDIR /app", "USER ada"]' 'mkdir /app /full; touch /full/file'
    for options in image=localhost/app:1 'user=ada volume=fresh:/workspace' \
        'user=99 workspace=/deep/er' 'user=ada workspace=/tmp'; do
        create box/user network=none "$options"
        assert_eq "$(run 'touch new && stat -c %u:%a /tmp')" 0:1777 "$options"
        ctl "$SB/ctl/destroy" destroy
    done
    create box/filled network=none image=localhost/app:1 workspace=/full
    assert_eq "$(run 'stat -c %u . file' | xargs)" '0 0'

    create box/careless network=none memory=200M
    assert_eq "$(run 'df -k /dev/shm' | awk 'END { print $2 }')" 102400
    run 'rm -rf /workspace'
    remount_sbxfs
    assert_eq "$(run 'pwd; rm -rf /workspace')" /workspace
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    assert_eq "$(run pwd)" /workspace
}

case_set_and_ensure() {
    start_engine
    create box/sized network=none memory=64M env.KEPT=1 env.WORD=old
    ctl "$SB/ctl/set" memory=200M cpus=0.5 pids=30 env.ADDED=2 "env.WORD='new \"\$one\" \\ here'"
    limits='.limits | [.cpus, .memory, .pids] | join(" ")' allocate='dd if=/dev/zero of=/dev/null count=1 bs'
    assert_eq "$(info "$limits")" '0.5 209715200 30'
    assert run "$allocate=100M"
    ctl "$SB/ctl/fork" copy
    ctl "$SB/ctl/snapshot" saved
    assert_eq "$(SB=$BOX/copy run 'printf %s "$KEPT $ADDED $WORD"')" '1 2 new "$one" \ here'
    assert_eq "$(SB=$BOX/copy info "$limits")" '0.5 209715200 30'
    assert_contains "$(api GET /images/localhost/sbxfs-snapshot:saved/json | jq -r .Config.Env[])" WORD=new

    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/set" memory=32M
    remount_sbxfs
    ctl "$SB/ctl/start" start
    assert_eq "$(info "$limits")" '0.5 33554432 30'
    refute run "$allocate=50M"
    api POST '/containers/sized/restart?t=0'
    remount_sbxfs
    assert_status 137 run "exec $allocate=50M"
    assert_errno EOPNOTSUPP ctl "$SB/ctl/set" network=outbound

    id=$(info .id)
    ctl "$MNT/ctl/ensure" box/sized memory=32M pull=missing image-command=no init=no user=root \
        runtime=runc profile=standard replace
    assert_eq "$(info .id)" "$id"
    start_elsewhere theirs 'exec sleep 600' '{"HostConfig": {"Memory": 67108864, "Binds": ["kept:/kept"]}}'
    id=$(info .id)
    ctl "$MNT/ctl/ensure" box/theirs memory=64M network=none volume=kept:/kept replace
    assert_eq "$(info .id)" "$id"
}

case_own_process() {
    start_engine
    start_front
    mount_sbxfs
    derive_image first '["CMD [\"sh\", \"-c\", \"echo $$\"]"]' true
    create box/bare image=localhost/first:1 image-command network=none shm=5M
    assert_file "$SB/runs/main/follow" 1
    assert_eq "$(inspect bare .HostConfig.ShmSize)" 5242880
    create box/below image=localhost/first:1 image-command init network=none
    assert test "$(cat "$SB/runs/main/follow")" -gt 1

    BOX=$MNT/front start_elsewhere patient 'trap "exit 9" TERM; echo up; sleep 600 & wait' \
        '{"StopTimeout": 300}'
    SB=$MNT/front/patient
    wait_for "$SB/runs/main/journal/stdout" up
    ctl "$SB/ctl/stop" stop
    assert_file "$SB/runs/main/wait" 9
    assert grep -q '/stop $' requests
}

case_the_helper_leaves_nothing_behind() {
    start_engine
    mount_sbxfs
    mkdir given
    barred='"Tmpfs": {"/run": "noexec", "/tmp": "noexec", "/var/tmp": "noexec"}'
    start_elsewhere theirs 'exec sleep 600' "{\"HostConfig\": {\"ReadonlyRootfs\": true, $barred,
        \"Binds\": [\"$SCRATCH/given:/given\"]}}"
    run 'echo mine >/given/file'
    assert_contains "$(ls -A given)" .sbxfs-
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(find given -mindepth 1 -size +0)" given/file
}

case_settings_of_the_docker_command() {
    start_engine
    start_registry
    start_front
    log_in "$(jq -cn --arg private $PRIVATE --arg own "unix://$SCRATCH/engine/sock" '{
        auths: {($private): {username: "ada", password: "open-sesame"},
            "tokens.test": {registrytoken: "bearer-token"}},
        proxies: {default: {httpProxy: "http://other.test"},
            ($own): {httpsProxy: "http://proxy.test:3128", noProxy: "near.test"}}}')"
    create box/proxied "image=$PRIVATE/private/app:1" env.no_proxy=mine.test
    assert_eq "$(run 'env | grep -i _proxy | sort' | xargs)" \
        'HTTPS_PROXY=http://proxy.test:3128 https_proxy=http://proxy.test:3128 no_proxy=mine.test'
    create box/offline network=none
    assert_lacks "$(run env)" proxy

    echo '/images/create 500 {"message": "held back"}' >rules
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" front/no image=tokens.test/app
    assert grep -q '"registrytoken":"bearer-token"' requests
}

case_command() {
    start_engine
    create box/brief network=none "command='pwd; echo oops >&2; exit 3'"
    assert_file "$SB/runs/main/wait" 3
    assert_file "$SB/runs/main/journal/stdout" /workspace
    assert_file "$SB/runs/main/journal/stderr" oops
    wait_for "$SB/status" stopped

    create box/lasting network=none env.WORD=up "command='echo \$WORD; exec sleep 600'"
    wait_for "$SB/runs/main/journal/stdout" up
    assert_eq "$(run 'echo $WORD')" up
    ctl "$SB/ctl/kill" term
    assert_file "$SB/runs/main/exit" 143
}

case_made_elsewhere() {
    start_engine
    mount_sbxfs
    start_elsewhere theirs 'trap "echo hup" HUP; seq 20000; echo oops >&2; while sleep 0.1; do :; done' \
        '{"Env": ["TOKEN=hush-hush"], "Labels": {"team": "red"}, "Volumes": {"/data": {}}}'
    assert_file "$SB/status" running
    assert_eq "$(info '"\(.image) \(.labels.team)"')" "$IMAGE red"
    wait_for "$SB/runs/main/journal/stderr" oops
    ctl "$SB/runs/main/ctl/signal" HUP
    wait_for_text "$SB/runs/main/journal/stdout" hup
    assert_errno EEXIST ctl "$MNT/ctl/create" box/theirs

    api POST /containers/theirs/pause
    wait_for "$SB/status" paused
    api POST /containers/theirs/unpause
    wait_for "$SB/status" running

    ctl "$SB/runs/main/ctl/kill" kill
    assert_file "$SB/runs/main/exit" 137
    assert_file "$SB/runs/main/journal/stdout" "$(seq 20000 && echo hup)"
    wait_for "$SB/status" stopped
    assert_lacks "$(api GET /containers/theirs/changes)" sbxfs
    refute grep -rqs hush-hush "$STATE" "$SB/info"
    volume=$(inspect theirs '.Mounts[0].Name')
    ctl "$SB/ctl/destroy" destroy
    assert_nothing_left "$volume"

    start_elsewhere ended 'echo over; exit 255' '{"Tty": true}'
    assert_file "$SB/runs/main/wait" 255
    assert_contains "$(cat "$SB/runs/main/journal/stdout")" over
    api POST '/containers/ended/rename?name=renamed'
    wait_until test -e "$BOX/renamed"
    api DELETE /containers/renamed
    wait_until not grep -qsvx gone "$BOX/renamed/status"

    # Podman can remove a log before it has sent the last lines, so there the exit waits for them.
    traps='trap "echo bye; exit 7" TERM'
    [ "$ENGINE" != podman ] || traps='trap "echo bye" TERM; trap "exit 7" USR1'
    start_elsewhere fleeting "$traps; echo hi; while sleep 0.1; do :; done" \
        '{"HostConfig": {"AutoRemove": true}}'
    wait_for "$SB/runs/main/journal/stdout" hi
    api POST '/containers/fleeting/kill?signal=15'
    if [ "$ENGINE" = podman ]; then
        wait_for_text "$SB/runs/main/journal/stdout" bye
        api POST '/containers/fleeting/kill?signal=10'
        wait_for_text "$MNT/journal/box/fleeting/events" 'last lines may be missing'
    fi
    wait_for_text "$MNT/journal/box/fleeting/output" 'main = exit 7'
    assert_contains "$(cat "$MNT/journal/box/fleeting/output")" bye
}

case_helper_goes_anywhere() {
    start_engine
    mount_sbxfs
    mkdir -p bare/etc
    cp "$(command -v busybox)" bare/sleep
    echo found >bare/etc/mark
    tar -C bare -cf bare.tar .
    curl --silent --fail --unix-socket "$SCRATCH/engine/sock" --data-binary @bare.tar \
        --header Content-Type:application/x-tar \
        'http://localhost/images/create?fromSrc=-&repo=localhost/bare:1' >/dev/null
    bare='"Image": "localhost/bare:1", "Cmd": ["/sleep", "600"], "WorkingDir": "/etc"'
    locked='"ReadonlyRootfs": true, "CapDrop": ["ALL"]'

    start_elsewhere shell-less '' "{$bare, \"User\": \"4321\", \"Volumes\": {\"/data\": {}},
        \"HostConfig\": {$locked}}"
    assert_file "$SB/workspace/mark" found
    assert_eq "$(info .isolation.uid)" 4321
    assert_eq "$(sbxfs run "$SB" -- /sleep 0 && echo ran)" ran

    start_elsewhere named-user 'exec sleep 600' '{"User": "ada", "WorkingDir": "/tmp",
        "HostConfig": {"NanoCpus": 500000000, "Ulimits": [{"Name": "nofile", "Soft": 99, "Hard": 999},
        {"Name": "nproc", "Soft": 999, "Hard": 999}]}}'
    assert_eq "$(run 'echo $(id -u) $PWD')" '1234 /tmp'
    ctl "$SB/ctl/fork" copy
    assert_eq "$(SB=$BOX/copy info '"\(.limits.network) \(.isolation.uid) \(.workspace)"')" \
        'none 1234 /tmp'
    assert_eq "$(SB=$BOX/copy run 'ulimit -Hn') $(SB=$BOX/copy info .limits.cpus)" '999 0.5'

    start_elsewhere in-memory 'exec sleep 600' \
        "{\"HostConfig\": {$locked, \"Tmpfs\": {\"/a\": \"noexec\", \"/b\": \"exec\"}}}"
    assert_eq "$(run 'echo ran')" ran

    # Podman would add these three, and executable.
    barred='"Tmpfs": {"/run": "noexec", "/tmp": "noexec", "/var/tmp": "noexec"}'
    start_elsewhere nowhere 'exec sleep 600' "{\"HostConfig\": {$locked, $barred}}"
    refute ls "$SB/workspace/"
    assert_error "$SB" 'writable and executable'
    assert_error "$SB" 'in /tmp: nothing may be executed there'

    create box/ours image=localhost/bare:1 network=none
    echo written >"$SB/workspace/file"
    assert_file "$SB/rootfs/workspace/file" written
}

start_registry() {
    need python3
    spawn "$SOURCE/tests/engines/containers" enter "$SCRATCH/engine" \
        registry "$SCRATCH/engine/image.tar" 2>"$SCRATCH/registry.log"
    wait_until engine enter curl --silent --output /dev/null "http://$REGISTRY/v2/"
}

log_in() {
    mkdir -p "$HOME/.docker"
    printf '{\r\n\t%s\r\n' "${1#?}" >"$HOME/.docker/config.json"
}

case_pull() {
    start_engine
    start_registry
    PATH=$SCRATCH:$PATH

    create box/public "image=$REGISTRY/public/app" image-command network=none
    assert_contains "$(cat "$SB/journal/output")" "pulling $REGISTRY/public/app"
    assert_contains "$(cat "$SB/journal/output")" 'complete'
    assert_file "$SB/runs/main/follow" 'own command'
    assert grep -q 'public/app/manifests/latest' registry.log

    assert_errno EINVAL ctl "$MNT/ctl/create" box/no "image=$REGISTRY/public/other" pull=never
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" box/no "image=$REGISTRY/missing/app:1"
    assert_error "$MNT" 'manifest unknown'
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" box/no "image=$REGISTRY/broken/app:1"
    assert_error "$MNT" "cannot pull $REGISTRY/broken/app:1"
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" box/no "image=$REGISTRY/slow/app" create-timeout=1

    private="image=$PRIVATE/private/app:1 network=none pull=always"
    assert_errno EACCES ctl "$MNT/ctl/create" box/no "$private"
    log_in "{\"auths\": {\"$PRIVATE\": {\"auth\": \"$(printf ada:guessing | base64)\"}}}"
    assert_errno EACCES ctl "$MNT/ctl/create" box/no "$private"
    log_in "{\"auths\": {\"http://$PRIVATE/v2/\": {\"auth\": \"$(printf ada:open-sesame | base64)\"}}}"
    create box/by-file "$private"
    assert_eq "$(run pwd)" /tmp

    cat >docker-credential-vault <<END
#!/bin/sh
[ "\$1 \$(cat)" = 'get $PRIVATE' ] && echo '{"Username": "ada", "Secret": "open-sesame"}'
END
    chmod +x docker-credential-vault
    log_in '{"credsStore": "vault"}'
    create box/by-helper "$private"
    refute grep -rqs -e open-sesame -e guessing "$STATE" "$LOG"
    assert_eq "$(api GET '/containers/json?all=1' | jq length)" 3
}

# usage: logins KEY PASSWORD [KEY PASSWORD...]
logins() {
    jq -cn '{auths: ($ARGS.positional as $a | [range(0; $a | length; 2) |
        {($a[.]): {auth: ("ada:" + $a[. + 1] | @base64)}}] | add)}' --args "$@"
}

case_logins_from_the_environment() {
    start_engine
    start_registry
    configure '[usual]' "driver = $ENGINE" "socket = $SCRATCH/engine/sock" 'network = none' \
        'pull = always'
    export XDG_RUNTIME_DIR="$SCRATCH/runtime"
    unset REGISTRY_AUTH_FILE
    log_in "$(logins $PRIVATE guessing)"
    DOCKER_AUTH_CONFIG=$(logins $PRIVATE open-sesame)
    export DOCKER_AUTH_CONFIG
    create usual/by-variable "image=$PRIVATE/private/app"
    assert_errno EACCES ctl "$MNT/ctl/create" box/has-its-own "image=$PRIVATE/private/app" pull=always

    DOCKER_AUTH_CONFIG=${DOCKER_AUTH_CONFIG%??}
    log_in "$(logins $PRIVATE open-sesame)"
    remount_sbxfs
    create usual/by-file "image=$PRIVATE/private/app"
    assert_contains "$(cat "$SB/journal/output")" 'passing over DOCKER_AUTH_CONFIG'
    refute grep -rqs -e open-sesame -e "$(printf ada:open-sesame | base64)" "$STATE" "$LOG"
}

# What had ended keeps its status and output, and only what had not is `lost`.
case_stopped_while_unmounted() {
    start_engine
    create box/own network=none "command='exec sleep 600'"
    start_run 'sleep 600'
    unfetched=$RUN started=$(inspect own .State.StartedAt)
    create box/idle network=none
    start_run 'echo before; until [ -e go ]; do sleep 0.1; done; echo after; exit 5'
    ended=$RUN
    start_run 'until [ -e go ]; do sleep 0.1; done; echo late; sleep 600'
    unmount_sbxfs

    use_mount witness
    mount_sbxfs
    wait_until touch "$MNT/box/idle/workspace/go"
    wait_for "$MNT/box/idle/runs/${ended##*/}/exit" 5
    wait_for "$MNT/box/idle/runs/${RUN##*/}/journal/stdout" late
    unmount_sbxfs
    api POST '/containers/own/stop?t=30'
    api POST '/containers/idle/stop?t=30'

    use_mount first
    mount_sbxfs
    assert_file "$ended/wait" 5
    assert_file "$ended/journal/stdout" "$(printf 'before\nafter')"
    assert_file "$RUN/wait" lost
    assert_file "$RUN/journal/stdout" late
    wait_for "$SB/status" stopped
    assert_eq "$(inspect idle .State.Running)" false

    # To start this one would run its command again.
    assert_file "$unfetched/wait" lost
    assert_contains "$(cat "$unfetched/info")" 'before its end was seen'
    assert_file "$BOX/own/runs/main/wait" 143
    assert_eq "$(inspect own .State.StartedAt)" "$started"
}

# Podman's containers outlive its service, and Docker's do not: each gives the truth, or `lost`.
case_engine_restart() {
    start_engine
    create box/busy network=none
    start_elsewhere theirs 'trap "exit 143" TERM; echo before
        until [ -e /go ]; do sleep 0.1; done; exit 6'
    wait_for "$SB/runs/main/journal/stdout" before
    SB=$BOX/busy
    start_run 'echo before; until [ -e go ]; do sleep 0.1; done; echo after; exit 5'
    wait_for "$RUN/journal/stdout" before

    engine hold KILL
    wait_for_text "$MNT/providers" unreachable
    assert_errno EHOSTUNREACH ctl "$MNT/ctl/create" box/other
    assert_file "$RUN/exit" ''
    assert_file "$BOX/theirs/runs/main/exit" ''
    engine restart

    if [ "$(inspect busy .State.Running)" = true ]; then
        wait_until touch "$SB/workspace/go"
        wait_until test -d "$BOX/theirs/rootfs/bin"
        touch "$BOX/theirs/rootfs/go" || : # it may stop before touch has finished
        assert_file "$RUN/wait" 5
        assert_file "$RUN/journal/stdout" "$(printf 'before\nafter')"
        assert_file "$BOX/theirs/runs/main/wait" 6
    else
        wait_for "$SB/status" stopped
        assert grep -qxE '137|143|lost' "$BOX/theirs/runs/main/wait"
        ctl "$SB/ctl/start" start
        assert_file "$RUN/wait" lost
        assert_file "$RUN/journal/stdout" before
    fi
    assert_file "$BOX/theirs/runs/main/journal/stdout" before
    assert_eq "$(run 'echo usable')" usable
}
