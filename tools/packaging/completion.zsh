#compdef sbxfs

_sbxfs_sandboxes() {
    local -a lines=(${(f)"$(sbxfs ls 2>/dev/null)"})
    local -a names=(${${lines[2,-1]}%% *})
    _wanted sandboxes expl sandbox compadd -a names || _directories
}

local -a expl
local -a commands=(
    "mount:mount every provider's sandboxes"
    'unmount:unmount, and wait for the daemon to exit'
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
    'doctor:check this machine and each provider'
)
local -a run_options=(
    '--rm[create the sandbox, then destroy it]'
    '*'{-o,--option}'[an option of the new sandbox]:KEY=VALUE: '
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
ls) _arguments "--json[print each sandbox's info]" ;;
top) _arguments {-d,--delay}'[time between updates]:time: ' '--once[print one view]' ;;
run)
    _arguments -s -S $run_options {-i,--interactive}'[give it standard input]' \
        '--no-record[keep no output in the journals]' {-t,--tty}'[give it a terminal]' '*:command: '
    ;;
shell) _arguments -s $run_options ;;
wait) _arguments '1:run:_sbxfs_sandboxes' ;;
ctl) _arguments '1:control file:_files' '*:text: ' ;;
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
doctor) _arguments '1:mount point:_directories' ;;
esac
