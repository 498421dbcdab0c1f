/* Requests to the guest's file worker, and the FUSE requests that wait for them. */
#pragma once

#include "fs/workspace/open.h"

struct call_kind {
    enum file_request type; /* 0 for a call that sends nothing, and only waits behind another */
    unsigned own_events;    /* the file_events that it causes; with any, it counts as a change */
    bool is_by_name;        /* its target is given as a path even if the file is open */
    /* Either may steal call->req and answer it. If it does not, the answer is 0 or the errno. */
    void (*done)(struct call *call, struct reader *result);
    void (*failed)(struct call *call, int code);
};

struct call {
    const struct call_kind *kind;
    struct workspace *workspace;
    fuse_req_t req; /* NULL if nobody waits */
    /* The kernel was told EINTR, so it must hear of the outcome as of a change by the sandbox. */
    bool is_abandoned;
    struct buf *args; /* NULL once it is sent */

    /* For its kind to use. What these point to is held, or owned, until the call ends. */
    struct inode *inode, *other, *child;
    struct file *file;
    char *name, *other_name;
    struct buf batch; /* pointers to the inodes that it fetches */
    uint64_t offset, size;
    uint32_t flags;
    unsigned events_not_caused; /* exceptions to its kind's own_events */
    void *context;              /* this one is not owned */

    struct inode *listing; /* the directory that ANSWER_ENTRY is about */
    uint64_t listing_at, listing_cost;
    uint64_t listing_budget; /* how many more folders and entries may come */

    size_t mark;       /* where its message starts in `args` */
    uint64_t position; /* and where in the channel's stream */
    uint64_t began_at;
    struct call *followers, *prev, *next;
};

/* Add the rest of the arguments to call->args, and then send it. No callback comes before that. */
struct call *call_begin(const struct call_kind *kind, fuse_req_t req, struct inode *inode);
struct call *call_begin_on(const struct call_kind *kind, fuse_req_t req, struct file *file);
void call_add_target(struct call *call, const struct inode *inode);
void call_add_name(struct call *call, const char *name);
void call_send(struct call *call);
/* The same, but it may wait a moment to go with later calls. `data` ends the arguments. */
void call_send_later(struct call *call, struct span data);
/* Makes such calls wait a little longer. */
void call_delay_sending(struct workspace *workspace);
/* The last call, if it has not left yet, so that more can be added to its arguments. */
struct call *call_unsent(struct workspace *workspace);
/* The last call, or NULL if all have been answered. */
struct call *call_last(struct workspace *workspace);
/* A call that is done right after `leader`, however that ends. It fails only if the link does. */
struct call *call_follow(struct call *leader, const struct call_kind *kind, fuse_req_t req,
                         struct inode *inode);
void call_unwatch(struct workspace *workspace, uint32_t watch);

/* Answers with ESTALE, on which the kernel looks the path up afresh and makes its second try. */
void reply_stale(struct workspace *workspace, fuse_req_t req);
bool is_second_try(const struct workspace *workspace, fuse_req_t req);

/* Ends the worker: fails every call, and invalidates all that is cached. */
void worker_close(struct workspace *workspace, const struct error *why);
void worker_stop(struct worker_channel *worker);
