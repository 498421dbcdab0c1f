/* The workspace beside a checkpoint. Saving, restoring and listing changes are all this walk. */
#pragma once

#include "providers/guest/checkpoints/store.h"

/* One name, in either tree or both. */
struct pair {
    const struct folder *folder;
    const char *name;
    const struct stat *live;    /* NULL if only the checkpoint has it */
    const struct record *saved; /* NULL if only the workspace has it */
};

typedef int pair_fn(void *context, const struct pair *pair, struct error *err);

/* Visits one directory's names in order, except those that are foreign (see foreign.h). */
int walk_pairs(const struct folder *folder, struct span listing, pair_fn *visit, void *context,
               struct error *err);

/* Each gives 1 if the live file is as it was saved, 0 if not, or -1. Times and hard links are
 * ignored. */
int pair_matches(const struct store *store, const struct pair *pair, struct error *err);
/* For a regular file that is already open, or a directory, whose entries it does not compare. */
int open_file_matches(const struct store *store, const struct pair *pair, int fd,
                      struct error *err);

#define pair_error(pair, verb, err) folder_error((pair)->folder, (pair)->name, verb, err)

static inline bool is_live_folder(const struct pair *pair)
{
    return pair->live && S_ISDIR(pair->live->st_mode);
}
