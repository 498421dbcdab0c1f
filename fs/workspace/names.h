/* Making, removing and moving names. */
#pragma once

#include "fs/workspace/inode.h"

void do_create(fuse_req_t req, struct inode *dir, const char *name, mode_t mode, int flags);
/* A directory, a symbolic link to `link`, or what mknod makes. */
void do_make(fuse_req_t req, struct inode *dir, const char *name, mode_t mode, const char *link);
void do_link(fuse_req_t req, struct inode *inode, struct inode *dir, const char *name);
void do_remove(fuse_req_t req, struct inode *dir, const char *name, bool is_folder);
void do_rename(fuse_req_t req, struct inode *dir, const char *name, struct inode *new_dir,
               const char *new_name, unsigned flags);
