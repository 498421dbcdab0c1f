# fish completion for sbxfs

function __sbxfs_ask
    sbxfs __complete $argv[1] (commandline -ct)
end

function __sbxfs_command
    complete -c sbxfs -f -n __fish_use_subcommand -a $argv[1] -d $argv[2]
end

function __sbxfs_for
    complete -c sbxfs -n "__fish_seen_subcommand_from $argv[1]" $argv[2..-1]
end

__sbxfs_command mount "Mount every provider's sandboxes"
__sbxfs_command unmount 'Unmount, and wait for the daemon to exit'
__sbxfs_command work 'Work on a copy of this directory, then review'
__sbxfs_command create 'Create a sandbox'
__sbxfs_command fork 'Copy a sandbox'
__sbxfs_command rm 'Destroy sandboxes'
__sbxfs_command runs 'List runs and how they ended'
__sbxfs_command attach 'Join a run'
__sbxfs_command logs 'Print what a sandbox or run has printed'
__sbxfs_command kill 'Kill runs'
__sbxfs_command ls 'List every sandbox'
__sbxfs_command top 'Watch sandboxes'
__sbxfs_command run 'Run a command in a sandbox'
__sbxfs_command shell 'Open an interactive shell in a sandbox'
__sbxfs_command wait 'Wait for a run to end'
__sbxfs_command ctl 'Write a command to a control file'
__sbxfs_command push 'Copy files into a sandbox'
__sbxfs_command pull 'Copy files out of a sandbox'
__sbxfs_command diff 'Show what has changed in a sandbox'
__sbxfs_command apply "Merge a sandbox's changes into a directory"
__sbxfs_command mcp 'Serve a sandbox to an agent'
__sbxfs_command doctor 'Check this machine and each provider'
complete -c sbxfs -l help -d 'Show help'
complete -c sbxfs -n __fish_use_subcommand -l version -d 'Show the version'

__sbxfs_for mount -s f -l foreground -d 'Stay in the foreground'
__sbxfs_for mount -l state -r -d 'Records and journals'
__sbxfs_for mount -l config -r -d Providers
__sbxfs_for mount -s o -x -d 'Mount options' \
    -a 'timeout= destroy-timeout= retention= cache= sync=lazy symlinks=raw journal=inline allow_other log=actions log=requests debug'
__sbxfs_for unmount -l force -d 'Cut off whatever uses the mount'
__sbxfs_for 'create fork rm ls runs wait' -l json -d 'Print JSON'
__sbxfs_for 'rm ls runs wait' -s l -l label -x -d 'Only sandboxes with this label'
__sbxfs_for 'work mcp' -l provider -x -d 'Where to make the sandbox'
__sbxfs_for work -l apply -d 'Apply the changes without asking'
__sbxfs_for work -l keep -d 'Keep the sandbox without asking'
__sbxfs_for rm -s f -l force -d 'Do not wait for journals or writes'
__sbxfs_for runs -s a -l all -d 'Also those of destroyed sandboxes'
__sbxfs_for runs -l failed -d 'Only those that did not exit with 0'
__sbxfs_for logs -s f -l follow -d 'Go on until it ends'
__sbxfs_for kill -s s -l signal -x -d 'Only send this signal'
__sbxfs_for kill -l grace -x -d 'Time between SIGTERM and SIGKILL'
__sbxfs_for run -s d -l detach -d 'Start it and leave'
__sbxfs_for run -l shell -x -d 'Run it in this persistent shell'
__sbxfs_for 'run shell' -l name -x -d 'Name the run'
__sbxfs_for 'run shell' -s u -l user -x -d 'Run as this user'
__sbxfs_for top -s d -l delay -x -d 'Time between updates'
__sbxfs_for top -l once -d 'Print one view'
__sbxfs_for 'run shell' -l rm -d 'Create the sandbox, then destroy it'
__sbxfs_for 'work mcp create fork run shell' -s o -l option -x -a '(__sbxfs_ask options)' -d 'An option of the new sandbox'
__sbxfs_for 'run shell' -s e -l env -x -d 'Set or pass a variable'
__sbxfs_for 'run shell' -s w -l cwd -x -d 'Start in this directory'
__sbxfs_for 'run shell' -l timeout -x -d 'Kill it after this long'
__sbxfs_for 'work run shell' -l record -d 'Keep the output of a terminal in the journals'
__sbxfs_for run -l no-record -d 'Keep no output in the journals'
__sbxfs_for run -s i -l interactive -d 'Give it standard input'
__sbxfs_for run -s t -l tty -d 'Give it a terminal'
__sbxfs_for 'run shell rm runs fork' -f -a '(__sbxfs_ask sandboxes)'
__sbxfs_for 'wait attach logs kill' -f -a '(__sbxfs_ask runs)'
__sbxfs_for ctl -f -a '(__sbxfs_ask controls)'
__sbxfs_for create -f -a '(__sbxfs_ask options)'
__sbxfs_for 'push pull' -l exclude -x -d 'Leave out what matches'
__sbxfs_for 'push pull' -l gitignore -d 'Leave out what git ignores'
__sbxfs_for 'push pull' -l delete -d 'Remove what only the destination has'
__sbxfs_for 'push pull' -s n -l dry-run -d 'List what would change'
__sbxfs_for 'push pull' -s f -l force -d 'Replace newer files and a .git'
__sbxfs_for 'diff apply' -l from -x -d 'Start from this checkpoint'
__sbxfs_for diff -l stat -d 'Count the changed lines'
__sbxfs_for apply -l ask -d 'Show the changes and ask'
__sbxfs_for apply -s p -l patch -d 'Ask about each hunk'
__sbxfs_for apply -s n -l dry-run -d 'List what would change'
__sbxfs_for apply -l markers -d 'Write conflicts into the files'
__sbxfs_for apply -l again -d 'Repeat what was applied before'
__sbxfs_for 'push pull diff apply' -a '(__sbxfs_ask sandboxes)'

functions -e __sbxfs_command __sbxfs_for
