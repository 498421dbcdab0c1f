/* The channel to the file worker: sending calls, taking their answers, and giving up on it. */
#include "fs/workspace/calls.h"

#include "fs/polling.h"
#include "fs/walks.h"
#include "fs/workspace/events.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/locks.h"
#include "fs/workspace/open.h"
#include "fs/workspace/replay.h"
#include "fs/workspace/undelivered.h"
#include "providers/link/link.h"

enum {
    /* A link is near if an answer comes this soon. The first one includes the worker's start. */
    NEAR_MS = 8,
    SEND_DELAY_MS = 2,
    LONG_SEND_DELAY_MS = 20,
    CHECK_MS = 100,
    SECOND_TRY_MS = 1000,
    /* Programs do not expect EINTR from a disk, so a call can be interrupted only after the worker
     * has been silent, or the call has waited, for this long. */
    INTERRUPT_SILENCE_MS = 1000,
    INTERRUPT_AGE_MS = 5000,
    /* A worker that says that it is busy gets this many timeouts, and no more, or it could hold
     * up an unmount for ever. */
    BUSY_TIMEOUTS = 20,
};

#define SEND_AT (128 * KIB)
/* This much of the first requests is sent with the channel's opening. */
#define FIRST_BYTES (64 * KIB)

static struct call *call_new(const struct call_kind *kind, fuse_req_t req, struct inode *inode)
{
    struct call *call = NEW(struct call);
    call->kind = kind;
    call->workspace = workspace_of(inode);
    call->req = req;
    call->inode = inode_hold(inode);
    call->began_at = monotonic_ms();
    return call;
}

void reply_stale(struct workspace *workspace, fuse_req_t req)
{
    workspace->stale_at = stamp();
    workspace->stale_pid = fuse_req_ctx(req)->pid;
    fuse_reply_err(req, ESTALE);
}

bool is_second_try(const struct workspace *workspace, fuse_req_t req)
{
    return req && fuse_req_ctx(req)->pid == workspace->stale_pid &&
           is_recent(workspace->stale_at, SECOND_TRY_MS);
}

static void release_inode(struct call *call, struct inode *inode)
{
    if (inode && inode->fetch == call)
        inode->fetch = NULL;
    if (inode && inode->last_change == call)
        inode->last_change = NULL;
    inode_release(inode);
}

static void end_call(struct call *call, int code, struct reader *result, bool is_cut)
{
    end_listing(call);
    if (call->req)
        walk_note_wait(call->workspace->sandbox, monotonic_ms() - call->began_at);
    if (!code && call->kind->done)
        call->kind->done(call, result);
    else if (code && call->kind->failed)
        call->kind->failed(call, code);
    if (call->req && code == ESTALE)
        reply_stale(call->workspace, call->req);
    else if (call->req)
        fuse_reply_err(call->req, result && result->bad ? EIO : code);
    undelivered_review(call->workspace, call);
    if (call->kind->own_events)
        sandbox_unuse(call->workspace->sandbox);

    struct inode **batch = (void *)call->batch.data;
    for (size_t i = 0; i < call->batch.len / sizeof(void *); i++)
        release_inode(call, batch[i]);
    release_inode(call, call->child);
    release_inode(call, call->other);
    release_inode(call, call->inode);
    if (call->file)
        file_unref(call->file);
    struct call *follower, *next;
    DL_FOREACH_SAFE (call->followers, follower, next)
        end_call(follower, is_cut ? code : 0, NULL, is_cut);
    buf_free(&call->batch);
    free(call->name);
    free(call->other_name);
    free(call);
}

void worker_stop(struct worker_channel *worker)
{
    soon_stop(&worker->push);
    soon_stop(&worker->overflow);
    timer_stop(&worker->send_delay);
    timer_stop(&worker->progress_check);
    buf_free(&worker->out);
}

/* A worker's watches and locks end with it. */
static void forget_worker(struct workspace *workspace, const struct error *why)
{
    struct tree *tree;
    while (workspace->watched) {
        workspace->watched->was_watched = true;
        workspace->watched->is_tracked = false;
        inode_set_watch(workspace->watched, 0);
    }
    LL_FOREACH (workspace->trees, tree)
        invalidate_tree(tree);
    for (struct file *file = workspace->files; file; file = file->hh.next) {
        if (file->holders || file->has_flock)
            file_fail(file, ERROR(EIO, "a lock on a file was lost: %s", why->text));
        forget_locks(file);
    }
    replay_drop(workspace);
}

