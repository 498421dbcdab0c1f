/* The moves that take a sandbox down. */
#include "providers/runs/run.h"
#include "providers/sandbox/transition.h"

enum {
    STOP_GRACE_MS = 2000,
    RETRY_FIRST_MS = 1000,
    RETRY_MOST_MS = 60000
};

/* Draining: every run is ended, and its journal whole, before the sandbox goes down. */

static void on_drained(struct mission *mission, const struct error *err)
{
    struct error failure = err ? *err : (struct error){ 0 };
    mission->is_draining = false;
    if (!err || !sandbox_has_live_runs(mission->sandbox) || mission->order.persists) {
        mission_next(mission, NULL);
        return;
    }
    error_format_prefix(&failure, "nothing was %s, since its runs could not be drained%s",
                        mission->order.verb == VERB_DESTROY ? "deleted" : "stopped",
                        mission->order.verb == VERB_DESTROY ? " ('force' skips that)" : "");
    mission_next(mission, &failure);
}

static void on_drain_deadline(struct timer *timer)
{
    on_drained(container_of(timer, struct mission, deadline),
               ERROR(ETIMEDOUT, "it took over %g s", (double)destroy_timeout_ms / 1000));
}

void move_drain(struct mission *mission)
{
    struct sandbox *sandbox = mission->sandbox;
    bool destroys = mission->order.verb == VERB_DESTROY;
    /* A stop leaves runs/main's log with the provider; a destroy takes it away. */
    struct run *main_run = destroys && !mission->order.force ? roster_main(sandbox) : NULL;
    if (mission->order.force ||
        (!sandbox_has_live_runs(sandbox) && (!main_run || main_run->is_done))) {
        mission_next(mission, NULL);
        return;
    }
    mission->is_draining = true;
    timer_start(&mission->deadline, destroy_timeout_ms, on_drain_deadline);
    struct op *drained = mission_op(mission, on_drained);
    if (!destroys)
        roster_drain(sandbox, STOP_GRACE_MS, drained);
    else if (sandbox_has_live_runs(sandbox))
        roster_kill(sandbox, 0, drained);
    else
        run_kill(main_run, 0, drained);
}

static void retry_destroy(struct timer *timer)
{
    lifecycle_order(container_of(timer, struct sandbox, retry),
                    &(struct order){ VERB_DESTROY, .persists = true }, op_then(NULL, NULL));
}

void leave_unconfirmed(struct sandbox *sandbox, const struct error *why)
{
    sandbox->intent = INTENT_DESTROY;
    sandbox_enter(sandbox, SB_UNCONFIRMED, why->text);
    sandbox_keep(sandbox);
    sandbox->retry_ms = MIN(MAX(2 * sandbox->retry_ms, RETRY_FIRST_MS), RETRY_MOST_MS);
    timer_start(&sandbox->retry, sandbox->retry_ms, retry_destroy);
}

static void bury(struct sandbox *sandbox)
{
    sandbox->intent = INTENT_NONE;
    sandbox_enter(sandbox, SB_GONE, NULL);
    if (sandbox->is_listed)
        sandbox_event(sandbox, "sandbox.destroyed", NULL);
    sandbox_retire(sandbox);
}

static void spare(struct mission *mission)
{
    mission->sandbox->intent = INTENT_NONE;
    sandbox_keep(mission->sandbox);
    sandbox_announce(mission->sandbox);
    mission_next(mission, NULL);
}

/* A full disk must not stand in the way of the verb that frees it. */
void move_intend_destroy(struct mission *mission)
{
    mission->sandbox->intent = INTENT_DESTROY;
    mission->undo = spare;
    sandbox_keep(mission->sandbox);
    sandbox_announce(mission->sandbox);
    mission_next(mission, NULL);
}

static void on_last_flush(struct mission *mission, const struct error *err)
{
    mission->is_draining = false;
    mission_next(mission, mission->order.persists ? NULL : err);
}

void move_last_flush(struct mission *mission)
{
    if (mission->order.force) {
        mission_next(mission, NULL);
        return;
    }
    mission->is_draining = true;
    cache_hooks->flush(mission->sandbox, mission_op(mission, on_last_flush));
}

/* If it stays frozen, the draining says so. */
static void on_thawed(void *context, struct job *job, const struct error *err)
{
    struct mission *mission = context;
    mission->job = NULL;
    if (!err)
        sandbox_enter(mission->sandbox, SB_RUNNING, NULL);
    mission_next(mission, NULL);
}

void move_thaw_to_drain(struct mission *mission)
{
    if (!mission->order.force && sandbox_has_live_runs(mission->sandbox) &&
        driver_of(mission)->resume)
        mission_call(mission, driver_of(mission)->resume, "resume", destroy_timeout_ms, on_thawed);
    else
        mission_next(mission, NULL);
}

static void on_deleted(void *context, struct job *job, const struct error *err)
{
    struct mission *mission = context;
    struct sandbox *sandbox = mission->sandbox;
    mission->job = NULL;
    if (!err || err->code == ENODEV) {
        bury(sandbox);
        mission_next(mission, NULL);
        return;
    }
    /* Someone who is told that it failed must not see it vanish later, unless they insisted. */
    bool stays_wanted = mission->order.persists || mission->before == SB_UNCONFIRMED ||
                        (mission->order.force && err->code == EHOSTUNREACH);
    if (err->code == ETIMEDOUT || stays_wanted) {
        mission->undo = NULL;
        leave_unconfirmed(sandbox, err);
    } else {
        sandbox_enter(sandbox, mission->before, NULL);
        sandbox_inspect(sandbox, NULL);
    }
    mission_next(mission, err);
}

void move_delete(struct mission *mission)
{
    mission->is_draining = false;
    mission->before = mission->sandbox->state;
    timer_stop(&mission->sandbox->retry);
    if (mission->before != SB_UNCONFIRMED)
        sandbox_enter(mission->sandbox, SB_DESTROYING, NULL);
    mission_call(mission, driver_of(mission)->destroy, "deletion", destroy_timeout_ms, on_deleted);
}

/* The provider has said that it is gone; the driver may still have traces to clear. */
static void on_cleared(void *context, struct job *job, const struct error *err)
{
    struct mission *mission = context;
    bool is_clear = !err || err->code == ENODEV;
    mission->job = NULL;
    if (is_clear)
        bury(mission->sandbox);
    mission_next(mission, is_clear ? NULL : err);
}

void move_clear(struct mission *mission)
{
    if (mission->sandbox->is_listed)
        mission_call(mission, driver_of(mission)->destroy, "deletion",
                     MIN(link_timeout_ms, destroy_timeout_ms), on_cleared);
    else
        on_cleared(mission, NULL, NULL);
}

/* What a failed create left is gone already, and its name may be someone else's by now. */
void move_delete_failed(struct mission *mission)
{
    if (sandbox_was_never_made(mission->sandbox))
        on_cleared(mission, NULL, NULL);
    else
        move_delete(mission);
}
