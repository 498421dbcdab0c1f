# shellcheck shell=sh disable=SC2154,SC3067
# Finds the helper a place, as a script for bootstrap.h. $places has a directory a line. Every mount
# tries them in the same order, one that is in use first, and so finds the same supervisor.

is_used() {
    [ -d "$dir" ] && [ -O "$dir" ]
}

can_execute() {
    echo '#!/bin/sh' >"$1" && chmod 700 "$1" && "$1"
}

is_usable() {
    (umask 077 && mkdir "$dir") || is_used || return
    can_execute "$dir/$mark"
    verdict=$?
    rm -f "$dir/$mark"
    [ $verdict = 0 ] || rmdir "$dir"
    return $verdict
}

# A here-document would need somewhere to write.
choose() {
    rest=$places
    while [ -n "$rest" ]; do
        place=${rest%%"$newline"*} rest=${rest#*"$newline"}
        dir=${place%/}/$name
        "$1" 2>/dev/null && return
    done
    return 1
}

for tool in mkdir chmod mv rm; do
    command -v $tool >/dev/null || fail invalid "the helper needs $tool in the container"
done
# shellcheck disable=SC2086
choose is_used || choose is_usable ||
    fail invalid 'the helper needs a place in the container that is writable and executable,' \
        'such as an emptyDir; it tried' $places
install_helper
relay
