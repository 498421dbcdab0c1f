# The blaxel driver against its stand-in. blaxel-failures.sh has the table of failed calls.

prepare() {
    . "$SOURCE/tests/standins/blaxel/lib.sh"
}

start() {
    prepare
    start_blaxel "$@"
}

assert_provider() {
    assert_contains "$(grep "^$1[[:space:]]" "$MNT/providers" | cut -f 3-)" "$2"
}

test_conformance() { # timeout: 300
    start
    conform bl
    assert_eq "$(find "$STANDIN/main" -maxdepth 2 \( -name blaxel -o -path '*/snapshots.d/*' \))" ''
}

sdk() {
    BL_API_URL=$URL/v0 BL_RUN_URL=$URL BL_WORKSPACE=acme BL_API_KEY=right-key \
        node "$STANDINS/blaxel/sdk.js" "$@"
}

# Its sandbox does not declare the helper's port, so the link goes through a private preview.
test_the_official_sdk_shares_a_sandbox() { # timeout: 120
    start
    sdk create theirs
    wait_until api GET /run/theirs/health --fail --output /dev/null
    assert_eq "$(sdk exec theirs 'echo hello >note; echo written')" written
    mount_sbxfs
    SB=$MNT/bl/theirs
    assert_eq "$(jq -r '.labels.by, .limits.memory' "$SB/info" | xargs)" 'sdk 4294967296'
    assert_eq "$(calls process)" 1
    assert_eq "$(run 'cat note')" hello
    assert_eq "$(calls port) $(calls visit)" '0 1'
    assert_contains "$(sbxfs ctl "$SB/ctl/preview" list)" private

    ctl "$SB/ctl/set" label.seen=yes
    assert_eq "$(record theirs '.metadata.labels, .spec.runtime.envs[0].value' | xargs)" \
        '{by:sdk,seen:yes} hush-hush'
    assert_lacks "$(cat "$SB/info")" PASSWORD
    assert_not_leaked visitor-
    sdk delete theirs
    wait_for "$SB/status" gone
}

# usage: login_file FILE CREDENTIALS
login_file() {
    printf '%s\r\n' 'context:' '  workspace: acme' 'workspaces:' '- name: other' \
        '  credentials: {apiKey: wrong-key}' '- name: acme' "  credentials: {$2}" >"$1"
}

# usage: add_login SECTION [SETTING...]
add_login() {
    configure "[$1]" 'driver = blaxel' "url = $URL/~$1/v0"
    shift
    configure "$@"
}

list_in() {
    sbxfs ctl "$MNT/ctl/$1.volume" list
}

test_credentials() {
    start
    mkdir "$HOME/.blaxel"
    login_file "$HOME/.blaxel/config.yaml" \
        'access_token: stale-token, refresh_token: refresh-0, device_code: the-device'
    cp "$HOME/.blaxel/config.yaml" saved.yaml
    login_file keyed.yaml 'apiKey: wrong-key'
    login_file spelled.yaml "clientCredentials: $(printf client:right-secret | base64)"
    add_login device 'login-file = ~/.blaxel/config.yaml'
    add_login keyed "login-file = $SCRATCH/keyed.yaml"
    add_login spelled "login-file = $SCRATCH/spelled.yaml"
    add_login client 'client-credentials = client:right-secret' 'blaxel-workspace = acme'
    add_login impostor 'client-credentials = client:wrong-secret' 'blaxel-workspace = acme'
    add_login absent "login-file = $SCRATCH/absent.yaml"
    add_login stranger 'blaxel-workspace = third'
    add_login homeless 'api-key = right-key'
    add_login astray 'api-key = right-key' 'blaxel-workspace = third'
    mount_sbxfs -o log=actions
    for section in bl device spelled client; do assert_provider $section ready; done
    assert_provider keyed 'refused	Blaxel answered 401: Bearer *** is not valid'
    assert_provider impostor 'refused	cannot get a token: Blaxel answered 400'
    assert_provider absent "run 'bl login'"
    assert_provider stranger "no login for the workspace 'third'"
    assert_provider homeless 'set blaxel-workspace'
    assert_provider astray 'there is no such workspace'
    sbxfs doctor "$MNT" >report || :
    assert grep -q '^FAIL  keyed/ .*401.*credentials' report
    assert grep -q '^ok    device/' report

    # A new login is seen without a remount, and a revoked token is replaced.
    login_file keyed.yaml 'apiKey: right-key'
    echo 2 >"$STANDIN/token-seconds"
    echo second >"$STANDIN/era"
    for section in keyed device client; do list_in $section; done
    assert_eq "$(LANE=device calls token)" 2
    assert cmp saved.yaml "$HOME/.blaxel/config.yaml"

    # One that runs out is replaced before it is refused: each call is sent once.
    echo 7200 >"$STANDIN/token-seconds"
    sleep 2
    before=$(LANE=client calls volumes-list)
    list_in client
    assert_eq "$(LANE=client calls volumes-list)" $((before + 1))
    for secret in right-key wrong-key right-secret refresh- .signed- \
        "$(printf client:wrong-secret | base64)"; do
        assert_not_leaked "$secret"
        refute grep -qF -e "$secret" report "$MNT/providers"
    done
}

