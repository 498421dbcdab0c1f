/* Reading. Ahead of a sequential reader, chunks are fetched in a window that is sized to the link.
 */
#include "fs/workspace/read.h"

#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/git.h"
#include "fs/workspace/open.h"

#include <sys/uio.h>

#define CHUNK (256 * KIB)
#define STREAM_AFTER (64 * KIB)
#define WINDOW_MAX (16 * MIB)

enum {
    AHEAD_PER_BYTE_READ = 8,
    /* The window shrinks if reads queue for longer than this, since every other call to the sandbox
     * waits behind them. */
    QUEUE_LONG_MS = 200,
};

struct chunk {
    uint64_t offset;
    struct call *call; /* NULL once it has come */
    struct buf bytes;
    struct chunk *prev, *next;
};

static void drop_chunk(struct file *file, struct chunk *chunk)
{
    if (chunk->call)
        chunk->call->context = NULL;
    DL_DELETE(file->chunks, chunk);
    cache_stats.chunk_bytes -= CHUNK;
    buf_free(&chunk->bytes);
    free(chunk);
}

void drop_chunks(struct file *file)
{
    while (file->chunks)
        drop_chunk(file, file->chunks);
    file->read_from = file->read_to;
}

void drop_data(struct inode *inode)
{
    struct file *file;
    content_drop(inode);
    DL_FOREACH2 (inode->files, file, next_of_inode)
        drop_chunks(file);
}

static void size_window(struct workspace *workspace, const struct call *call)
{
    uint64_t took = monotonic_ms() - call->began_at;
    uint64_t fastest = workspace->fastest_read_ms = MIN(workspace->fastest_read_ms, took);
    if (took - fastest > QUEUE_LONG_MS)
        workspace->read_window = MAX(workspace->read_window - CHUNK, CHUNK);
    else if (took - fastest < fastest)
        workspace->read_window = MIN(workspace->read_window + CHUNK, WINDOW_MAX);
}

static void on_chunk(struct call *call, struct reader *result)
{
    struct chunk *chunk = call->context;
    result->bad |= result->rest.len > CHUNK;
    size_window(call->workspace, call);
    if (!chunk)
        return;
    chunk->call = NULL;
    if (!result->bad)
        buf_add_span(&chunk->bytes, result->rest);
}

static void on_no_chunk(struct call *call, int code)
{
    if (call->context)
        drop_chunks(call->file);
}

static struct call *ask_range(const struct call_kind *kind, fuse_req_t req, struct file *file,
                              uint64_t offset, size_t size)
{
    struct call *call = call_begin_on(kind, req, file);
    call->size = size;
    call->offset = offset;
    put_u64(call->args, offset);
    put_u32(call->args, (uint32_t)size);
    call_send(call);
    return call;
}

static void fill_window(struct file *file, uint64_t offset)
{
    static const struct call_kind chunk_call = { FILE_READ, .done = on_chunk,
                                                 .failed = on_no_chunk };
    uint64_t streak = file->read_to - file->read_from;
    if (streak < STREAM_AFTER)
        return;
    uint64_t window = MIN(AHEAD_PER_BYTE_READ * streak, workspace_of(file->inode)->read_window);
    uint64_t end = MIN(file->read_to + window, file->inode->attr.size);
    uint64_t next = file->chunks ? file->chunks->prev->offset + CHUNK : offset;
    for (; next < end && cache_stats.chunk_bytes < the_mount.options.cache_bytes / 2;
         next += CHUNK) {
        struct chunk *chunk = NEW(struct chunk);
        chunk->offset = next;
        chunk->call = ask_range(&chunk_call, NULL, file, next, CHUNK);
        chunk->call->context = chunk;
        DL_APPEND(file->chunks, chunk);
        cache_stats.chunk_bytes += CHUNK;
    }
    cache_grew();
}

/* The kernel's own read-ahead may bring a sequential reader's requests slightly out of order. */
static void follow_reader(struct file *file, uint64_t offset, size_t size)
{
    const struct chunk *first = file->chunks;
    bool is_in_window =
        first && offset + MIB >= first->offset && offset < first->prev->offset + CHUNK;
    if (offset != file->read_to && !is_in_window) {
        file->read_to = offset;
        drop_chunks(file);
    }
    file->read_to = MAX(file->read_to, offset + size);
    while (file->chunks && file->chunks->offset + 2 * CHUNK <= offset && !file->chunks->call)
        drop_chunk(file, file->chunks);
    fill_window(file, offset);
}

