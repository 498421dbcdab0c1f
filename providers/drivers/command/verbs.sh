# shellcheck shell=sh disable=SC2154,SC2317,SC3013
# The driver's verbs, as they are carried out at the far end, after ../shell/bootstrap.sh.
#
# No provider keeps track of these sandboxes, so two files beside the helper do, for every mount:
#   sbxfs-sandbox   it exists: its id and its workspace, a line each
#   sbxfs-running   it is not stopped. No failure can leave this behind and revive it

# The default is found afresh until a create has reported it, so it must come out the same.
choose_dir() {
    dir=$HOME/.sbxfs/$leaf
    [ -d "$HOME" ] && [ -w "$HOME" ] && [ "$HOME" != / ] && return
    dir=/var/tmp/sbxfs-$leaf
    [ -w /var/tmp ] || dir=/tmp/sbxfs-$leaf
}

read_record() {
    [ ! -d "$dir" ] || [ -x "$dir" ] || fail failed "cannot look into $dir"
    [ -e "$dir/sbxfs-sandbox" ] || return 1
    { read -r found_id && IFS= read -r found_workspace; } <"$dir/sbxfs-sandbox" ||
        fail failed "cannot read $dir/sbxfs-sandbox"
}

expect_present() {
    read_record || fail gone "there is no sandbox in $dir"
    [ "$found_id" = "$id" ] || fail gone "another sandbox has taken its place in $dir"
}

expect_running() {
    expect_present
    [ -e "$dir/sbxfs-running" ] || fail stopped "it is stopped"
}

mark_running() {
    true >"$dir/sbxfs-running" || fail failed "cannot write in $dir"
}

# Without a lock file no supervisor has ever run here, and there may be no helper to ask.
sweep() {
    rm -f "$dir"/sbxfs-guest-* "$dir"/sbxfs-upload-* "$dir/sbxfs-agent" "$dir/sbxfs-running" \
        "$dir/sbxfs-sandbox" || return
    rmdir "$dir" 2>/dev/null
    return 0
}

# A destroy removes whatever has the helper's prefix.
refuse_strangers() {
    [ -e "$dir/sbxfs-lock" ] && return
    for entry in "$dir"/sbxfs-*; do
        case ${entry##*/} in
        sbxfs-guest-* | sbxfs-upload-* | sbxfs-agent | sbxfs-running | sbxfs-sandbox) ;;
        *) [ ! -e "$entry" ] || fail invalid "$entry is in the way: give another guest-dir" ;;
        esac
    done
}

claim() {
    refuse_strangers
    found_id=$id found_workspace=${workspace:-$dir/workspace}
    if (set -C && printf '%s\n' "$id" "$found_workspace" >"$dir/sbxfs-sandbox"); then
        undo() { sweep; }
    elif [ -s "$dir/sbxfs-sandbox" ]; then
        attach
    else
        undo() { sweep; }
        fail failed "cannot write in $dir"
    fi
}

# The helper has one workspace, so a second would be taken from under the first mount.
attach() {
    read_record
    say fact attached yes
    [ "${workspace:-$found_workspace}" = "$found_workspace" ] ||
        [ "$workspace" -ef "$found_workspace" ] ||
        fail invalid "the sandbox in $dir has the workspace $found_workspace: give that, or none"
}

# A forwarded agent's socket goes with its connection, while the supervisor and its runs stay. So
# they get a link, which each connection points at its own. A socket's path has at most 107 bytes.
relay_with_agent() {
    agent=$dir/sbxfs-agent
    if [ -S "${SSH_AUTH_SOCK-}" ] && [ "$SSH_AUTH_SOCK" != "$agent" ] && [ ${#agent} -le 107 ] &&
        ln -sf "$SSH_AUTH_SOCK" "$agent" 2>/dev/null; then
        SSH_AUTH_SOCK=$agent
    fi
    relay
}

do_create() {
    resolve "$workspace"
    workspace=$resolved
    make_dir
    if [ -e "$dir/sbxfs-sandbox" ]; then attach; else claim; fi
    say fact dir "$dir"
    say fact id "$found_id"
    say fact workspace "$found_workspace"
    install_helper
    mark_running
    relay_with_agent
}

do_inspect() {
    expect_running
    finish
}

# An upload leaves time for another mount to stop it.
do_connect() {
    expect_running
    install_helper
    expect_running
    relay_with_agent
}

do_start() {
    expect_present
    install_helper
    mark_running
    relay_with_agent
}

# The mark goes first, since every mount reconnects as soon as the supervisor ends.
end_with() {
    install_helper
    [ ! -e "$dir/sbxfs-running" ] || undo() { true >"$dir/sbxfs-running"; }
    rm -f "$dir/sbxfs-running" || fail failed "cannot write in $dir"
    "$helper" "$1" "$dir" || fail failed "the helper could not $1 the sandbox"
}

do_stop() {
    expect_present
    end_with stop
    finish
}

remove_helper() {
    expect_present
    if [ -e "$dir/sbxfs-lock" ] || [ -e "$dir/sbxfs-log" ]; then
        end_with erase
    else
        sweep || fail failed "cannot remove the helper from $dir"
    fi
}

do_destroy() {
    remove_helper
    finish
}

has_mount_in_workspace() {
    while read -r _ point _; do
        case $point in */"${dir##*/}"/workspace | */"${dir##*/}"/workspace/*) return ;; esac
    done </proc/self/mounts
    return 1
}

# The helper goes first, so that nothing can save half a workspace as the project's work.
do_destroy_with_workspace() {
    ! has_mount_in_workspace || fail failed "something is mounted in $dir/workspace: unmount it"
    remove_helper
    undo() { :; }
    rm -rf "$dir/workspace" 2>/dev/null ||
        { chmod -R u+rwX "$dir/workspace" && rm -rf "$dir/workspace"; } ||
        fail failed "the sandbox has ended, but $dir/workspace could not be removed"
    rmdir "$dir" 2>/dev/null
    finish
}

[ -n "$dir" ] || choose_dir
"do_$verb"
