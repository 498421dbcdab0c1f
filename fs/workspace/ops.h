/* The FUSE operations on a sandbox's files. ops.c has checked and unpacked their arguments. */
#pragma once

#include "fs/workspace/calls.h"

extern const struct fuse_lowlevel_ops inode_ops;

/* attrs.c */
void fill_stat(const struct inode *inode, struct stat *st);
/* These note what the kernel is told. The caller counts the lookup, once it is delivered. */
void fill_entry(struct inode *inode, struct fuse_entry_param *out);
void fill_named_entry(struct dentry *entry, struct fuse_entry_param *out);
void reply_entry(fuse_req_t req, struct dentry *entry);
void reply_attr(fuse_req_t req, struct inode *inode);
/* For the answers that the kernel takes however late: it must keep none of a regular file. */
void fill_made_entry(struct dentry *entry, struct fuse_entry_param *out);
void reply_set(fuse_req_t req, struct inode *inode);
void refresh_attr(struct inode *inode);
/* For a change that is answered before the guest has made it: begin, then confirm or lose. */
void change_begin(struct call *call, struct inode *inode);
void change_confirm(struct inode *inode, struct reader *result);
void change_lose(struct inode *inode, int code);
struct timespec time_now(void);
void do_getattr(fuse_req_t req, struct inode *inode);
void do_setattr(fuse_req_t req, struct inode *inode, const struct stat *st, int to_set,
                struct file *file);
void do_access(fuse_req_t req, struct inode *inode, int mask);
void do_statfs(fuse_req_t req, struct inode *inode);

/* xattrs.c */
void do_getxattr(fuse_req_t req, struct inode *inode, const char *name, size_t size);
void do_listxattr(fuse_req_t req, struct inode *inode, size_t size);
void do_setxattr(fuse_req_t req, struct inode *inode, const char *name, struct span value,
                 int flags);
void do_removexattr(fuse_req_t req, struct inode *inode, const char *name);

/* lookup.c */
void do_lookup(fuse_req_t req, struct inode *dir, const char *name);
void do_opendir(fuse_req_t req, struct inode *dir, struct fuse_file_info *info);
void do_readdir(fuse_req_t req, struct inode *dir, size_t size, uint64_t offset, bool is_plus);
void do_releasedir(struct inode *dir);

/* names.c */
void do_create(fuse_req_t req, struct inode *dir, const char *name, mode_t mode, int flags);
void do_make(fuse_req_t req, struct inode *dir, const char *name, mode_t mode, const char *link);
void do_link(fuse_req_t req, struct inode *inode, struct inode *dir, const char *name);
void do_remove(fuse_req_t req, struct inode *dir, const char *name, bool is_folder);
void do_rename(fuse_req_t req, struct inode *dir, const char *name, struct inode *new_dir,
               const char *new_name, unsigned flags);

/* open.c */
uint32_t open_mode(int flags);
uint64_t new_handle(void);
/* `handle` is one that the worker has been asked to open, or 0. */
struct file *file_new(struct inode *inode, uint32_t how, uint64_t handle);
struct file *file_ref(struct file *file);
void file_unref(struct file *file);
bool file_has_handle(const struct file *file);
/* Has the worker open it, unless it has already. */
void file_reach(struct file *file);
void reach_deferred(struct workspace *workspace);
void file_fail(struct file *file, const struct error *why);
/* Answers with the file's failure, if it has one. */
bool refuse_failed(fuse_req_t req, struct file *file);
/* Gives the file to the kernel, or releases it. With an entry, it answers a CREATE. */
void reply_open(fuse_req_t req, struct file *file, struct dentry *created);
void do_open(fuse_req_t req, struct inode *inode, int flags);
void do_release(struct file *file);

/* read.c */
void drop_chunks(struct file *file);
/* Drops the daemon's copies of its data. */
void drop_data(struct inode *inode);
void do_read(fuse_req_t req, struct file *file, size_t size, uint64_t offset);
void do_seek(fuse_req_t req, struct file *file, off_t offset, int whence);

/* write.c */
void do_write(fuse_req_t req, struct file *file, struct span data, uint64_t offset, bool appends);
void do_flush(fuse_req_t req, struct file *file, uint64_t owner);
/* `file` is NULL for a directory. */
void do_sync(fuse_req_t req, struct inode *inode, struct file *file, bool is_data_only);
void do_allocate(fuse_req_t req, struct file *file, int mode, off_t offset, off_t len);
void do_copy(fuse_req_t req, struct file *from, off_t from_offset, struct file *to, off_t offset,
             size_t len);

/* locks.c */
void do_test_lock(fuse_req_t req, struct file *file, uint64_t owner, const struct flock *lock);
void do_lock(fuse_req_t req, struct file *file, uint64_t owner, const struct flock *lock,
             bool waits);
void do_flock(fuse_req_t req, struct file *file, int operation);
/* Gives the call that releases the owner's locks on the file's inode, if it has any. */
struct call *unlock_owner(struct file *file, uint64_t owner);
void forget_locks(struct file *file);
/* After a file is released: if it was the last, lets the sandbox use its SQLite database again. */
void release_wal_lock(struct inode *inode);
void stop_lock_waits(void);
