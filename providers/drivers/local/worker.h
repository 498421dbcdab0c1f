/*
 * A job as plain blocking code, in a fork of the daemon that has none of its descriptors. Unlike a
 * thread, it can be killed at a deadline, and can change its namespaces and its user.
 */
#pragma once

#include "providers/driver.h"

/* In the worker. What it puts in the job's result, made_nothing and used_template comes back. */
typedef int work_fn(struct job *job, struct error *err);
/* In the worker: has the daemon empty the trash once the worker has ended, however it ends. */
void worker_will_leave_trash(void);

/* Calls `then` in the daemon if the work succeeded, and then ends the job. `then` may be NULL. */
void worker_start(struct job *job, work_fn *work, job_fn *then);
/* Work that runs to its end even if the job is cancelled. A failure goes to the sandbox's `error`,
 * and in any case `next` takes the job over. */
void worker_start_before(struct job *job, work_fn *work, job_fn *next);
/* Work whose outcome nobody awaits: `job` may be freed at once. */
void worker_start_detached(struct job *job, work_fn *work);
/* The job's `cancel`: kills the worker and whatever it has started. */
void worker_cancel(struct job *job);
