/* Keeping a run's journal in step with its source: the guest's spool, or a provider's log. */
#pragma once

#include "providers/runs/run.h"

/* Does nothing if that is under way, or if no more can come. */
void run_follow(struct run *run);
void run_unfollow(struct run *run);
bool run_is_followed(const struct run *run);
/* Finishes `op` once its files show what is known of it: no start is in flight, say. */
void run_await_facts(struct run *run, struct op *op);
