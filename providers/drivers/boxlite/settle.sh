# shellcheck shell=sh disable=SC2154
# Settles the helper in a box, as a script for bootstrap.h. $box is the box's id, and $is_strict is
# set under profile=maximum. $user and $workspace are those that were asked for, if any.

if [ -n "$is_strict" ] && ! [ "$(id -u)" -gt 0 ]; then
    fail invalid "BoxLite cannot enforce profile=maximum for root, whom no limit on processes binds"
fi

# usage: has_id -u|-g NAME_OR_NUMBER
has_id() {
    [ -z "$2" ] || [ "$2" = "$(id "$1")" ] || [ "$2" = "$(id "$1" -n 2>/dev/null)" ]
}

# The hosted service may accept a user, and run commands as another.
case $user in *:*) group=${user#*:} ;; *) group= ;; esac
if ! has_id -u "${user%%:*}" || ! has_id -g "$group"; then
    fail invalid "BoxLite cannot enforce user=$user: it runs commands as $(id -u):$(id -g)"
fi

# /tmp comes last, since a stop empties it.
for place in / /var/tmp "$HOME" /tmp; do
    [ -w "$place" ] && break
done
place=${place%/}
dir=$place/.sbxfs-box-$box
install_helper

# A clone has its parent's files. It keeps the environment and the checkpoints, but not the runs.
for parent in "$place"/.sbxfs-box-*; do
    [ "$parent" != "$dir" ] || continue
    mv "$parent/sbxfs-env" "$dir" 2>/dev/null
    mv "$parent/sbxfs-checkpoints" "$dir" 2>/dev/null
    rm -rf "$parent"
done

# The workspace is where the helper starts: in the image's working directory, if it has one.
if [ -z "$workspace" ]; then
    for workspace in "$PWD" /workspace "$place/workspace"; do
        [ "$workspace" != / ] && mkdir -p "$workspace" && [ -w "$workspace" ] && cd "$workspace" &&
            break
    done 2>/dev/null
fi

say relaying
exec "$helper" relay "$dir" lines