void worker_close(struct workspace *workspace, const struct error *why)
{
    struct worker_channel *worker = &workspace_ref(workspace)->worker;
    struct call *calls = steal(&worker->calls), *call, *next;
    bool had_worker = worker->channel != NULL;
    if (had_worker)
        bypass_close(steal(&worker->channel), why);
    worker_stop(worker);
    buf_clear(&worker->partial);
    worker->generation++;
    workspace->needs_watches = true;
    if (calls && !workspace->is_detached)
        sandbox_set_error(workspace->sandbox, why);
    if (had_worker)
        forget_worker(workspace, why);
    DL_FOREACH_SAFE (calls, call, next)
        end_call(call, why->code, NULL, true);
    workspace_unref(workspace);
}

static bool take_result(struct workspace *workspace, struct reader *result)
{
    struct call *call = workspace->worker.calls;
    uint32_t code = get_u32(result);
    if (!call || result->bad)
        return false;
    take_overflow(workspace);
    DL_DELETE(workspace->worker.calls, call);
    workspace->worker.answered_at = workspace->worker.heard_at;
    workspace->is_near |= workspace->worker.heard_at - call->began_at < NEAR_MS;
    /* The kernel takes ENOSYS to mean that it must never send that operation again. */
    if (code > EHWPOISON || code == ENOSYS)
        code = code == ENOSYS ? EOPNOTSUPP : EREMOTEIO;
    if (code == ESTALE || (code && call->kind->own_events))
        workspace->invalidated_at = stamp();

    /* The kernel will look the name up again, and must not get the same inode from the cache. */
    if (code == ESTALE && call->inode->names)
        invalidate_name(call->inode->names->parent, call->inode->names->name);
    if (call->kind->own_events) {
        call->inode->tree->space_at = 0;
        if (call->inode->tree->view == VIEW_WORKSPACE)
            workspace->changed_at = stamp();
    }
    end_call(call, (int)code, result, false);
    return !result->bad;
}

/* The worker serves calls in order, and cannot be serving one that has not left the daemon. */
static struct call *call_being_served(const struct worker_channel *worker)
{
    struct call *call = worker->calls;
    return call && !call->args && call->position < worker->written - bypass_queued(worker->channel)
               ? call
               : NULL;
}

static void on_data(void *owner, struct span bytes)
{
    struct workspace *workspace = workspace_ref(owner);
    struct worker_channel *worker = &workspace->worker;
    const uint64_t generation = worker->generation;
    struct message answer;
    bool is_sound = true;
    worker->heard_at = monotonic_ms();
    while (is_sound && worker->generation == generation) {
        int found = message_collect(&worker->partial, &bytes, FILE_MESSAGE_MAX, &answer);
        if (found == 0)
            break;
        struct call *call = call_being_served(worker);
        if (found > 0 && answer.type == ANSWER_DONE)
            is_sound = call && take_result(workspace, &answer.body);
        else
            is_sound = found > 0 && take_answer(workspace, call, &answer);
    }
    if (!is_sound) {
        const struct error *why = ERROR(EREMOTEIO, "the helper broke the file protocol");
        link_distrust(workspace->sandbox->link,
                      ERROR(EPROTO, "an answer about its files makes no sense"));
        worker_close(workspace, why);
    }
    if (workspace->is_near)
        poll_briefly();
    workspace_unref(workspace);
}

static void on_closed(void *owner, const struct error *err)
{
    struct workspace *workspace = workspace_ref(owner);
    struct error why = err ? *err : *ERROR(EIO, "the helper's file worker ended");
    workspace->worker.channel = NULL;
    forget_worker(workspace, &why);
    worker_close(workspace, &why);
    workspace_unref(workspace);
}

