/* Checkpoints, as the rest of the helper sees them. */
#pragma once

#include "providers/guest/guest.h"
#include "providers/guest/loop.h"

service_fn checkpoint_service, restore_service, drop_checkpoint_service, watch_checkpoints_service,
    await_checkpoints_service, hold_restores_service;

worker_fn checkpoint_worker, restore_worker, drop_checkpoint_worker, changes_worker,
    checkpoints_worker;
/* The arguments of these two are the name "run-ID" and the run's token. */
worker_fn run_start_worker, run_end_worker;

/* Whether a restore may still be changing the workspace, so that no run may start. */
bool is_restoring(void);

/*
 * Queues work that no mount has asked for. Jobs are done one at a time, in order, and never during
 * a restore. With no `work`, a job only waits for its turn. `done` may be NULL, and is never called
 * before this returns.
 */
typedef void store_job_fn(void *context, const struct error *err);
struct store_job *store_job_add(worker_fn *work, struct span args, store_job_fn *done,
                                void *context);
/* The job is still done, but nobody hears of it. */
void store_job_disown(struct store_job *job);

/*
 * A descriptor for the directory GUEST_CHECKPOINTS/NAME/tree, or -1: ENOENT if there is no such
 * checkpoint. The first call lays the tree out, at the cost of a link for each file. Its files are
 * the store's own, so nothing may write to them.
 */
int checkpoint_open_tree(const char *name, struct error *err);
