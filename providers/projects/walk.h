/* Goes through the paths of a selection, a directory at a time, and follows no link. */
#pragma once

#include "common/text.h"
#include "common/transfer/folder.h"

/* `path` starts from the top of the walk. That of a directory ends in a slash. */
struct path_visitor {
    void (*enter)(struct path_visitor *visitor, struct folder *folder, struct span path);
    /* It may be NULL. */
    int (*leave)(struct path_visitor *visitor, struct error *err);
    /* For anything else that can be copied. */
    int (*file)(struct path_visitor *visitor, const struct folder *folder, const char *name,
                const char *path, const struct stat *st, struct error *err);
};

/* Paths as a selection has them, from `dir`. Those that no longer exist are passed over. */
int walk_paths(struct path_visitor *visitor, const char *dir, const struct words *paths,
               struct error *err);
/* After a failed call on that entry: gives 0 if it no longer exists, and otherwise fails. */
int unless_vanished(const struct folder *folder, const char *name, struct error *err);
