/* Extended attributes. */
#pragma once

#include "fs/workspace/inode.h"

void do_getxattr(fuse_req_t req, struct inode *inode, const char *name, size_t size);
void do_listxattr(fuse_req_t req, struct inode *inode, size_t size);
void do_setxattr(fuse_req_t req, struct inode *inode, const char *name, struct span value,
                 int flags);
void do_removexattr(fuse_req_t req, struct inode *inode, const char *name);
