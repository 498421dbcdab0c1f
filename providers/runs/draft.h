/* The files that describe a run before it starts: cmd or argv, env, and options. */
#pragma once

#include "providers/runs/run.h"

#define COMMAND_MAX MIB
#define ARGV_MAX (2 * MIB) /* what Linux usually takes */
#define TTY_MAX 10000      /* rows, or columns */

/* Puts `bytes` at `offset` of a run that is new; what is wrong is refused, and changes nothing. */
int draft_write(struct run *run, enum draft which, uint64_t offset, struct span bytes,
                struct error *err);
int draft_truncate(struct run *run, enum draft which, uint64_t size, struct error *err);
/* Packs the run_spec that the drafts make, and sets the run's flags, shell and output limit. */
int draft_pack(struct run *run, struct buf *out, struct error *err);
/* Fills in the drafts of a run that another mount started. */
void draft_adopt(struct run *run, const struct run_spec *spec);
