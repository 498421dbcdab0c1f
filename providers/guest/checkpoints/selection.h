/* The paths that a restore is limited to. */
#pragma once

#include "providers/guest/checkpoints/compare.h"

/*
 * Adds each path of the list `typed` to `paths` as a plain path from the top of the workspace. If
 * one of them is the top itself, `paths` stays empty, which everywhere means the whole workspace.
 */
int selection_parse(struct span typed, struct buf *paths, struct error *err);

/* Changes nothing. Refuses a path that neither tree has, and one whose directory is now a file. */
int selection_check(const struct store *store, const struct pair *top, struct span paths,
                    struct error *err);

/*
 * Visits the pair of each path, or `top` if there are none. Missing directories on the way are made
 * as they were saved, and one that was not saved is removed if the visits leave it empty.
 */
int walk_selection(const struct store *store, const struct pair *top, struct span paths,
                   pair_fn *visit, void *context, struct error *err);
