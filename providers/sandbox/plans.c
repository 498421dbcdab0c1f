/* What each verb does in each state. */
#include "providers/sandbox/fork.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/setup.h"
#include "providers/sandbox/transition.h"

enum {
    CREATE_MS = 600000,
};

uint64_t transition_long_deadline(const struct transition *transition)
{
    return options_number(&transition->sandbox->options, "create-timeout", CREATE_MS);
}

void transition_call(struct transition *transition, job_fn *run, const char *what, uint64_t ms,
                     job_end_fn *end)
{
    struct job *job = transition->job =
        job_new(transition->sandbox->provider, transition->sandbox, end, transition);
    job->source = transition->order.source;
    job->name = transition->order.name;
    job->changes = transition->order.changes;
    job->words = transition->order.words;
    job->template_key = transition->sandbox->template_key;
    job->template_notes = transition->sandbox->template_notes;
    job_run(job, run, what, ms);
}

void transition_called(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    transition->job = NULL;
    transition->cuts_link = false;
    if (transition->waiters)
        buf_add_span(&transition->waiters->result, buf_span(&job->result));
    if (err)
        sandbox_inspect(transition->sandbox, NULL);
    transition_next(transition, err);
}

static void arrive(struct transition *transition, enum sandbox_state state)
{
    sandbox_enter(transition->sandbox, state, NULL);
    transition_next(transition, NULL);
}

static void now_running(struct transition *transition)
{
    arrive(transition, SB_RUNNING);
}

static void now_stopped(struct transition *transition)
{
    arrive(transition, SB_STOPPED);
}

static void now_paused(struct transition *transition)
{
    arrive(transition, SB_PAUSED);
}

static void on_held_still(struct transition *transition, const struct error *err)
{
    if (err)
        transition_next(transition, err);
    else
        sandbox_flush(transition->sandbox, transition_op(transition, transition_next));
}

static void flush(struct transition *transition)
{
    transition_ask_parts(transition, PART_HOOK(hold_still), on_held_still);
}

static void cut_link(struct transition *transition)
{
    struct error why;
    transition->cuts_link = true;
    lifecycle_reach(transition->sandbox, &why);
    link_close(transition->sandbox->link, &why);
    transition_next(transition, NULL);
}

/* Skips a sandbox that has never had the helper: starting one must not install it. */
static void greet(struct transition *transition)
{
    if (transition->sandbox->workspace)
        setup_call(transition->sandbox, NULL, transition_op(transition, transition_next));
    else
        transition_next(transition, NULL);
}

static void start(struct transition *transition)
{
    transition_call(transition, driver_of(transition)->start, "start",
                    transition_long_deadline(transition), transition_called);
}

static void stop(struct transition *transition)
{
    transition_call(transition, driver_of(transition)->stop, "stop",
                    transition_long_deadline(transition), transition_called);
}

static void pause_sandbox(struct transition *transition)
{
    transition_call(transition, driver_of(transition)->pause, "pause", QUICK_VERB_MS,
                    transition_called);
}

static void resume(struct transition *transition)
{
    struct error err;
    if (lifecycle_can(transition->sandbox->provider, VERB_RESUME, &err) < 0)
        transition_next(transition, &err);
    else
        transition_call(transition, driver_of(transition)->resume, "resume", QUICK_VERB_MS,
                        transition_called);
}

static void snapshot(struct transition *transition)
{
    transition_call(transition, driver_of(transition)->snapshot, "snapshot",
                    transition_long_deadline(transition), transition_called);
}

static void own_verb(struct transition *transition)
{
    transition_call(transition, transition->order.own->run, transition->order.own->name,
                    MAX(2 * QUICK_VERB_MS, transition_long_deadline(transition)),
                    transition_called);
}

static void copy(struct transition *transition)
{
    const struct order *order = &transition->order;
    fork_copies(transition->sandbox, &(struct words){ order->words->word, order->copies },
                order->changes, transition_op(transition, transition_next));
}

/* Whatever became of the copy, the sandbox was running and is to run again. */
static void start_again(struct transition *transition)
{
    static stage_fn *const plan[] = { start, now_running, greet, NULL };
    transition->undo = NULL;
    transition->plan = plan;
    transition_next(transition, NULL);
}

static void copy_while_down(struct transition *transition)
{
    static stage_fn *const copiers[VERBS] = {
        [VERB_SNAPSHOT] = snapshot, [VERB_FORK] = copy, [VERB_OWN] = own_verb
    };
    transition->undo = start_again;
    copiers[transition->order.verb](transition);
}

/* Where a copy ends the sandbox's processes, it is drained first, as for a stop. Nobody expects a
 * copy to kill a run, so one that is live gets the copy refused. */
static void plan_for_copying(struct transition *transition)
{
    static stage_fn *const stop_first[] = { flush,           stage_drain, stage_preserve,
                                            cut_link,        stop,        now_stopped,
                                            copy_while_down, start_again, NULL };
    static stage_fn *const is_stopped_by_it[] = { flush,           stage_drain,
                                                  stage_preserve,  cut_link,
                                                  copy_while_down, now_stopped,
                                                  start_again,     NULL };
    enum copying copying = driver_of(transition)->copying;
    bool is_copy = transition->order.verb != VERB_OWN || transition->order.own->is_copy;
    if (is_copy && copying != COPY_LEAVES_IT_RUNNING && sandbox_is_busy(transition->sandbox)) {
        transition_next(transition, ERROR(EBUSY,
                                          "%s has to stop a sandbox to copy it, which would end "
                                          "its runs: wait for them, or use ctl/stop first",
                                          transition->sandbox->provider->name));
        return;
    }
    if (is_copy && copying != COPY_LEAVES_IT_RUNNING)
        transition->plan = copying == COPY_STOPS_IT ? is_stopped_by_it : stop_first;
    transition_next(transition, NULL);
}

