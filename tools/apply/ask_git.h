/*
 * Diffs, merges and renames, all of them git's. It works in a scratch repository with no work tree,
 * so the files that it compares are data and configure nothing.
 */
#pragma once

#include "tools/apply/changes.h"

/* Adds what `git diff-tree -r OPTION...` says of the changes. */
int git_compare(const struct change_list *changes, const char *const *options, struct buf *out,
                struct error *err);

/* Puts the three-way merge in the empty `out`. Gives 0, or 1 if it has conflict markers, or -1. */
int git_merge_text(struct span ours, struct span base, struct span theirs, struct buf *out,
                   struct error *err);

/* Among deletions and additions, adds a list of each old path and its new one to `pairs`. */
int git_find_renames(const struct change_list *changes, struct buf *pairs, struct error *err);
