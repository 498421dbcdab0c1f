/* What a new process is given. */
#pragma once

#include "common/protocol.h"

/* In the environment of every process of a run, as "ID@HELPER". */
#define RUN_VARIABLE "SBXFS_RUN"

/* Another user cannot enter the helper's directory, so a script file is handed over open. */
#define HANDED_SCRIPT_FD 63
#define HANDED_SCRIPT_PATH "/proc/self/fd/63"

struct launch {
    struct span argv;        /* a list */
    const char *directory;   /* absolute */
    struct span inherited;   /* a list of NAME=VALUE to have in place of the sandbox's, or empty */
    struct span env;         /* a list of NAME=VALUE to add */
    const char *run;         /* its id; "" for a shell */
    const char *user;        /* USER[:GROUP], or NULL for the helper's own */
    const char *script_path; /* to hand over to that user, or NULL */
    int stdio[3];            /* -1 for /dev/null */
    bool has_terminal, starts_killed;
};

/* Turns this process, which has just been forked, into that one. Returns only if it cannot. */
int launch_become(const struct launch *launch, struct error *err);

/* Called before the fork, which is the only place where the kernel enforces this limit. */
int launch_limit_processes(struct error *err);

/* The absolute form of a run's `cwd`, which may be empty. */
char *launch_directory(const char *cwd);
/* The name of the sandbox's shell, such as "bash"; `env` is a run's own. */
const char *launch_shell_name(struct span env);
/* Adds the command of the sandbox's shell to the list `argv`; `env` is a run's own. */
void launch_add_shell(struct buf *argv, struct span env, bool is_login);

/* The value of RUN_VARIABLE for this run. */
char *run_mark(const char *id);
/* The id of the run, if it is one of this helper's, whose mark the process has; or NULL. */
char *marked_run(pid_t pid);
