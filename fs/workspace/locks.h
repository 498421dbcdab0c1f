/* flock and fcntl locks. */
#pragma once

#include "fs/workspace/open.h"

void do_test_lock(fuse_req_t req, struct file *file, uint64_t owner, const struct flock *lock);
void do_lock(fuse_req_t req, struct file *file, uint64_t owner, const struct flock *lock,
             bool waits);
void do_flock(fuse_req_t req, struct file *file, int operation);

/* Releases the owner's locks on the file's inode. Gives the call, or NULL if it has none. */
struct call *unlock_owner(struct file *file, uint64_t owner);
/* For locks that have ended in the guest, with their handle or their worker. */
void forget_locks(struct file *file);
/* After a file is released: if it was the last, lets the sandbox use its SQLite database again. */
void release_wal_lock(struct inode *inode);
/* Fails every request that is waiting for a lock. */
void stop_lock_waits(void);
