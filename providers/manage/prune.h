/* Removing what has ended. */
#pragma once

#include "providers/sandbox/sandbox.h"

struct pruning {
    uint64_t older_than_ms;
    bool is_dry_run;
    bool is_routine; /* nobody asked: open no link and list no provider */
};

/* The report goes to op->result. */
void prune(struct pruning how, struct op *op);
int sandbox_forget(struct sandbox *sandbox, bool force, struct error *err);