static void reply_data(fuse_req_t req, struct inode *inode, uint64_t offset,
                       const struct iovec *parts, int count)
{
    if (offset || !refuse_file_start(req, inode, (struct span){ parts->iov_base, parts->iov_len }))
        fuse_reply_iov(req, parts, count);
}

static void on_read(struct call *call, struct reader *result)
{
    result->bad |= result->rest.len > call->size;
    call->inode->has_pages = true;
    if (result->rest.len < call->size && call->offset + result->rest.len < call->inode->attr.size)
        /* A short answer tells the kernel the new size. */
        call->inode->is_data_invalidated = false;
    if (call->req && !result->bad)
        reply_data(steal(&call->req), call->inode, call->offset,
                   &(struct iovec){ (void *)result->rest.data, result->rest.len }, 1);
}

static void on_read_failed(struct call *call, int code)
{
    if (call->req)
        sandbox_set_error(
            call->workspace->sandbox,
            ERROR(code, "a file could not be read in the sandbox: %s", strerror(code)));
}

static void read_chunks(fuse_req_t req, struct file *file, size_t size, uint64_t offset);

static void on_chunk_awaited(struct call *call, struct reader *result)
{
    if (call->req)
        read_chunks(steal(&call->req), call->file, call->size, call->offset);
}

/* A short answer tells the kernel where the file ends, so it must be the truth. */
static void read_chunks(fuse_req_t req, struct file *file, size_t size, uint64_t offset)
{
    static const struct call_kind read_call = { FILE_READ, .done = on_read,
                                                .failed = on_read_failed };
    static const struct call_kind await_chunk = { .done = on_chunk_awaited };
    struct iovec parts[FILE_DATA_MAX / CHUNK + 1];
    int count = 0;
    uint64_t at = offset, end = offset + size;
    struct chunk *chunk;
    DL_FOREACH (file->chunks, chunk) {
        if (at == end || at < chunk->offset || at >= chunk->offset + CHUNK)
            continue;
        if (chunk->call) {
            struct call *call = call_follow(chunk->call, &await_chunk, req, file->inode);
            call->file = file_ref(file);
            call->size = size;
            call->offset = offset;
            return;
        }
        uint64_t until = MIN(end, chunk->offset + chunk->bytes.len);
        if (until <= at)
            break;
        parts[count++] = (struct iovec){ chunk->bytes.data + (at - chunk->offset), until - at };
        at = until;
    }
    if (count && (at == end || at == file->inode->attr.size)) {
        file->inode->has_pages = true;
        reply_data(req, file->inode, offset, parts, count);
    } else {
        ask_range(&read_call, req, file, offset, size);
    }
}

void do_read(fuse_req_t req, struct file *file, size_t size, uint64_t offset)
{
    struct inode *inode = file->inode;
    if (refuse_failed(req, file))
        return;
    if (size > FILE_DATA_MAX) {
        fuse_reply_err(req, EINVAL);
    } else if (inode->content && !file->is_direct) {
        struct span bytes = buf_span(&inode->content->bytes);
        bytes = span_after(bytes, MIN(offset, bytes.len));
        inode->has_pages = true;
        cache_stats.hits++;
        reply_data(req, inode, offset, &(struct iovec){ (void *)bytes.data, MIN(size, bytes.len) },
                   1);
    } else {
        if (!file->is_direct)
            follow_reader(file, offset, size);
        read_chunks(req, file, size, offset);
    }
}

static void on_sought(struct call *call, struct reader *result)
{
    uint64_t offset = get_u64(result);
    result->bad |= offset > INT64_MAX;
    if (call->req && !result->bad)
        fuse_reply_lseek(steal(&call->req), (off_t)offset);
}

void do_seek(fuse_req_t req, struct file *file, off_t offset, int whence)
{
    static const struct call_kind seek_call = { FILE_SEEK, .done = on_sought };
    const struct inode *inode = file->inode;
    const struct attr *attr = &inode->attr;
    bool is_dense = !file->is_direct && attr_is_fresh(inode) && !inode->changes &&
                    attr->blocks >= howmany(attr->size, 512);
    if (offset < 0 || (is_dense && (uint64_t)offset >= attr->size)) {
        fuse_reply_err(req, ENXIO);
    } else if (is_dense) {
        fuse_reply_lseek(req, whence == SEEK_HOLE ? (off_t)attr->size : offset);
    } else {
        struct call *call = call_begin_on(&seek_call, req, file);
        put_u64(call->args, (uint64_t)offset);
        put_u8(call->args, whence == SEEK_HOLE);
        call_send(call);
    }
}
