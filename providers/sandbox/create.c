/* The moves that make a sandbox, and that clean up when that fails. */
#include "providers/sandbox/expiry.h"
#include "providers/sandbox/home.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/setup.h"
#include "providers/sandbox/transition.h"

bool sandbox_was_never_made(const struct sandbox *sandbox)
{
    return json_is_true(json_object_get(sandbox->memo, "never_made"));
}

static void on_unmade(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    struct sandbox *sandbox = transition->sandbox;
    transition->job = NULL;
    sandbox_forget_secrets(sandbox);
    if (err && err->code != ENODEV) {
        leave_unconfirmed(sandbox, ERROR(err->code,
                                         "its create failed (%.200s), and so did the "
                                         "clean-up: %s",
                                         transition->failure.text, err->text));
    } else {
        sandbox->intent = INTENT_NONE;
        json_object_set_new(sandbox->memo, "never_made", json_true());
        sandbox_enter(sandbox, SB_FAILED, transition->failure.text);
        /* mkdir has nobody to tell; a name that the provider has is listed as the provider's. */
        if (!transition->order.persists || transition->failure.code == EEXIST)
            sandbox_retire(sandbox);
        if (transition->failure.code == EEXIST)
            provider_changed(sandbox->provider);
    }
    transition_next(transition, NULL);
}

static void unmake(struct transition *transition)
{
    const struct error *why =
        transition->failure.code ? &transition->failure : ERROR(ENODEV, "it was only a trial");
    link_close(transition->sandbox->link, why);
    if (transition->left_nothing)
        on_unmade(transition, NULL, NULL);
    else
        transition_call(transition, driver_of(transition)->destroy, "deletion", destroy_timeout_ms,
                        on_unmade);
}

static void on_made(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    transition->job = NULL;
    transition->is_made = !err;
    if (!err)
        home_adopt(transition->sandbox);
    if (!err || job->made_nothing)
        sandbox_create_is_answered(transition->sandbox);
    transition->left_nothing = err && (job->made_nothing || err->code == EEXIST);
    transition_next(transition, err);
}

static void make(struct transition *transition)
{
    transition->undo = unmake;
    transition_call(transition,
                    transition->order.source ? driver_of(transition)->fork
                                             : driver_of(transition)->create,
                    "creation", transition_long_deadline(transition), on_made);
}

static void on_create_deadline(struct timer *timer)
{
    struct transition *transition = container_of(timer, struct transition, deadline);
    const struct sandbox *sandbox = transition->sandbox;
    transition_next(transition,
                    sandbox->workspace
                        ? ERROR(ETIMEDOUT, "%s was not set up within create-timeout", sandbox->path)
                        : ERROR(ETIMEDOUT, "the helper in %s did not answer within create-timeout",
                                sandbox->path));
}

/* The steps after the provider's get what it has left of create-timeout. */
static void start_deadline(struct transition *transition)
{
    uint64_t allowed_ms = transition_long_deadline(transition);
    uint64_t spent_ms = (uint64_t)MAX(realtime_ns() - transition->sandbox->created_at, 0) / 1000000;
    timer_start(&transition->deadline, allowed_ms - MIN(spent_ms, allowed_ms), on_create_deadline);
}

/* One with a process of its own may have ended already, and its log and status are the point. */
static void first_greeting(struct transition *transition)
{
    if (transition->sandbox->main_token) {
        transition_next(transition, NULL);
        return;
    }
    start_deadline(transition);
    setup_call(transition->sandbox, NULL, transition_op(transition, transition_next));
}

static void set_up_parts(struct transition *transition)
{
    start_deadline(transition);
    transition_ask_parts(transition, PART_HOOK(set_up), transition_next);
}

static void created(struct transition *transition)
{
    struct sandbox *sandbox = transition->sandbox;
    struct error err;
    sandbox_forget_secrets(sandbox);
    /* With the intent still on record, the next mount would destroy it. */
    sandbox->intent = INTENT_NONE;
    sandbox->state = SB_RUNNING;
    if (sandbox_save(sandbox, &err) < 0) {
        sandbox->state = SB_CREATING;
        transition_next(transition, &err);
        return;
    }
    transition->undo = NULL;
    sandbox_event(sandbox, "sandbox.created", NULL);
    sandbox_check_expiry(sandbox);
    sandbox_enter(sandbox, SB_RUNNING, NULL);
    transition_next(transition, NULL);
}

/* It is removed as a create that failed would be, which spares whatever it merely attached to. */
static void end_trial(struct transition *transition)
{
    transition->undo = NULL;
    unmake(transition);
}

move_fn *const trial_plan[] = { make, first_greeting, set_up_parts, end_trial, NULL };
move_fn *const create_plan[] = { make, first_greeting, set_up_parts, created, NULL };
