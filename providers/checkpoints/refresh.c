/* Keeps the list of checkpoints in step with the helper's, which other mounts may change. */
#include "providers/checkpoints/internal.h"

enum {
    UNWATCHED_TRUST_MS = 1000,
    REFRESH_DELAY_MS = 20, /* bounds how often a helper can make the daemon ask */
};

static void note_change(struct checkpoints *checkpoints)
{
    checkpoints->is_current = false;
    checkpoints->has_changed_since_asked = true;
}

void note_own_change(struct sandbox *sandbox, const char *name, bool exists)
{
    struct checkpoints *checkpoints = checkpoints_of(sandbox);
    list_set(sandbox, name, exists);
    note_change(checkpoints);
    if (checkpoints->is_asking) /* the answer that is on its way may be older than this */
        checkpoints_refresh(sandbox, op_then(NULL, NULL));
}

/* Asking. One call is in flight at a time, and whoever comes meanwhile waits for the next. */

static void ask(struct checkpoints *checkpoints);

static void on_listed(void *context, const struct error *err, struct span result)
{
    struct checkpoints *checkpoints = context;
    struct sandbox *sandbox = checkpoints->sandbox;
    if (!err && sandbox->is_listed)
        list_replace(checkpoints, result);
    checkpoints->is_current = !err && checkpoints->watch && !checkpoints->has_changed_since_asked;
    checkpoints->listed_at = monotonic_ms();
    op_finish_all(&checkpoints->askers, err);
    checkpoints->is_asking = false;
    if (checkpoints->next_askers)
        ask(checkpoints);
    sandbox_unref(sandbox);
}

static void ask(struct checkpoints *checkpoints)
{
    cleanup_buf struct buf args = { 0 };
    put_string(&args, "");
    put_u8(&args, true);
    checkpoints->askers = steal(&checkpoints->next_askers);
    checkpoints->is_asking = true;
    checkpoints->has_changed_since_asked = false;
    timer_stop(&checkpoints->refresh);
    if (checkpoints->owes_credit)
        channel_consumed(checkpoints->watch, 1);
    checkpoints->owes_credit = false;
    link_call(sandbox_ref(checkpoints->sandbox)->link, SERVICE_CHECKPOINTS, buf_span(&args),
              op_then(on_listed, checkpoints));
}

void checkpoints_refresh(struct sandbox *sandbox, struct op *op)
{
    struct checkpoints *checkpoints = checkpoints_of(sandbox);
    op_wait(&checkpoints->next_askers, op);
    if (!checkpoints->is_asking)
        ask(checkpoints);
}

/* Watching. It begins with the first look at a checkpoint, and is renewed in each session. */

static void on_refresh_due(struct timer *timer)
{
    checkpoints_refresh(container_of(timer, struct checkpoints, refresh)->sandbox,
                        op_then(NULL, NULL));
}

static void on_change(struct channel *channel, struct span bytes)
{
    struct checkpoints *checkpoints = channel->owner;
    checkpoints->owes_credit = true;
    note_change(checkpoints);
    timer_start(&checkpoints->refresh, REFRESH_DELAY_MS, on_refresh_due);
}

static void forget_watch(struct checkpoints *checkpoints)
{
    checkpoints->watch = NULL;
    checkpoints->owes_credit = false;
    note_change(checkpoints);
    timer_stop(&checkpoints->refresh);
}

static void on_watch_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct checkpoints *checkpoints = channel->owner;
    checkpoints->is_watch_refused = link_is_up(checkpoints->sandbox->link);
    forget_watch(checkpoints);
}

/* Gives whether it was not open before. */
static bool open_watch(struct checkpoints *checkpoints)
{
    static const struct channel_ops ops = { 1, on_change, .closed = on_watch_closed };
    if (checkpoints->watch || checkpoints->is_opening_watch)
        return false;
    checkpoints->is_opening_watch = true; /* a new session calls watch_again from within */
    checkpoints->watch = link_open(checkpoints->sandbox->link, SERVICE_WATCH_CHECKPOINTS, NO_BYTES,
                                   &ops, checkpoints, &(struct error){ 0 });
    checkpoints->is_opening_watch = checkpoints->is_watch_refused = false;
    note_change(checkpoints);
    return checkpoints->watch != NULL;
}

void watch_again(struct sandbox *sandbox)
{
    struct checkpoints *checkpoints = sandbox->checkpoints;
    if (checkpoints && checkpoints->dropped && link_is_up(sandbox->link) && open_watch(checkpoints))
        timer_start(&checkpoints->refresh, 0, on_refresh_due);
}

/* An older helper has no watch, and asking at every lookup would make a long listing very slow. */
static bool is_trusted(const struct checkpoints *checkpoints)
{
    return checkpoints->is_current || !link_is_up(checkpoints->sandbox->link) ||
           (checkpoints->is_watch_refused &&
            monotonic_ms() - checkpoints->listed_at < UNWATCHED_TRUST_MS);
}

void checkpoint_confirm(struct sandbox *sandbox, const char *name, checkpoint_dropped_fn *dropped,
                        struct op *op)
{
    struct checkpoints *checkpoints = checkpoints_of(sandbox);
    bool is_known = checkpoint_exists(sandbox, name);
    checkpoints->dropped = dropped;
    if (check_checkpoint_name(name, &(struct error){ 0 }) < 0 ||
        (is_known && is_trusted(checkpoints))) {
        op_finish(op, NULL);
        return;
    }
    open_watch(checkpoints);
    checkpoints_refresh(sandbox, op);
}

void stop_watching(struct checkpoints *checkpoints)
{
    if (checkpoints->watch)
        channel_close(checkpoints->watch, ERROR(ECANCELED, "the mount has let go"), NO_BYTES);
    forget_watch(checkpoints);
    checkpoints->dropped = NULL;
}