test_the_sdks_variables() {
    start
    : >"$CONFIG"
    configure '[blaxel]'
    export BL_API_URL="$URL/v0" BL_WORKSPACE=acme BL_REGION=eu-lon-1 BL_API_VERSION=2025-01-01
    export BL_SANDBOX_MY_BOX_URL="$URL/run/my-box/"
    BL_CLIENT_CREDENTIALS=$(printf client:right-secret | base64)
    export BL_CLIENT_CREDENTIALS
    create blaxel/my-box
    assert_eq "$(record my-box .spec.region) $(calls token)" 'eu-lon-1 1'
    export BL_API_KEY=right-key
    remount_sbxfs
    assert_eq "$(run 'echo there') $(calls token)" 'there 1'

    # Another workspace's "not found" says nothing of this sandbox.
    BL_API_URL=$URL/~other/v0
    remount_sbxfs
    assert_file "$SB/status" unreachable
    assert_errno EHOSTUNREACH ctl "$SB/ctl/destroy" destroy
    assert_error "$SB" 'set blaxel-workspace back'
    BL_API_URL=$URL/v0
    remount_sbxfs
}

test_credentials_go_only_where_they_belong() {
    start
    mkdir "$HOME/.blaxel"
    login_file "$HOME/.blaxel/config.yaml" 'apiKey: right-key'
    add_login other 'blaxel-workspace = acme'
    mount_sbxfs
    assert_provider other 'not sent to this url'

    # Nor does a section's key go to a URL that the environment has for another account.
    export BL_API_KEY=right-key BL_SANDBOX_BOX_URL="$URL/~other/run/box"
    remount_sbxfs
    assert_provider other 'not sent to this url'
    create bl/box
    assert_eq "$(LANE=other calls)" 0
}

is_asleep() {
    [ "$(record "$1" .state)" = STANDBY ]
}

calls_inside() {
    grep -c ' /run/' "$STANDIN/calls"
}

