/* The guest's index of its runs and shells, through which those of other mounts become known. */
#pragma once

#include "providers/runs/run.h"

/* For a new session: opens the index, and follows every live run. */
void roster_attach(struct sandbox *sandbox);
/* Finishes `op` once every run that the guest has is known here. */
void roster_sync(struct sandbox *sandbox, struct op *op);
