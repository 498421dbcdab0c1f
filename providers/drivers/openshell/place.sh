# shellcheck shell=sh disable=SC2154
# Chooses the helper's directory, as a script for shell/bootstrap.h. Every mount makes the same
# choice, and so finds the same supervisor.

# A stop empties a virtual machine's /tmp, which is a mount, and replaces a pod, which has that log.
tmp_lasts() {
    while read -r _ _ _ _ point _; do
        case $point in /tmp | /dev/termination-log) return 1 ;; esac
    done </proc/self/mountinfo
}

# A policy can leave /tmp out. The one place that is always open, and kept, is the workspace.
if [ -z "$dir" ]; then
    dir=/tmp/.sbxfs
    if ! [ -d $dir ] && ! { tmp_lasts && (umask 077 && mkdir -p $dir); }; then
        dir=$PWD/.sbxfs
        make_dir
        [ -e "$dir/.gitignore" ] || echo '*' >"$dir/.gitignore"
    fi
fi
install_helper

# By this a mount can tell that the directory is not the one that it knew.
[ -s "$dir/sbxfs-birth" ] || (set -C && echo "$mark" >"$dir/sbxfs-birth")
read -r birth <"$dir/sbxfs-birth" && say fact birth "$birth"
relay
