/*
 * A keeper is a small process that starts a run or a shell and adopts all its orphans. When it has
 * no child left, every process is gone: that is the kernel's word, and not the result of a search.
 */
#pragma once

#include "providers/guest/loop.h"
#include "providers/guest/runs/launch.h"

/* How a first process ended. */
struct process_exit {
    int status;     /* as from wait */
    bool was_asked; /* a kill's SIGTERM had been sent to it */
    uint64_t user_us, system_us, peak_bytes;
    uint32_t processes_left; /* a keeper says only 0 or 1, and filters.c counts them */
};

/* All come from the loop. `gone` always comes, and last; the keeper is then freed. */
struct keeper_ops {
    void (*started)(void *owner, pid_t pid);
    void (*failed)(void *owner, const struct error *err); /* in place of the other two */
    void (*exited)(void *owner, const struct process_exit *ended);
    /* The keeper itself was killed. What it kept is being killed too. */
    void (*lost)(void *owner, const char *why);
    void (*gone)(void *owner);
};

struct keeper;

struct keeper *keeper_start(const struct launch *launch, const struct keeper_ops *ops, void *owner,
                            struct error *err);
/* SIGTERM goes to every process once; SIGKILL goes on until there is none. */
void keeper_kill(struct keeper *keeper, int number);
/* The ancestor of all its processes, or 0 if it is lost. */
pid_t keeper_pid(const struct keeper *keeper);

/* Between the two ends. An order is one byte, a signal's number; a report is one of these. */
struct keeper_report {
    enum {
        REPORT_STARTED,
        REPORT_FAILED,
        REPORT_EXITED,
        REPORT_GONE
    } type;
    union {
        pid_t pid;
        struct error failure;
        struct process_exit exit;
    };
};

/* keep.c: the life of the keeper process. */
_Noreturn void keep(int supervisor, const struct launch *launch);
