/* Requests to the guest's file worker, and the FUSE requests that wait for them. */
#pragma once

#include "fs/workspace/cache.h"

struct call;

struct call_kind {
    enum file_request type; /* 0 for one that only waits behind another */
    unsigned echoes;        /* the events that it causes; any at all make it a change */
    bool is_by_name;        /* its target is a path even if the file is open */
    /* Either may answer the request, by stealing it. If not, it gets 0 or the errno. */
    void (*done)(struct call *call, struct reader *result);
    void (*failed)(struct call *call, int code);
};

struct call {
    const struct call_kind *kind;
    struct workspace *workspace;
    fuse_req_t req; /* NULL if nobody waits */
    bool
        is_abandoned; /* the kernel was told EINTR, and must learn of the outcome as of any other */
    struct buf *args; /* until it is sent */

    /* Its kind's to use. What these point to is held, or owned, until the call ends. */
    struct inode *inode, *other, *child;
    struct file *file;
    char *name, *other_name;
    struct buf batch; /* of inodes that it fetches */
    uint64_t offset, size;
    uint32_t flags;
    unsigned foreign; /* those of its kind's echoes that this one does not cause */
    void *context;

    struct inode *listing; /* the directory that ANSWER_ENTRY is about */
    uint64_t listing_at, listing_cost;
    uint64_t listing_budget; /* of folders and entries that may still come */

    size_t mark;
    uint64_t position; /* of its first byte on the line */
    uint64_t began_at;
    struct call *followers, *prev, *next;
};

/* Add the rest of the arguments to call->args, then send or post it. No callback comes before. */
struct call *call_begin(const struct call_kind *kind, fuse_req_t req, struct inode *inode);
struct call *call_begin_on(const struct call_kind *kind, fuse_req_t req, struct file *file);
void call_add_target(struct call *call, const struct inode *inode);
void call_add_name(struct call *call, const char *name);
void call_send(struct call *call);
/* Like call_send, but it may wait a moment for company. `data` ends the arguments. */
void call_post(struct call *call, struct span data);
/* The last call, if more can still be added to its arguments and posted. */
struct call *call_unsent(struct workspace *workspace);
/* Gives what is posted another moment. */
void call_linger(struct workspace *workspace);
/* Done, with no result, right after `leader`, however that ends; fails only if the link does. */
struct call *call_follow(struct call *leader, const struct call_kind *kind, fuse_req_t req,
                         struct inode *inode);
/* NULL if none is unanswered. */
struct call *call_last(struct workspace *workspace);
void reply_stale(struct workspace *workspace, fuse_req_t req);
bool is_second_try(const struct workspace *workspace, fuse_req_t req);
void call_unwatch(struct workspace *workspace, uint32_t watch);
/* Ends the worker: fails every call, and doubts all that is cached. */
void line_close(struct workspace *workspace, const struct error *why);
void line_stop(struct line *line);

/* events.c: any answer but ANSWER_DONE. `call` is the one being served, or NULL. */
bool take_answer(struct workspace *workspace, struct call *call, struct message *answer);
/* Costly, so it is done once for a turn of the loop, though before any result. */
void take_overflow(struct workspace *workspace);
void end_listing(struct call *call);

/* barriers.c: the two hooks that keep runs and files in step. */
void workspace_flush(struct sandbox *sandbox, struct op *op);
void workspace_settle(struct sandbox *sandbox, uint64_t run_token, struct op *op);
void take_settled(struct workspace *workspace, struct call *served, struct reader *in);

/* lookup.c */
/* Asks about a name, and about its neighbours when that looks worth it. */
struct call *ask_name(const struct call_kind *kind, fuse_req_t req, struct inode *dir,
                      const char *name);
/* Takes a result's attr of the directory and of call->name. */
struct inode *take_name(struct call *call, struct reader *result);
void list_ahead(struct inode *dir);

/* prefetch.c */
void prefetch_folders(struct inode *dir, bool is_miss);
void prefetch_files(struct inode *inode, bool is_miss);
