/* The stages that take a sandbox down. */
#include "providers/sandbox/journal.h"
#include "providers/sandbox/records.h"
#include "providers/sandbox/transition.h"

enum {
    RETRY_FIRST_MS = 1000,
    RETRY_MOST_MS = 60000
};

/* Draining: every run is ended, and its journal whole, before the sandbox goes down. */

static void on_drained(struct transition *transition, const struct error *err)
{
    struct error failure = err ? *err : (struct error){ 0 };
    transition->is_draining = false;
    if (!err || !sandbox_is_busy(transition->sandbox) || transition->order.persists) {
        transition_next(transition, NULL);
        return;
    }
    error_format_prefix(&failure, "nothing was %s, since its runs could not be drained%s",
                        transition->order.verb == VERB_DESTROY ? "deleted" : "stopped",
                        transition->order.verb == VERB_DESTROY ? " ('force' skips that)" : "");
    transition_next(transition, &failure);
}

static void on_drain_deadline(struct timer *timer)
{
    on_drained(container_of(timer, struct transition, deadline),
               ERROR(ETIMEDOUT, "it took over %g s", (double)destroy_timeout_ms / 1000));
}

void stage_drain(struct transition *transition)
{
    if (transition->order.force) {
        transition_next(transition, NULL);
        return;
    }
    transition->is_draining = true;
    timer_start(&transition->deadline, destroy_timeout_ms, on_drain_deadline);
    transition_ask_parts(transition, PART_HOOK(drain), on_drained);
}

static void on_preserved(struct transition *transition, const struct error *err)
{
    bool goes_on = transition->order.force || transition->order.persists;
    transition->is_draining = false;
    if (err && goes_on)
        sandbox_set_error(transition->sandbox, err);
    transition_next(transition, goes_on ? NULL : err);
}

static void on_preserve_deadline(struct timer *timer)
{
    on_preserved(container_of(timer, struct transition, deadline),
                 ERROR(ETIMEDOUT, "its work was not saved in time ('force' goes on without it)"));
}

void stage_preserve(struct transition *transition)
{
    transition->is_draining = true;
    timer_start(&transition->deadline,
                transition->order.force ? MIN(link_timeout_ms, destroy_timeout_ms)
                                        : destroy_timeout_ms,
                on_preserve_deadline);
    transition_ask_parts(transition, PART_HOOK(preserve), on_preserved);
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

static void finish_destroy(struct sandbox *sandbox)
{
    sandbox->intent = INTENT_NONE;
    sandbox_enter(sandbox, SB_GONE, NULL);
    if (sandbox->is_listed)
        sandbox_event(sandbox, "sandbox.destroyed", NULL);
    sandbox_retire(sandbox);
}

static void withdraw_destroy(struct transition *transition)
{
    transition->sandbox->intent = INTENT_NONE;
    sandbox_keep(transition->sandbox);
    sandbox_announce(transition->sandbox);
    transition_next(transition, NULL);
}

/* A full disk must not stand in the way of the verb that frees it. */
void stage_intend_destroy(struct transition *transition)
{
    transition->sandbox->intent = INTENT_DESTROY;
    transition->undo = withdraw_destroy;
    sandbox_keep(transition->sandbox);
    sandbox_announce(transition->sandbox);
    transition_next(transition, NULL);
}

static void on_last_flush(struct transition *transition, const struct error *err)
{
    transition->is_draining = false;
    transition_next(transition, transition->order.persists ? NULL : err);
}

void stage_last_flush(struct transition *transition)
{
    if (transition->order.force) {
        transition_next(transition, NULL);
        return;
    }
    transition->is_draining = true;
    sandbox_flush(transition->sandbox, transition_op(transition, on_last_flush));
}

/* If it stays frozen, the draining says so. */
static void on_woken(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    transition->job = NULL;
    if (!err)
        sandbox_enter(transition->sandbox, SB_RUNNING, NULL);
    transition_next(transition, NULL);
}

static bool has_work_to_preserve(const struct sandbox *sandbox)
{
    for_each_part (part, has_work_to_preserve)
        if (part->has_work_to_preserve(sandbox))
            return true;
    return false;
}

/* Not one with a process of its own, which a start would run again. */
void stage_start_to_preserve(struct transition *transition)
{
    if (!transition->order.force && has_work_to_preserve(transition->sandbox) &&
        !transition->sandbox->main_token && driver_of(transition)->start)
        transition_call(transition, driver_of(transition)->start, "start",
                        transition_long_deadline(transition), on_woken);
    else
        transition_next(transition, NULL);
}

void stage_resume_to_drain(struct transition *transition)
{
    if (!transition->order.force &&
        (sandbox_is_busy(transition->sandbox) || has_work_to_preserve(transition->sandbox)) &&
        driver_of(transition)->resume)
        transition_call(transition, driver_of(transition)->resume, "resume", destroy_timeout_ms,
                        on_woken);
    else
        transition_next(transition, NULL);
}

static void on_deleted(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    struct sandbox *sandbox = transition->sandbox;
    transition->job = NULL;
    if (!err || err->code == ENODEV) {
        finish_destroy(sandbox);
        transition_next(transition, NULL);
        return;
    }
    /* Someone who is told that it failed must not see it vanish later, unless they insisted. */
    bool stays_wanted = transition->order.persists || transition->before == SB_UNCONFIRMED ||
                        (transition->order.force && err->code == EHOSTUNREACH);
    if (err->code == ETIMEDOUT || stays_wanted) {
        transition->undo = NULL;
        leave_unconfirmed(sandbox, err);
    } else {
        sandbox_enter(sandbox, transition->before, NULL);
        sandbox_inspect(sandbox, NULL);
    }
    transition_next(transition, err);
}

void stage_delete(struct transition *transition)
{
    transition->is_draining = false;
    transition->before = transition->sandbox->state;
    timer_stop(&transition->sandbox->retry);
    if (transition->before != SB_UNCONFIRMED)
        sandbox_enter(transition->sandbox, SB_DESTROYING, NULL);
    transition_call(transition, driver_of(transition)->destroy, "deletion", destroy_timeout_ms,
                    on_deleted);
}

/* The provider has said that it is gone; the driver may still have traces to clear. */
static void on_cleared(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    bool is_clear = !err || err->code == ENODEV;
    transition->job = NULL;
    if (is_clear)
        finish_destroy(transition->sandbox);
    transition_next(transition, is_clear ? NULL : err);
}

void stage_clear(struct transition *transition)
{
    if (transition->sandbox->is_listed)
        transition_call(transition, driver_of(transition)->destroy, "deletion",
                        MIN(link_timeout_ms, destroy_timeout_ms), on_cleared);
    else
        on_cleared(transition, NULL, NULL);
}

/* What a failed create left is gone already, and its name may be someone else's by now. */
void stage_delete_failed(struct transition *transition)
{
    if (sandbox_was_never_made(transition->sandbox))
        on_cleared(transition, NULL, NULL);
    else
        stage_delete(transition);
}
