/* The sandboxes and runs that a user's words name. */
#pragma once

#include "common/text.h"
#include "tools/sbxfs/tree.h"

/* As find_sandbox, but any path that exists inside a sandbox names it too. */
int find_sandbox_around(const char *name, struct mount_place *sandbox, struct error *err);
/* A path in runs/ID names that run, and gives 1. Any other names its sandbox, and gives 0. */
int find_run_or_sandbox(const char *name, struct mount_place *place, struct error *err);
/* The same, where a sandbox stands for its last run. */
int find_run(const char *name, struct mount_place *run, struct error *err);
/* Cuts a place down to its first `count` parts below the top of the mount. */
void place_keep_parts(struct mount_place *place, int count);

/* Adds KEY=VALUE, which may start with "label.". Exits if it is neither. */
void labels_add(struct words *labels, const char *word);
/* Whether a sandbox's info has them all. */
bool labels_match(const struct words *labels, const json_t *info);
/*
 * Adds the absolute path of each sandbox that has them all. If a provider cannot be asked it fails,
 * having added those that are known.
 */
int find_labelled(const struct words *labels, struct words *paths, struct error *err);
