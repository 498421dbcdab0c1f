SBXFS(7)

# NAME

sbxfs - the files of a mount of sandboxes

# SYNOPSIS

```
mkdir local/demo
cp -r ~/src/app/. local/demo/workspace/
echo 'make test' > local/demo/ctl/run
tail -f local/demo/journal/output
echo kill > local/demo/ctl/kill
cat local/demo/exit
echo > local/demo/ctl/destroy
```

# DESCRIPTION

A mount of sbxfs shows each sandbox as a directory. You read its state from
files, and command it by writing to files. *sbxfs*(1) mounts it, and has
subcommands for the common jobs, starting with *sbxfs work*.

# THE TOP OF THE MOUNT

_PROVIDER_/_NAME_/
	A sandbox. *mkdir* creates one with the defaults; *rmdir* never destroys.

_providers_
	Each provider's name, driver, state and reason, separated by tabs.

_journal/_
	Every sandbox's journals, which stay after it is destroyed. The file
	_events_ has the events of all sandboxes.

_stats_
	The daemon's counters, as JSON.

_error_
	A sentence about the last failure. Each provider, sandbox and run has
	such a file too.

# A SANDBOX

_status_
	One of creating, running, paused, stopped, standby, unreachable, destroying,
	unconfirmed, gone or failed.

_info_, _capabilities_, _forwards_, _reaches_
	Its description as JSON, the verbs that work in it, the ports that lead in,
	and the ports that lead out.

_workspace/_, _rootfs/_
	Its working directory, and its whole file system.

_journal/output_, _journal/events_
	The output of all its runs, for people to read, and its events as JSON
	Lines.

_journal/network_
	A line of JSON for each connection through the gateway.

_journal/diff_, _journal/commits_
	A project's saved work, as a patch and as a git bundle. Both outlast a
	destroy.

_runs/ID/_, _runs/last_, _exit_, _wait_
	Its runs, and links to the last one and that one's files.

_shells/NAME/_
	The persistent shells that runs have started with *shell=*_NAME_.

_checkpoints/NAME/_, _changes/NAME_, _diffs/NAME_
	The workspace as it was at a checkpoint, the paths that differ from that
	now, and the difference as a patch.

A read never creates, starts or wakes a sandbox, unless it is in _workspace/_,
_rootfs/_, _checkpoints/_, _changes/_ or _diffs/_.

# A RUN

Write a script to the sandbox's _ctl/run_. Or *mkdir* runs/_ID_, fill it in and
write to its _ctl/start_, which is safe to retry.

_cmd_, _argv_
	A script for /bin/sh, or arguments that each end in NUL.

_env_, _options_
	KEY=VALUE lines. The options are *cwd*, *timeout*, *stdin=null|pipe*,
	*tty=*_ROWS_x_COLS_, *stderr=stdout*, *login*, *output-limit*, *attended*,
	*transient*, *user*, *shell* and *inherit*.

_status_
	One of new, running, exited, killed, timed-out, failed or lost.

_exit_, _wait_
	_exit_ is empty until the run ends. It then has the status that the kernel
	reported, or _failed_ or _lost_. Reading _wait_ blocks until the end, and
	gives the same.

_journal/stdout_, _journal/stderr_
	The exact bytes of its output. These files only grow.

_follow_, _follow-stderr_
	The same bytes, but a read blocks until there is more or the run ends.

_stdin_
	Its input, if it has *stdin=pipe* or a terminal.

_info_
	Its pid, times, CPU, peak memory and the reason for a failure, as JSON.

Runs belong to the sandbox: they go on through an unmount, a crash or a cut
link, and the next mount fetches all the output that it missed.

# CONTROL FILES

Write one line; the write returns when the command is confirmed, or fails.
Reading a control file gives its usage, and reading on the descriptor that wrote
gives the result or the error's sentence.

In the top _ctl/_:

*create* _PROVIDER_/_NAME_ [_KEY_=_VALUE_...]
	Make a sandbox. *ensure* reuses or starts one that is there.

*destroy* _PROVIDER_/_NAME_... | label._KEY_=_VALUE_
	Destroy those sandboxes, or all that have the labels, with their workspaces.

*prune* [older-than=_TIME_] [dry-run]
	Remove ended runs, expired sandboxes and the records of gone ones.

*log* [errors | actions | requests]
	Set how much the daemon logs. The result says where the log is.

In a sandbox's:

*run* _SCRIPT_
	Start the next numbered run.

*kill* [term [_GRACE_]]
	End every process of every run.

*stop*, *start*, *pause*, *resume*
	Change its state.

*destroy* [force | if-unused]
	Delete the sandbox with its workspace. Its journals stay.

*forget* [force]
	Delete its record and journals, and leave the sandbox itself alone.

*set* _KEY_=_VALUE_...
	Change options such as its labels, *env.* values, *ttl*, *idle* or *allow*.
	Some providers can also change its network and its limits.

*checkpoint* _NAME_
	Save the workspace.

*snapshot* _NAME_
	Have the provider save the sandbox, so that *from=*_NAME_ can create others.

*restore* _NAME_ [_PATH_...] | .undo
	Put the workspace, or those paths, back as they were, which deletes files
	that were added since. *.undo* takes the last restore back.

*fork* _NAME_... [_KEY_=_VALUE_...]
	Make a copy under each name, with the checkpoints.

*forward* [_LOCAL_:]_PORT_ | close _LOCAL_
	Reach its loopback port from 127.0.0.1.

*reach* [_PORT_:]_HOST_:_PORT_ | _PORT_ | close _PORT_
	Make a port on its loopback lead to that server.

In a run's: *start*, *kill*, *signal* _NAME_, *eof*, *resize* _ROWS_ _COLS_.

# SANDBOX OPTIONS

The options are *image*, *from*, *command*, *cpus*, *memory*, *pids*, *disk*,
*network=none|outbound|host*, *profile=development|standard|maximum*,
*workspace*, *project*, *include*, *exclude*, *volume*, *tools*, *env.*_NAME_,
*label.*_NAME_, *ttl*, *idle*, *auto-remove*, *trust=git*, *checkpoint=runs*,
*journal-limit* and *create-timeout*. A driver may add its own. An option that
the provider cannot enforce is refused. Sizes are written like 512M or 2GiB, and
times like 90, 500ms, 1h30m or 7d.

*allow=*_RULE_,... and *deny=*_RULE_,... let the sandbox reach the allowed hosts
and no others. The option *reach* does what the verb does.

*secret.*_NAME_=_HOST_,... gives runs a placeholder in $_NAME_. In the headers of
requests to those hosts, sbxfs replaces it with the key. The key comes from the
option *secret-value.*_NAME_, or from the file _secrets/NAME_ beside _config.ini_.

# CONFIGURATION

Each section of _config.ini_ is a provider, with its driver, that driver's
settings, and defaults for its sandboxes.

```
[build]
driver = docker
socket = /run/user/1000/podman/podman.sock
image = debian:12
```

# ERRORS

*EINVAL*
	The text is wrong.

*EOPNOTSUPP*
	This provider cannot do that, or cannot enforce that limit.

*EACCES*
	The provider refused the credentials.

*EHOSTUNREACH*
	The sandbox cannot be reached, and nothing was done.

*EHOSTDOWN*
	The sandbox is stopped or paused.

*ENODEV*
	The sandbox is gone.

*ETIMEDOUT*
	The command was not confirmed, and may or may not have taken effect.

*EDQUOT*
	A quota is used up.

*EREMOTEIO*
	The provider gave some other error, or no answer.

# SEE ALSO

*sbxfs*(1)
