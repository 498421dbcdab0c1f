/*
 * Child processes on the loop. Each leads a session of its own, so it has no terminal to prompt on,
 * and inherits no descriptor. To end one is to kill its whole session: only a process that has
 * called setsid, as a daemon does, is spared. Neither form calls back before it returns.
 */
#pragma once

#include "common/buf.h"
#include "providers/io/stream.h"

struct child_result {
    const char *name; /* the program's, for sentences */
    /*
     * Code 0 only for exit status 0. ETIMEDOUT past the deadline, EFBIG past the output limit,
     * ENOEXEC if it could not be started, or else EREMOTEIO with its status and last words.
     */
    struct error error;
    int status;         /* 128+N for signal N; -1 if it did not end by itself */
    struct span output; /* a NUL follows it */
    const char *said;   /* the last 4 KiB of its standard error */
};

/* Nothing here need outlive the call that takes it. */
struct child_spec {
    char *const *argv; /* the first is looked for on PATH */
    char *const *env;  /* NAME=VALUE, added to the daemon's; ends in NULL, and may be NULL */
    const char *const *credentials; /* withheld variables that it gets; ends in NULL, or is NULL */
    bool has_bare_environment;      /* it gets only `env` and `credentials` */
    const char *dir;                /* where it starts; NULL for the daemon's directory */
    struct span input;              /* the first bytes of its standard input */

    /* For child_run. */
    uint64_t timeout_ms; /* 0 for none */
    size_t output_limit; /* 0 for 1 MiB */

    /* For child_stream, and optional: improves on the error with which the stream ends. */
    void (*explain)(const struct child_result *result, struct error *why);
};

struct child;
typedef void child_done_fn(void *context, const struct child_result *result);

/* Gives it the input and an end of file, and calls `done` once. Then the child is freed. */
struct child *child_run(const struct child_spec *spec, child_done_fn *done, void *context);
/* Ends it, and `done` does not follow. NULL is allowed; a call from its own `done` is not. */
void child_cancel(struct child *child);

/*
 * Its standard input and output. The stream ends with EHOSTUNREACH, its status and its last words,
 * or with ENOEXEC if it could not be started. Closing the stream ends the child.
 */
struct stream *child_stream(const struct child_spec *spec);
