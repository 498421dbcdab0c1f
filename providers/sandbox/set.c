/* The stages of ctl/set. */
#include "providers/sandbox/environment.h"
#include "providers/sandbox/expiry.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/records.h"
#include "providers/sandbox/transition.h"

/* Other changes may have been made while these waited their turn. */
static void check_again(struct transition *transition)
{
    cleanup_options struct options changes = { 0 };
    struct error err;
    options_merge(&changes, transition->order.changes);
    bool is_sound = sandbox_options_check_changes(transition->sandbox, &changes, &err) == 0;
    transition_next(transition, is_sound ? NULL : &err);
}

/* It comes early, so that a command which the helper cannot carry out changes nothing. */
static void check_environment(struct transition *transition)
{
    environment_check(transition->sandbox, transition->order.changes,
                      transition_op(transition, transition_next));
}

static void change_environment(struct transition *transition)
{
    environment_change(transition->sandbox, transition->order.changes,
                       transition_op(transition, transition_next));
}

static void call_driver(struct transition *transition)
{
    if (driver_of(transition)->set)
        transition_call(transition, driver_of(transition)->set, "change", QUICK_VERB_MS,
                        transition_called);
    else
        transition_next(transition, NULL);
}

static void note_changes(struct transition *transition)
{
    struct sandbox *sandbox = transition->sandbox;
    struct error err;
    for_each_option (option, transition->order.changes)
        options_remove(&sandbox->options, option->key);
    for_each_option (option, transition->order.changes)
        if (!after_prefix(option->key, "env."))
            options_put(&sandbox->options, option);
    if (!sandbox->created_at) /* made elsewhere: its ttl counts from now */
        sandbox->created_at = realtime_ns();
    if (options_find(transition->order.changes, "idle")) /* a new idle time counts from now */
        sandbox->used_at = monotonic_ms();
    int saved = sandbox_save(sandbox, &err);
    sandbox_check_expiry(sandbox);
    transition_next(transition, saved < 0 ? &err : NULL);
}

static void on_changes_applied(struct transition *transition, const struct error *err)
{
    sandbox_forget_secrets(transition->sandbox);
    transition_next(transition, err);
}

static void apply_changes(struct transition *transition)
{
    transition_ask_parts(transition, PART_HOOK(apply_changes), on_changes_applied);
}

stage_fn *const set_plan[] = { check_again,   check_environment,  call_driver, note_changes,
                               apply_changes, change_environment, NULL };
