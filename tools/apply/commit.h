/*
 * Carries out a plan, all of it or none. New files are first written whole in the staging
 * directory, with an undo list beside them. Then each old file is moved there, and its successor
 * moved out. Removing the undo list is the moment at which the apply has happened.
 */
#pragma once

#include "tools/apply/merge.h"

/* Called once every file is in place. If it fails, they are all put back. */
typedef int commit_fn(void *context, struct error *err);

/* Works in a process of its own, which finishes even if this one is killed. */
int commit_plan(const struct merge_plan *plan, commit_fn *finish, void *context, struct error *err);

/* undo.c */

#define UNDO_LIST "undo"
#define UNDO_LIST_DONE "done"

/* The name in the staging directory of a step's "old" or "new" file. */
struct staged_name {
    char text[32];
};

struct staged_name staged_name(const char *which, size_t index);
/* A rename that never replaces anything. */
int move_to_free_name(int from_dir, const char *from, int to_dir, const char *to);
/* Removes the empty directories above `path`, except for the first `kept` of them. */
void remove_empty_parents(int top, const char *path, unsigned kept);

/* `staged` is the state of its new file, or all zeros if it has none. */
void undo_list_add(struct buf *list, const struct merge_step *step, const struct stat *staged);
int undo_list_save(int staging, struct span list);
/* Takes back an apply that did not finish, and removes the staging directory. Gives 1 if any. */
int undo_unfinished(const struct work_tree *tree, struct error *err);
