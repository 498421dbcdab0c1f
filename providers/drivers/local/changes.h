/*
 * Splits a tree into a base and its changes, so that an overlay of the two shows the tree. The
 * sandbox must be frozen meanwhile.
 */
#pragma once

#include "providers/drivers/local/copy.h"
#include "providers/drivers/local/stamps.h"

struct split {
    struct tree_copy *copy;
    int from, base; /* the two trees */
    struct stamps *stamps;
    int written;  /* where the sandbox's writes to `from` land: itself, or its upper layer */
    int64_t cost; /* of what the last of the functions below has copied or hidden */
    int64_t most_cost;
};

/* Fills an empty base, and makes its stamps. */
int split_fill_base(struct split *split);
/* Fills an empty upper layer. Gives 1 if it gave up, because that would cost too much. */
int split_write_changes(struct split *split, int upper, int64_t most_cost);
