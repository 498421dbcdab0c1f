SBXFS(1)

# NAME

sbxfs - mount agent sandboxes as directories

# SYNOPSIS

*sbxfs work* [*-o* _KEY_=_VALUE_...] [*--provider* _P_] [*--apply* | *--keep*] [*--* _COMMAND_...]++
*sbxfs mount* [*-f*] [*--state* _DIR_] [*--config* _FILE_] [*-o* _OPTION_,...] _MNT_++
*sbxfs unmount* [*--force*] [_MNT_]++
*sbxfs create* [_SANDBOX_ | _PROVIDER_] [_KEY_=_VALUE_...]++
*sbxfs fork* _SANDBOX_ _NAME_... [_KEY_=_VALUE_...]++
*sbxfs rm* [*--force*] _SANDBOX_... | *label.*_KEY_=_VALUE_...++
*sbxfs ls* [*--label* _KEY_=_VALUE_] [*--json*]++
*sbxfs runs* [_SANDBOX_] [*--all*] [*--label* _KEY_=_VALUE_] [*--failed*] [*--json*]++
*sbxfs top* [*-d* _TIME_] [*--once*]++
*sbxfs run* [_OPTION_...] _SANDBOX_ *--* _ARG_...++
*sbxfs shell* [_OPTION_...] _SANDBOX_++
*sbxfs attach* _RUN_++
*sbxfs logs* [*-f*] _SANDBOX_ | _RUN_++
*sbxfs wait* _RUN_... | _SANDBOX_... | *--label* _KEY_=_VALUE_++
*sbxfs kill* [*-s* _SIGNAL_ | *--grace* _TIME_] _SANDBOX_ | _RUN_...++
*sbxfs ctl* _FILE_ [_TEXT_...]++
*sbxfs push* [_OPTION_...] _SRC_ _SANDBOX_[:_PATH_]++
*sbxfs pull* [_OPTION_...] _SANDBOX_[:_PATH_] _DEST_++
*sbxfs diff* _SANDBOX_ [*--from* _CHECKPOINT_] [*--stat*] [*--* _PATH_...]++
*sbxfs apply* _SANDBOX_ [_DEST_] [_OPTION_...] [*--* _PATH_...]++
*sbxfs mcp* [_SANDBOX_] [*--provider* _P_] [*-o* _KEY_=_VALUE_...]++
*sbxfs doctor* [_MNT_]

# DESCRIPTION

sbxfs shows each sandbox as a directory: its workspace, its runs and their
journals, and a control file for each verb. *sbxfs*(7) describes those files.
The commands below are conveniences over them.

_SANDBOX_ is a path, or _PROVIDER_/_NAME_ in the mount that *SBXFS_MOUNT* names,
or else that holds the current directory, or else that is your only one.

_RUN_ is _SANDBOX_/runs/_ID_. *rm*, *ls*, *runs* and *wait* take *-l* or *--label*
_KEY_=_VALUE_, more than once if need be. They, *create* and *fork* take *--json*.

Every command takes *--help*, and *sbxfs --version* prints the version.

# COMMANDS

## work

Makes a sandbox with a copy of the current directory, runs _COMMAND_ or a shell
there, shows what changed, and asks whether to apply, pick, keep or discard it.
It mounts ~/sbx if nothing is mounted. Without a terminal, and after a signal or
a conflict, it keeps the sandbox and says how to go on.

*-o*, *--option* _KEY_=_VALUE_
	An option for the sandbox, such as *allow=*_HOST_ or *secret.*_NAME_=_HOST_.

*--provider* _P_
	Where to make it, in place of _local_.

*--apply*
	If _COMMAND_ succeeds, apply its changes and destroy the sandbox.

*--keep*
	Keep the sandbox without asking.

*--record*
	Keep what a terminal shows in the journals.

## mount

Makes _MNT_ if it is missing, clears a dead mount there, and returns once the
mount is usable. It succeeds if a healthy one is there already.

*-f*, *--foreground*
	Stay in the foreground, and log to standard error.

*--state* _DIR_
	Where records and journals are kept. One daemon uses it at a time.

*--config* _FILE_
	Mount only this file's providers, beside _local_ and _command_.

*-o timeout=*_TIME_
	How long a call waits for a broken link (15s).

*-o destroy-timeout=*_TIME_
	How long a destroy waits to be confirmed (60s).

*-o retention=*_TIME_
	How long ended runs and the journals of destroyed sandboxes are kept (30d).

*-o cache=*_SIZE_
	The most that the workspace cache holds (128M).

*-o sync=lazy*
	Let creates and *close*(2) return before the sandbox has answered.

*-o symlinks=raw*
	Show links as they are, even those that lead out of their sandbox.

*-o journal=inline*
	Serve journals from the mount, not by links to the state directory.

*-o allow_other*
	Let other users in; control files and journals stay closed to them.

*-o log=*_LEVEL_
	What the daemon logs: *errors* (the default); also its *actions*, which are
	verbs, calls to providers, links and events; or also all *requests* from the
	kernel. _ctl/log_ changes it while mounted.

*-o debug*
	The same as *-o log=requests*.

*mount -t fuse.sbxfs* _STATE_ _MNT_ and a line in *fstab*(5) do the same. _STATE_
is the state directory, or _sbxfs_ for the default, and *-o config=*_FILE_ names
the configuration. *systemctl --user enable --now sbxfs* keeps ~/sbx mounted.

## unmount

Waits for pending writes, unmounts, and returns once the daemon has exited.
Runs go on. It fails, and leaves the mount, if a write was not delivered or the
mount is in use.

*--force*
	Cut off whatever uses the mount, and wait for no pending write.

## create, fork

