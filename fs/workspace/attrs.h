/* Attributes: what the kernel is told of them, and changes to them. */
#pragma once

#include "fs/workspace/inode.h"

struct timespec time_now(void);
void fill_stat(const struct inode *inode, struct stat *st);

/* These record that the kernel has been told. The caller counts the lookup, once it is delivered.
 */
void fill_entry(struct inode *inode, struct fuse_entry_param *out);
void fill_named_entry(struct dentry *entry, struct fuse_entry_param *out);
void reply_entry(fuse_req_t req, struct dentry *entry);
void reply_attr(fuse_req_t req, struct inode *inode);
/*
 * The same for answers to CREATE, LINK and SETATTR. The kernel believes those even when an
 * invalidation has overtaken them, so it may not keep a regular file's attributes from them.
 */
void fill_made_entry(struct dentry *entry, struct fuse_entry_param *out);
void reply_set(fuse_req_t req, struct inode *inode);

/* Asks the guest, with nobody waiting. */
void refresh_attr(struct inode *inode);

/* A change that is acknowledged before the guest has made it begins, and is confirmed or lost. */
void change_begin(struct call *call, struct inode *inode);
void change_confirm(struct inode *inode, struct reader *result);
void change_lose(struct inode *inode, int code);

void do_getattr(fuse_req_t req, struct inode *inode);
void do_setattr(fuse_req_t req, struct inode *inode, const struct stat *st, int to_set,
                struct file *file);
void do_access(fuse_req_t req, struct inode *inode, int mask);
void do_statfs(fuse_req_t req, struct inode *inode);
