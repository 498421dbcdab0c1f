/* The core's side of a call to a driver. */
#pragma once

#include "providers/sandbox/sandbox.h"

typedef void job_end_fn(void *context, struct job *job, const struct error *err);
struct job *job_new(struct provider *provider, struct sandbox *sandbox, job_end_fn *end,
                    void *context);
/* `end` is never called before this returns, unless with a stream. A deadline of 0 is none. */
void job_run(struct job *job, job_fn *run, const char *what, uint64_t deadline_ms);
/* Empties *slot. `end` is not called. */
void job_cancel(struct job **slot);
void *job_context(struct job *job);
/* Ends every job of the provider that is still under way, with that failure. */
void jobs_abandon(struct provider *provider, const struct error *why);
