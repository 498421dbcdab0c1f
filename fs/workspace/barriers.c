/* Keeps runs and files in step: a run sees every write before it, and its end shows its own. */
#include "fs/workspace/barriers.h"

#include "fs/workspace/calls.h"
#include "fs/workspace/events.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/open.h"
#include "fs/workspace/undelivered.h"

/* Each loss fails one run at most, and none if its writer has been told. */
static void report_losses(struct workspace *workspace, struct op *op)
{
    struct error lost = workspace->lost;
    workspace->lost.code = 0;
    undelivered_review(workspace, NULL);
    for (struct file *file = workspace->files; file; file = file->hh.next) {
        if (file->failure && file->is_dirty && !file->is_reported &&
            !the_mount.options.is_sync_lazy) {
            lost = *file->failure;
            file->is_reported = true;
        }
    }
    op->done(op, lost.code ? &lost : NULL);
}

static void on_flushed(struct call *call, struct reader *result)
{
    report_losses(call->workspace, call->context);
}

static void on_not_flushed(struct call *call, int code)
{
    on_flushed(call, NULL);
}

void workspace_flush(struct sandbox *sandbox, struct op *op)
{
    static const struct call_kind await_all = { .done = on_flushed, .failed = on_not_flushed };
    struct workspace *workspace = sandbox->files;
    if (!workspace) {
        op->done(op, NULL);
        return;
    }
    open_deferred_files(workspace);
    if (sandbox_is_busy(sandbox))
        restore_watches(workspace);
    struct call *last = call_last(workspace);
    if (last)
        call_follow(last, &await_all, NULL, last->inode)->context = op;
    else
        report_losses(workspace, op);
}

/* It was opened from the cache, and replaced before the worker could open it. */
static bool is_only_here(const struct file *file)
{
    return file->inode->content && !file_has_handle(file);
}

static void invalidate_untracked(struct workspace *workspace, struct op *op)
{
    workspace->invalidated_at = stamp();
    for (struct file *file = workspace->files; file; file = file->hh.next)
        if (!file->inode->is_tracked && !is_only_here(file))
            invalidate_data(file->inode);
    kernel_wait(workspace, op);
}

static void end_settling(struct call *call)
{
    if (call->context)
        invalidate_untracked(call->workspace, steal(&call->context));
}

static void on_settled(struct call *call, struct reader *result)
{
    take_attr(call->inode, result, false);
    end_settling(call);
}

static void on_not_settled(struct call *call, int code)
{
    invalidate_tree(call->inode->tree);
    end_settling(call);
}

static const struct call_kind settle_call = { FILE_SETTLE, .done = on_settled,
                                              .failed = on_not_settled };

void take_settled(struct workspace *workspace, struct call *served, struct reader *in)
{
    uint64_t token = get_u64(in), *tokens = workspace->settled_runs;
    take_overflow(workspace);
    take_attr(workspace_top(workspace), in, false);
    if (in->bad || !token)
        return;
    struct call *call;
    DL_FOREACH (workspace->worker.calls, call) {
        if (call->kind == &settle_call && call->offset == token) {
            end_settling(call);
            return;
        }
    }
    memmove(tokens + 1, tokens, sizeof workspace->settled_runs - sizeof *tokens);
    tokens[0] = token;
}

static bool has_settled(const struct workspace *workspace, uint64_t run_token)
{
    for_each_row (token, workspace->settled_runs)
        if (run_token && *token == run_token)
            return true;
    return false;
}

/* The guest says it unasked, as a rule. It is asked as well, and the first answer counts. */
void workspace_settle(struct sandbox *sandbox, uint64_t run_token, struct op *op)
{
    struct workspace *workspace = sandbox->files;
    if (!workspace) {
        op->done(op, NULL);
    } else if (!workspace->worker.channel || has_settled(workspace, run_token)) {
        invalidate_untracked(workspace, op);
    } else {
        /* Even with no events to wait for, answers that are on their way may be older than now. */
        struct call *call = call_begin(&settle_call, NULL, workspace_top(workspace));
        call->context = op;
        call->offset = run_token;
        call_send(call);
    }
}
