/*
 * The cache of one sandbox's files, and its views: the workspace, rootfs/ and each checkpoint.
 *
 * An inode is "tracked" while the guest would report a change to it. What is known of a tracked
 * inode stays valid, here and in the kernel, until such a report. What is known of any other inode
 * is valid for a second at most, and the kernel is not allowed to keep it.
 *
 * A "stamp" is a moment, as given by stamp(). Comparing two says which fact is the newer.
 */
#pragma once

#include "common/files/protocol.h"
#include "fs/workspace/workspace.h"
#include "providers/link/bypass.h"

#include <utlist.h>

/* The sandbox chooses the keys of our hash tables, and must not be able to make them collide. */
unsigned seeded_hash(const void *key, size_t len);
#undef HASH_FUNCTION
#define HASH_FUNCTION(key, len, hash) ((hash) = seeded_hash(key, len))

/* The channel to the guest's file worker. It is calls.c's. */
struct worker_channel {
    struct bypass *channel;
    uint64_t generation; /* counts workers; a handle or a lock ends with the worker that has it */
    struct call *calls;  /* those that are unanswered, in order */
    struct buf out;      /* requests that have not been sent */
    struct buf partial;  /* the start of an answer */
    uint64_t written;    /* bytes of requests that have left `out` */
    uint64_t heard_at, answered_at, link_down_at;
    struct soon push, overflow;
    struct timer send_delay, progress_check;
};

/* Invalidations on their way to the kernel. It is kernel.c's. */
struct notifier {
    struct buf queue, repeats, late_repeats;
    struct op *waiters; /* until the kernel has taken `queue` */
    struct batch *batch;
    bool is_held;
    struct op *held; /* waiters whose wait ends at kernel_release */
    struct soon start;
    struct timer retry, repeat, late_repeat;
};

/* How far ahead to fetch for a program that is reading its way through the tree. */
struct tree_fetch {
    uint64_t active_at;
    size_t window, fetched, used;
};

struct workspace {
    struct sandbox *sandbox;
    unsigned references;
    bool is_detached;   /* the sandbox is gone, or the mount is ending */
    bool needs_watches; /* a new worker has none yet */
    struct tree *trees;
    struct inode *watched; /* a table, by the number of the guest's watch */
    struct file *files;    /* a table of open files, by FUSE node id */
    struct file *deferred; /* opened from the cache, and not yet in the guest */
    struct timer deferral;
    struct error lost; /* a change that failed after its caller had been told that it succeeded */

    struct words chosen_remotes; /* git_remotes.c's */

    /* These are undelivered.c's. */
    const struct call *last_undelivered;
    bool has_loss_mark, is_going_down;

    /* What is known of an untracked inode is valid only if it was learnt after these stamps. */
    uint64_t invalidated_at;
    uint64_t changed_at; /* the workspace's last change, which counts for rootfs/ */

    /* The last ESTALE. The kernel answers one by trying the system call again, but only once. */
    uint64_t stale_at;
    pid_t stale_pid;

    /* Runs whose changes were all reported before their ends arrived, the latest first. */
    uint64_t settled_runs[8];

    struct worker_channel worker;
    struct notifier notifier;
    struct tree_fetch folder_scan, file_scan;
    size_t unwritten;   /* bytes that were acknowledged and have not reached the sandbox */
    size_t read_window; /* bytes to fetch ahead of a reader */
    uint64_t fastest_read_ms;
    bool is_near; /* round trips are so short that fetching much on a guess does not pay */

    struct change *changes; /* the sandbox's, waiting to be replayed for inotify */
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
    uint64_t seed;        /* for its inode numbers */
    struct inode *root;   /* NULL once the view is dropped */
    struct inode *inodes; /* a list of all of them */
    struct inode *by_id;  /* a table of those that may be shared by hard links */
    struct statvfs space; /* the last answer to statfs, its stamp, and the inode that was asked */
    uint64_t space_at, space_of;
    struct tree *next;
};

extern struct cache_stats {
    uint64_t hits, misses, inodes, prefetched, invalidations, replayed;
    uint64_t node_bytes, content_bytes, chunk_bytes;
} cache_stats;

/* The time in nanoseconds, made greater at each call. */
uint64_t stamp(void);
bool is_recent(uint64_t then, uint64_t ms);

/* Makes the sandbox's cache if it has none yet. */
struct workspace *workspace_for(struct sandbox *sandbox);
struct workspace *workspace_ref(struct workspace *workspace);
void workspace_unref(struct workspace *workspace);
void tree_free(struct tree *tree);
/* The top of `workspace/`, whether or not anyone has looked at it. */
struct inode *workspace_top(struct workspace *workspace);
/* Has a new worker watch the directories that the last one did. */
void restore_watches(struct workspace *workspace);
