#include "common/mux/backlog.h"

#include <utlist.h>

#define BLOCK_MIN (128 * KIB) /* a smaller one grows */
#define SLACK KIB             /* lets small frames go in one write with a large one */

struct block {
    uint64_t offset;
    struct buf bytes;
    struct block *prev, *next;
};

static uint64_t block_end(const struct block *block)
{
    return block->offset + block->bytes.len;
}

uint64_t backlog_end(const struct backlog *backlog)
{
    return backlog->blocks ? block_end(backlog->blocks->prev) : backlog->start;
}

static bool has_room(const struct buf *bytes, size_t len)
{
    return bytes->memory &&
           (size_t)(bytes->data - bytes->memory) + bytes->len + len <= bytes->capacity;
}

static struct block *add_block(struct backlog *backlog)
{
    uint64_t end = backlog_end(backlog);
    struct block *block = backlog->spare ?: NEW(struct block);
    backlog->spare = block->next;
    block->offset = end;
    DL_APPEND(backlog->blocks, block);
    return block;
}

struct buf *backlog_tail(struct backlog *backlog, size_t len)
{
    struct block *last = backlog->blocks ? backlog->blocks->prev : NULL;
    if (!backlog->blocks || (last->bytes.len >= BLOCK_MIN && !has_room(&last->bytes, len)))
        last = add_block(backlog);
    if (!has_room(&last->bytes, len))
        buf_room(&last->bytes, len + SLACK);
    return &last->bytes;
}

struct span backlog_from(const struct backlog *backlog, uint64_t offset)
{
    if (!backlog->blocks)
        return NO_BYTES;
    const struct block *block = backlog->blocks->prev;
    while (block->offset > offset)
        block = block->prev;
    return span_after(buf_span(&block->bytes), offset - block->offset);
}

void backlog_drop_to(struct backlog *backlog, uint64_t offset)
{
    while (backlog->blocks && backlog->start < offset) {
        struct block *first = backlog->blocks;
        size_t len = MIN(offset - first->offset, first->bytes.len);
        buf_drop(&first->bytes, len);
        backlog->start = first->offset += len;
        if (!first->bytes.len) {
            DL_DELETE(backlog->blocks, first);
            LL_PREPEND(backlog->spare, first);
        }
    }
}

static void free_blocks(struct block *blocks)
{
    struct block *block, *next;
    LL_FOREACH_SAFE (blocks, block, next) {
        buf_free(&block->bytes);
        free(block);
    }
}

void backlog_trim(struct backlog *backlog)
{
    struct block *block;
    free_blocks(steal(&backlog->spare));
    DL_FOREACH (backlog->blocks, block)
        buf_trim(&block->bytes);
}

void backlog_free(struct backlog *backlog)
{
    free_blocks(steal(&backlog->spare));
    free_blocks(steal(&backlog->blocks));
}
