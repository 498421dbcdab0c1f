#compdef sbxfs

# usage: _sbxfs_ask KIND [COMPADD-OPTION...]
_sbxfs_ask() {
    local -a names=(${(f)"$(sbxfs __complete $1 $PREFIX)"})
    _wanted $1 expl $1 compadd "${@:2}" -a names
}

_sbxfs_sandboxes() { _sbxfs_ask sandboxes || _directories }
_sbxfs_runs() { _sbxfs_ask runs || _directories }
_sbxfs_controls() { _sbxfs_ask controls || _files }
_sbxfs_options() { _sbxfs_ask options -S '' }

local -a expl
local -a commands=(
    "mount:mount every provider's sandboxes"
    'unmount:unmount, and wait for the daemon to exit'
    'work:work on a copy of this directory, then review'
    'create:create a sandbox'
    'fork:copy a sandbox'
    'rm:destroy sandboxes'
    'runs:list runs and how they ended'
    'attach:join a run'
    'logs:print what a sandbox or run has printed'
    'kill:kill runs'
    'ls:list every sandbox'
    'top:watch sandboxes'
    'run:run a command in a sandbox'
    'shell:open an interactive shell in a sandbox'
    'wait:wait for a run to end'
    'ctl:write a command to a control file'
    'push:copy files into a sandbox'
    'pull:copy files out of a sandbox'
    'diff:show what has changed in a sandbox'
    "apply:merge a sandbox's changes into a directory"
    'mcp:serve a sandbox to an agent'
    'doctor:check this machine and each provider'
)
local -a json=('--json[print JSON]')
local -a label=('*'{-l,--label}'[only sandboxes with this label]:KEY=VALUE: ')
local -a option=('*'{-o,--option}'[an option of the new sandbox]:KEY=VALUE:_sbxfs_options')
local -a run_options=(
    $option
    '--name[name the run]:name: '
    {-u,--user}'[run as this user]:user: '
    '--rm[create the sandbox, then destroy it]'
    '*'{-e,--env}'[set or pass a variable]:variable:_parameters -g "*export*"'
    {-w,--cwd}'[start in this directory]:directory: '
    '--record[keep the output of a terminal in the journals]'
    '--timeout[kill it after this long]:time: '
    '1:sandbox:_sbxfs_sandboxes'
)
local -a transfer_options=(
    '*--exclude[leave out what matches]:glob: '
    '--gitignore[leave out what git ignores]'
    '--delete[remove what only the destination has]'
    {-n,--dry-run}'[list what would change]'
    {-f,--force}'[replace newer files and a .git]'
)

if ((CURRENT == 2)); then
    _describe command commands
    return
fi
shift words
((CURRENT--))
case $words[1] in
mount)
    _arguments {-f,--foreground}'[stay in the foreground]' \
        '--state[records and journals]:directory:_directories' \
        '--config[providers]:file:_files' \
        '*-o[mount options]:option:_values -s , option timeout:time destroy-timeout:time retention:time cache:size "sync:mode:(lazy)" "symlinks:mode:(raw)" "journal:mode:(inline)" allow_other "log:level:(errors actions requests)" debug' \
        '1:mount point:_directories'
    ;;
unmount) _arguments '--force[cut off whatever uses the mount]' '1:mount point:_directories' ;;
work)
    _arguments -S $option '--provider[where to make the sandbox]:provider: ' \
        '--record[keep the output of a terminal in the journals]' \
        '(--keep)--apply[apply the changes without asking]' \
        '(--apply)--keep[keep the sandbox without asking]' '*:command: '
    ;;
create) _arguments $option $json '*:KEY=VALUE:_sbxfs_options' ;;
fork) _arguments $option $json '1:sandbox:_sbxfs_sandboxes' '*:name: ' ;;
rm) _arguments $label $json {-f,--force}'[do not wait for journals or writes]' '*:sandbox:_sbxfs_sandboxes' ;;
ls) _arguments $label $json ;;
runs)
    _arguments $label $json {-a,--all}'[also those of destroyed sandboxes]' \
        '--failed[only those that did not exit with 0]' '1:sandbox:_sbxfs_sandboxes'
    ;;
attach) _arguments '1:run:_sbxfs_runs' ;;
logs) _arguments {-f,--follow}'[go on until it ends]' '1:run:_sbxfs_runs' ;;
kill)
    _arguments {-s,--signal}'[only send this signal]:signal:_signals' \
        '--grace[time between SIGTERM and SIGKILL]:time: ' '*:run:_sbxfs_runs'
    ;;
top) _arguments {-d,--delay}'[time between updates]:time: ' '--once[print one view]' ;;
run)
    _arguments -s -S $run_options {-i,--interactive}'[give it standard input]' \
        {-d,--detach}'[start it and leave]' '--shell[run it in this persistent shell]:shell: ' \
        '--no-record[keep no output in the journals]' {-t,--tty}'[give it a terminal]' '*:command: '
    ;;
shell) _arguments -s $run_options ;;
wait) _arguments $label $json '*:run:_sbxfs_runs' ;;
ctl) _arguments '1:control file:_sbxfs_controls' '*:text: ' ;;
push) _arguments $transfer_options '1:source:_files' '2:sandbox:_sbxfs_sandboxes' ;;
pull) _arguments $transfer_options '1:sandbox:_sbxfs_sandboxes' '2:destination:_files' ;;
diff)
    _arguments '--from[start from this checkpoint]:checkpoint: ' '--stat[count the changed lines]' \
        '1:sandbox:_sbxfs_sandboxes'
    ;;
apply)
    _arguments '--from[start from this checkpoint]:checkpoint: ' '--ask[show the changes and ask]' \
        {-p,--patch}'[ask about each hunk]' {-n,--dry-run}'[list what would change]' \
        '--markers[write conflicts into the files]' '--again[repeat what was applied before]' \
        '1:sandbox:_sbxfs_sandboxes' '2:destination:_directories'
    ;;
mcp) _arguments $option '--provider[where to make the sandbox]:provider: ' '1:sandbox:_sbxfs_sandboxes' ;;
doctor) _arguments '1:mount point:_directories' ;;
esac
