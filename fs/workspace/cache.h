/*
 * What the daemon knows of a sandbox's files.
 *
 * An inode is trusted while the guest would report a change to it. What is known of a trusted inode
 * stays good, here and in the kernel, until such an event. What is known of any other is good for
 * a second at most, and the kernel may keep none of it.
 */
#pragma once

#include "common/files/protocol.h"
#include "common/git/guard.h"
#include "common/mux.h"
#include "fs/workspace/workspace.h"

#include <utlist.h>

/* The sandbox chooses the keys of these tables, and must not be able to make them collide. */
unsigned secret_hash(const void *key, size_t len);
#undef HASH_FUNCTION
#define HASH_FUNCTION(key, len, hash) ((hash) = secret_hash(key, len))

enum {
    KERNEL_TIMEOUT_S = 60 /* only a safety net: changes are pushed */
};

/* The channel to the guest's file worker. */
struct line {
    struct channel *channel;
    uint64_t generation; /* of the worker: handles and locks die with it */
    struct call *calls;  /* unanswered, in order */
    struct buf out;      /* requests that have not been sent */
    struct buf partial;
    uint64_t written; /* bytes of requests that have left `out` */
    uint64_t heard_at, answered_at, link_down_at;
    struct soon push, overflow;
    struct timer linger, patience;
};

/* Invalidations on their way to the kernel. */
struct notifier {
    struct buf queue, echoes, late_echoes;
    struct op *waiters; /* for the queue */
    struct batch *batch;
    bool is_held;
    struct op *held;
    struct soon start;
    struct timer retry, echo, late_echo;
};

/* A program that is reading its way through the tree. */
struct dir_fetch {
    uint64_t active_at;
    size_t window, fetched, used;
};

struct workspace {
    struct sandbox *sandbox;
    unsigned references;
    bool is_detached, needs_watches;
    struct tree *trees;
    struct inode *watched; /* by watch */
    struct file *files;    /* by node */
    struct file *deferred;
    struct timer deferral;
    struct error lost;                   /* a change that failed after its caller had gone on */
    const struct call *last_undelivered; /* these three are undelivered.c's */
    bool has_loss_mark, is_going_down;

    /* Stamps. What is not trusted is good only if it was learnt after these. */
    uint64_t doubted_at;
    uint64_t changed_at; /* through the workspace, which rootfs/ shows too */
    uint64_t stale_at;
    pid_t stale_pid; /* got ESTALE then: the kernel tries its call once more, and only once */

    uint64_t settled_runs[8]; /* tokens that came before their runs' ends, the latest first */

    struct line line;
    struct notifier notifier;
    struct dir_fetch folder_scan, file_scan;
    size_t unwritten, read_window;
    uint64_t fastest_read_ms;
    bool is_near; /* a round trip costs less than a large guess */

    struct change *changes; /* to be replayed */
    size_t change_count, changes_in_flight;
    bool is_replaying;
    struct timer replay;
    struct workspace *prev, *next;
};

/* One view. It lives as long as any of its inodes. */
struct tree {
    struct workspace *workspace;
    enum view view;
    char *checkpoint;
    uint64_t seed;      /* of its inode numbers */
    struct inode *root; /* NULL once it is dropped */
    struct inode *inodes, *by_id;
    struct statvfs space;
    uint64_t space_at, space_of;
    struct tree *next;
};

/*
 * It lives while it has a name, a lookup or a hold. A directory or a symbolic link has one name at
 * most, and one that moves inside the sandbox becomes another inode: so the kernel never has a link
 * at another depth than the one that its target was rewritten for.
 */
