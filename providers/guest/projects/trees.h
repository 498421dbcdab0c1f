/* Reading the workspace and checkpoints by path, following no link. */
#pragma once

#include "common/transfer/wire.h"
#include "providers/guest/checkpoints/store.h"

typedef int at_path_fn(void *context, const struct folder *parent, const char *name,
                       struct error *err);
/* Calls `visit` with the directory that holds `path`. If there is none, parent->fd is -1. */
int at_path(const struct folder *top, const char *path, at_path_fn *visit, void *context,
            struct error *err);

/* Each adds the regular file at `path`, if there is one, to `out`. EFBIG past `limit`. */
int read_live_file(const struct folder *top, const char *path, size_t limit, struct buf *out,
                   struct error *err);
int read_saved_file(const struct store *store, struct span listing, const char *path, size_t limit,
                    struct buf *out, struct error *err);

bool listing_find(struct span listing, const char *name, struct record *record);

/* Sends the first `size` bytes of a file, or fewer if it has shrunk, as PROJECT_DATA. */
int send_file_data(struct wire *wire, int fd, uint64_t size, const char *name, struct error *err);
