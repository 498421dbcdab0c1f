/* Inodes and their names: what keeps each alive, and how each is found. */
#pragma once

#include "common/git/guard.h"
#include "fs/workspace/cache.h"

/*
 * An inode lives while it has a name, a lookup or a hold. A directory or a symbolic link has one
 * name at most, and becomes another inode if the sandbox moves it. So the kernel never has a link
 * at another depth than the one that its target was rewritten for.
 */
struct inode {
    struct node node;
    struct tree *tree;
    struct attr attr;  /* its id is 0 until the guest has made the file */
    uint64_t number;   /* st_ino */
    uint64_t lookups;  /* the kernel's references */
    unsigned holds;    /* the daemon's references */
    uint64_t known_at; /* the stamp of attr; 0 if that is out of date */
    uint64_t told_at;  /* when the kernel was given attr; 0 if it cannot be keeping it */
    unsigned changes;  /* how many attr shows already that the guest has not confirmed */
    bool is_written;   /* one of those changes is a write, so the times in attr are guesses */
    bool is_tracked;
    bool is_indexed;    /* in tree->by_id */
    bool was_watched;   /* by a worker that has ended */
    bool is_refreshing; /* refresh_attr has asked, and has no answer yet */
    bool has_pages;     /* the kernel may be keeping its data */
    bool has_repeats;   /* an invalidation of it is still to be sent again */
    /* Its data was invalidated after attr was learnt, so any copy of the data is newer than attr.
     */
    bool is_data_invalidated;
    /* A program has seen `number`, so one that was made up before the file existed must stay. */
    bool is_number_seen;
    bool lacks_xattrs;
    bool is_prefetched;
    bool starts_window; /* using it has the next window prefetched */

    enum git_role git_role;
    bool is_retired;    /* see inode_retire */
    int64_t added_size; /* by the rewriting for git, when that was last done */

    struct dentry *names;      /* the last one to be confirmed comes first */
    struct cached_dir *folder; /* NULL unless it is a directory */
    struct content *content;
    struct file *files;       /* each open of it */
    struct file *wal_lock;    /* see locks.c */
    struct call *fetch;       /* the call that is fetching its listing or content */
    struct call *last_change; /* the latest of the unconfirmed changes */
    struct inode *prev, *next;
    UT_hash_handle by_id, by_watch;
};

/* A name in a directory. */
struct dentry {
    struct inode *parent;
    struct inode *inode; /* NULL if the name is known not to exist */
    struct dentry *next_name;
    struct call *move;          /* a rename of it that is under way */
    uint64_t cookie;            /* its place in the listing */
    uint64_t known_at, told_at; /* as in struct inode */
    uint64_t seen_at;           /* as known_at, but an invalidation leaves it alone */
    bool is_as_told; /* `inode` is the one that the kernel was last given for this name */
    UT_hash_handle hh;
    char name[];
};

struct cached_dir {
    struct inode *inode;
    struct dentry *entries; /* a table, in the order of their cookies */
    struct dentry *cursor;  /* where readdir stopped */
    uint64_t last_cookie;
    uint64_t listed_at; /* a stamp; 0 unless every name is there */
    bool was_listed, is_evicted;
    unsigned readers;       /* open descriptors, and listings that are arriving */
    unsigned misses;        /* lookups that went to the guest since it was last listed */
    struct change *changes; /* a table of those that wait to be replayed in it */
    unsigned replays;       /* how many of those make or remove a name */
    struct cached_dir *prev, *next;
};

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

/* The caller must give it a name or a hold. */
struct inode *inode_new(struct tree *tree, const struct attr *attr);
/* These two do nothing to NULL. */
struct inode *inode_hold(struct inode *inode);
void inode_release(struct inode *inode);
void inode_forget(struct inode *inode, uint64_t lookups);
struct inode *inode_by_id(struct tree *tree, uint64_t id);
/* Records which of the guest's files it is. */
void inode_identify(struct inode *inode, const struct attr *attr);
struct inode *inode_by_watch(struct workspace *workspace, uint32_t watch);
void inode_set_watch(struct inode *inode, uint32_t watch);
/* Adds its path below its view, as it will be once the renames that are under way are done. */
bool inode_path(const struct inode *inode, struct buf *out);
bool is_at_or_below(const struct inode *inode, const struct inode *dir);
/* Nothing is cached below such a directory, since freeing a tree recurses as deep as the tree is.
 */
bool is_too_deep(const struct inode *dir);

struct dentry *entry_find(const struct inode *dir, const char *name);
struct inode *inode_named(const struct inode *dir, const char *name);
/* Adds the entry, with no inode, if it is missing. */
struct dentry *entry_get(struct inode *dir, const char *name);
/* If it had another directory, all that was cached below that one is dropped. */
void entry_bind(struct dentry *entry, struct inode *inode);
/* Exchanges their inodes, each with all that is below it. */
void entry_swap(struct dentry *from, struct dentry *to);
void entry_remove(struct dentry *entry);
void folder_clear(struct cached_dir *folder);
