/*
 * Writing. A write is answered at once and travels behind; close and fsync wait for it. If it
 * fails, so does every later write, close and fsync of the descriptors that were open for writing.
 */
#include "fs/workspace/write.h"

#include "fs/workspace/attrs.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/locks.h"
#include "fs/workspace/open.h"
#include "fs/workspace/read.h"
#include "fs/workspace/undelivered.h"

#define UNWRITTEN_MAX (24 * MIB)
#define QUEUED_MAX (2 * MIB) /* beyond what the link has in flight */
#define JOIN_BELOW (64 * KIB)
#define PAGE (4 * KIB)

static void on_written(struct call *call, struct reader *result)
{
    call->workspace->unwritten -= call->size;
    change_confirm(call->inode, result);
}

static void on_write_lost(struct call *call, int code)
{
    call->workspace->unwritten -= call->size;
    change_lose(call->inode, code);
}

static const struct call_kind write_call = { FILE_WRITE, EVENT_MODIFIED, .done = on_written,
                                             .failed = on_write_lost };

static void answer_write(fuse_req_t req, struct file *file, size_t size);

static void on_room(struct call *call, struct reader *result)
{
    if (call->req)
        answer_write(steal(&call->req), call->file, call->size);
}

/* The data is on its way, so EINTR would be untrue. */
static void on_no_room(struct call *call, int code)
{
    if (call->req && code == EINTR)
        fuse_reply_write(steal(&call->req), call->size);
}

static void answer_write(fuse_req_t req, struct file *file, size_t size)
{
    static const struct call_kind await_room = { .done = on_room, .failed = on_no_room };
    struct workspace *workspace = workspace_of(file->inode);
    const struct worker_channel *worker = &workspace->worker;
    size_t queued = worker->out.len + (worker->channel ? bypass_queued(worker->channel) : 0);
    if (refuse_failed(req, file))
        return;
    if (!worker->calls || (queued <= QUEUED_MAX && workspace->unwritten <= UNWRITTEN_MAX)) {
        fuse_reply_write(req, size);
        return;
    }
    struct call *call = call_follow(worker->calls, &await_room, req, file->inode);
    call->file = file_ref(file);
    call->size = size;
}

static struct call *joinable_write(struct file *file, size_t size, uint64_t offset)
{
    struct call *last = call_unsent(workspace_of(file->inode));
    if (!last || last->kind != &write_call || last->file != file || last->size >= JOIN_BELOW * 2)
        return NULL;
    if (offset == FILE_APPEND)
        return last->offset == FILE_APPEND ? last : NULL;
    return last->offset + last->size == offset && last->offset != FILE_APPEND && size < JOIN_BELOW
               ? last
               : NULL;
}

static void write_ahead(struct inode *inode, struct span data, uint64_t offset, bool appends)
{
    struct file *file;
    DL_FOREACH2 (inode->files, file, next_of_inode)
        drop_chunks(file);
    if (appends && offset != inode->attr.size)
        invalidate_data(inode); /* the kernel has put it where the file used to end */
    else
        content_write(inode, data, offset);
    inode->attr.size =
        appends ? inode->attr.size + data.len : MAX(inode->attr.size, offset + data.len);
    inode->attr.mtime = inode->attr.ctime;
    inode->is_written = true;
}

void do_write(fuse_req_t req, struct file *file, struct span data, uint64_t offset, bool appends)
{
    struct inode *inode = file->inode;
    uint64_t place = appends ? FILE_APPEND : offset;
    if (refuse_failed(req, file) || refuse_undeliverable(req, workspace_of(inode)))
        return;
    struct call *call = joinable_write(file, data.len, place);
    if (!call) {
        call = call_begin_on(&write_call, NULL, file);
        call->offset = place;
        put_u64(call->args, place);
        change_begin(call, inode);
    }
    call->size += data.len;
    call->workspace->unwritten += data.len;
    call_send_later(call, data);
    /* The kernel splits a write at the end of its first page, and an append must stay whole. */
    if (appends && data.len < PAGE && (offset + data.len) % PAGE == 0)
        call_delay_sending(call->workspace);

    file->is_dirty = inode->has_pages = true;
    file->writer = fuse_req_ctx(req)->pid;
    write_ahead(inode, data, offset, appends);
    answer_write(req, file, data.len);
}

/* A refused write tells nobody for sure: the kernel may turn it into a short one. */
static bool tell_writer(fuse_req_t req, struct file *file)
{
    file->is_reported |= file->failure != NULL;
    return refuse_failed(req, file);
}

