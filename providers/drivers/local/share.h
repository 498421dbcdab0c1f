/* Gives a copy its source's trees: on a base that they share where that can be had, else whole. */
#pragma once

#include "providers/drivers/local/copy.h"
#include "providers/drivers/local/overlay.h"

/* Both are for the work of run_copier, and this one comes first. */
int share_begin(struct tree_copy *copy);
int share_tree(struct tree_copy *copy, const struct shared_tree *tree);
