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

# THE TOP

_PROVIDER_/_NAME_/
	A sandbox. *mkdir* creates one with the defaults; *rmdir* never destroys.

_providers_
	Each provider's name, driver, state and reason, separated by tabs.

_journal/_
	Every sandbox's journals, also after it is destroyed, and their _events_.

_stats_
	The daemon's counters, as JSON.

_error_
	The sentence for the last failure. Every level has one.

# A SANDBOX

_status_
	creating, running, paused, stopped, standby, unreachable, destroying,
	unconfirmed, gone or failed.

_info_, _capabilities_, _forwards_, _reaches_
	Its facts as JSON; the verbs that work here; the ports that lead in and out.

_workspace/_, _rootfs/_
	Its working directory, and its whole file system.

_journal/output_, _journal/events_
	All runs merged for people, and JSON Lines for programs.

_runs/ID/_, _runs/last_, _exit_, _wait_
	Its runs, and links to the last one and that one's files.

_shells/NAME/_
	The living shells of runs that gave *shell=*.

_checkpoints/NAME/_, _changes/NAME_, _diffs/NAME_
	The workspace as it was, and what differs from that now.

Reading anything but workspaces, checkpoints, changes and diffs never creates, starts
or wakes a sandbox.

# A RUN

Write a script to the sandbox's _ctl/run_. Or *mkdir* runs/_ID_, fill it in and
write to its _ctl/start_, which is safe to retry.

_cmd_, _argv_
	A script for /bin/sh, or arguments that each end in NUL.

_env_, _options_
	KEY=VALUE lines. The options are *cwd*, *timeout*, *stdin=null|pipe*,
	*tty=*_ROWS_x_COLS_, *stderr=stdout*, *login*, *output-limit*, *attended*,
	*transient*, *shell* and *inherit*.

_status_
	new, running, exited, killed, timed-out, failed or lost.

_exit_, _wait_
	Empty until the end, then the status that the kernel reported, _failed_ or
	_lost_. Reading _wait_ blocks until then.

_journal/stdout_, _journal/stderr_
	The exact bytes. They only grow.

_follow_, _follow-stderr_, _stdin_
	The same, blocking until the run ends; and its input.

_info_
	Its pid, times, CPU, peak memory and the reason for a failure, as JSON.

Runs belong to the sandbox: they go on through an unmount, a crash or a cut
link, and the next mount catches up to the byte.

# CONTROL FILES

Write one line; the write returns when the command is confirmed, or fails.
Reading a control file gives its usage, and reading on the descriptor that wrote
gives the result or the error's sentence.

In the top _ctl/_:

*create* _PROVIDER_/_NAME_ [_KEY_=_VALUE_...]
	Make a sandbox. *ensure* reuses or starts one that is there.

*destroy* _PROVIDER_/_NAME_... | label._KEY_=_VALUE_
	Destroy every match.

*prune* [older-than=_TIME_] [dry-run]
	Remove ended runs, expired sandboxes and the records of gone ones.

*log* [errors | actions | requests]
	Set how much the daemon logs. The result says where the log is.

In a sandbox's:

*run* _SCRIPT_
	Start the next numbered run.

*kill* [term [_GRACE_]]
	End every process of every run.

*stop*, *start*, *pause*, *resume*, *destroy* [force]
	Change its state. *forget* drops only the local record.

*set* _KEY_=_VALUE_...
	Change its labels, ttl, idle or network.

*checkpoint*, *snapshot* _NAME_
	Save the workspace; take the provider's snapshot.

*restore* _NAME_ [_PATH_...] | .undo
	Put the workspace, or those paths, back; take the last restore back.

*fork* _NAME_... [_KEY_=_VALUE_...]
	Make a copy under each name, with the checkpoints.

*forward* [_LOCAL_:]_PORT_ | close _LOCAL_
	Reach its loopback port from 127.0.0.1.

*reach* [_PORT_:]_HOST_:_PORT_ | _PORT_ | close _PORT_
	Make a port on its loopback lead to that server.

In a run's: *start*, *kill*, *signal* _NAME_, *eof*, *resize* _ROWS_ _COLS_.

# SANDBOX OPTIONS

*image*, *from*, *command*, *cpus*, *memory*, *pids*, *disk*,
*network=none|outbound|host*, *profile=development|standard|maximum*,
*workspace*, *project*, *include*, *exclude*, *volume*, *tools*, *env.*_NAME_, *label.*_NAME_, *ttl*, *idle*, *auto-remove*, *trust=git*,
*checkpoint=runs*, *journal-limit* and a driver's own. One that the provider cannot enforce is refused. Sizes are
such as 512M or 2GiB, and times such as 90, 500ms, 1h30m or 7d.

*allow=*_RULE_,... and *deny=*_RULE_,... let it reach those hosts and no others.
*secret.*_NAME_=_HOST_,... gives runs a placeholder in $_NAME_, which becomes the
file _secrets/NAME_ beside _config.ini_, or *secret-value.*_NAME_, in requests to
those hosts. *reach* is as the verb. _journal/network_ has every connection.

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

*EHOSTUNREACH*, *EHOSTDOWN*, *ENODEV*
	The sandbox cannot be reached; is stopped or paused; is gone.

*ETIMEDOUT*
	It is unconfirmed, and may or may not have happened.

*EDQUOT*, *EREMOTEIO*
	The provider's quota is used up; it answered with another error.

# SEE ALSO

*sbxfs*(1)