test_it_sleeps_unless_it_works() { # timeout: 120
    start 'idle-link = 100ms'
    echo 200 >"$STANDIN/standby-ms"
    mount_sbxfs -o timeout=4s
    create bl/worker
    start_run 'until [ -e enough ]; do echo tick >>ticks; sleep 0.1; done; exit 7'
    create bl/sleeper
    run 'echo kept >note'
    wait_until is_asleep sleeper
    assert_eq "$(json_field "$MNT/stats" links)" 1

    before=$(calls_inside)
    wait_for "$SB/status" standby
    grep -rs --exclude-dir=workspace . "$SB" >/dev/null || :
    sbxfs ls "$MNT" >/dev/null 2>&1 || SBXFS_MOUNT=$MNT sbxfs ls >/dev/null
    ctl "$SB/ctl/set" label.asleep=yes
    assert_eq "$(calls_inside)" "$before"

    # Waking takes the WebSocket and the hold, and no word to the control plane.
    before=$(calls get)
    assert_file "$SB/workspace/note" kept
    assert_file "$SB/status" running
    assert_eq "$(calls get)" "$before"

    # With no mount, the one with a run stays awake until that ends.
    unmount_sbxfs
    wait_until is_asleep sleeper
    refute is_asleep worker
    touch "$STANDIN/main/worker/blaxel/enough"
    wait_until is_asleep worker
    mount_sbxfs
    assert_file "$MNT/bl/worker/wait" 7
    ctl "$SB/ctl/set" idle=100ms
    wait_for "$SB/status" stopped
}

key_of() {
    cat "$STANDIN/main/$1/var/tmp/.sbxfs/sbxfs-key"
}

# usage: knock SANDBOX KEY. Prints the status that the helper's port gives to a plain request.
knock() {
    api GET "/run/$1/port/19087/link" -H "X-Sbxfs-Key: $2" --output /dev/null --write-out '%{http_code}'
}

calls_but_listings() {
    grep -cv '^main list ' "$STANDIN/calls"
}

