/* Keeps runs and files in step. The first two are the `flush` and `settle` of the cache's part. */
#pragma once

#include "fs/workspace/calls.h"

void workspace_flush(struct sandbox *sandbox, struct op *op);
void workspace_settle(struct sandbox *sandbox, uint64_t run_token, struct op *op);
/* For ANSWER_SETTLED. */
void take_settled(struct workspace *workspace, struct call *served, struct reader *in);