static void interrupt(struct call *call, uint64_t silence, uint64_t now)
{
    bool is_late = MIN(silence, now - call->began_at) >= INTERRUPT_SILENCE_MS ||
                   now - call->began_at >= INTERRUPT_AGE_MS;
    if (!call->req || !is_late || !fuse_req_interrupted(call->req))
        return;
    if (!call->kind->type && call->kind->failed)
        call->kind->failed(call, EINTR);
    if (call->req)
        fuse_reply_err(steal(&call->req), EINTR);
    call->is_abandoned = true;
}

static void check_progress(struct timer *timer)
{
    struct workspace *workspace = container_of(timer, struct workspace, worker.progress_check);
    struct worker_channel *worker = &workspace->worker;
    uint64_t now = monotonic_ms();
    if (!worker->calls)
        return;
    /* Time without a link does not count here, since the link has a timeout of its own. */
    bool is_being_made = workspace->sandbox->state == SB_CREATING;
    if (is_being_made || !link_is_up(workspace->sandbox->link))
        worker->link_down_at = now;
    if (is_being_made)
        worker->answered_at = now;
    bool is_silent = now - MAX(worker->heard_at, worker->link_down_at) >= link_timeout_ms;
    if (is_silent || (now - worker->answered_at) / BUSY_TIMEOUTS >= link_timeout_ms) {
        worker_close(workspace,
                     ERROR(ETIMEDOUT, "the sandbox's files gave no answer for %.3g s",
                           (double)link_timeout_ms * (is_silent ? 1 : BUSY_TIMEOUTS) / 1000));
        return;
    }
    struct call *call, *follower;
    DL_FOREACH (worker->calls, call) {
        interrupt(call, now - worker->heard_at, now);
        DL_FOREACH (call->followers, follower)
            interrupt(follower, now - worker->heard_at, now);
    }
    timer_start(timer, CHECK_MS, check_progress);
}

static void write_bytes(struct worker_channel *worker, struct span bytes)
{
    bypass_write(worker->channel, bytes);
    worker->written += bytes.len;
}

static void write_out(struct worker_channel *worker)
{
    write_bytes(worker, buf_span(&worker->out));
    buf_clear(&worker->out);
    timer_stop(&worker->send_delay);
    for (struct call *call = worker->calls ? worker->calls->prev : NULL; call && call->args;
         call = call->prev)
        call->args = NULL;
}

static void push(struct soon *soon)
{
    static const struct bypass_ops ops = { on_data, on_closed };
    struct workspace *workspace = container_of(soon, struct workspace, worker.push);
    struct worker_channel *worker = &workspace->worker;
    if (!worker->channel && worker->out.len) {
        struct span first = { worker->out.data, MIN(worker->out.len, FIRST_BYTES) };
        struct error err = *ERROR(ENODEV, "the sandbox is gone");
        if (!workspace->is_detached)
            worker->channel =
                bypass_open(workspace->sandbox->link, SERVICE_FILES, first, &ops, workspace, &err);
        if (!worker->channel) {
            worker_close(workspace, &err);
            return;
        }
        buf_drop(&worker->out, first.len);
        worker->written += first.len;
    }
    if (worker->channel)
        write_out(worker);
}

static void on_send_delay_over(struct timer *timer)
{
    soon_start(&container_of(timer, struct worker_channel, send_delay)->push, push);
}

static void add_path(struct buf *out, const struct inode *inode)
{
    static const uint8_t roots[] = { [VIEW_WORKSPACE] = ROOT_WORKSPACE,
                                     [VIEW_ROOTFS] = ROOT_SYSTEM,
                                     [VIEW_CHECKPOINT] = ROOT_CHECKPOINT };
    cleanup_buf struct buf path = { 0 };
    uint64_t id = is_root(inode) ? 0 : inode->attr.id;
    /* An inode that has lost its name is asked about as the view's top, with an id that makes the
     * worker answer ESTALE. */
    if (!inode_path(inode, &path) && (!id || inode->folder))
        id = UINT64_MAX;
    put_u64(out, 0);
    put_u8(out, roots[inode->tree->view]);
    put_string(out, inode->tree->checkpoint);
    put_string(out, buf_string(&path));
    put_u64(out, id);
    put_u32(out, inode->attr.birth);
}

