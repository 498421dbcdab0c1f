#include "fs/walks.h"
#include "fs/workspace/ops.h"
#include "fs/workspace/replay.h"
#include "fs/workspace/undelivered.h"
#include "providers/link/link.h"

enum {
    NEAR_MS = 8, /* a first answer includes the worker's start */
    LINGER_MS = 2,
    LONG_LINGER_MS = 20,
    CHECK_MS = 100,
    SECOND_TRY_MS = 1000,
    /* A disk never gives EINTR, and programs do not expect it: only a wait this long may. */
    INTERRUPT_SILENCE_MS = 1000,
    INTERRUPT_AGE_MS = 5000,
    BUSY_TIMEOUTS =
        20, /* how long signs of life count, or they could hold up an unmount for ever */
};

#define SEND_AT (128 * KIB)
#define FIRST_BYTES (64 * KIB) /* these go with the channel's opening */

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

static void let_go(struct call *call, struct inode *inode)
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
    if (call->kind->echoes)
        sandbox_unuse(call->workspace->sandbox);

    struct inode **batch = (void *)call->batch.data;
    for (size_t i = 0; i < call->batch.len / sizeof(void *); i++)
        let_go(call, batch[i]);
    let_go(call, call->child);
    let_go(call, call->other);
    let_go(call, call->inode);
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

void line_stop(struct line *line)
{
    soon_stop(&line->push);
    soon_stop(&line->overflow);
    timer_stop(&line->linger);
    timer_stop(&line->patience);
    buf_free(&line->out);
}

/* With the worker go its watches and its locks. */
static void forget_worker(struct workspace *workspace, const struct error *why)
{
    struct tree *tree;
    while (workspace->watched) {
        workspace->watched->was_watched = true;
        workspace->watched->is_trusted = false;
        inode_set_watch(workspace->watched, 0);
    }
    LL_FOREACH (workspace->trees, tree)
        doubt_tree(tree);
    for (struct file *file = workspace->files; file; file = file->hh.next) {
        if (file->holders || file->has_flock)
            file_fail(file, ERROR(EIO, "a lock on a file was lost: %s", why->text));
        forget_locks(file);
    }
    replay_drop(workspace);
}

void line_close(struct workspace *workspace, const struct error *why)
{
    struct line *line = &workspace_ref(workspace)->line;
    struct call *calls = steal(&line->calls), *call, *next;
    bool had_worker = line->channel != NULL;
    if (had_worker)
        channel_close(steal(&line->channel), why, NO_BYTES);
    line_stop(line);
    buf_clear(&line->partial);
    line->generation++;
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
    struct call *call = workspace->line.calls;
    uint32_t code = get_u32(result);
    if (!call || result->bad)
        return false;
    take_overflow(workspace);
    DL_DELETE(workspace->line.calls, call);
    workspace->line.answered_at = workspace->line.heard_at;
    workspace->is_near |= workspace->line.heard_at - call->began_at < NEAR_MS;
    if (code > EHWPOISON || code == ENOSYS) /* the kernel would take it for "never ask again" */
        code = code == ENOSYS ? EOPNOTSUPP : EREMOTEIO;
    if (code == ESTALE || (code && call->kind->echoes))
        workspace->doubted_at = stamp();

    if (code == ESTALE && call->inode->names) /* so that the kernel's second try is another */
        doubt_name(call->inode->names->parent, call->inode->names->name);
    if (call->kind->echoes) {
        call->inode->tree->space_at = 0;
        if (call->inode->tree->view == VIEW_WORKSPACE)
            workspace->changed_at = stamp();
    }
    end_call(call, (int)code, result, false);
    return !result->bad;
}

/* A call that is still here cannot have been answered. */
static struct call *call_being_served(const struct line *line)
{
    struct call *call = line->calls;
    return call && !call->args && call->position < line->written - channel_queued(line->channel)
               ? call
               : NULL;
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct workspace *workspace = workspace_ref(channel->owner);
    struct line *line = &workspace->line;
    struct message answer;
    bool is_sound = true;
    line->heard_at = monotonic_ms();
    channel_consumed(channel, bytes.len);
    while (is_sound && line->channel == channel) {
        int found = message_collect(&line->partial, &bytes, FILE_MESSAGE_MAX, &answer);
        if (found == 0)
            break;
        struct call *call = call_being_served(line);
        if (found > 0 && answer.type == ANSWER_DONE)
            is_sound = call && take_result(workspace, &answer.body);
        else
            is_sound = found > 0 && take_answer(workspace, call, &answer);
    }
    if (!is_sound) {
        const struct error *why = ERROR(EREMOTEIO, "the helper broke the file protocol");
        link_distrust(workspace->sandbox->link,
                      ERROR(EPROTO, "an answer about its files makes no sense"));
        line_close(workspace, why);
    }
    workspace_unref(workspace);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct workspace *workspace = workspace_ref(channel->owner);
    struct error why = err ? *err : *ERROR(EIO, "the helper's file worker ended");
    workspace->line.channel = NULL;
    forget_worker(workspace, &why);
    line_close(workspace, &why);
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
    struct workspace *workspace = container_of(timer, struct workspace, line.patience);
    struct line *line = &workspace->line;
    uint64_t now = monotonic_ms();
    if (!line->calls)
        return;
    if (!link_is_up(workspace->sandbox->link)) /* the link has a deadline of its own */
        line->link_down_at = now;
    if (workspace->sandbox->state == SB_CREATING)
        line->answered_at = now;
    bool is_silent = now - MAX(line->heard_at, line->link_down_at) >= link_timeout_ms;
    if (is_silent || (now - line->answered_at) / BUSY_TIMEOUTS >= link_timeout_ms) {
        line_close(workspace,
                   ERROR(ETIMEDOUT, "the sandbox's files gave no answer for %.3g s",
                         (double)link_timeout_ms * (is_silent ? 1 : BUSY_TIMEOUTS) / 1000));
        return;
    }
    struct call *call, *follower;
    DL_FOREACH (line->calls, call) {
        interrupt(call, now - line->heard_at, now);
        DL_FOREACH (call->followers, follower)
            interrupt(follower, now - line->heard_at, now);
    }
    timer_start(timer, CHECK_MS, check_progress);
}

