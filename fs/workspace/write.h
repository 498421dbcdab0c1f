/* Writing files, and waiting until what was written is in the sandbox. */
#pragma once

#include "fs/workspace/open.h"

void do_write(fuse_req_t req, struct file *file, struct span data, uint64_t offset, bool appends);
void do_flush(fuse_req_t req, struct file *file, uint64_t owner);
/* `file` is NULL for a directory. */
void do_sync(fuse_req_t req, struct inode *inode, struct file *file, bool is_data_only);
void do_allocate(fuse_req_t req, struct file *file, int mode, off_t offset, off_t len);
void do_copy(fuse_req_t req, struct file *from, off_t from_offset, struct file *to, off_t offset,
             size_t len);
