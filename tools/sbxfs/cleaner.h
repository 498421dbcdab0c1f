/* A process that cleans up after this one, should this one be killed before it can. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* All zeros is none. */
struct cleaner {
    pid_t pid;
    int pipe;
};

/* `clean_up` sees memory as it is now. Call this before any thread is started. */
int cleaner_start(struct cleaner *cleaner, void (*clean_up)(void *context), void *context,
                  struct error *err);
/* Has it clean up now, and waits until it has. */
void cleaner_finish(struct cleaner *cleaner);
/* Ends it without its cleaning up. */
void cleaner_dismiss(struct cleaner *cleaner);
