/*
 * A FUSE node id is the address of a node, and each request goes to that node's own operations.
 * One that it lacks gets a fitting errno, never ENOSYS, which would switch it off for the whole
 * mount. A rename or link between nodes with different operations gets EXDEV.
 */
#pragma once

#include "common/error.h"

#include <fuse_lowlevel.h>

struct node {
    const struct fuse_lowlevel_ops *ops; /* forget_multi arrives as single forgets */
};

struct node *node_of(fuse_ino_t id);
fuse_ino_t node_id(const struct node *node);

struct mount_options {
    uint64_t cache_bytes;   /* cache=SIZE */
    uint64_t retention_ms;  /* retention=TIME; 0 keeps everything */
    bool is_sync_lazy;      /* sync=lazy */
    bool has_raw_symlinks;  /* symlinks=raw */
    bool is_journal_inline; /* journal=inline */
    bool allows_others;     /* allow_other */
};

extern struct mount {
    struct fuse_session *session;
    const char *path; /* absolute */
    uid_t uid;
    gid_t gid;
    struct mount_options options;
    uint64_t requests;
} the_mount;

/* Whether an interrupted caller's pending signals are all of a kind that only informs, such as
 * SIGCHLD. A shell does not retry a write that gets EINTR, so a short wait should go on despite
 * those. The kernel interrupts a request only once, so ask again from time to time. */
bool has_only_news_pending(fuse_req_t req);
