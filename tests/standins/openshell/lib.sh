# Sets up the stand-in beside this file, for a case of tests/mount.
# shellcheck shell=sh
. "$SOURCE/tests/support/ssh.sh"

# usage: start_openshell GENERATION [SETTING...]. Configures the provider `os` on the gateway `gw`.
start_openshell() {
    need bwrap
    export OPENSHELL_STANDIN="$SCRATCH/openshell" PATH="$SOURCE/tests/standins/openshell:$PATH"
    export OPENSHELL_SYSTEM_GATEWAY_DIR="$SCRATCH/etc-openshell"
    unset OPENSHELL_GATEWAY OPENSHELL_GATEWAY_ENDPOINT OPENSHELL_WORKSPACE
    prepare_sshd "$OPENSHELL_STANDIN"
    # shellcheck disable=SC2034
    BOXES=$OPENSHELL_STANDIN/gw/default
    mkdir -p "$BOXES"
    echo "$1" >"$OPENSHELL_STANDIN/generation"
    shift
    configure '[os]' 'driver = openshell' 'gateway = gw' "$@"
    defer gateway wipe
    defer fault
}

# The command, as its user would run it beside sbxfs.
gateway() {
    RUST_LOG=off openshell --gateway gw "$@"
}

# usage: fault [VERB KIND], in the workspace $OPENSHELL_WORKSPACE
fault() {
    _file=$OPENSHELL_STANDIN/fault.${OPENSHELL_WORKSPACE:-default}
    echo "${*:-none none}" >"$_file.new"
    mv "$_file.new" "$_file"
}