static void need_restartable(struct transition *transition)
{
    struct error refusal;
    lifecycle_reach(transition->sandbox, &refusal);
    transition_next(transition, transition->sandbox->can_restart ? NULL : &refusal);
}

static void stop_without_draining(struct transition *transition)
{
    static stage_fn *const plan[] = { stop, now_stopped, NULL };
    transition->plan = plan;
    transition_next(transition, NULL);
}

/* A provider that cannot resume has paused it on the way to a stop. */
static void resume_to_stop(struct transition *transition)
{
    if (driver_of(transition)->resume || sandbox_is_busy(transition->sandbox))
        resume(transition);
    else
        stop_without_draining(transition);
}

static void finish_transit(struct transition *transition)
{
    if (transition->sandbox->is_in_transit)
        stop_without_draining(transition);
    else
        transition_next(transition, NULL);
}

/* Stopped with runs undecided: start it just long enough to fetch what they left. */
static void recover(struct transition *transition)
{
    static stage_fn *const plan[] = { start,    now_running, stage_drain, stage_preserve,
                                      cut_link, stop,        now_stopped, NULL };
    if (sandbox_is_busy(transition->sandbox))
        transition->plan = plan;
    transition_next(transition, NULL);
}

/* clang-format off */
#define DO(...)    { .plan = (stage_fn *const[]){ __VA_ARGS__, NULL } }
#define SO_ALREADY { .plan = (stage_fn *const[]){ NULL } }
#define DOWN       { .refusal = EHOSTDOWN }

#define AWAKE                                                                                      \
    [VERB_START]    = SO_ALREADY,                                                                  \
    [VERB_STOP]     = DO(flush, stage_drain, stage_preserve, cut_link, stop, now_stopped),           \
    [VERB_PAUSE]    = DO(flush, cut_link, pause_sandbox, now_paused),                                     \
    [VERB_RESUME]   = SO_ALREADY,                                                                  \
    [VERB_SET]      = { set_plan },                                                                \
    [VERB_SNAPSHOT] = DO(plan_for_copying, flush, snapshot),                                       \
    [VERB_FORK]     = DO(plan_for_copying, flush, copy),                                           \
    [VERB_OWN]      = DO(plan_for_copying, own_verb),                                              \
    [VERB_DESTROY]  = DO(stage_intend_destroy, stage_last_flush, stage_drain, stage_preserve,          \
                         stage_delete),                                                             \
    [VERB_USE]      = SO_ALREADY

#define REFUSE_THE_REST(code) [VERB_START].refusal = (code), REFUSE_ALL_BUT_START(code)
#define REFUSE_ALL_BUT_START(code)                                                                 \
    [VERB_STOP].refusal = (code), [VERB_PAUSE].refusal = (code),                                   \
    [VERB_RESUME].refusal = (code), [VERB_SET].refusal = (code), [VERB_SNAPSHOT].refusal = (code), \
    [VERB_FORK].refusal = (code), [VERB_OWN].refusal = (code), [VERB_USE].refusal = (code)

/* Verbs wait for a create of ours, so the `creating` row is for one that someone else began. */
const struct cell lifecycle_table[SB_STATES][VERBS] = {
    [SB_RUNNING] = { AWAKE },
    [SB_STANDBY] = { AWAKE },
    [SB_PAUSED] = {
        [VERB_START]    = DO(resume, now_running),
        [VERB_STOP]     = DO(resume_to_stop, now_running, stage_drain, stage_preserve, cut_link, stop,
                             now_stopped),
        [VERB_PAUSE]    = SO_ALREADY,
        [VERB_RESUME]   = DO(resume, now_running),
        [VERB_SET]      = { set_plan },
        [VERB_SNAPSHOT] = DO(snapshot),
        [VERB_FORK]     = DO(copy),
        [VERB_OWN]      = DO(own_verb),
        [VERB_DESTROY]  = DO(stage_intend_destroy, stage_resume_to_drain, stage_drain, stage_preserve,
                             stage_delete),
        [VERB_USE]      = DOWN,
    },
    [SB_STOPPED] = {
        [VERB_START]    = DO(start, now_running, greet),
        [VERB_STOP]     = DO(finish_transit, recover),
        [VERB_PAUSE]    = DOWN,
        [VERB_RESUME]   = DOWN,
        [VERB_SET]      = { set_plan },
        [VERB_SNAPSHOT] = DO(snapshot),
        [VERB_FORK]     = DO(copy),
        [VERB_OWN]      = DO(own_verb),
        [VERB_DESTROY]  = DO(stage_intend_destroy, stage_start_to_preserve, stage_drain,
                             stage_preserve, stage_delete),
        [VERB_USE]      = DOWN,
    },
    [SB_CREATING]    = { [VERB_DESTROY] = DO(stage_intend_destroy, stage_delete),
                         REFUSE_THE_REST(EHOSTDOWN) },
    [SB_FAILED]      = { [VERB_DESTROY] = DO(stage_intend_destroy, stage_preserve, stage_delete_failed),
                         [VERB_START]   = DO(need_restartable, start, now_running, greet),
                         REFUSE_ALL_BUT_START(EHOSTDOWN) },
    [SB_DESTROYING]  = { [VERB_DESTROY] = DO(stage_intend_destroy, stage_delete),
                         REFUSE_THE_REST(ENODEV) },
    [SB_UNCONFIRMED] = { [VERB_DESTROY] = DO(stage_delete),
                         REFUSE_THE_REST(ENODEV) },
    [SB_GONE]        = { [VERB_DESTROY] = DO(stage_clear),
                         REFUSE_THE_REST(ENODEV) },
};
/* clang-format on */
