/* Open files of the tree, and the plainest kind of them: text rendered once for each open. */
#include "fs/tree.h"

#include <fcntl.h>
#include <poll.h>
#include <utlist.h>

static struct handle *open_handles;

static const struct file_type *type_of(const struct handle *handle)
{
    return handle->node->key.entry->type;
}

static struct io io_of(fuse_req_t req, const struct fuse_file_info *fi, size_t size, off_t at)
{
    struct handle *handle =
        (struct handle *)(uintptr_t)fi->fh; /* NOLINT(performance-no-int-to-ptr) */
    return (struct io){ req, handle, size, (uint64_t)at, fi->lock_owner, fi->flags & O_NONBLOCK };
}

static void handle_free(struct handle *handle)
{
    buf_free(&handle->text);
    free(handle);
}

static void release(struct handle *handle)
{
    if (type_of(handle)->release)
        type_of(handle)->release(handle);
    DL_DELETE(open_handles, handle);
    handle_free(handle);
}

static void resume_open(struct parked *parked, const struct error *unprepared)
{
    const struct tree_node *node = parked->node;
    const struct file_type *type = node->key.entry->type;
    fuse_req_t req = parked->io.req;
    /* A value is still worth having when it could not be refreshed: it says `unreachable`. */
    if (unprepared && type != &value_file) {
        reply_failure(req, &node->place, unprepared);
        return;
    }
    struct handle *handle = NEW(struct handle);
    struct error err;
    handle->node = node;
    handle->flags = parked->flags;
    if (((handle->flags & O_TRUNC) && type->truncate && type->truncate(node, 0, &err) < 0) ||
        (type->open && type->open(handle, buf_span(&parked->op.result), &err) < 0)) {
        reply_failure(req, &node->place, &err);
        handle_free(handle);
        return;
    }
    struct fuse_file_info opened = { .fh = (uintptr_t)handle, .direct_io = true };
    DL_APPEND(open_handles, handle);
    if (fuse_reply_open(req, &opened) != 0)
        release(handle);
}

void tree_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
    const struct tree_node *node = tree_node_of(id);
    const struct entry *entry = node->key.entry;
    int access = fi->flags & O_ACCMODE;
    bool cannot_write = (access != O_RDONLY || (fi->flags & O_TRUNC)) && !entry->type->write;
    bool cannot_read = access != O_WRONLY && !entry->type->read;
    if (!is_allowed(req, entry) ||
        ((cannot_read || cannot_write) && fuse_req_ctx(req)->uid != the_mount.uid))
        fuse_reply_err(req, EACCES);
    else if (cannot_read || cannot_write)
        reply_failure(req, &node->place,
                      ERROR(EACCES, "'%s' cannot be %s", entry->name ?: "that file",
                            cannot_write ? "written: verbs go to the files in ctl/" : "read"));
    else
        park_to_prepare(req, node, fi->flags, resume_open);
}

void tree_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t at, struct fuse_file_info *fi)
{
    struct io io = io_of(req, fi, size, at);
    type_of(io.handle)->read(&io);
}

void tree_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t at,
                struct fuse_file_info *fi)
{
    struct io io = io_of(req, fi, size, at);
    type_of(io.handle)->write(&io, (struct span){ bytes, size });
}

void tree_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
    struct io io = io_of(req, fi, 0, 0);
    if (type_of(io.handle)->flush)
        type_of(io.handle)->flush(&io);
    else
        fuse_reply_err(req, 0);
}

void reply_always_ready(fuse_req_t req, struct fuse_pollhandle *waker)
{
    if (waker)
        fuse_pollhandle_destroy(waker);
    fuse_reply_poll(req, POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM);
}

void tree_poll(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi,
               struct fuse_pollhandle *waker)
{
    struct io io = io_of(req, fi, 0, 0);
    if (type_of(io.handle)->poll)
        type_of(io.handle)->poll(&io, waker);
    else
        reply_always_ready(req, waker);
}

void tree_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
    release(io_of(req, fi, 0, 0).handle);
    fuse_reply_err(req, 0);
}

void reply_slice(const struct io *io, struct span text, uint64_t offset)
{
    text = span_after(text, MIN(offset, text.len));
    fuse_reply_buf(io->req, text.data, MIN(text.len, io->size));
}

static uint64_t value_size(const struct tree_node *node)
{
    cleanup_buf struct buf text = { 0 };
    node->key.entry->render(&node->place, &text);
    struct handle *handle;
    DL_FOREACH (open_handles, handle) {
        if (handle->node == node && !handle->has_read) {
            buf_clear(&handle->text);
            buf_add_span(&handle->text, buf_span(&text));
        }
    }
    return text.len;
}

/*
 * A read from the start sees the present; those that follow it see the same. But a reader that
 * asks for exactly the size that fstat gave it gets the text of that moment, not a cut later one.
 */
static void value_read(const struct io *io)
{
    struct handle *handle = io->handle;
    bool was_measured = !handle->has_read && handle->text.len == io->size;
    handle->has_read = true;
    if ((io->offset == 0 && !was_measured) || !handle->text.len) {
        buf_clear(&handle->text);
        handle->node->key.entry->render(&handle->node->place, &handle->text);
    }
    reply_slice(io, buf_span(&handle->text), io->offset);
}

const struct file_type value_file = { .size = value_size, .read = value_read };

static int fetched_open(struct handle *handle, struct span prepared, struct error *err)
{
    buf_add_span(&handle->text, prepared);
    return 0;
}

static void fetched_read(const struct io *io)
{
    reply_slice(io, buf_span(&io->handle->text), io->offset);
}

const struct file_type fetched_file = { .open = fetched_open, .read = fetched_read };
