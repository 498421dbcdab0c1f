/*
 * Buffers that are used again. A walk needs a few in each directory, and musl's allocator would map
 * and unmap their pages every time, which costs as much as the rest of the walk.
 */
#pragma once

#include "common/buf.h"

struct buf spare_take(void);
void spare_return(struct buf *buf);
#define cleanup_spare __attribute__((cleanup(spare_return)))