static void write_bytes(struct line *line, struct span bytes)
{
    channel_write(line->channel, bytes);
    line->written += bytes.len;
}

static void write_out(struct line *line)
{
    write_bytes(line, buf_span(&line->out));
    buf_clear(&line->out);
    timer_stop(&line->linger);
    for (struct call *call = line->calls ? line->calls->prev : NULL; call && call->args;
         call = call->prev)
        call->args = NULL;
}

static void push(struct soon *soon)
{
    static const struct channel_ops ops = { MUX_FLIGHT_MAX, on_data, .closed = on_closed };
    struct workspace *workspace = container_of(soon, struct workspace, line.push);
    struct line *line = &workspace->line;
    if (!line->channel && line->out.len) {
        struct span first = { line->out.data, MIN(line->out.len, FIRST_BYTES) };
        struct error err = *ERROR(ENODEV, "the sandbox is gone");
        if (!workspace->is_detached)
            line->channel =
                link_open(workspace->sandbox->link, SERVICE_FILES, first, &ops, workspace, &err);
        if (!line->channel) {
            line_close(workspace, &err);
            return;
        }
        buf_drop(&line->out, first.len);
        line->written += first.len;
    }
    if (line->channel)
        write_out(line);
}

static void on_lingered(struct timer *timer)
{
    soon_start(&container_of(timer, struct line, linger)->push, push);
}

static void add_path(struct buf *out, const struct inode *inode)
{
    static const uint8_t roots[] = { [VIEW_WORKSPACE] = ROOT_WORKSPACE,
                                     [VIEW_ROOTFS] = ROOT_SYSTEM,
                                     [VIEW_CHECKPOINT] = ROOT_CHECKPOINT };
    cleanup_buf struct buf path = { 0 };
    uint64_t id = is_root(inode) ? 0 : inode->attr.id;
    /* With no path, the view's top is named, and the id makes the worker say ESTALE. */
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
    struct line *line = &workspace_of(inode)->line;
    if (kind->echoes) {
        reach_deferred(workspace_of(inode)); /* the change may be to take their names away */
        sandbox_use(workspace_of(inode)->sandbox);
    }
    struct call *call = call_new(kind, req, inode);
    if (!line->calls)
        line->heard_at = line->answered_at = call->began_at;
    if (!line->patience.handle)
        timer_start(&line->patience, CHECK_MS, check_progress);
    DL_APPEND(line->calls, call);
    call->args = &line->out;
    call->mark = message_begin(&line->out, kind->type);
    call->position = line->written + call->mark;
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
    file_reach(file);
    struct call *call = enqueue(kind, req, file->inode);
    call->file = file_ref(file);
    put_u64(call->args, file->handle);
    return call;
}

void call_send(struct call *call)
{
    message_end(call->args, call->mark);
    soon_start(&call->workspace->line.push, push);
}

void call_post(struct call *call, struct span data)
{
    struct line *line = &call->workspace->line;
    if (data.len >= SEND_AT && line->channel) { /* not worth copying twice */
        uint32_t len = htole32((uint32_t)(line->out.len + data.len - call->mark - MESSAGE_HEADER));
        memcpy(line->out.data + call->mark, &len, sizeof len);
        write_out(line);
        write_bytes(line, data);
        return;
    }
    buf_add_span(&line->out, data);
    message_end(&line->out, call->mark);
    if (line->out.len >= SEND_AT)
        soon_start(&line->push, push);
    else if (!line->linger.handle)
        timer_start(&line->linger, LINGER_MS, on_lingered);
}

void call_linger(struct workspace *workspace)
{
    struct line *line = &workspace->line;
    if (line->out.len)
        timer_start(&line->linger, LONG_LINGER_MS, on_lingered);
}

struct call *call_last(struct workspace *workspace)
{
    return workspace->line.calls ? workspace->line.calls->prev : NULL;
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
        soon_start(&leader->workspace->line.push, push);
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
            call_post(call, NO_BYTES);
        }
    }
}
