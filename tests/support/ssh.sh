# A real sshd for one case, which lets in only the current user, with a key made for it.
# shellcheck shell=sh

# usage: prepare_sshd DIR. Makes DIR/sshd_config, and DIR/key for the client.
prepare_sshd() {
    need ssh sshd ssh-keygen
    [ "$(id -u)" != 0 ] || mkdir -p /run/sshd
    mkdir -p "$1"
    ssh-keygen -q -t ed25519 -N '' -f "$1/key"
    ssh-keygen -q -t ed25519 -N '' -f "$1/host_key"
    cat >"$1/sshd_config" <<END
ListenAddress 127.0.0.1
HostKey $1/host_key
AuthorizedKeysFile $1/key.pub
AuthenticationMethods publickey
KexAlgorithms curve25519-sha256
PidFile none
StrictModes no
UsePAM no
SetEnv HOME=$HOME
END
}

_sshd_has_started() {
    grep -qs 'Server listening' "$SCRATCH/logs/sshd" || ! is_alive "$SSHD_PID"
}

# Listens on loopback, on $SSH_PORT if that is set. `$SSH box` then logs in.
start_sshd() {
    _dir=$SCRATCH/ssh
    [ -d "$_dir" ] || prepare_sshd "$_dir"
    for _port in ${SSH_PORT:-$(shuf -i 20000-32000 -n 20)}; do
        : >"$SCRATCH/logs/sshd"
        spawn "$(command -v sshd)" -D -f "$_dir/sshd_config" -p "$_port" -E "$SCRATCH/logs/sshd"
        SSHD_PID=$!
        wait_until _sshd_has_started
        ! is_alive "$SSHD_PID" || break
    done
    assert is_alive "$SSHD_PID"
    # shellcheck disable=SC2034
    SSH_PORT=$_port SSH="ssh -F $_dir/config"
    cat >"$_dir/config" <<END
Host box
    HostName 127.0.0.1
    Port $_port
    IdentityFile $_dir/key
    IdentitiesOnly yes
    UserKnownHostsFile $_dir/known_hosts
    StrictHostKeyChecking accept-new
    LogLevel ERROR
END
}
