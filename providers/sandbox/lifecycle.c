/* Runs the plans of lifecycle_table, a stage at a time. */
#include "providers/sandbox/expiry.h"
#include "providers/sandbox/transition.h"

#include <utlist.h>

static const struct verb_facts {
    const char *name;
    size_t capability; /* where the driver has its function; 0 if every driver can */
    bool joins;
} verbs[VERBS + 1] = {
    [VERB_START] = { "start", offsetof(struct driver, start), true },
    [VERB_STOP] = { "stop", offsetof(struct driver, stop), true },
    [VERB_PAUSE] = { "pause", offsetof(struct driver, pause), true },
    [VERB_RESUME] = { "resume", offsetof(struct driver, resume), true },
    [VERB_SET] = { "set" },
    [VERB_SNAPSHOT] = { "snapshot", offsetof(struct driver, snapshot) },
    [VERB_FORK] = { "fork", offsetof(struct driver, fork) },
    [VERB_DESTROY] = { "destroy", 0, true },
};

bool provider_lacks(const struct provider *provider, const char *verb)
{
    return provider->is_open && provider->driver->lacks && provider->driver->lacks(provider, verb);
}

int lifecycle_can(const struct provider *provider, enum verb verb, struct error *err)
{
    job_fn *function = NULL;
    if (!verbs[verb].capability)
        return 0;
    memcpy(&function, (const char *)provider->driver + verbs[verb].capability, sizeof function);
    if (function && !provider_lacks(provider, verbs[verb].name))
        return 0;
    return error_set(err, EOPNOTSUPP, "%s lacks the capability '%s'", provider->name,
                     verbs[verb].name);
}

static int refuse(const struct sandbox *sandbox, int code, struct error *err)
{
    static const char *const cures[SB_STATES] = {
        [SB_PAUSED] = "; ctl/resume continues it",
        [SB_STOPPED] = "; ctl/start starts it",
        [SB_FAILED] = "; ctl/destroy clears it",
    };
    const struct error *why = &sandbox->reason;
    bool is_curable = sandbox->state != SB_PAUSED || sandbox->provider->driver->resume;
    const char *cure = sandbox->state == SB_FAILED && sandbox->can_restart
                           ? "; ctl/start may bring it back"
                           : cures[sandbox->state];
    return error_set(err, code, "%s is %s%s%s%s%s", sandbox->path,
                     sandbox_state_names[sandbox->state], why->code ? " (" : "",
                     why->code ? why->text : "", why->code ? ")" : "",
                     is_curable && cure ? cure : "");
}

int lifecycle_reach(const struct sandbox *sandbox, struct error *err)
{
    const struct transition *transition = sandbox->transitions;
    const struct cell *cell = &lifecycle_table[sandbox->state][VERB_USE];
    if (transition && transition->order.verb == VERB_CREATE && sandbox->state == SB_CREATING) {
        *err = transition->failure;
        return transition->failure.code ? -1 : transition->is_made;
    }
    if (!cell->plan)
        return refuse(sandbox, cell->refusal, err);
    if (!sandbox->is_listed)
        return error_set(err, ENODEV, "%s has been forgotten", sandbox->path);
    if (transition && transition->cuts_link)
        return error_set(err, EHOSTDOWN, "%s is in the middle of ctl/%s", sandbox->path,
                         verbs[transition->order.verb].name);
    return 1;
}

/* A stage that waits holds one of these and not the transition, which may have ended by then. */
struct stage_wait {
    struct transition *transition;
    stage_outcome_fn *then;
};

static void end_wait(void *context, const struct error *err, struct span result)
{
    cleanup_free struct stage_wait *wait = context;
    if (!wait->transition)
        return;
    wait->transition->wait = NULL;
    wait->then(wait->transition, err);
}

struct op *transition_op(struct transition *transition, stage_outcome_fn *then)
{
    transition->wait = NEW(struct stage_wait);
    *transition->wait = (struct stage_wait){ transition, then };
    return op_then(end_wait, transition->wait);
}

static void ask_next_part(struct transition *transition, const struct error *err)
{
    part_step_fn *step = NULL;
    while (!err && !step && sandbox_parts[transition->asking.next]) {
        const char *part = (const char *)sandbox_parts[transition->asking.next++];
        memcpy(&step, part + transition->asking.hook, sizeof step);
    }
    /* A step that ends at once can end the transition, so it gets a copy of the order. */
    struct order order = transition->order;
    if (step)
        step(transition->sandbox, &order, transition_op(transition, ask_next_part));
    else
        transition->asking.then(transition, err);
}

void transition_ask_parts(struct transition *transition, size_t hook, stage_outcome_fn *then)
{
    transition->asking.hook = hook;
    transition->asking.next = 0;
    transition->asking.then = then;
    ask_next_part(transition, NULL);
}

static void stop_waiting(struct transition *transition)
{
    job_cancel(&transition->job);
    timer_stop(&transition->deadline);
    if (transition->wait)
        steal(&transition->wait)->transition = NULL;
}

static void transition_end(struct transition *transition, const struct error *err)
{
    stop_waiting(transition);
    DL_DELETE(transition->sandbox->transitions, transition);
    tell_parts(verb_ended, transition->sandbox);
    op_finish_all(&transition->waiters, err);
    if (transition->order.source)
        sandbox_unref(transition->order.source);
    sandbox_unref(transition->sandbox);
    free(transition);
}

