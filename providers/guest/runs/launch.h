/* What a new process is given. */
#pragma once

#include "common/protocol.h"

/* In the environment of every process of a run, as "ID@HELPER". */
#define RUN_VARIABLE "SBXFS_RUN"
/*
 * In the helper's environment, if its driver keeps runs in cgroups of their own: a directory.
 * Writing 0 to each file in its join/ enters them, and its `oom` counts kills for memory.
 */
#define CGROUP_VARIABLE "SBXFS_CGROUP"

struct launch {
    struct span argv;      /* a list */
    const char *directory; /* absolute */
    struct span inherited; /* a list of NAME=VALUE to have in place of the sandbox's, or empty */
    struct span env;       /* a list of NAME=VALUE to add */
    const char *run;       /* its id; "" for a shell */
    int stdio[3];          /* -1 for /dev/null */
    bool has_terminal, is_doomed;
};

/* Turns this process, which has just been forked, into that one. Returns only if it cannot. */
int launch_become(const struct launch *launch, struct error *err);

/* The absolute form of a run's `cwd`, which may be empty. */
char *launch_directory(const char *cwd);
/* Adds the command of the sandbox's shell to the list `argv`; `env` is a run's own. */
void launch_add_shell(struct buf *argv, struct span env, bool is_login);

/* The value of RUN_VARIABLE for this run. */
char *run_mark(const char *id);
/* The id of the run, if it is one of this helper's, whose mark the process has; or NULL. */
char *marked_run(pid_t pid);
