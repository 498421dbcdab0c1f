/* What the daemon knows of a sandbox that was made with project=. */
#pragma once

#include "providers/sandbox/sandbox.h"

struct project {
    struct sandbox *sandbox;
    json_t *about; /* from project_copy */

    /* The rest is save.c's. */
    int64_t saved_at;
    struct error save_failure; /* of the last try */
    bool is_at_rest;           /* it was saved as it stopped, and has not been reached since */
    bool is_due;               /* runs may have changed it since the last save began */
    bool is_saving;
    uint64_t began_at, took_ms;
    struct op *waiters, *next_waiters; /* for the save under way, and for the one after it */
    struct timer delay, watch;
};

/* part.c: the key of an option of projects that the two do not have alike, or NULL. */
const char *project_option_that_differs(const struct sandbox *one, const struct sandbox *other);
