# shellcheck shell=sh disable=SC2154,SC3067
# The sandbox's half of bootstrap.c, which sets the variables that are never set here. It sends
# nothing more until it is asked to, so no shell or tool can read ahead into what is not its own.
# It is sent without its comments, and has to suit dash, bash and BusyBox.

say() {
    printf '\n%s %s\n' "$mark" "$*"
}

undo() {
    :
}

fail() {
    undo 2>/dev/null
    say "$@"
    exit 1
}

finish() {
    say finished
    exit 0
}

# Some terminals cannot be made raw from this end: ssh's has an escape character.
make_raw() {
    stty raw -echo -iexten || fail failed "cannot make the terminal raw with stty"
    say terminal
    read -r _ && read -r probe
    say probe "$probe"
    # The daemon goes on only if that came back unchanged.
    read -r _ || exit
}

resolve() {
    case $1 in
    /* | '') resolved=$1 ;;
    \~ | \~/*) resolved=$HOME${1#?} ;;
    *) resolved=${PWD%/}/$1 ;;
    esac
}

make_dir() {
    (umask 077 && mkdir -p "$dir") || fail failed "cannot make $dir for the helper"
    [ -O "$dir" ] && return
    # shellcheck disable=SC2046
    set -- $(ls -ldnL "$dir")
    [ "$3" = 0 ] || fail failed "$dir belongs to another user"
}

has_helper() {
    helper=$dir/$image
    [ -x "$helper" ] && [ -O "$helper" ]
}

receive() {
    say send
    if head -c 1 </dev/null >/dev/null 2>&1; then
        head -c "$size"
    else
        dd bs=1 count="$size"
    fi >"$draft"
}

is_intact() {
    if command -v cksum >/dev/null; then
        [ "$(cksum <"$draft")" = "$sum $size" ]
    else
        [ "$(($(wc -c <"$draft")))" = "$size" ]
    fi
}

discard() {
    rm -f "$draft"
    fail failed "$1"
}

install_helper() {
    make_dir
    has_helper && return
    system=$(uname -sm 2>/dev/null)
    if [ "${system:-Linux $machine}" != "Linux $machine" ]; then
        say machine "${system#Linux }"
        read -r image size sum
        [ -n "$sum" ] || fail failed "there is no helper for $system"
        has_helper && return
    fi
    draft=$dir/sbxfs-upload-$mark
    receive || discard "cannot write the helper to $dir"
    is_intact || discard "the helper did not arrive intact in $dir"
    chmod 700 "$draft" || discard "cannot make the helper executable"
    trial=$("$draft" 2>&1)
    case $trial in
    usage:*) ;;
    *) printf '%s\n' "$trial" && discard "cannot run programs in $dir: is it mounted noexec?" ;;
    esac
    mv -f "$draft" "$helper" || discard "cannot put the helper in $dir"
}

relay() {
    say relaying
    exec "$helper" "${1:-relay}" "$dir"
}

# The old standard error is kept open, since containerd ends the input when either output ends.
exec 8>&2 2>&1
say hello
[ -t 0 ] && make_raw
resolve "$dir"
dir=$resolved
