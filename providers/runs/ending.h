/*
 * A run's start and end. An end is first taken, then the workspace catches up with the run's
 * changes, then the end is stored in the run's record, and only then does `exit` show it.
 */
#pragma once

#include "providers/runs/run.h"

void run_take_start(struct run *run, int64_t time, uint32_t pid);
/* For a run whose end is not known yet. It calls nothing back, so run_settle must follow. */
void run_take_end(struct run *run, const struct run_end *end);
/* Sees an end that has been taken through to `exit`, now or later. */
void run_settle(struct run *run);
/* Every process is gone, and no more output can come. */
void run_close(struct run *run);

/* Ends and closes it with a verdict of this side's, unless its true end is known. */
void run_abandon(struct run *run, enum outcome outcome, const char *reason);
/* Its journal cannot be kept, so it is killed and ends as failed. */
void run_fail(struct run *run, const struct error *why);
