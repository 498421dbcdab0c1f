/* The paths that a repository tracks, read from its index without git. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* All zeros is an empty set. */
struct index_paths {
    struct buf names;  /* each ends in a NUL */
    struct buf sorted; /* an array of pointers into `names` */
};

/* Adds the file of that name in the repository's directory to `out`, if there is one. */
typedef int read_git_file_fn(void *context, const char *name, struct buf *out, struct error *err);

#define INDEX_BYTES_MAX GIB

/* An index that is missing or damaged tracks nothing. Only a failure of `read` is an error. */
int index_paths_load(struct index_paths *paths, read_git_file_fn *read, void *context,
                     struct error *err);
/* Whether it has that path, or any below it. */
bool index_paths_reach(const struct index_paths *paths, struct span path);
void index_paths_free(struct index_paths *paths);
