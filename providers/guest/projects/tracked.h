/* Which paths of the workspace, or of a checkpoint, the repositories in it track. */
#pragma once

#include "common/transfer/map.h"
#include "providers/guest/projects/trees.h"

/* Each index is read at the first question that needs it, and is kept until the process ends. */
struct tracked_tree {
    const struct folder *workspace; /* or NULL for a checkpoint, which the next two describe */
    const struct store *store;
    struct buf listing;  /* of its top directory */
    struct map *indexes; /* from a directory's path to its struct index_paths, which may be empty */
};

/*
 * Gives how many bytes at the start of `path` ignore rules are to judge, or -1. That is all of an
 * untracked path, and none of one that the top repository or its submodules track. If some other
 * nested repository tracks it, then it is the path of that repository's directory.
 */
ssize_t ignorable_length(struct tracked_tree *tree, const char *path, struct error *err);
