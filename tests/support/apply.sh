# For the cases about sbxfs diff and apply. They need support/git.sh too.

# usage: open_project [KEY=VALUE...]. Commits ./app, and makes it the project of a sandbox.
open_project() {
    put app/.gitignore '*.o' .env
    init_and_commit app
    create_linked box 0 "project=$SCRATCH/app" "$@"
}

# usage: on_terminal COMMAND_LINE
on_terminal() {
    need script
    TERM=xterm script -qec "$1" /dev/null
}
