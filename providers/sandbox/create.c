/* The moves that make a sandbox, and that clean up when that fails. */
#include "providers/sandbox/transition.h"

static void forget_secrets(struct options *options)
{
    for (size_t i = options->count; i-- > 0;) {
        if (i < options->count && (options->value[i].def->traits & OPTION_SECRET)) {
            cleanup_free char *key = xstrdup(options->value[i].key);
            options_remove(options, key);
        }
    }
}

bool sandbox_was_never_made(const struct sandbox *sandbox)
{
    return json_is_true(json_object_get(sandbox->memo, "never_made"));
}

static void on_unmade(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    struct sandbox *sandbox = transition->sandbox;
    transition->job = NULL;
    forget_secrets(&sandbox->options);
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
    link_close(transition->sandbox, &transition->failure);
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
    transition->left_nothing = err && (job->made_nothing || err->code == EEXIST);
    transition_next(transition, err);
}

static void make(struct transition *transition)
{
    transition->undo = unmake;
    transition_call(transition,
                    transition->source ? driver_of(transition)->fork
                                       : driver_of(transition)->create,
                    "creation", transition_long_deadline(transition), on_made);
}

static void on_create_deadline(struct timer *timer)
{
    struct transition *transition = container_of(timer, struct transition, deadline);
    transition_next(transition,
                    ERROR(ETIMEDOUT, "the helper in %s did not answer within create-timeout",
                          transition->sandbox->path));
}

/* One with a process of its own may have ended already, and its log and status are the point. */
static void first_greeting(struct transition *transition)
{
    if (transition->sandbox->main_token) {
        transition_next(transition, NULL);
        return;
    }
    uint64_t spent_ms = (uint64_t)MAX(realtime_ns() - transition->sandbox->created_at, 0) / 1000000;
    timer_start(&transition->deadline,
                transition_long_deadline(transition) -
                    MIN(spent_ms, transition_long_deadline(transition)),
                on_create_deadline);
    setup_call(transition->sandbox, NULL, transition_op(transition, transition_next));
}

static void created(struct transition *transition)
{
    struct sandbox *sandbox = transition->sandbox;
    struct error err;
    forget_secrets(&sandbox->options);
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

move_fn *const create_plan[] = { make, first_greeting, created, NULL };
