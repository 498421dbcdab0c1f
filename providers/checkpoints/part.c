/* Checkpoints as a part of a sandbox: their option, their record, and their share in verbs. */
#include "providers/checkpoints/internal.h"

static const struct option_def options[] = {
    { "checkpoint", OPTION_CHOICE, OPTION_SETTABLE, "manual|runs" },
    { 0 },
};

bool checkpoints_each_run(const struct sandbox *sandbox)
{
    return streq(options_text(&sandbox->options, "checkpoint", ""), "runs");
}

struct awaited_runs {
    struct sandbox *sandbox;
    struct op *op;
};

static void on_runs_saved(void *context, const struct error *err, struct span result)
{
    cleanup_free struct awaited_runs *awaited = context;
    if (err)
        op_finish(awaited->op, err);
    else
        checkpoints_refresh(awaited->sandbox, awaited->op);
    sandbox_unref(awaited->sandbox);
}

void checkpoints_await_runs(struct sandbox *sandbox, struct op *op)
{
    struct awaited_runs *awaited = NEW(struct awaited_runs);
    *awaited = (struct awaited_runs){ sandbox_ref(sandbox), op };
    link_call(sandbox->link, SERVICE_AWAIT_CHECKPOINTS, NO_BYTES, op_then(on_runs_saved, awaited));
}

static void succeed_anyway(void *op, const struct error *err, struct span result)
{
    op_finish(op, NULL);
}

/* `exit` waits for the run's end to be saved, so that nothing written after it counts as the run's.
 */
static void settle(struct sandbox *sandbox, uint64_t run_token, struct op *op)
{
    if (run_token && checkpoints_each_run(sandbox) && link_is_up(sandbox->link))
        checkpoints_await_runs(sandbox, op_then(succeed_anyway, op));
    else
        op_finish(op, NULL);
}

/* The driver has copied the source's checkpoints along with its files. */
static void set_up(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    if (order->source && sandbox->workspace)
        checkpoints_refresh(sandbox, op);
    else
        op_finish(op, NULL);
}

static void close_part(struct sandbox *sandbox)
{
    release_restores(sandbox);
    if (sandbox->checkpoints)
        stop_watching(sandbox->checkpoints);
}

static void release(struct sandbox *sandbox)
{
    close_part(sandbox);
    if (sandbox->checkpoints)
        list_free(sandbox->checkpoints);
    free(sandbox->checkpoints);
}

const struct sandbox_part checkpoints_part = {
    .options = options,
    .load = list_load,
    .save = list_save,
    .set_up = set_up,
    .hold_still = hold_restores,
    .verb_ended = release_restores,
    .link_up = watch_again,
    .settle = settle,
    .close = close_part,
    .release = release,
};
