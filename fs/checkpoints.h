/* The rows for checkpoints/, changes/, diffs/ and runs/ID/diff. */
#pragma once

#include "fs/tree.h"

extern const struct changing_children checkpoint_views, checkpoint_changes_files, checkpoint_diffs;
/* Before any of those is listed. */
void refresh_checkpoints(const struct place *place, struct op *op);

bool bind_run_diff(struct place *place);
void make_run_diff(const struct place *place, struct op *op);