struct inode {
    struct node node;
    struct tree *tree;
    struct attr attr; /* its id is 0 until the guest has made the file */
    uint64_t number;  /* st_ino */
    uint64_t lookups;
    uint64_t known_at; /* a stamp; 0 if attr is stale */
    uint64_t told_at;  /* a stamp; 0 unless the kernel may be keeping attr */
    unsigned holds;
    unsigned changes; /* in attr already, and not confirmed yet */
    bool is_trusted, is_indexed, was_watched, is_refreshing;
    bool is_written;      /* by one of those changes */
    bool has_pages;       /* in the kernel */
    bool has_echoes;      /* of an invalidation, perhaps still to come */
    bool is_data_doubted; /* since attr was learnt, so any copy of it is newer than attr */
    bool is_number_seen;  /* so one that was made up before its birth must stay */
    bool lacks_xattrs;
    bool is_prefetched, leads_scan;

    enum git_role git_role;
    bool is_retired;    /* see inode_retire */
    int64_t added_size; /* by the rewriting for git, when it was last done */

    struct dentry *names; /* the last one to be confirmed comes first */
    struct cached_dir *folder;
    struct content *content;
    struct file *files;
    struct file *wal_lock; /* see locks.c */
    struct call *fetch;    /* of its listing or content */
    struct call *last_change;
    struct inode *prev, *next;
    UT_hash_handle by_id, by_watch;
};

struct dentry {
    struct inode *parent;
    struct inode *inode; /* NULL if there is no such name */
    struct dentry *next_name;
    struct call *move; /* a rename that is under way */
    uint64_t cookie;   /* its place in the listing */
    uint64_t known_at, told_at;
    uint64_t seen_at; /* as known_at, but no doubt clears it */
    bool is_as_told;  /* `inode` is the one that the kernel was last given for this name */
    UT_hash_handle hh;
    char name[];
};

struct cached_dir {
    struct inode *inode;
    struct dentry *entries; /* in the order of their cookies */
    struct dentry *cursor;  /* where readdir stopped */
    uint64_t last_cookie;
    uint64_t listed_at; /* a stamp; 0 unless every name is there */
    bool was_listed, is_evicted;
    unsigned readers, misses;
    struct change *changes;
    unsigned replays; /* of names that come or go */
    struct cached_dir *prev, *next;
};

/* The whole of a small file. */
struct content {
    struct inode *inode;
    struct buf bytes;
    struct content *prev, *next;
};

/* An open file. */
struct file {
    struct inode *inode;
    unsigned references;
    uint32_t how; /* file_open */
    uint64_t handle;
    uint64_t generation; /* of the worker that has the handle; 0 for none */
    bool is_deferred, is_released, is_dirty, is_direct, has_flock;
    pid_t writer;
    struct holder *holders; /* of fcntl locks */
    struct error *failure;  /* a write or a lock was lost, and the file is of no more use */
    bool is_reported, has_lost_change;
    fuse_ino_t node;
    UT_hash_handle hh;

    struct git_copy *git_copy;
    struct chunk *chunks; /* read ahead */
    uint64_t read_from, read_to;

    struct file *prev_of_inode, *next_of_inode, *prev_deferred, *next_deferred;
};

extern struct cache_stats {
    uint64_t hits, misses, inodes, prefetched, invalidations, replayed;
    uint64_t node_bytes, content_bytes, chunk_bytes;
} cache_stats;

static inline struct workspace *workspace_of(const struct inode *inode)
{
    return inode->tree->workspace;
}

static inline struct inode *inode_of(fuse_ino_t id)
{
    return container_of(node_of(id), struct inode, node);
}

static inline bool is_root(const struct inode *inode)
{
    return inode == inode->tree->root;
}

/* workspace.c */
struct workspace *workspace_for(struct sandbox *sandbox); /* made at first need */
struct workspace *workspace_ref(struct workspace *workspace);
void workspace_unref(struct workspace *workspace);
void tree_free(struct tree *tree);
/* The top of `workspace/`, whether or not anyone has looked at it. */
struct inode *workspace_top(struct workspace *workspace);
void restore_watches(struct workspace *workspace);

