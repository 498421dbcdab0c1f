/*
 * Stops a recursive deletion that starts above a workspace, such as `rm -rf local/demo`. The kernel
 * passes on single unlinks, so such a deletion is known by what its process did on the way down.
 */
#pragma once

#include "fs/node.h"
#include "providers/sandbox/sandbox.h"

#define WALK_REFUSAL                                                                               \
    "deleting from above a workspace removes nothing: to destroy the sandbox, write to "           \
    "%s/ctl/destroy"

/* Each function here takes NULL for `sandbox`, and then does nothing. */

enum walk_step {
    WALK_LISTS_SANDBOX, /* it reads the sandbox's own directory */
    WALK_ENTERS,        /* it opens the top of a view, or runs/ or checkpoints/ */
    WALK_LISTS_ROOTFS,  /* it reads the top of rootfs/ */
    WALK_IS_REFUSED,    /* it has tried to delete one of the tree's own files or directories */
};

void walk_note(fuse_req_t req, struct sandbox *sandbox, enum walk_step step);
/* It has called stat on a file of the sandbox's own directory. Each of those has a bit in `all`. */
void walk_note_stat(fuse_req_t req, struct sandbox *sandbox, uint64_t file, uint64_t all);
/* A request has had to wait for the sandbox, which is no pause in the walk that made it. */
void walk_note_wait(const struct sandbox *sandbox, uint64_t ms);

/*
 * A directory of the sandbox is opened, and later closed. The first gives a token for the second.
 * Unless `may_begin`, a process that is not being followed already is left alone.
 */
uint64_t walk_open_dir(fuse_req_t req, struct sandbox *sandbox, bool may_begin);
void walk_close_dir(uint64_t token);

/* Answers with EPERM, and says why in `error`, if the deletion is part of such a walk. */
bool walk_refuse_deletion(fuse_req_t req, struct sandbox *sandbox, bool is_in_rootfs);
