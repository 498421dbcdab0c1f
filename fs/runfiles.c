/* A run's files that are more than a value: its drafts, `wait`, `follow` and `stdin`. */
#include "fs/tree.h"
#include "journal/state.h"
#include "providers/runs/draft.h"
#include "providers/runs/follow.h"
#include "providers/runs/kill.h"
#include "providers/runs/record.h"
#include "providers/runs/transient.h"

#include <fcntl.h>
#include <poll.h>

static struct run *run_of(const struct handle *handle)
{
    return handle->node->place.run;
}

static int which_of(const struct handle *handle)
{
    return handle->node->key.entry->which;
}

/* cmd, argv, env and options. */

static struct span draft_text(const struct tree_node *node)
{
    const struct run *run = node->place.run;
    int which = node->key.entry->which;
    return buf_span(which == DRAFT_ENV ? &run->env_names : &run->draft[which]);
}

static uint64_t draft_size(const struct tree_node *node)
{
    return draft_text(node).len;
}

static int truncate_draft(const struct tree_node *node, uint64_t size, struct error *err)
{
    struct run *run = node->place.run;
    bool was_empty = !draft_size(node);
    if (draft_truncate(run, node->key.entry->which, size, err) < 0)
        return -1;
    return was_empty && node->key.entry->which != DRAFT_ENV ? 0 : run_commit(run, err);
}

static void read_draft(const struct io *io)
{
    reply_slice(io, draft_text(io->handle->node), io->offset);
}

static void write_draft(const struct io *io, struct span bytes)
{
    struct handle *handle = io->handle;
    uint64_t offset = handle->flags & O_APPEND ? UINT64_MAX : io->offset;
    struct error err;
    if (draft_write(run_of(handle), which_of(handle), offset, bytes, &err) < 0) {
        reply_failure(io->req, &handle->node->place, &err);
        return;
    }
    handle->state = handle; /* it has changes to record */
    fuse_reply_write(io->req, bytes.len);
}

static void flush_draft(const struct io *io)
{
    struct error err;
    struct run *run = run_of(io->handle);
    /* A start has recorded every change that was made before it, and allows no more. */
    if (steal(&io->handle->state) && !run_has_started(run) && run_commit(run, &err) < 0)
        reply_failure(io->req, &io->handle->node->place, &err);
    else
        fuse_reply_err(io->req, 0);
}

const struct file_type draft_file = {
    .size = draft_size,
    .truncate = truncate_draft,
    .read = read_draft,
    .write = write_draft,
    .flush = flush_draft,
};

/* wait and follow, which block until the run has news. */

struct watcher {
    struct op op;
    struct fuse_pollhandle *waker; /* NULL unless a poll is waiting */
    uint64_t offset;               /* where `follow` has read to */
};

static int open_watcher(struct handle *handle, struct span prepared, struct error *err)
{
    handle->state = NEW(struct watcher);
    if (run_is_main(run_of(handle)))
        run_follow(run_of(handle));
    return 0;
}

static void wake_poller(struct op *op, const struct error *err)
{
    struct watcher *watcher = container_of(op, struct watcher, op);
    fuse_lowlevel_notify_poll(watcher->waker);
    fuse_pollhandle_destroy(steal(&watcher->waker));
}

static void stop_polling(struct handle *handle)
{
    struct watcher *watcher = handle->state;
    if (!watcher->waker)
        return;
    op_leave(&run_of(handle)->watchers, &watcher->op);
    fuse_pollhandle_destroy(steal(&watcher->waker));
}

static void release_watcher(struct handle *handle)
{
    stop_polling(handle);
    free(handle->state);
}

static bool is_over(const struct run *run)
{
    return run_has_ended(run) || !run->is_listed;
}

static void answer_poll(const struct io *io, struct fuse_pollhandle *waker, bool is_ready)
{
    struct watcher *watcher = io->handle->state;
    if (waker) {
        stop_polling(io->handle);
        watcher->waker = waker;
        watcher->op.done = wake_poller;
        op_wait(&run_of(io->handle)->watchers, &watcher->op);
    }
    fuse_reply_poll(io->req, is_ready ? POLLIN | POLLRDNORM : 0);
}