/* inode.c */
/* Nanoseconds, and greater each time. */
uint64_t stamp(void);
bool is_recent(uint64_t then, uint64_t ms);
/* The caller gives it a name or a hold. */
struct inode *inode_new(struct tree *tree, const struct attr *attr);
struct inode *inode_hold(struct inode *inode); /* these two take NULL */
void inode_release(struct inode *inode);
void inode_forget(struct inode *inode, uint64_t lookups);
struct inode *inode_by_id(struct tree *tree, uint64_t id);
void inode_identify(struct inode *inode, const struct attr *attr);
struct inode *inode_by_watch(struct workspace *workspace, uint32_t watch);
void inode_set_watch(struct inode *inode, uint32_t watch);
/* Adds its path below its view, as it will be once the renames that are under way are done. */
bool inode_path(const struct inode *inode, struct buf *out);
/* Whether it is `dir`, or lies below it. */
bool lies_within(const struct inode *inode, const struct inode *dir);
/* Nothing is learnt below such a directory, since freeing a tree recurses as deep as it is. */
bool is_too_deep(const struct inode *dir);
struct dentry *entry_find(const struct inode *dir, const char *name);
struct inode *inode_named(const struct inode *dir, const char *name);
struct dentry *entry_get(struct inode *dir, const char *name);
void entry_bind(struct dentry *entry, struct inode *inode);
/* Gives `to` the inode of `from`, with all that is below it, and `from` that of `to`. */
void entry_swap(struct dentry *from, struct dentry *to);
void entry_remove(struct dentry *entry);
void folder_clear(struct cached_dir *folder);

/* facts.c */
bool attr_is_fresh(const struct inode *inode);
bool entry_is_fresh(const struct dentry *entry);
bool listing_is_fresh(const struct inode *dir);
/* `is_own`: the kernel knows of the change, since it asked for it. */
void learn_attr(struct inode *inode, const struct attr *attr, bool is_own);
/* The same from a result, which is bad unless it fits the inode. */
void take_attr(struct inode *inode, struct reader *result, bool is_own);
struct inode *learn_name(struct inode *dir, const char *name, const struct attr *attr);
/* Removes the names that have not been confirmed since `began_at`. */
void learn_listing(struct inode *dir, uint64_t began_at);
/* These make the daemon and the kernel ask again. */
void doubt_attr(struct inode *inode);
void doubt_data(struct inode *inode);
void doubt_name(struct inode *dir, const char *name);
void doubt_inode(struct inode *inode); /* all of it, and all that its watch covers */
void doubt_tree(struct tree *tree);

/* open.c. The node may be one that is no more. */
bool is_open(const struct workspace *workspace, fuse_ino_t node);

/* evict.c */
uint64_t cache_bytes(void);
void cache_grew(void);
void folder_used(struct cached_dir *folder);
void folder_unqueue(struct cached_dir *folder);
void content_set(struct inode *inode, struct span bytes);
void content_write(struct inode *inode, struct span bytes, uint64_t offset);
void content_used(struct content *content);
void content_drop(struct inode *inode);
void cache_stop(void);

/* kernel.c. Each does nothing unless the kernel may be keeping the thing. */
void kernel_expire_attr(struct inode *inode);
/* For a file that is being opened. */
void kernel_hasten_echoes(struct inode *inode);
void kernel_drop_pages(struct inode *inode);
void kernel_expire_entry(struct dentry *entry);
/* Also makes the kernel let go of the inode. */
void kernel_drop_entry(struct dentry *entry);
/* Until the kernel has taken every invalidation so far. */
void kernel_wait(struct workspace *workspace, struct op *op);
/* No such wait ends between these two. */
void kernel_hold(struct workspace *workspace);
void kernel_release(struct workspace *workspace);
void notifier_stop(struct notifier *notifier);
/* Starts no more batches, and runs the loop until those under way have ended. */
void kernel_wind_down(void);
