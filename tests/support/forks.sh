# Runs a case on a fork that shares its files. lib.sh sources this when ON_FORK is 1, for a fork, or
# 2, for a fork of a fork. The workspace and the store of checkpoints are then overlays.
#
# A `local` sandbox is that fork itself. A `command` sandbox in $REMOTE gets the fork's two overlays
# mounted there, so its case keeps its relay and can still reach the files directly. A fork
# gives every file to its own user, which here is always nobody.
# shellcheck disable=SC2154

need_root
need jq

_STORE=sbxfs-checkpoints

_root_of() {
    echo "/proc/$(jq -e .provider.pid "$1/info")/root"
}

# usage: _make_fork NAME WORKSPACE STORE [K=V...]. The base layer has what those directories hold.
_make_fork() {
    _fork=$1 _workspace=$2 _store=$3 _parent=$1-0
    shift 3
    _create "local/$_parent" "$@"
    _files=$STATE/local/local/$_parent/files
    mkdir "$_files/guest/$_STORE"
    cp -a "$_workspace/." "$_files/workspace"
    cp -a "$_store/." "$_files/guest/$_STORE"
    chown 65534:65534 "$_files"
    # Only a large tree is shared.
    fallocate -l 17M "$_files/workspace/.padding"
    fallocate -l 17M "$_files/guest/$_STORE/.padding"
    for _child in $(seq -f "$_fork-%g" $((ON_FORK - 1))) "$_fork"; do
        assert ctl "$MNT/local/$_parent/ctl/fork" "$_child"
        assert ctl "$MNT/local/$_parent/ctl/destroy"
        _parent=$_child _root=$(_root_of "$MNT/local/$_child")
        rm -f "$_root/workspace/.padding" "$_root/.sbxfs/guest/$_STORE/.padding"
        touch -r "$_workspace" "$_root/workspace"
    done
    assert_eq "$(stat -fc %T "$_root/workspace" "$_root/.sbxfs/guest/$_STORE" | uniq)" overlayfs
    SB=$MNT/local/$_fork
}

# The fork is made in a mount of its own, so that the case's mount shows nothing of it.
_mount_fork_on_remote() {
    _case_mount=${_mount##*/} _lent=$((${_lent-0} + 1))
    use_mount forks
    mkdir -p "$REMOTE.guest/$_STORE"
    _make_fork "lent$_lent" "$REMOTE" "$REMOTE.guest/$_STORE"
    _lender=$(jq -e .provider.pid "$SB/info")
    borrow-mount "$_lender" /workspace "$REMOTE"
    borrow-mount "$_lender" "/.sbxfs/guest/$_STORE" "$REMOTE.guest/$_STORE"
    _before_destroying="umount -l $(_quote "$REMOTE" "$REMOTE.guest/$_STORE"); $_before_destroying"
    use_mount "$_case_mount"
}

create() {
    case "$1 $* " in
    local/*' from='*) _create "$@" ;;
    local/*)
        _name=${1#local/}
        shift
        mkdir -p "$SCRATCH/nothing"
        _make_fork "$_name" "$SCRATCH/nothing" "$SCRATCH/nothing" "$@"
        ;;
    command/*" guest-dir=${REMOTE-}.guest "*)
        _create "$@"
        mountpoint -q "$REMOTE" || share_files
        ;;
    *) _create "$@" ;;
    esac
}

share_files() {
    _sandbox=$SB
    case $SB in
    "$MNT"/local/*)
        _root=$(_root_of "$SB") _saved=$(mktemp -d "$SCRATCH/saved.XXXXXX")
        cp -a "$_root/workspace" "$_root/.sbxfs/guest/$_STORE" "$_saved"
        assert ctl "$SB/ctl/destroy"
        _make_fork "${SB##*/}" "$_saved/workspace" "$_saved/$_STORE"
        ;;
    *)
        assert ctl "$SB/ctl/stop"
        _mount_fork_on_remote
        assert ctl "$_sandbox/ctl/start"
        ;;
    esac
    SB=$_sandbox
    cd "$PWD" || exit
}

not_on_fork() {
    echo "skipped on a fork: $*" >&2
    exit 77
}