*create* makes a sandbox, and invents its name if none is given. *fork* copies
one under each _NAME_. Both print _PROVIDER_/_NAME_. A relative *project=* starts
from the current directory, and *secret.*_NAME_ takes its value from your variable
_NAME_.

## rm

Destroys sandboxes with their workspaces, and names each. It fails for a name
that is not there.

*-f*, *--force*
	Do not wait for their runs' journals or for pending writes.

## runs

Lists runs and how they ended, earliest first.

*-a*, *--all*
	Also those of sandboxes that have been destroyed.

*--failed*
	Only those that ended with anything but 0.

## ls

Lists every sandbox, with its last result and its expiry. It fails, after the list, if a provider cannot be asked.

*--json*
	Print an array of each sandbox's _info_.

## top

Shows each sandbox's live and total runs, their CPU and memory, and its last
line of output, busiest first. *q* quits.

*-d*, *--delay* _TIME_
	Time between updates (2s).

*--once*
	Print one view, as it does when the output is not a terminal.

## run, shell

*run* starts the arguments, with no shell, streams both outputs and forwards
signals. *shell* starts the sandbox's $SHELL, bash or sh, with a terminal if you
have one.

*--rm*
	Create the sandbox, and destroy it afterwards. One that exists already is
	used and left, and so is one in which someone else has a live run.

*-d*, *--detach*
	Start the run, print its name, and leave.

*--name* _ID_
	Name the run.

*--shell* _NAME_
	Run it in that persistent shell.

*-u*, *--user* _USER_[:_GROUP_]
	Run as that user, where the sandbox allows it.

*--no-record*
	Keep none of a run's output in the journals.

*--record*
	Keep the output of a shell, or of *-it*, in the journals. Without this none of
	it is kept, and the run is hung up if the command is killed.

*-o*, *--option* _KEY_=_VALUE_
	An option for the sandbox that *--rm* creates.

*-e*, *--env* _NAME_[=_VALUE_]
	Set a variable. With no value it passes yours, which keeps a secret out of
	the process list.

*-w*, *--cwd* _DIR_
	Start there; a relative path is inside the workspace.

*--timeout* _TIME_
	Kill it after that long.

*-i*, *--interactive*
	Give it standard input, which is otherwise /dev/null.

*-t*, *--tty*
	Give it a terminal that follows the size of yours.

## attach

Joins a run's input and output, and forwards signals. On a run's terminal,
Ctrl-] detaches.

## logs

Prints a run's two outputs, or a sandbox's merged journal, also after a destroy.

*-f*, *--follow*
	Go on until the run ends, or the sandbox is gone.

## wait

Waits for each _RUN_, or for the last run of each _SANDBOX_. For several it prints
a line each, and exits with the first status that is not 0.

## kill

Kills a run, or every run of a sandbox, and returns when their processes are gone.

*-s*, *--signal* _SIGNAL_
	Only send that signal, to the run or to the sandbox's last.

*--grace* _TIME_
	Send SIGTERM, and SIGKILL only after that long.

## ctl

Writes a command to a control file, and prints its result or its error. One
_TEXT_ is the command as it stands; several are its words.

## push, pull

Copy a file or a tree into or out of a sandbox in one stream, and create missing
parents. A relative _PATH_ is inside the workspace. If a newer file would be
replaced, or a _.git_ changed, they name it and copy nothing.

*--exclude* _GLOB_
	Leave out what matches, as in _.gitignore_.

*--gitignore*
	Leave out _.git_ and what git ignores.

*--delete*
	Remove what only the destination has, unless it is left out.

*-n*, *--dry-run*
	List what would change.

*-f*, *--force*
	Replace newer files, and change a _.git_.

## diff

Shows what has changed in the workspace since the checkpoint _base_, or the one
that *--from* names. On a terminal it is coloured and paged; anywhere else it is
a patch for *git apply*. *--stat* counts the changed lines of each file.

## apply

Merges those changes into _DEST_, or into the sandbox's project, and keeps edits
made there meanwhile. On a conflict it names the files, changes nothing and exits
with 1. A repeat brings only what is new. Commits come out with *git fetch
sbxfs::*_SANDBOX_ instead.

*--from* _CHECKPOINT_
	Bring the changes since that checkpoint.

*--ask*
	Show the changes and ask. Exits with 3 if any are declined.

*-p*, *--patch*
	Ask about each hunk.

*-n*, *--dry-run*
	List what would change.

*--markers*
	Apply what merges, and write conflicts into the files.

*--again*
	Also bring what an earlier apply has brought.

## mcp

Serves the Model Context Protocol on standard input and output, with tools that
run commands and edit files in _SANDBOX_ and nowhere else. Without _SANDBOX_ it
makes one, from *--provider* and each *-o* or *--option*. It destroys that one
when the client leaves, unless it is a project with changes.

## doctor

Checks FUSE, user namespaces, bubblewrap, cgroups, the mount, and each
provider's reach and credentials, and names the cure for what is wrong.

# EXIT STATUS

*work*, *run*, *shell*, *attach* and *wait* exit with the run's status, 124 if it timed out, and
125 if it failed or was lost, or for an error of their own. The others exit with
0 for success, 1 for failure and 2 for wrong arguments.

# FILES

_$XDG_CONFIG_HOME/sbxfs/config.ini_
	Providers; see *sbxfs*(7). The default is under ~/.config.

_$XDG_STATE_HOME/sbxfs/_
	Records, journals and _daemon.log_. The default is under ~/.local/state.

# EXAMPLES

```
sbxfs mount ~/sbx
sbxfs create local/demo memory=2G
sbxfs push ~/src/app/. local/demo
sbxfs run local/demo -- make test
sbxfs run --rm -it local/scratch -- python3
```

# SEE ALSO

*sbxfs*(7), *fusermount3*(1), *bwrap*(1)
