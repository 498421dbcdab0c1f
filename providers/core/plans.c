/* What each verb does in each state. */
#include "providers/core/core.h"
#include "providers/core/lifecycle.h"
#include "providers/runs/run.h"

enum {
    CREATE_MS = 600000, /* also for whatever else may have to boot or copy a machine */
    QUICK_MS = 60000,
    STOP_GRACE_MS = 2000,
    RETRY_FIRST_MS = 1000,
    RETRY_MOST_MS = 60000,
};

static const struct driver *driver_of(const struct mission *mission)
{
    return mission->sandbox->provider->driver;
}

static uint64_t long_deadline(const struct mission *mission)
{
    return options_number(&mission->sandbox->options, "create-timeout", CREATE_MS);
}

static void call(struct mission *mission, job_fn *run, const char *what, uint64_t ms,
                 job_end_fn *end)
{
    struct job *job = mission->job =
        job_new(mission->sandbox->provider, mission->sandbox, end, mission);
    job->source = mission->source;
    job->name = mission->order.name;
    job->changes = mission->order.changes;
    job->words = mission->order.words;
    job_run(job, run, what, ms);
}

/* After a failure the state is in doubt, so the provider is asked. */
static void on_called(void *context, struct job *job, const struct error *err)
{
    struct mission *mission = context;
    mission->job = NULL;
    mission->cuts_link = false;
    if (mission->waiters)
        buf_add_span(&mission->waiters->result, buf_span(&job->result));
    if (err)
        sandbox_inspect(mission->sandbox, NULL);
    mission_next(mission, err);
}

static void arrive(struct mission *mission, enum sandbox_state state)
{
    sandbox_enter(mission->sandbox, state, NULL);
    mission_next(mission, NULL);
}

static void now_running(struct mission *mission)
{
    arrive(mission, SB_RUNNING);
}

static void now_stopped(struct mission *mission)
{
    arrive(mission, SB_STOPPED);
}

static void now_paused(struct mission *mission)
{
    arrive(mission, SB_PAUSED);
}

static void flush(struct mission *mission)
{
    cache_hooks->flush(mission->sandbox, mission_op(mission, mission_next));
}

static void cut_link(struct mission *mission)
{
    struct error why;
    mission->cuts_link = true;
    lifecycle_reach(mission->sandbox, &why);
    link_close(mission->sandbox, &why);
    mission_next(mission, NULL);
}

/* One that has never had the helper does not get it for this. */
static void greet(struct mission *mission)
{
    if (mission->sandbox->workspace)
        setup_call(mission->sandbox, NULL, mission_op(mission, mission_next));
    else
        mission_next(mission, NULL);
}

static void start(struct mission *mission)
{
    call(mission, driver_of(mission)->start, "start", long_deadline(mission), on_called);
}

static void stop(struct mission *mission)
{
    call(mission, driver_of(mission)->stop, "stop", long_deadline(mission), on_called);
}

static void freeze(struct mission *mission)
{
    call(mission, driver_of(mission)->pause, "pause", QUICK_MS, on_called);
}

static void thaw(struct mission *mission)
{
    struct error err;
    if (lifecycle_can(mission->sandbox->provider, VERB_RESUME, &err) < 0)
        mission_next(mission, &err);
    else
        call(mission, driver_of(mission)->resume, "resume", QUICK_MS, on_called);
}

static void snapshot(struct mission *mission)
{
    call(mission, driver_of(mission)->snapshot, "snapshot", long_deadline(mission), on_called);
}

static void own_verb(struct mission *mission)
{
    call(mission, mission->order.own->run, mission->order.own->name, 2 * QUICK_MS, on_called);
}

static void set(struct mission *mission)
{
    if (driver_of(mission)->set)
        call(mission, driver_of(mission)->set, "change", QUICK_MS, on_called);
    else
        mission_next(mission, NULL);
}

static void note_changes(struct mission *mission)
{
    struct sandbox *sandbox = mission->sandbox;
    struct error err;
    options_merge(&sandbox->options, mission->order.changes);
    if (!sandbox->created_at) /* made elsewhere: its ttl counts from now */
        sandbox->created_at = realtime_ns();
    int saved = sandbox_save(sandbox, &err);
    sandbox_check_expiry(sandbox);
    mission_next(mission, saved < 0 ? &err : NULL);
}

static void copy(struct mission *mission)
{
    struct sandbox *source = mission->sandbox;
    cleanup_options struct options options = { 0 };
    struct error err;
    options_merge(&options, &source->options);
    options_remove(&options, "label." OWNER_LABEL);
    struct op *made = mission_op(mission, mission_next);
    if (!lifecycle_create(source->provider, mission->order.name, &options, source, made, &err))
        op_finish(made, &err);
}

/* Draining: every run is ended, and its journal whole, before the sandbox goes down. */

