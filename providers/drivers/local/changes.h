/*
 * Splits a tree into a base and its changes, so that an overlay of the two shows the tree. Each
 * entry of the base has a stamp, a hash of its path and of the inode and change time that the
 * original had. Whatever has no stamp now is a change. The sandbox must be frozen meanwhile.
 */
#pragma once

#include "providers/drivers/local/copy.h"

struct split {
    struct tree_copy *copy;
    int from;          /* the tree */
    int base;          /* its BASE_TREE */
    struct buf stamps; /* sorted */
    int64_t cost;      /* of what the last of the two functions below has copied */
    int64_t most;
};

/* Fills an empty base, and makes its stamps. */
int split_fill_base(struct split *split);
/* Fills an empty upper layer. Gives 1 if it gave up, because that would cost more than `most`. */
int split_write_changes(struct split *split, int upper, int64_t most);
