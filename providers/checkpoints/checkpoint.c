/* The requests that the helper carries out: taking, restoring, dropping and comparing. */
#include "providers/checkpoints/internal.h"
#include "providers/runs/roster.h"
#include "providers/runs/start.h"
#include "providers/sandbox/journal.h"

struct checkpoint_call {
    struct sandbox *sandbox;
    const char *service;
    char *name;
    struct buf args;
    struct op *op;
    /* Acts on the helper's answer, or on the reason why it was never asked, and calls `finish`. */
    then_fn *on_answer;
    struct error outcome;
};

static struct checkpoint_call *call_new(struct sandbox *sandbox, const char *service,
                                        const char *name, then_fn *on_answer, struct op *op)
{
    struct checkpoint_call *call = NEW(struct checkpoint_call);
    *call = (struct checkpoint_call){ sandbox_ref(sandbox), service, xstrdup(name), .op = op,
                                      .on_answer = on_answer };
    put_string(&call->args, name);
    return call;
}

static void call_free(struct checkpoint_call *call)
{
    sandbox_unref(call->sandbox);
    buf_free(&call->args);
    free(call->name);
    free(call);
}

static void finish(struct checkpoint_call *call, const struct error *err)
{
    op_finish(call->op, err);
    sandbox_unuse(call->sandbox);
    call_free(call);
}

static void on_flushed(void *context, const struct error *err, struct span result)
{
    struct checkpoint_call *call = context;
    if (err)
        call->on_answer(call, err, NO_BYTES);
    else
        link_call(call->sandbox->link, call->service, buf_span(&call->args),
                  op_then(call->on_answer, call));
}

static void send_after_writes(struct checkpoint_call *call)
{
    sandbox_use(call->sandbox);
    sandbox_flush(call->sandbox, op_then(on_flushed, call));
}

static void on_taken(void *context, const struct error *err, struct span result)
{
    struct checkpoint_call *call = context;
    if (!err)
        note_own_change(call->sandbox, call->name, true);
    finish(call, err);
}

void checkpoint_take(struct sandbox *sandbox, const char *name, struct op *op)
{
    if (HASH_COUNT(checkpoints_first(sandbox)) >= CHECKPOINTS_MAX)
        op_finish(
            op, ERROR(EDQUOT, "%s has %d checkpoints: rmdir some", sandbox->path, CHECKPOINTS_MAX));
    else if (checkpoints_each_run(sandbox) && after_prefix(name, RUN_CHECKPOINT_PREFIX))
        op_finish(op, ERROR(EINVAL, "with checkpoint=runs, names that start with "
                                    "'" RUN_CHECKPOINT_PREFIX "' belong to runs: choose another"));
    else
        send_after_writes(call_new(sandbox, SERVICE_CHECKPOINT, name, on_taken, op));
}

static void on_dropped(void *context, const struct error *err, struct span result)
{
    struct checkpoint_call *call = context;
    if (!err)
        note_own_change(call->sandbox, call->name, false);
    finish(call, err);
}

/* It does not wait for writes, so that one that was lost for want of space cannot fail it. */
void checkpoint_drop(struct sandbox *sandbox, const char *name, struct op *op)
{
    sandbox_use(sandbox);
    on_flushed(call_new(sandbox, SERVICE_DROP_CHECKPOINT, name, on_dropped, op), NULL, NO_BYTES);
}

static void on_changes(void *context, const struct error *err, struct span result)
{
    struct checkpoint_call *call = context;
    if (!err)
        buf_add_span(&call->op->result, result);
    finish(call, err);
}

void checkpoint_changes(struct sandbox *sandbox, const char *name, struct op *op)
{
    send_after_writes(call_new(sandbox, SERVICE_CHANGES, name, on_changes, op));
}

static void on_restore_shown(void *context, const struct error *unused, struct span result)
{
    struct checkpoint_call *call = context;
    roster_of(call->sandbox)->restores--;
    checkpoints_of(call->sandbox)->restores--;
    finish(call, call->outcome.code ? &call->outcome : NULL);
}

static void on_restored(void *context, const struct error *err, struct span result)
{
    struct checkpoint_call *call = context;
    struct error why;
    bool lacks_undo = !err && get_error(&(struct reader){ .rest = result }, &why);
    if (err)
        call->outcome = *err;
    else
        note_own_change(call->sandbox, UNDO_CHECKPOINT, !lacks_undo);
    if (lacks_undo) {
        error_format_prefix(&why, "%s was restored, but that cannot be undone", call->name);
        sandbox_set_error(call->sandbox, &why);
        sandbox_say(call->sandbox, "%s", why.text);
    }
    /* Even a restore that failed may have changed files. */
    sandbox_settle(call->sandbox, 0, op_then(on_restore_shown, call));
}

/* The helper knows of the runs that have processes, but not of those that are about to start. */
static int check_may_restore(struct sandbox *sandbox, struct error *err)
{
    for (struct run *run = roster_of(sandbox)->runs; run; run = run->hh.next)
        if (run->phase != RUN_NEW && run_is_unsent(run))
            return error_set(err, EBUSY, "run %s is about to start: kill it first", run->id);
    if (checkpoints_of(sandbox)->is_held)
        return error_set(err, EBUSY, "%s is being paused, stopped or copied: try again",
                         sandbox->path);
    return 0;
}

static void on_helper_fit(void *context, const struct error *err, struct span result)
{
    struct checkpoint_call *call = context;
    struct error refusal;
    if (err || check_may_restore(call->sandbox, &refusal) < 0) {
        op_finish(call->op, err ? err : &refusal);
        call_free(call);
        return;
    }
    roster_of(call->sandbox)->restores++;
    checkpoints_of(call->sandbox)->restores++;
    send_after_writes(call);
}

void checkpoint_restore(struct sandbox *sandbox, const char *name, char *const *paths,
                        struct op *op)
{
    struct checkpoint_call *call = call_new(sandbox, SERVICE_RESTORE_PATHS, name, on_restored, op);
    cleanup_buf struct buf list = { 0 };
    for (; *paths; paths++)
        list_add(&list, *paths);
    put_bytes(&call->args, buf_span(&list));
    helper_require(sandbox, FEATURE_SAFE_RESTORE, op_then(on_helper_fit, call));
}
