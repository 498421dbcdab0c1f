# Git on the host, for the cases about transfers, apply and the remote helper.
. "$SOURCE/tests/support/projects.sh"

export GIT_CONFIG_NOSYSTEM=1
need git
name_git_user

# usage: init_and_commit DIR [MESSAGE]. DIR may be a repository already.
init_and_commit() {
    git init -q "$1"
    git -C "$1" add -A
    git -C "$1" commit -q --allow-empty -m "${2-commit}"
}

# The files and links below DIR and outside .git, on one line.
files_in() {
    (cd "$1" && find . -name .git -prune -o ! -type d -printf '%P\n' | LC_ALL=C sort | xargs)
}
