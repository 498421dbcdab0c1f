# A real terminal of 30 rows by 90 columns, in tmux.
#
#   open_terminal COMMAND...   runs it there, with its pid in ./client
#   type_line TEXT             types it, and Enter
#   screen_has PATTERN         whether a line on the screen matches
#   in_tmux ARG...             any other command of tmux
# shellcheck disable=SC2016

in_tmux() {
    tmux -S "$SCRATCH/tmux" -f /dev/null "$@"
}

screen_has() {
    in_tmux capture-pane -p >screen
    grep -q "$1" screen
}

type_line() {
    in_tmux send-keys -l "$1"
    in_tmux send-keys Enter
}

# Runs the command, then prints its status and whether the terminal is as it was.
open_terminal() {
    need tmux
    defer in_tmux kill-server
    in_tmux new-session -d -x 90 -y 30 sh -c '
        trap : INT
        before=$(stty -g)
        sh -c "echo \$\$ >client; exec \"\$@\"" - "$@"
        status=$?
        [ "$(stty -g)" = "$before" ] && echo "restored $status"
        exec sleep 60' - "$@"
}
