# Git on the host, for the cases about transfers, apply and the remote helper.

export GIT_CONFIG_NOSYSTEM=1
printf '[user]\nname = Test\nemail = test@example.org\n[init]\ndefaultBranch = main\n' \
    >"$HOME/.gitconfig"

# usage: commit_all DIR [MESSAGE]. It makes DIR a repository if it is none.
commit_all() {
    need git
    [ -e "$1/.git" ] || git init -q "$1"
    git -C "$1" add -A
    git -C "$1" commit -q --allow-empty -m "${2-commit}"
}

# usage: put PATH [LINE...]. It makes the missing parents too.
put() {
    mkdir -p "$(dirname "$1")"
    _path=$1
    shift
    printf '%s\n' "$@" >"$_path"
}

# The files and links below DIR and outside .git, on one line.
files_in() {
    (cd "$1" && find . -name .git -prune -o ! -type d -printf '%P\n' | LC_ALL=C sort | xargs)
}
