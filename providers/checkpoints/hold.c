/* Keeps a pause, a stop, a snapshot and a fork from catching a restore half done. */
#include "providers/checkpoints/internal.h"

enum {
    RETRY_MS = 50,
    BRIEF_MS = 1000, /* a pause or a stop must work promptly on a sandbox whose helper is stuck */
};

static void let_verb_go_on(struct checkpoints *checkpoints)
{
    timer_stop(&checkpoints->hold_timer);
    if (checkpoints->holder)
        op_finish(steal(&checkpoints->holder), NULL);
}

static void close_hold(struct checkpoints *checkpoints)
{
    if (checkpoints->hold)
        channel_close(steal(&checkpoints->hold), NULL, NO_BYTES);
}

static void try_hold(struct timer *timer);

static void on_held(struct channel *channel, struct span bytes)
{
    let_verb_go_on(channel->owner);
}

/* In the end a stop goes ahead and fails the restore, since it is the cure for a stuck helper. */
static void wait_for_restore(struct checkpoints *checkpoints)
{
    if (monotonic_ms() < checkpoints->hold_until)
        timer_start(&checkpoints->hold_timer, RETRY_MS, try_hold);
    else if (checkpoints->verb == VERB_STOP)
        let_verb_go_on(checkpoints);
    else
        op_finish(steal(&checkpoints->holder),
                  ERROR(EBUSY, "%s is restoring a checkpoint: try again when that has ended",
                        checkpoints->sandbox->path));
}

/* A helper that cannot be asked does not stop the verb, which may be the way to save the files. */
static void on_hold_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct checkpoints *checkpoints = channel->owner;
    checkpoints->hold = NULL;
    timer_stop(&checkpoints->hold_timer);
    if (checkpoints->holder && err && err->code == EBUSY)
        wait_for_restore(checkpoints);
    else
        let_verb_go_on(checkpoints);
}

static void on_no_answer(struct timer *timer)
{
    let_verb_go_on(container_of(timer, struct checkpoints, hold_timer));
}

static void try_hold(struct timer *timer)
{
    static const struct channel_ops ops = { 1, on_held, .closed = on_hold_closed };
    struct checkpoints *checkpoints = container_of(timer, struct checkpoints, hold_timer);
    struct sandbox *sandbox = checkpoints->sandbox;
    if (checkpoints->restores) {
        wait_for_restore(checkpoints);
        return;
    }
    /* Only a copy is worth connecting for, and never to a sandbox that has not had the helper. */
    bool is_copying = checkpoints->verb != VERB_PAUSE && checkpoints->verb != VERB_STOP;
    cleanup_buf struct buf args = { 0 };
    put_u8(&args, is_copying);
    if (link_is_up(sandbox->link) || (is_copying && sandbox->workspace))
        checkpoints->hold = link_open(sandbox->link, SERVICE_HOLD_RESTORES, buf_span(&args), &ops,
                                      checkpoints, &(struct error){ 0 });
    if (checkpoints->hold)
        timer_start(timer, is_copying ? link_timeout_ms : BRIEF_MS, on_no_answer);
    else
        let_verb_go_on(checkpoints);
}

void hold_restores(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    struct checkpoints *checkpoints = checkpoints_of(sandbox);
    release_restores(sandbox);
    checkpoints->holder = op;
    checkpoints->is_held = true;
    checkpoints->verb = order->verb;
    checkpoints->hold_until = monotonic_ms() + link_timeout_ms;
    try_hold(&checkpoints->hold_timer);
}

void release_restores(struct sandbox *sandbox)
{
    struct checkpoints *checkpoints = sandbox->checkpoints;
    if (!checkpoints)
        return;
    checkpoints->is_held = false;
    close_hold(checkpoints);
    let_verb_go_on(checkpoints);
}
