# Sourced first by the cases that dial anything but loopback. Each case starts again in network and
# mount namespaces of its own, so nothing that it or the daemon dials can leave the machine.
#
#   start_internet     joins it to a second namespace, where tests/programs/internet serves
#   in_internet CMD... runs a command there
#   NET                that program's directory
#   fetch ARG...       curl in $SB; prints what it got, and fails on an HTTP error
#   last_visit FILTER  jq on the last line of $SB/journal/network
#   assert_visit FILTER   waits for a line of that journal for which jq's FILTER is true
#
# The case's own address is 192.0.2.1. The servers have 192.0.2.10 and 192.0.2.20, which count as
# public, and 10.9.0.10 and 169.254.169.254, which do not. Every name that ends in .test resolves.

if [ -z "${IS_IN_NAMESPACE-}" ]; then
    need_root
    need unshare nsenter ip node openssl curl jq
    rmdir "$HOME"
    exec unshare --net --mount env IS_IN_NAMESPACE=1 sh -c '
        . "$SOURCE/tests/support/lib.sh"
        . "$0"
        [ -z "${TRACE-}" ] || set -x
        "$1"' "$0" "$1"
fi

# These are private copies of other cases' mounts, which would keep their daemons from ending.
umount --all --lazy --no-canonicalize --types fuse.sbxfs 2>/dev/null || :
ip link set lo up
NET=$SCRATCH/net
mkdir -p "$NET/files"
touch "$NET/questions" "$NET/connections" "$NET/requests" "$NET/datagrams"

# usage: replace_file PATH TEXT...
replace_file() {
    _file=$1
    shift
    printf '%s\n' "$@" >"$NET/${_file##*/}"
    [ ! -e "$_file" ] || mount --bind "$NET/${_file##*/}" "$_file"
}

replace_file /etc/resolv.conf 'nameserver 192.0.2.53'
replace_file /etc/nsswitch.conf 'passwd: files' 'group: files' 'shadow: files' 'hosts: files dns'
replace_file /etc/hosts '127.0.0.1 localhost'

# usage: make_certificate NAME [OPENSSL_OPTION...]
make_certificate() {
    _name=$1
    shift
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$_name" \
        -keyout "$NET/$_name.key" -out "$NET/$_name.pem" "$@" 2>/dev/null
}

in_internet() {
    nsenter "--net=/proc/$INTERNET/ns/net" "$@"
}

has_own_network() {
    [ "$(readlink "/proc/$1/ns/net")" != "$(readlink /proc/self/ns/net)" ]
}

start_internet() {
    _names='subjectAltName=DNS:api.test,DNS:other.test,DNS:*.wild.test,IP:192.0.2.10'
    make_certificate authority
    make_certificate server -addext "$_names" -addext basicConstraints=CA:FALSE \
        -CA "$NET/authority.pem" -CAkey "$NET/authority.key"
    make_certificate impostor -addext "$_names"
    export SSL_CERT_FILE="$NET/authority.pem"

    spawn unshare --net sleep 600
    INTERNET=$!
    wait_until has_own_network $INTERNET
    ip link add out type veth peer name in netns $INTERNET
    printf '%s\n' 'address add 192.0.2.1/24 dev out' 'link set out up' \
        'route add default via 192.0.2.10' | ip -batch -
    {
        printf 'link set %s up\n' lo in
        printf 'address add %s dev in\n' 192.0.2.10/24 192.0.2.20 192.0.2.53 10.9.0.10 169.254.169.254
    } | in_internet ip -batch -
    spawn nsenter "--net=/proc/$INTERNET/ns/net" internet "$NET" >"$NET/said"
    wait_for "$NET/said" ready
}

# Lets programs in $SB trust the servers, as they would trust real ones.
trust_servers() {
    cp "$NET/authority.pem" "$SB/workspace/"
}

fetch() {
    run "curl --silent --show-error --fail-with-body --max-time 20 $*"
}

last_visit() {
    tail -n 1 "$SB/journal/network" | jq -rc "$1"
}

has_visit() {
    jq -se "any($1)" "$SB/journal/network" >/dev/null 2>&1
}

assert_visit() {
    wait_until has_visit "$1"
}

# usage: assert_create_fails ERRNO PART PROVIDER/NAME [K=V...]
assert_create_fails() {
    _create_errno=$1 _sentence=$2
    shift 2
    assert_errno "$_create_errno" ctl "$MNT/ctl/create" "$@"
    assert_error "$MNT" "$_sentence"
    refute test -e "$MNT/$1"
}

# usage: in_bash SCRIPT. For /dev/tcp; the script may not hold a double quote.
in_bash() {
    run "bash -c \"$1\""
}

# usage: say_to HOST PORT TEXT. From $SB, and with no proxy: sends a line, and prints one.
say_to() {
    in_bash "exec 3<>/dev/tcp/$1/$2 && echo '$3' >&3 && timeout 20 head -n 1 <&3"
}