test_the_link() { # timeout: 120
    start
    create bl/box
    wait_until test "$(calls process)" = 2
    before=$(calls_but_listings) listings=$(calls list) began=$(date +%s)
    for n in 1 2 3 4 5; do
        assert_eq "$(run "echo $n | tee note") $(cat "$SB/workspace/note" "$SB/status" | xargs)" \
            "$n $n running"
    done
    assert_eq "$(calls_but_listings)" "$before"
    assert test "$(calls list)" -le $((listings + 1 + ($(date +%s) - began) / 30))

    assert_eq "$(knock box '') $(knock box "$(key_of box)0") $(knock box "$(key_of box)")" \
        '403 403 400'
    assert_not_leaked "$(key_of box)"
    refute grep -qF "$(key_of box)" "$STANDIN/audit"

    # A copy has a live helper, with the original's key and runs.
    ctl "$SB/ctl/fork" copy
    assert_eq "$(knock copy "$(key_of box)") $(knock box "$(key_of copy)")" '403 403'
    assert_eq "$(SB=$MNT/bl/copy run 'cat note')" 5

    # Streams that are cut in the middle of a frame, and one that loses its gate.
    echo 300001 >"$STANDIN/cut-after"
    run 'seq 200000' >got
    seq 200000 | assert cmp - got
    assert test "$(calls port)" -gt 8
    rm "$STANDIN/cut-after"
    gates='for p in /proc/[0-9]*; do
        ! grep -qa "listen./var" $p/cmdline || ! ls -l $p/fd | grep -q sbxfs-gate || echo ${p#/proc/}
    done'
    run "gate=\$($gates); kill -9 \$gate \$(cat /proc/\$gate/task/\$gate/children); echo survived" >got
    assert_file got survived

    # A retryable 404 is not the end of it.
    habits unavailable
    remount_sbxfs -o timeout=1s
    assert_errno EHOSTUNREACH cat "$SB/workspace/note"
    assert_file "$SB/status" unreachable
    habits
    wait_for "$SB/workspace/note" 5
}

test_ipv6_and_no_keep_alive() {
    grep -qs ' lo$' /proc/net/if_inet6 || skip 'this machine has no IPv6'
    start
    habits ipv6 no-keep-alive
    create bl/box
    assert_eq "$(run 'echo reached')" reached
    wait_for_text "$SB/journal/output" 'stand still while no mount is linked: Blaxel answered 400'
}

# usage: assert_refused ERRNO PART NAME [OPTION...]
assert_refused() {
    errno=$1 part=$2 name=$3
    shift 3
    assert_errno "$errno" ctl "$MNT/ctl/create" "bl/$name" "$@"
    assert_error "$MNT" "$part"
    refute exists "$name"
    refute test -e "$MNT/bl/$name"
}

test_refusals() {
    start
    mount_sbxfs
    assert_refused EINVAL 'a-z, 0-9' Capital
    for option in pids=10 disk=1G command=true network=host profile=maximum cpus=0.5; do
        assert_refused EOPNOTSUPP "${option%=*}" box $option
    done
    assert_refused EOPNOTSUPP cpus box cpus=2 memory=1G
    assert_refused EINVAL 'NAME:/PATH' box volume=/host:/mnt
    assert_refused EINVAL expires box expires=2001-01-01
    assert_refused EINVAL allow-domains box network=none allow-domains=example.com
    assert_refused EINVAL UTF-8 box "label.bad=$(printf '\377')"
    assert_refused EINVAL 'its own image' box from=first image=other
    assert_eq "$(calls create)" 0

    assert_refused EINVAL '400: there is no such image (INVALID_IMAGE)' box image=absent
    assert_refused EDQUOT 'too much memory' box memory=128G
    assert_refused EREMOTEIO 'FAILED: the image does not boot' box image=broken
    assert_refused EINVAL "no snapshot 'absent'" box from=absent
    habits drops-network
    assert_refused EOPNOTSUPP network box network=none
    echo riscv64 >"$STANDIN/arch"
    assert_refused EOPNOTSUPP riscv64 box
    rm "$STANDIN/arch"

    create bl/box
    habits no-snapshot no-fork failing-archives
    for verb in snapshot fork; do
        assert_errno EOPNOTSUPP ctl "$SB/ctl/$verb" copy
        assert_error "$SB" "account lacks the capability '$verb': Blaxel answered 403"
    done
    assert_errno EREMOTEIO ctl "$SB/ctl/stop" stop
    assert_error "$SB" 'the store is full'
    assert_eq "$(run 'echo usable')" usable
    habits failing-snapshots
    assert_errno EREMOTEIO ctl "$SB/ctl/snapshot" copy
    assert_errno EEXIST ctl "$SB/ctl/snapshot" copy
}

test_creates_in_doubt() { # timeout: 120
    start
    add_account hasty "$URL/~hasty" 'call-timeout = 1s'
    mount_sbxfs -o destroy-timeout=3s
    LANE=hasty fault create 504
    ctl "$MNT/ctl/create" hasty/never 2>never &
    never=$!

    habits late-creates
    ctl "$MNT/ctl/create" bl/late &
    wait_for_text "$MNT/journal/bl/late/output" 'answered 504'
    habits
    wait $!
    assert_eq "$(SB=$MNT/bl/late run 'echo made') $(calls create)" 'made 1'

    # One that appears after its maker has given up is not left to run.
    habits late-creates
    assert_errno ETIMEDOUT ctl "$MNT/ctl/create" bl/later create-timeout=300ms
    assert_file "$MNT/bl/later/status" unconfirmed
    habits
    wait_until not is_listed bl/later
    assert_eq "$(calls delete)" 1
    refute exists later

    # Nor is it given up for one look that fails.
    habits late-creates
    fault get 500
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" bl/latest
    assert_file "$MNT/bl/latest/status" unconfirmed
    fault
    habits
    wait_until not is_listed bl/latest
    assert_eq "$(calls delete)" 2

    # A name is taken until its deletion is over.
    make_elsewhere old
    habits slow-deletes
    api DELETE /v0/sandboxes/old >/dev/null
    wait_until not is_listed bl/old
    before=$(calls create)
    ctl "$MNT/ctl/create" bl/old &
    wait_until has_had create $((before + 2))
    habits
    wait $!
    assert_eq "$(record old .spec.runtime.image)" blaxel/base-image:latest

    refute wait $never
    assert_contains "$(cat never)" 'timed out'
    wait_until not is_listed hasty/never
}

has_had() {
    [ "$(calls "$1")" -ge "$2" ]
}

test_listing_and_namesakes() {
    start
    for n in 1 2 3 4; do make_elsewhere box-$n; done
    create bl/mine
    assert_eq "$(cd "$MNT/bl" && echo *)" 'box-1 box-2 box-3 box-4 mine'
    assert_eq "$(grep -c ' /run/box' "$STANDIN/calls")" 0
    unmount_sbxfs
    api DELETE /v0/sandboxes/mine >/dev/null
    wait_until not api GET /v0/sandboxes/mine --fail --output /dev/null
    make_elsewhere mine
    fault list 500
    mount_sbxfs
    ctl "$SB/ctl/destroy" destroy
    assert exists mine
    fault

    habits slow-deletes
    remount_sbxfs -o destroy-timeout=1s
    assert_errno ETIMEDOUT ctl "$MNT/bl/box-1/ctl/destroy" destroy
    assert_file "$MNT/bl/box-1/status" unconfirmed
    habits
    wait_until not is_listed bl/box-1
    refute exists box-1
}

test_both_spellings_of_a_lifetime_are_changed() {
    start
    api POST /v0/sandboxes --fail --output /dev/null --data '{"metadata": {"name": "theirs"}, "spec": {
        "runtime": {"image": "other", "memory": 2048, "expires": "2098-01-01T00:00:00Z"}, "lifecycle":
        {"expirationPolicies": [{"type": "ttl-max-age", "value": "1d", "action": "delete"}]}}}'
    wait_until grep -q DEPLOYED "$STANDIN/main/theirs.json"
    mount_sbxfs
    assert_contains "$(json_field "$MNT/bl/theirs/info" expires_at)" 2098-01-01
    ctl "$MNT/bl/theirs/ctl/set" expires= ttl=0
    assert_eq "$(record theirs '.spec | .runtime.expires, .lifecycle.expirationPolicies' | xargs)" 'null []'
}

