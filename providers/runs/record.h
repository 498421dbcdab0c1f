/* A run's record in the state directory. It never holds the values of `env`. */
#pragma once

#include "providers/runs/run.h"

/* The caller frees it. */
char *run_record_path(const struct run *run, const char *suffix);

/*
 * Stores the record, and then whatever the journals have yet to say of the run. It fails only if
 * the record could not be stored. Anything that the disk refuses is tried again every second.
 */
int run_commit(struct run *run, struct error *err);
/* The same, for a phase that the run will enter only if this succeeds. */
int run_commit_as(struct run *run, enum run_phase phase, struct error *err);
/* run_commit, with a failure going to its `error` file. */
void run_keep(struct run *run);
void run_drop_record(struct run *run);

/* Lists the sandbox's runs from their records. */
void roster_load(struct sandbox *sandbox);
