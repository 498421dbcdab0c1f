/* Making the kernel drop what it has cached. */
#pragma once

#include "fs/workspace/inode.h"

enum {
    KERNEL_TIMEOUT_S = 60 /* only a safety net, since the kernel is told of each change */
};

/* Each queues an invalidation, unless the kernel cannot be keeping the thing. */
void kernel_expire_attr(struct inode *inode);
void kernel_drop_pages(struct inode *inode);
void kernel_expire_entry(struct dentry *entry);
void kernel_drop_entry(struct dentry *entry); /* this one also makes it let go of the inode */
/* For a file that is being opened: an invalidation is not repeated while the file is open. */
void kernel_repeat_now(struct inode *inode);

/* Finishes `op` when the kernel has taken every invalidation so far. */
void kernel_wait(struct workspace *workspace, struct op *op);
/* No such wait ends between these two. */
void kernel_hold(struct workspace *workspace);
void kernel_release(struct workspace *workspace);

void notifier_stop(struct notifier *notifier);
/* Starts no more batches, and runs the loop until those under way have ended. */
void kernel_wind_down(void);
