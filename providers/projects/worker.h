/*
 * A process of the daemon's that talks to one of the helper's services. It may block, run git and
 * parse whatever the sandbox sends; the daemon only passes the bytes.
 */
#pragma once

#include "common/transfer/wire.h"
#include "providers/sandbox/sandbox.h"

/* What the work is given, in its own process. It starts in a new directory that is removed later.
 */
struct work {
    struct wire wire;     /* to the helper */
    const char *scratch;  /* the absolute path of that directory */
    const char *kept;     /* the absolute path of the directory that keeps the sandbox's project */
    int output;           /* the worker_spec's */
    struct buf result;    /* becomes op->result */
    const void *argument; /* the worker_spec's, as it was when the process began */
};

struct worker_spec {
    const char *service; /* NULL for work that needs no helper */
    struct span args;
    int (*work)(struct work *work, struct error *err);
    const void *argument;
    int output;          /* a descriptor that the process keeps, or 0 for none */
    const char *what;    /* for sentences, such as "making the diff" */
    uint64_t timeout_ms; /* 0 for none */
};

/* Finishes `op` once the process has ended, which may be before this returns. */
void worker_run(struct sandbox *sandbox, const struct worker_spec *spec, struct op *op);
/* Ends the sandbox's workers, whose ops then finish with `why`. */
void workers_cancel(const struct sandbox *sandbox, const struct error *why);

/* For the work: how far it has come. If it takes long, journal/output shows that now and then. */
void work_progress(const char *format, ...) printf_like(1, 2);
/* For the work: reports `err` at once, and then waits until the helper has cleared up. */
int work_give_up(struct work *work, const struct error *err);

/* Where a sandbox's project is kept, below the state directory. The caller frees it. */
char *project_dir(const struct sandbox *sandbox);