# usage: make_with_network NAME JSON
make_with_network() {
    api POST /v0/sandboxes --fail --output /dev/null --data '{"metadata": {"name": "'"$1"'"},
        "spec": {"runtime": {"image": "other", "memory": 2048}, "network": '"$2"'}}'
    wait_until grep -q DEPLOYED "$STANDIN/main/$1.json"
}

# usage: domains NAME LIST. Prints that list in both of its spellings.
domains() {
    record "$1" ".spec.network | (.$2 // []) + (.proxy.$2 // []) | join(\",\")"
}

test_both_spellings_of_a_list_of_domains_are_changed() {
    start
    make_with_network a '{"allowedDomains": ["old.example.org"], "proxy": {"routing": []}}'
    make_with_network d '{"forbiddenDomains": ["*"], "proxy": {"routing": []}}'
    make_with_network bare '{"forbiddenDomains": ["old.example.org"]}'
    mount_sbxfs
    ctl "$MNT/bl/a/ctl/set" allow-domains=new.example.org
    assert_eq "$(domains a allowedDomains)" new.example.org
    assert_errno EINVAL ctl "$MNT/bl/d/ctl/set" allow-domains=new.example.org
    ctl "$MNT/bl/d/ctl/set" network=outbound
    ctl "$MNT/bl/bare/ctl/set" deny-domains=
    assert_eq "$(domains d forbiddenDomains)$(domains bare forbiddenDomains)" ''
}

test_a_change_never_drops_the_proxys_secrets() {
    start
    make_with_network theirs '{"proxy": {"routing": [{"destinations": ["example.org"],
        "headers": {"Authorization": "Bearer {{SECRET:key}}"}, "secrets": {"key": "hush"}}]}}'
    mount_sbxfs
    assert_errno EOPNOTSUPP ctl "$MNT/bl/theirs/ctl/set" label.a=1
    assert_error "$MNT/bl/theirs" secrets
    assert_eq "$(record theirs '.spec.network.proxy.routing[0].secrets.key')" hush
}

