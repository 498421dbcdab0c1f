# What the cases about projects and diffs share.

# Prints all that git would record of a tree: names, contents, link targets and the execute bit.
describe_as_git() (
    cd "$1" || exit
    find . -name .git -prune -o \( -type l -printf '%P -> %l\0' -o -type f -perm -100 \
        -printf '%P runs\0' \) | LC_ALL=C sort -z
    find . -name .git -prune -o -type f -print0 | LC_ALL=C sort -z | xargs -0r md5sum
)

assert_same_to_git() {
    describe_as_git "$1" >"$SCRATCH/expected"
    describe_as_git "$2" >"$SCRATCH/actual"
    diff -a "$SCRATCH/expected" "$SCRATCH/actual" >&2 || fail "$1 and $2 differ${3:+ $3}"
}

# usage: apply_patch FILE DIR. DIR is taken as a plain directory, wherever it is.
apply_patch() {
    GIT_DIR=/nowhere git -C "$2" apply --whitespace=nowarn --allow-empty <"$1"
}

# Prints the paths in a patch on one line.
patched_paths() {
    cat "$1" >"$SCRATCH/listed.patch" || fail "cannot read $1"
    GIT_DIR=/nowhere git apply --numstat --allow-empty <"$SCRATCH/listed.patch" | cut -f 3 |
        paste -sd ' '
}

# usage: put FILE [LINE...]. Makes the missing parents too.
put() {
    mkdir -p "$(dirname -- "$1")"
    _file=$1
    shift
    printf '%s\n' "${@:-$_file}" >"$_file"
}

name_git_user() {
    git config --global user.name 'Test User'
    git config --global user.email user@example.org
    git config --global init.defaultBranch main
    git config --global protocol.file.allow always
}

# usage: commit_all DIR [MESSAGE]
commit_all() {
    git -C "$1" add -A
    git -C "$1" commit -qm "${2:-more}"
}

# A checkout with two commits, ignore rules and ignored files.
make_checkout() {
    name_git_user
    git init -q "$1"
    put "$1/README" one
    put "$1/.gitignore" .env build/ '*.o'
    commit_all "$1" first
    put "$1/src/main.c" 1 2 3
    commit_all "$1" second
    put "$1/.env" KEY=hunter2
    put "$1/build/out"
}

# The copy of the history then waits for `release_history`, and the rest of the copy goes on.
hold_history() {
    mkdir bin
    mkfifo gate
    cat >bin/git <<END
#!/bin/sh
case "\$*" in *pack-objects*) ! rm "$SCRATCH/hold" 2>/dev/null || read -r _ <"$SCRATCH/gate" ;; esac
exec $(command -v git) "\$@"
END
    chmod +x bin/git
    PATH=$SCRATCH/bin:$PATH
    touch hold
}

release_history() {
    echo >gate
}