void call_add_target(struct call *call, const struct inode *inode)
{
    const struct file *file = NULL;
    if (!call->kind->is_by_name || !inode->names)
        DL_FOREACH2 (inode->files, file, next_of_inode)
            if (file_has_handle(file) && !file->failure && file != call->file)
                break;
    if (file)
        put_u64(call->args, file->handle);
    else
        add_path(call->args, inode);
}

void call_add_name(struct call *call, const char *name)
{
    *(call->name ? &call->other_name : &call->name) = xstrdup(name);
    put_string(call->args, name);
}

static struct call *enqueue(const struct call_kind *kind, fuse_req_t req, struct inode *inode)
{
    struct worker_channel *worker = &workspace_of(inode)->worker;
    if (kind->own_events) {
        /* The change may remove the name of a file that the worker has yet to open. */
        open_deferred_files(workspace_of(inode));
        sandbox_use(workspace_of(inode)->sandbox);
    }
    struct call *call = call_new(kind, req, inode);
    if (!worker->calls)
        worker->heard_at = worker->answered_at = call->began_at;
    if (!worker->progress_check.handle)
        timer_start(&worker->progress_check, CHECK_MS, check_progress);
    DL_APPEND(worker->calls, call);
    call->args = &worker->out;
    call->mark = message_begin(&worker->out, kind->type);
    call->position = worker->written + call->mark;
    cache_stats.misses += req != NULL;
    return call;
}

struct call *call_begin(const struct call_kind *kind, fuse_req_t req, struct inode *inode)
{
    struct call *call = enqueue(kind, req, inode);
    call_add_target(call, inode);
    return call;
}

struct call *call_begin_on(const struct call_kind *kind, fuse_req_t req, struct file *file)
{
    file_open_in_guest(file);
    struct call *call = enqueue(kind, req, file->inode);
    call->file = file_ref(file);
    put_u64(call->args, file->handle);
    return call;
}

void call_send(struct call *call)
{
    message_end(call->args, call->mark);
    soon_start(&call->workspace->worker.push, push);
}

void call_send_later(struct call *call, struct span data)
{
    struct worker_channel *worker = &call->workspace->worker;
    /* Large data goes straight to the channel, which saves a copy. */
    if (data.len >= SEND_AT && worker->channel) {
        uint32_t len =
            htole32((uint32_t)(worker->out.len + data.len - call->mark - MESSAGE_HEADER));
        memcpy(worker->out.data + call->mark, &len, sizeof len);
        write_out(worker);
        write_bytes(worker, data);
        return;
    }
    buf_add_span(&worker->out, data);
    message_end(&worker->out, call->mark);
    if (worker->out.len >= SEND_AT)
        soon_start(&worker->push, push);
    else if (!worker->send_delay.handle)
        timer_start(&worker->send_delay, SEND_DELAY_MS, on_send_delay_over);
}

void call_delay_sending(struct workspace *workspace)
{
    struct worker_channel *worker = &workspace->worker;
    if (worker->out.len)
        timer_start(&worker->send_delay, LONG_SEND_DELAY_MS, on_send_delay_over);
}

struct call *call_last(struct workspace *workspace)
{
    return workspace->worker.calls ? workspace->worker.calls->prev : NULL;
}

struct call *call_unsent(struct workspace *workspace)
{
    struct call *call = call_last(workspace);
    return call && call->args ? call : NULL;
}

struct call *call_follow(struct call *leader, const struct call_kind *kind, fuse_req_t req,
                         struct inode *inode)
{
    struct call *call = call_new(kind, req, inode);
    DL_APPEND(leader->followers, call);
    if (leader->args)
        soon_start(&leader->workspace->worker.push, push);
    return call;
}

void call_unwatch(struct workspace *workspace, uint32_t watch)
{
    static const struct call_kind unwatch = { FILE_UNWATCH };
    struct tree *tree;
    LL_FOREACH (workspace->trees, tree) {
        if (tree->view == VIEW_WORKSPACE && tree->root) {
            struct call *call = enqueue(&unwatch, NULL, tree->root);
            put_u32(call->args, watch);
            call_send_later(call, NO_BYTES);
        }
    }
}
