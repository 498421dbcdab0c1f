/* The stretch of a stream that may have to be sent again. It is kept in blocks, and never moved. */
#pragma once

#include "common/buf.h"

struct backlog {
    uint64_t start; /* the offset in the stream of its first byte */
    struct block *blocks, *spare;
};

uint64_t backlog_end(const struct backlog *backlog);
/* A buffer to add up to `len` bytes to. Asking again for no more gives the same one. */
struct buf *backlog_tail(struct backlog *backlog, size_t len);
/* The bytes from `offset` to the end of their block. */
struct span backlog_from(const struct backlog *backlog, uint64_t offset);
void backlog_drop_to(struct backlog *backlog, uint64_t offset);
void backlog_trim(struct backlog *backlog);
void backlog_free(struct backlog *backlog);

static inline size_t backlog_size(const struct backlog *backlog)
{
    return backlog_end(backlog) - backlog->start;
}
