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
        mission_call(mission, driver_of(mission)->destroy, "deletion", destroy_timeout_ms,
                     on_unmade);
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
    mission_call(mission, mission->source ? driver_of(mission)->fork : driver_of(mission)->create,
                 "creation", mission_long_deadline(mission), on_made);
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
    timer_start(&mission->deadline,
                mission_long_deadline(mission) - MIN(spent_ms, mission_long_deadline(mission)),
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
    sandbox_enter(sandbox, SB_RUNNING, NULL);
    mission_next(mission, NULL);
}

move_fn *const create_plan[] = { make, first_greeting, created, NULL };