test_what_is_accepted_is_checked_from_inside() {
    start
    mount_sbxfs
    ctl "$MNT/ctl/bl.volume" create data size=10M
    habits ignores-read-only
    assert_refused EOPNOTSUPP '/my data is writable' box "'volume=data:/my data:ro'"
    assert_eq "$(ls -A "$STANDIN/main/volumes.d/data")" ''
    assert_refused EOPNOTSUPP 'no proxy' box network=none region=eu-fra-1
}

test_pages_that_leave_fields_out() {
    start
    for n in 1 2 3 4; do make_elsewhere box-$n; done
    habits sparse-pages
    mount_sbxfs
    assert_eq "$(cd "$MNT/bl" && echo *)" 'box-1 box-2 box-3 box-4'
}

test_a_sections_defaults_do_not_bind_a_copy() {
    start 'region = eu-lon-1' 'image = first-default'
    create bl/box region=us-was-1
    ctl "$SB/ctl/snapshot" s
    create bl/clone from=s
    assert_eq "$(record clone .spec.region)" us-was-1
    ctl "$MNT/ctl/ensure" bl/clone from=s
    sed -i s/first-default/second-default/ "$CONFIG"
    remount_sbxfs
    ctl "$SB/ctl/fork" copy
    assert exists copy
}

test_the_helpers_directory_is_deleted() {
    start
    create bl/box
    unmount_sbxfs
    rm -r "$STANDIN/main/box/var/tmp/.sbxfs"
    mount_sbxfs
    assert_eq "$(run 'echo reached')" reached
}

use_settings() {
    create bl/box cpus=1 ttl=90m ttl-idle=1d proxy label.a=1
    assert_eq "$(record box '.spec.runtime | .memory, .ttl' | xargs)" '2048 90m'
    assert_eq "$(json_field "$SB/info" ttl_enforced_by)" provider
    assert_eq "$(record box .spec.network.firewall)" null
    ctl "$SB/ctl/set" label.b=2 ttl=2h ttl-idle=1w expires=2099-01-01T12:00:00+02:00 network=none
    assert_eq "$(record box '.metadata.labels | .a + .b') $(record box .spec.runtime.ttl)" '12 2h'
    assert_eq "$(record box '.spec.lifecycle.expirationPolicies[] | .type, .value[:19]' | xargs)" \
        'ttl-idle 168h date 2099-01-01T10:00:00'
    assert_eq "$(record box '.spec.network | .firewall.rulesets, .proxy.forbiddenDomains' | xargs)" \
        '[proxy] [*]'
    assert_eq "$(jq -r .limits.network "$SB/info")" none
    assert_errno EINVAL ctl "$SB/ctl/set" allow-domains=example.com
    ctl "$SB/ctl/set" network=outbound 'allow-domains=example.com,*.example.org' ttl-idle=0 expires=
    assert_eq "$(record box '.spec | .network.proxy.allowedDomains, .lifecycle[]' | xargs)" \
        '[example.com,*.example.org] []'
    ctl "$SB/ctl/set" allow-domains=
    assert_eq "$(record box .spec.network.firewall.rulesets)" '[]'
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    ctl "$SB/ctl/snapshot" first
    assert_refused EOPNOTSUPP region astray from=first region=eu-fra-1
    ctl "$SB/ctl/fork" copy
    create bl/clone from=first label.a=3
    assert_eq "$(record clone .metadata.labels.a)" 3
    assert_eq "$(sbxfs ctl "$MNT/ctl/bl.snapshot" list | cut -f 1,3,4 | xargs)" 'first box ready'
    ctl "$MNT/ctl/bl.snapshot" delete first
    assert_eq "$(sbxfs ctl "$MNT/ctl/bl.snapshot" list)" ''
}

