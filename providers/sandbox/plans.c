/* What each verb does in each state. */
#include "providers/sandbox/transition.h"

enum {
    CREATE_MS = 600000,
    QUICK_MS = 60000,
};

uint64_t mission_long_deadline(const struct mission *mission)
{
    return options_number(&mission->sandbox->options, "create-timeout", CREATE_MS);
}

void mission_call(struct mission *mission, job_fn *run, const char *what, uint64_t ms,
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
    mission_call(mission, driver_of(mission)->start, "start", mission_long_deadline(mission),
                 on_called);
}

static void stop(struct mission *mission)
{
    mission_call(mission, driver_of(mission)->stop, "stop", mission_long_deadline(mission),
                 on_called);
}

static void freeze(struct mission *mission)
{
    mission_call(mission, driver_of(mission)->pause, "pause", QUICK_MS, on_called);
}

static void thaw(struct mission *mission)
{
    struct error err;
    if (lifecycle_can(mission->sandbox->provider, VERB_RESUME, &err) < 0)
        mission_next(mission, &err);
    else
        mission_call(mission, driver_of(mission)->resume, "resume", QUICK_MS, on_called);
}

static void snapshot(struct mission *mission)
{
    mission_call(mission, driver_of(mission)->snapshot, "snapshot", mission_long_deadline(mission),
                 on_called);
}

static void own_verb(struct mission *mission)
{
    mission_call(mission, mission->order.own->run, mission->order.own->name,
                 MAX(2 * QUICK_MS, mission_long_deadline(mission)), on_called);
}

static void set(struct mission *mission)
{
    if (driver_of(mission)->set)
        mission_call(mission, driver_of(mission)->set, "change", QUICK_MS, on_called);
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
    /* Beside `from` it was the default of its time, which may since have changed. */
    if (options_find(&options, "from") &&
        wishes_check(source->provider, mission->order.name, &options, &err) < 0)
        options_remove(&options, "image");
    struct op *made = mission_op(mission, mission_next);
    if (!lifecycle_create(source->provider, mission->order.name, &options, source, made, &err))
        op_finish(made, &err);
}

static void stop_without_draining(struct mission *mission)
{
    static move_fn *const plan[] = { stop, now_stopped, NULL };
    mission->plan = plan;
    mission_next(mission, NULL);
}

/* A provider that cannot resume has paused it on the way to a stop. */
static void thaw_to_stop(struct mission *mission)
{
    if (driver_of(mission)->resume || sandbox_has_live_runs(mission->sandbox))
        thaw(mission);
    else
        stop_without_draining(mission);
}

static void finish_transit(struct mission *mission)
{
    if (mission->sandbox->is_in_transit)
        stop_without_draining(mission);
    else
        mission_next(mission, NULL);
}

/* Stopped with runs undecided: start it just long enough to fetch what they left. */
static void recover(struct mission *mission)
{
    static move_fn *const plan[] = { start, now_running, move_drain, cut_link,
                                     stop,  now_stopped, NULL };
    if (sandbox_has_live_runs(mission->sandbox))
        mission->plan = plan;
    mission_next(mission, NULL);
}

/* clang-format off */
#define DO(...)    { .plan = (move_fn *const[]){ __VA_ARGS__, NULL } }
#define SO_ALREADY { .plan = (move_fn *const[]){ NULL } }
#define DOWN       { .refusal = EHOSTDOWN }

#define AWAKE                                                                                      \
    [VERB_START]    = SO_ALREADY,                                                                  \
    [VERB_STOP]     = DO(flush, move_drain, cut_link, stop, now_stopped),                          \
    [VERB_PAUSE]    = DO(flush, cut_link, freeze, now_paused),                                     \
    [VERB_RESUME]   = SO_ALREADY,                                                                  \
    [VERB_SET]      = DO(set, note_changes),                                                       \
    [VERB_SNAPSHOT] = DO(flush, snapshot),                                                         \
    [VERB_FORK]     = DO(flush, copy),                                                             \
    [VERB_OWN]      = DO(own_verb),                                                                \
    [VERB_DESTROY]  = DO(move_intend_destroy, move_last_flush, move_drain, move_delete),           \
    [VERB_USE]      = SO_ALREADY

#define REFUSE_THE_REST(code)                                                                      \
    [VERB_START].refusal = (code), [VERB_STOP].refusal = (code), [VERB_PAUSE].refusal = (code),    \
    [VERB_RESUME].refusal = (code), [VERB_SET].refusal = (code), [VERB_SNAPSHOT].refusal = (code), \
    [VERB_FORK].refusal = (code), [VERB_OWN].refusal = (code), [VERB_USE].refusal = (code)

/* Verbs wait for a create of ours, so the `creating` row is for one that someone else began. */
const struct cell lifecycle_table[SB_STATES][VERBS] = {
    [SB_RUNNING] = { AWAKE },
    [SB_STANDBY] = { AWAKE },
    [SB_PAUSED] = {
        [VERB_START]    = DO(thaw, now_running),
        [VERB_STOP]     = DO(thaw_to_stop, now_running, move_drain, cut_link, stop, now_stopped),
        [VERB_PAUSE]    = SO_ALREADY,
        [VERB_RESUME]   = DO(thaw, now_running),
        [VERB_SET]      = DO(set, note_changes),
        [VERB_SNAPSHOT] = DO(snapshot),
        [VERB_FORK]     = DO(copy),
        [VERB_OWN]      = DO(own_verb),
        [VERB_DESTROY]  = DO(move_intend_destroy, move_thaw_to_drain, move_drain, move_delete),
        [VERB_USE]      = DOWN,
    },
    [SB_STOPPED] = {
        [VERB_START]    = DO(start, now_running, greet),
        [VERB_STOP]     = DO(finish_transit, recover),
        [VERB_PAUSE]    = DOWN,
        [VERB_RESUME]   = DOWN,
        [VERB_SET]      = DO(set, note_changes),
        [VERB_SNAPSHOT] = DO(snapshot),
        [VERB_FORK]     = DO(copy),
        [VERB_OWN]      = DO(own_verb),
        [VERB_DESTROY]  = DO(move_intend_destroy, move_drain, move_delete),
        [VERB_USE]      = DOWN,
    },
    [SB_CREATING]    = { [VERB_DESTROY] = DO(move_intend_destroy, move_delete),
                         REFUSE_THE_REST(EHOSTDOWN) },
    [SB_FAILED]      = { [VERB_DESTROY] = DO(move_intend_destroy, move_delete_failed),
                         REFUSE_THE_REST(EHOSTDOWN) },
    [SB_DESTROYING]  = { [VERB_DESTROY] = DO(move_intend_destroy, move_delete),
                         REFUSE_THE_REST(ENODEV) },
    [SB_UNCONFIRMED] = { [VERB_DESTROY] = DO(move_delete),
                         REFUSE_THE_REST(ENODEV) },
    [SB_GONE]        = { [VERB_DESTROY] = DO(move_clear),
                         REFUSE_THE_REST(ENODEV) },
};
/* clang-format on */
