/* Reading files. */
#pragma once

#include "fs/workspace/open.h"

/* Drops what was read ahead. */
void drop_chunks(struct file *file);
/* Drops all of the daemon's copies of its data. */
void drop_data(struct inode *inode);

void do_read(fuse_req_t req, struct file *file, size_t size, uint64_t offset);
void do_seek(fuse_req_t req, struct file *file, off_t offset, int whence);