use_storage() {
    VOLUME=$MNT/ctl/bl.volume
    ctl "$VOLUME" create data size=1G region=us-was-1
    for name in a b c; do ctl "$VOLUME" Create $name size=10M; done
    create bl/writer volume=data:/data volume=a:/a:ro
    run 'echo kept >/data/note; ! touch /a/note 2>/dev/null'
    assert_eq "$(sbxfs ctl "$VOLUME" list | sed -n '1p;$=' | xargs)" \
        'data us-was-1 DEPLOYED 1024M sandbox:writer 4'
    assert_errno EBUSY ctl "$VOLUME" delete data
    ctl "$SB/ctl/destroy" destroy
    create bl/reader volume=data:/data
    assert_eq "$(run 'cat /data/note')" kept
    ctl "$VOLUME" delete a
    refute exists volumes.d/a

    ctl "$MNT/ctl/bl.drive" create shared
    ctl "$SB/ctl/drive" mount shared "'/mnt/our files'" ro
    assert_eq "$(sbxfs ctl "$SB/ctl/drive" list)" 'shared	/mnt/our files	ro'
    ctl "$SB/ctl/drive" unmount "'/mnt/our files'"
    ctl "$MNT/ctl/bl.drive" delete shared
    assert_eq "$(sbxfs ctl "$SB/ctl/drive" list)$(sbxfs ctl "$MNT/ctl/bl.drive" list)" ''
}

visit() {
    curl --silent --fail --noproxy '*' "$1"
}

use_previews() {
    start_run 'echo welcome >index.html; exec busybox httpd -f -p 3000'
    address=$(sbxfs ctl "$SB/ctl/preview" open 3000)
    wait_until visit "$address"
    refute visit "${address%\?*}"
    assert_errno EEXIST ctl "$SB/ctl/preview" open 3000 public
    ctl "$SB/ctl/preview" close 3000
    refute visit "$address"
    address=$(sbxfs ctl "$SB/ctl/preview" open 3000 public ttl=1h)
    assert_eq "$(visit "$address")" welcome
    assert_eq "$(sbxfs ctl "$SB/ctl/preview" list | xargs)" "port-3000 3000 public $address"
    assert_not_leaked visitor-
}

test_settings_storage_and_previews() { # timeout: 120
    start
    use_settings
    SB=$MNT/bl/box
    ctl "$SB/ctl/set" ttl=0
    assert_eq "$(record box .spec.runtime.ttl) $(json_field "$SB/info" expires_at)" 'null null'
    habits ignores-updates
    assert_errno EOPNOTSUPP ctl "$SB/ctl/set" label.c=3
    assert_lacks "$(cat "$SB/info")" '"c"'
    habits
    use_storage
    use_previews

    assert_errno EOPNOTSUPP ctl "$SB/ctl/set" network=none
    assert_error "$SB" "the option 'proxy'"
    assert_errno EEXIST ctl "$VOLUME" create b size=10M
    assert_errno ENOENT ctl "$VOLUME" delete a
    for text in '' 'create d' 'create ../d size=1G' 'create d sise=1G' 'list all' remove; do
        assert_errno EINVAL ctl "$VOLUME" "$text"
    done
    for text in 'open 0' 'open 19087' 'open web' 'close ..'; do
        assert_errno EINVAL ctl "$SB/ctl/preview" "$text"
    done
    assert_errno EINVAL ctl "$SB/ctl/drive" mount shared relative
}

# The data plane's by its OpenAPI description, and the control plane's by the SDK's types.
test_requests_are_as_described() { # timeout: 180
    prepare
    need_spec blaxel-sandbox-api.yaml
    start_blaxel
    use_settings
    use_storage
    use_previews
    assert_eq "$(sed 's/.* satisfies //' "$STANDIN/bodies.ts" | sort -u | wc -l)" 9
    ln -s "$STANDINS/node_modules" "$STANDIN/node_modules"
    (cd "$STANDIN" && node_modules/.bin/tsc --noEmit --strict --skipLibCheck --module nodenext \
        --types node bodies.ts)
}
