/* What both forms of child share: the start, the standard error, the status and the reaping. */
#pragma once

#include "providers/io/child.h"
#include "providers/io/loop.h"

struct process {
    void *owner;
    void (*exited)(struct process *process); /* or could not be started; NULL once let go */
    bool has_exited;

    /* The rest is process.c's own. */
    char *name;
    pid_t pid; /* not reaped until it is let go, so the number stays its own */
    siginfo_t end;
    struct error failure; /* to start */
    int errors, verdict;  /* its standard error, and the errno of a failed exec */
    struct watch listening;
    struct buf said;
    struct soon telling;
    struct process *prev, *next;
};

/* Closes `in` and `out`. If either is -1, errno says why, and the start fails with it. */
struct process *process_start(const struct child_spec *spec, int in, int out,
                              void (*exited)(struct process *), void *owner);
/* As things stand; valid until the process is let go. */
struct child_result process_result(struct process *process);
void process_kill(struct process *process);
/* No callback follows. It is reaped and freed once it has exited. */
void process_let_go(struct process *process);
