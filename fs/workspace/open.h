/* Open files. */
#pragma once

#include "fs/workspace/inode.h"

/* One open through the mount. */
struct file {
    struct inode *inode;
    unsigned references;
    uint32_t how;        /* OPEN_READ and OPEN_WRITE */
    uint64_t handle;     /* its number in requests to the worker */
    uint64_t generation; /* of the worker that has it open; 0 for none */
    bool is_deferred;    /* it was opened from the cache, and the worker is to open it shortly */
    bool is_released;    /* the kernel has closed it, and only calls keep it alive */
    bool is_direct;      /* it bypasses the kernel's page cache */
    bool is_dirty;       /* it has been written to */
    pid_t writer;        /* by this thread, last */

    bool has_flock;
    struct holder *holders; /* the owners of fcntl locks that were taken through it */

    struct error *failure; /* a write or a lock was lost, so every later use fails */
    bool is_reported;      /* a close or an fsync has told the writer of that */
    bool has_lost_change;

    struct git_copy *git_copy;
    struct chunk *chunks;        /* data that is read ahead */
    uint64_t read_from, read_to; /* the range that has been read in sequence */

    fuse_ino_t node;
    UT_hash_handle hh;
    struct file *prev_of_inode, *next_of_inode, *prev_deferred, *next_deferred;
};

/* From open's flags to enum file_open. */
uint32_t open_mode(int flags);
uint64_t new_handle(void);
/* `handle` is one that the worker has been asked to open, or 0. */
struct file *file_new(struct inode *inode, uint32_t how, uint64_t handle);
struct file *file_ref(struct file *file);
void file_unref(struct file *file);
/* It is safe to ask this about a node that has been freed. */
bool is_open(const struct workspace *workspace, fuse_ino_t node);

/* Whether the present worker has it open, or has been asked to open it. */
bool file_has_handle(const struct file *file);
void file_open_in_guest(struct file *file);
void open_deferred_files(struct workspace *workspace);

void file_fail(struct file *file, const struct error *why);
/* Answers with the file's failure, if it has one. */
bool refuse_failed(fuse_req_t req, struct file *file);
/* Gives the file to the kernel, or else releases it. With an entry, it answers a CREATE. */
void reply_open(fuse_req_t req, struct file *file, struct dentry *created);

void do_open(fuse_req_t req, struct inode *inode, int flags);
void do_release(struct file *file);