static void read_again(struct parked *parked, const struct error *err)
{
    parked->node->key.entry->type->read(&parked->io);
}

static void await_news(const struct io *io)
{
    struct run *run = run_of(io->handle);
    if (!run->is_listed)
        fuse_reply_err(io->req, ENODEV);
    else if (io->is_nonblocking)
        fuse_reply_err(io->req, EAGAIN);
    else
        park_on(&run->watchers, io, read_again);
}

static uint64_t wait_size(const struct tree_node *node)
{
    cleanup_buf struct buf text = { 0 };
    render_run_exit(&node->place, &text);
    return text.len;
}

static void read_wait(const struct io *io)
{
    cleanup_buf struct buf text = { 0 };
    render_run_exit(&io->handle->node->place, &text);
    if (text.len)
        reply_slice(io, buf_span(&text), io->offset);
    else
        await_news(io);
}

static void poll_wait(const struct io *io, struct fuse_pollhandle *waker)
{
    answer_poll(io, waker, is_over(run_of(io->handle)));
}

const struct file_type wait_file = {
    .size = wait_size,
    .open = open_watcher,
    .read = read_wait,
    .poll = poll_wait,
    .release = release_watcher,
};

static uint64_t stream_size(const struct handle *handle)
{
    const struct run *run = run_of(handle);
    cleanup_free char *path = run_output_path(run, which_of(handle));
    struct stat st = { 0 };
    fstatat(state_dir(), path, &st, 0);
    return MIN((uint64_t)st.st_size, run->size_at_end[which_of(handle)]);
}

static void read_follow(const struct io *io)
{
    struct run *run = run_of(io->handle);
    struct watcher *watcher = io->handle->state;
    uint64_t size = stream_size(io->handle);
    if (io->offset >= size && !run_has_ended(run)) {
        await_news(io);
        return;
    }
    /* An end of file would pass off the beginning of the output as the whole of it. */
    if (io->offset >= size && run->missing_output &&
        size < run->size_at_end[which_of(io->handle)]) {
        reply_failure(
            io->req, &io->handle->node->place,
            ERROR(EIO, "%s", run->end.reason ? run->end.reason : "its output is incomplete"));
        return;
    }
    cleanup_free char *path = run_output_path(run, which_of(io->handle));
    struct io part = *io;
    part.size = MIN(io->size, size - MIN(io->offset, size));
    watcher->offset = io->offset + part.size;
    reply_from_state(&part, path);
}

static void poll_follow(const struct io *io, struct fuse_pollhandle *waker)
{
    const struct watcher *watcher = io->handle->state;
    answer_poll(io, waker,
                is_over(run_of(io->handle)) || watcher->offset < stream_size(io->handle));
}

static int open_follow(struct handle *handle, struct span prepared, struct error *err)
{
    run_add_reader(run_of(handle));
    return open_watcher(handle, prepared, err);
}

static void release_follow(struct handle *handle)
{
    release_watcher(handle);
    run_drop_reader(run_of(handle));
}

const struct file_type follow_file = {
    .open = open_follow,
    .read = read_follow,
    .poll = poll_follow,
    .release = release_follow,
};

/* stdin. A write returns when the run has taken it, as with a pipe. */

static void answer_input(struct parked *parked, const struct error *err)
{
    if (err)
        reply_failure(parked->io.req, &parked->node->place, err);
    else
        fuse_reply_write(parked->io.req, parked->io.size);
}

/* The bytes are on their way and cannot be called back: EINTR would have them sent twice. */
static void leave_input(struct parked *parked)
{
    fuse_reply_write(parked->io.req, parked->io.size);
}

static void write_stdin(const struct io *io, struct span bytes)
{
    cleanup_buf struct buf args = { 0 };
    struct parked *parked = park(io, answer_input);
    parked->interrupted = leave_input;
    parked->is_brief = true;
    put_bytes(&args, bytes);
    run_call(run_of(io->handle), SERVICE_INPUT, buf_span(&args), &parked->op);
}

const struct file_type stdin_file = { .is_never_shared = true, .write = write_stdin };
