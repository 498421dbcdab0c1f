/* A sandbox's files, as the rest of the tree sees them. */
#pragma once

#include "fs/node.h"
#include "providers/sandbox/part.h"
#include "providers/sandbox/sandbox.h"

enum view {
    VIEW_WORKSPACE,  /* PROVIDER/NAME/workspace */
    VIEW_ROOTFS,     /* PROVIDER/NAME/.rootfs, to which `rootfs` is a link */
    VIEW_CHECKPOINT, /* PROVIDER/NAME/checkpoints/CHECKPOINT, read-only */
};

/*
 * Fills in the answer to a LOOKUP of a view's top directory and counts that lookup. It answers
 * from memory and opens no link; nor does a GETATTR of that directory, since looking is safe.
 */
void workspace_lookup_root(struct sandbox *sandbox, enum view view, const char *checkpoint,
                           struct fuse_entry_param *entry);
/* A checkpoint of that name has been removed, and another may take its place. */
void workspace_drop_checkpoint(struct sandbox *sandbox, const char *checkpoint);

/* Before the mount, while the daemon has one thread and no descriptor of /dev/fuse. */
int workspace_prepare(struct error *err);
/* At FUSE's INIT: asks for the kernel features that it needs. */
void workspace_negotiate(struct fuse_conn_info *conn);
/* While requests are still served, since an invalidation that is under way may wait for one. */
void workspace_wind_down(void);
/* After the connection has ended, and before the session is destroyed. */
void workspace_finish(void);

extern const struct sandbox_part cache_part;

/* For the `stats` file. */
json_t *workspace_stats(void);
