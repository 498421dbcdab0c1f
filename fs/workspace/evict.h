/* The bound on memory, for all sandboxes together: what was used least recently goes first. */
#pragma once

#include "fs/workspace/inode.h"

/* The whole of a small file, or of an index of git's. */
struct content {
    struct inode *inode;
    struct buf bytes;
    struct content *prev, *next;
};

uint64_t cache_bytes(void);
/* Evicts later in this turn of the loop, if the cache is over its limit. */
void cache_grew(void);
void cache_stop(void);

/* Puts it last in the queue for eviction. */
void folder_used(struct cached_dir *folder);
void folder_unqueue(struct cached_dir *folder);

void content_set(struct inode *inode, struct span bytes);
/* Drops the content instead if the write leaves a hole, or the file is no longer small. */
void content_write(struct inode *inode, struct span bytes, uint64_t offset);
void content_used(struct content *content);
void content_drop(struct inode *inode);