static void on_drained(struct mission *mission, const struct error *err)
{
    struct error failure = err ? *err : (struct error){ 0 };
    mission->is_draining = false;
    if (!err || !roster_has_unfinished(mission->sandbox) || mission->order.persists) {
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

static void drain(struct mission *mission)
{
    if (mission->order.force || !roster_has_unfinished(mission->sandbox)) {
        mission_next(mission, NULL);
        return;
    }
    mission->is_draining = true;
    timer_start(&mission->deadline, destroy_timeout_ms, on_drain_deadline);
    roster_drain(mission->sandbox, mission->order.verb == VERB_STOP ? STOP_GRACE_MS : 0,
                 mission_op(mission, on_drained));
}

/* Destroying. */

static void retry_destroy(struct timer *timer)
{
    lifecycle_order(container_of(timer, struct sandbox, retry),
                    &(struct order){ VERB_DESTROY, .persists = true }, op_then(NULL, NULL));
}

static void leave_unconfirmed(struct sandbox *sandbox, const struct error *why)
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
static void intend_destroy(struct mission *mission)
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

static void last_flush(struct mission *mission)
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

static void thaw_to_drain(struct mission *mission)
{
    if (!mission->order.force && roster_has_unfinished(mission->sandbox) &&
        driver_of(mission)->resume)
        call(mission, driver_of(mission)->resume, "resume", destroy_timeout_ms, on_thawed);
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

static void delete (struct mission *mission)
{
    mission->is_draining = false;
    mission->before = mission->sandbox->state;
    timer_stop(&mission->sandbox->retry);
    if (mission->before != SB_UNCONFIRMED)
        sandbox_enter(mission->sandbox, SB_DESTROYING, NULL);
    call(mission, driver_of(mission)->destroy, "deletion", destroy_timeout_ms, on_deleted);
}

/* The provider has said that it is gone; the driver may still have traces to clear. */
static void on_cleared(void *context, struct job *job, const struct error *err)
{
    struct mission *mission = context;
    mission->job = NULL;
    bury(mission->sandbox);
    mission_next(mission, NULL);
}

static void clear(struct mission *mission)
{
    if (mission->sandbox->is_listed && driver_of(mission)->is_on_this_host)
        call(mission, driver_of(mission)->destroy, "deletion", destroy_timeout_ms, on_cleared);
    else
        on_cleared(mission, NULL, NULL);
}

/* Creating. */

static void forget_secrets(struct options *options)
{
    for (size_t i = options->count; i-- > 0;) {
        if (i < options->count && (options->value[i].def->traits & OPTION_SECRET)) {
            cleanup_free char *key = xstrdup(options->value[i].key);
            options_remove(options, key);
        }
    }
}

static void on_unmade(void *context, struct job *job, const struct error *err)
{
    struct mission *mission = context;
    struct sandbox *sandbox = mission->sandbox;
    mission->job = NULL;
    forget_secrets(&sandbox->options);
    if (err && err->code != ENODEV) {
        leave_unconfirmed(sandbox, ERROR(err->code,
                                         "its create failed (%.200s), and so did the "
                                         "clean-up: %s",
                                         mission->failure.text, err->text));
    } else {
        sandbox->intent = INTENT_NONE;
        json_object_set_new(sandbox->memo, "never_made", json_true());
        sandbox_enter(sandbox, SB_FAILED, mission->failure.text);
        /* mkdir has nobody to tell; a name that the provider has is listed as the provider's. */
        if (!mission->order.persists || mission->failure.code == EEXIST)
            sandbox_retire(sandbox);
        if (mission->failure.code == EEXIST)
            provider_changed(sandbox->provider);
    }
    mission_next(mission, NULL);
}

static void unmake(struct mission *mission)
{
    link_close(mission->sandbox, &mission->failure);
    if (mission->left_nothing)
        on_unmade(mission, NULL, NULL);
    else
        call(mission, driver_of(mission)->destroy, "deletion", destroy_timeout_ms, on_unmade);
}

static void on_made(void *context, struct job *job, const struct error *err)
{
    struct mission *mission = context;
    mission->job = NULL;
    mission->is_made = !err;
    mission->left_nothing = err && (job->made_nothing || err->code == EEXIST);
    mission_next(mission, err);
}

static void make(struct mission *mission)
{
    mission->undo = unmake;
    call(mission, mission->source ? driver_of(mission)->fork : driver_of(mission)->create,
         "creation", long_deadline(mission), on_made);
}

static void on_create_deadline(struct timer *timer)
{
    struct mission *mission = container_of(timer, struct mission, deadline);
    mission_next(mission, ERROR(ETIMEDOUT, "the helper in %s did not answer within create-timeout",
                                mission->sandbox->path));
}

/* One with a process of its own may have ended already, and its log and status are the point. */
static void first_greeting(struct mission *mission)
{
    if (mission->sandbox->main_token) {
        mission_next(mission, NULL);
        return;
    }
    uint64_t spent_ms = (uint64_t)MAX(realtime_ns() - mission->sandbox->created_at, 0) / 1000000;
    timer_start(&mission->deadline, long_deadline(mission) - MIN(spent_ms, long_deadline(mission)),
                on_create_deadline);
    setup_call(mission->sandbox, NULL, mission_op(mission, mission_next));
}

static void created(struct mission *mission)
{
    struct sandbox *sandbox = mission->sandbox;
    struct error err;
    forget_secrets(&sandbox->options);
    /* With the intent still on record, the next mount would destroy it. */
    sandbox->intent = INTENT_NONE;
    sandbox->state = SB_RUNNING;
    if (sandbox_save(sandbox, &err) < 0) {
        sandbox->state = SB_CREATING;
        mission_next(mission, &err);
        return;
    }
    mission->undo = NULL;
    sandbox_event(sandbox, "sandbox.created", NULL);
    sandbox_check_expiry(sandbox);
    now_running(mission);
}

/* What a failed create left is gone already, and its name may be someone else's by now. */
static void delete_failed(struct mission *mission)
{
    if (json_is_true(json_object_get(mission->sandbox->memo, "never_made")))
        on_cleared(mission, NULL, NULL);
    else
        delete (mission);
}

move_fn *const create_plan[] = { make, first_greeting, created, NULL };

#define DO(...)                                                                                    \
    {                                                                                              \
        .plan = (move_fn *const[])                                                                 \
        {                                                                                          \
            __VA_ARGS__, NULL                                                                      \
        }                                                                                          \
    }
#define SO_ALREADY                                                                                 \
    {                                                                                              \
        .plan = (move_fn *const[])                                                                 \
        {                                                                                          \
            NULL                                                                                   \
        }                                                                                          \
    }
#define DOWN                                                                                       \
    {                                                                                              \
        .refusal = EHOSTDOWN                                                                       \
    }
#define GONE                                                                                       \
    {                                                                                              \
        .refusal = ENODEV                                                                          \
    }

/* clang-format off */
#define AWAKE                                                                                      \
    [VERB_START]    = SO_ALREADY,                                                                  \
    [VERB_STOP]     = DO(flush, drain, cut_link, stop, now_stopped),                               \
    [VERB_PAUSE]    = DO(flush, cut_link, freeze, now_paused),                                     \
    [VERB_RESUME]   = SO_ALREADY,                                                                  \
    [VERB_SET]      = DO(set, note_changes),                                                       \
    [VERB_SNAPSHOT] = DO(flush, snapshot),                                                         \
    [VERB_FORK]     = DO(flush, copy),                                                             \
    [VERB_OWN]      = DO(own_verb),                                                                \
    [VERB_DESTROY]  = DO(intend_destroy, last_flush, drain, delete),                               \
    [VERB_USE]      = SO_ALREADY

#define ONLY_DESTROY(refusal)                                                                      \
    [VERB_START] = refusal, [VERB_STOP] = refusal, [VERB_PAUSE] = refusal,                         \
    [VERB_RESUME] = refusal, [VERB_SET] = refusal, [VERB_SNAPSHOT] = refusal,                      \
    [VERB_FORK] = refusal, [VERB_OWN] = refusal, [VERB_USE] = refusal, [VERB_DESTROY]

/* Verbs wait for a create of ours, so the `creating` row is for one that someone else began. */
const struct cell lifecycle_table[SB_STATES][VERBS] = {
    [SB_RUNNING] = { AWAKE },
    [SB_STANDBY] = { AWAKE },
    [SB_PAUSED] = {
        [VERB_START]    = DO(thaw, now_running),
        [VERB_STOP]     = DO(thaw, now_running, drain, cut_link, stop, now_stopped),
        [VERB_PAUSE]    = SO_ALREADY,
        [VERB_RESUME]   = DO(thaw, now_running),
        [VERB_SET]      = DO(set, note_changes),
        [VERB_SNAPSHOT] = DO(snapshot),
        [VERB_FORK]     = DO(copy),
        [VERB_OWN]      = DO(own_verb),
        [VERB_DESTROY]  = DO(intend_destroy, thaw_to_drain, drain, delete),
        [VERB_USE]      = DOWN,
    },
    [SB_STOPPED] = {
        [VERB_START]    = DO(start, now_running, greet),
        [VERB_STOP]     = SO_ALREADY,
        [VERB_PAUSE]    = DOWN,
        [VERB_RESUME]   = DOWN,
        [VERB_SET]      = DO(set, note_changes),
        [VERB_SNAPSHOT] = DO(snapshot),
        [VERB_FORK]     = DO(copy),
        [VERB_OWN]      = DO(own_verb),
        [VERB_DESTROY]  = DO(intend_destroy, delete),
        [VERB_USE]      = DOWN,
    },
    [SB_CREATING]    = { ONLY_DESTROY(DOWN) = DO(intend_destroy, delete) },
    [SB_FAILED]      = { ONLY_DESTROY(DOWN) = DO(intend_destroy, delete_failed) },
    [SB_DESTROYING]  = { ONLY_DESTROY(GONE) = DO(intend_destroy, delete) },
    [SB_UNCONFIRMED] = { ONLY_DESTROY(GONE) = DO(delete) },
    [SB_GONE]        = { ONLY_DESTROY(GONE) = DO(clear) },
};
/* clang-format on */