static void report_failure(struct call *call)
{
    if (call->req && call->file && call->file->failure)
        tell_writer(steal(&call->req), call->file);
}

static void on_shown(void *req, const struct error *err, struct span result)
{
    fuse_reply_err(req, 0);
}

static void answer_flush(fuse_req_t req, struct file *file)
{
    if (tell_writer(req, file))
        return;
    /* What is written through rootfs/ may be a file of the workspace, where it must show. */
    if (file->is_dirty && file->inode->tree->view == VIEW_ROOTFS)
        kernel_wait(workspace_of(file->inode), op_then(on_shown, req));
    else
        fuse_reply_err(req, 0);
}

static void on_flushed(struct call *call, struct reader *result)
{
    if (call->req)
        answer_flush(steal(&call->req), call->file);
}

static void on_not_flushed(struct call *call, int code)
{
    if (code != EINTR)
        report_failure(call);
}

void do_flush(fuse_req_t req, struct file *file, uint64_t owner)
{
    static const struct call_kind await_changes = { .done = on_flushed, .failed = on_not_flushed };
    struct call *last = unlock_owner(file, owner);
    if (!last && file->is_dirty && !the_mount.options.is_sync_lazy)
        last = file->inode->last_change;
    if (last)
        call_follow(last, &await_changes, req, file->inode)->file = file_ref(file);
    else
        answer_flush(req, file);
}

static void on_synced(struct call *call, struct reader *result)
{
    struct error *lost = &call->workspace->lost;
    int code = call->req && the_mount.options.is_sync_lazy ? lost->code : 0;
    report_failure(call);
    if (code && call->req) {
        sandbox_set_error(call->workspace->sandbox, lost);
        fuse_reply_err(steal(&call->req), code);
    }
    if (code)
        lost->code = 0; /* the end of this call removes the mark on disk */
}

static void on_not_synced(struct call *call, int code)
{
    on_synced(call, NULL);
}

void do_sync(fuse_req_t req, struct inode *inode, struct file *file, bool is_data_only)
{
    static const struct call_kind sync_call = { FILE_SYNC, .done = on_synced,
                                                .failed = on_not_synced };
    struct call *call =
        file ? call_begin_on(&sync_call, req, file) : call_begin(&sync_call, req, inode);
    put_u8(call->args, is_data_only);
    call_send(call);
}

static void on_allocated(struct call *call, struct reader *result)
{
    drop_data(call->inode);
    take_attr(call->inode, result, call->req != NULL);
}

/* It may have got part of the way. */
static void on_change_failed(struct call *call, int code)
{
    invalidate_data(call->inode);
}

void do_allocate(fuse_req_t req, struct file *file, int mode, off_t offset, off_t len)
{
    static const struct call_kind allocate_call = { FILE_ALLOCATE, EVENT_MODIFIED,
                                                    .done = on_allocated,
                                                    .failed = on_change_failed };
    if (refuse_failed(req, file))
        return;
    struct call *call = call_begin_on(&allocate_call, req, file);
    put_u32(call->args, (uint32_t)mode);
    put_u64(call->args, (uint64_t)offset);
    put_u64(call->args, (uint64_t)len);
    call_send(call);
}

static void on_copied(struct call *call, struct reader *result)
{
    on_allocated(call, result);
    uint64_t done = get_u64(result);
    result->bad |= done > call->size;
    if (call->req && !result->bad)
        fuse_reply_write(steal(&call->req), done);
}

void do_copy(fuse_req_t req, struct file *from, off_t from_offset, struct file *to, off_t offset,
             size_t len)
{
    static const struct call_kind copy_call = { FILE_COPY, EVENT_MODIFIED, .done = on_copied,
                                                .failed = on_change_failed };
    const struct inode *source = from->inode;
    if (refuse_failed(req, from) || refuse_failed(req, to))
        return;
    /* On EXDEV the kernel reads and writes, which takes no round trip for what is here. */
    if (workspace_of(source) != workspace_of(to->inode) || source->content) {
        fuse_reply_err(req, EXDEV);
        return;
    }
    file_open_in_guest(from);
    struct call *call = call_begin_on(&copy_call, req, to);
    call->size = len;
    put_u64(call->args, (uint64_t)offset);
    put_u64(call->args, from->handle);
    put_u64(call->args, (uint64_t)from_offset);
    put_u64(call->args, len);
    call_send(call);
}
