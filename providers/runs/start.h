/* From a run's name to its first process. */
#pragma once

#include "providers/runs/run.h"

/* For mkdir. */
struct run *run_make(struct sandbox *sandbox, const char *id, struct error *err);
/* Admits the next numbered run. `admitted` gets it with a reference, or NULL and why not. */
typedef void admitted_fn(void *context, struct run *run, const struct error *err);
void run_admit(struct sandbox *sandbox, admitted_fn *admitted, void *context);
/* EDQUOT, EBUSY and the like if the sandbox would refuse a run now. */
int check_takes_runs(struct sandbox *sandbox, struct error *err);

void run_start(struct run *run, struct op *op);
/* Whether its start has yet to be sent to the guest. */
bool run_is_unsent(const struct run *run);
/* Sends such a run to the guest now, to be killed before it runs anything, so its 137 is real. */
void run_start_killed(struct run *run);
