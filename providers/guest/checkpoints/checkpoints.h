#pragma once

#include "providers/guest/guest.h"

worker_fn checkpoint_worker, restore_worker, drop_checkpoint_worker, changes_worker,
    checkpoints_worker;

/*
 * A descriptor for the directory GUEST_CHECKPOINTS/NAME/tree, or -1: ENOENT if there is no such
 * checkpoint. The first call lays the tree out, at the cost of a link for each file. Its files are
 * the store's own, so nothing may write to them.
 */
int checkpoint_open_tree(const char *name, struct error *err);