static int check_verb(const struct sandbox *sandbox, const struct order *order, struct error *err)
{
    const struct driver *driver = sandbox->provider->driver;
    const char *name = order->verb == VERB_OWN ? order->own->name : verbs[order->verb].name;
    return driver->check_verb ? driver->check_verb(sandbox, name, err) : 0;
}

static void begin_next(struct sandbox *sandbox)
{
    while (sandbox->transitions && !sandbox->transitions->plan) {
        struct transition *transition = sandbox->transitions;
        const struct cell *cell = &lifecycle_table[sandbox->state][transition->order.verb];
        struct error refusal;
        if (!cell->plan) {
            refuse(sandbox, cell->refusal, &refusal);
        } else if (!*cell->plan || check_verb(sandbox, &transition->order, &refusal) == 0) {
            transition->plan = cell->plan;
            transition_next(transition, NULL);
            return;
        }
        transition_end(transition, &refusal);
    }
}

void transition_next(struct transition *transition, const struct error *err)
{
    static stage_fn *const nothing_more[] = { NULL };
    if (err && !transition->failure.code)
        transition->failure = *err;
    stop_waiting(transition);
    if (err)
        transition->plan = nothing_more;
    if (err && transition->undo) {
        steal (&transition->undo)(transition);
    } else if (*transition->plan) {
        (*transition->plan++)(transition);
    } else {
        struct sandbox *sandbox = sandbox_ref(transition->sandbox);
        if (transition->failure.code)
            sandbox_set_error(sandbox, &transition->failure);
        sandbox->changed_at = monotonic_ms();
        transition_end(transition, transition->failure.code ? &transition->failure : NULL);
        begin_next(sandbox);
        link_wake(sandbox->link);
        sandbox_unref(sandbox);
    }
}

struct transition *transition_add(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    struct transition *transition = NEW(struct transition);
    transition->sandbox = sandbox_ref(sandbox);
    transition->order = *order;
    if (op)
        op_wait(&transition->waiters, op);
    DL_APPEND(sandbox->transitions, transition);
    return transition;
}

static void join(struct transition *transition, const struct order *order, struct op *op)
{
    op_wait(&transition->waiters, op);
    transition->order.persists |= order->persists;
    transition->order.force |= order->force;
    if (order->force && transition->is_draining)
        transition_next(transition, NULL);
}

void lifecycle_order(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    struct transition *first = sandbox->transitions, *last = first ? first->prev : NULL;
    struct error err;
    if (lifecycle_can(sandbox->provider, order->verb, &err) < 0) {
        op_finish(op, &err);
    } else if (!sandbox->is_listed && sandbox->state != SB_GONE) {
        op_finish(op, ERROR(ENODEV, "%s is no longer listed", sandbox->path));
    } else if (last && last->order.verb == order->verb && verbs[order->verb].joins) {
        join(last, order, op);
    } else if (sandbox->intent == INTENT_DESTROY && order->verb != VERB_DESTROY) {
        op_finish(op, ERROR(ENODEV, "%s is being destroyed", sandbox->path));
    } else {
        transition_add(sandbox, order, op);
        /* A destroy does not wait ten minutes for a create. */
        if (order->verb == VERB_DESTROY && first && first->order.verb == VERB_CREATE && first->undo)
            transition_next(first,
                            ERROR(ENODEV, "%s was destroyed as it was being made", sandbox->path));
        else
            begin_next(sandbox);
    }
}

void lifecycle_await(struct sandbox *sandbox, struct op *op)
{
    if (sandbox->transitions)
        op_wait(&sandbox->transitions->prev->waiters, op);
    else
        op_finish(op, NULL);
}

void lifecycle_reconcile(struct sandbox *sandbox)
{
    if (sandbox->intent == INTENT_NONE) {
        link_wake(sandbox->link);
        sandbox_check_expiry(sandbox);
        return;
    }
    /* Whoever asked for an unfinished create was told that it failed, so it must not live on. */
    bool force = sandbox->intent == INTENT_CREATE;
    lifecycle_order(sandbox, &(struct order){ VERB_DESTROY, .force = force, .persists = true },
                    op_then(NULL, NULL));
}

void lifecycle_abandon(struct sandbox *sandbox, const struct error *why)
{
    while (sandbox->transitions)
        transition_end(sandbox->transitions, why);
}

bool lifecycle_accepts(struct sandbox *sandbox, enum sandbox_state state)
{
    const struct transition *transition = sandbox->transitions;
    if (transition && (transition->job || transition->order.verb == VERB_CREATE))
        return false;
    if (sandbox->state == SB_UNCONFIRMED && state == SB_GONE && sandbox->retry.handle)
        timer_start(&sandbox->retry, 1, sandbox->retry.fire);
    /* A failed create was cleaned up, so of course it is gone; `failed` says more. */
    return sandbox->state != SB_UNCONFIRMED && !(sandbox->state == SB_FAILED && state == SB_GONE);
}

bool lifecycle_is_stopping(const struct sandbox *sandbox)
{
    return sandbox->transitions && sandbox->transitions->order.verb == VERB_STOP;
}
