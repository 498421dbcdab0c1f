/*
 * An exact copy of part of a sandbox's files, at any depth. It keeps modes, times, holes, hard
 * links, special files, and the extended attributes of files and directories.
 */
#pragma once

#include "providers/drivers/local/box.h"

struct tree_copy {
    const struct box *source, *box;
    int from, to; /* the BOX_FILES of those two */
    bool is_by_root;
    bool may_share; /* set by share_begin */
    int hard_links;
    bool has_met_whiteout; /* a device with the number 0, which an overlay cannot show */
    struct error *err;
    struct parallel_copy *parallel; /* while copy_path is at work */
};

/* Runs `work` in a process that may read every file of `from`, and makes files as the user of `to`.
 */
int run_copier(const struct box *from, const struct box *to, int (*work)(struct tree_copy *),
               struct error *err);
/* Root then makes files as the owner of `files`, and keeps its rights whatever their modes. */
int act_as_owner(int files);

/* Copies a path in BOX_FILES, if it exists. The sandbox must not be able to replace its parent. */
int copy_path(struct tree_copy *copy, const char *path);
/* These two set errno, and may leave copy->err unset. `st` describes the original. */
int copy_inode(struct tree_copy *copy, int from, int to, const char *name, const struct stat *st,
               int depth);
int copy_metadata(int from, int to, const struct stat *st);
/* For a copy that starts a tree again: a file with several names is then made anew. */
int copy_forget_links(struct tree_copy *copy);
/* Names the entry in copy->err, unless that already has a cause. Gives -1. */
int copy_failed(struct tree_copy *copy, const char *name);
