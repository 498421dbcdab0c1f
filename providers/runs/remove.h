/* Removing a run, here and in the sandbox. */
#pragma once

#include "providers/runs/run.h"

/*
 * Removes one that is new or done, here and now. `op` hears when the sandbox's copy has gone too,
 * if the link is up; otherwise that goes at the next link.
 */
int run_remove(struct run *run, struct op *op, struct error *err);
/* The same for one of many: only a few go in each turn of the loop, which serves others between. */
void run_remove_in_turn(struct run *run, struct op *op);
/* Fails the removals that are still waiting for their turn. */
void roster_cancel_removals(struct sandbox *sandbox);
/* If a run of that name was removed here and the guest may still have it: tells it, and says so. */
bool run_resend_removal(struct sandbox *sandbox, const char *id, const uint64_t *token);
