/* Making a sandbox, and cleaning up when that fails. */
#include "common/file.h"
#include "journal/state.h"
#include "providers/link/owner.h"
#include "providers/sandbox/expiry.h"
#include "providers/sandbox/home.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/records.h"
#include "providers/sandbox/setup.h"
#include "providers/sandbox/template.h"
#include "providers/sandbox/transition.h"
#include "providers/sandbox/trash.h"

#include <inttypes.h>

bool sandbox_was_never_made(const struct sandbox *sandbox)
{
    return json_is_true(json_object_get(sandbox->memo, "never_made"));
}

static void on_cleaned_up(void *context, struct job *job, const struct error *err)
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

static void clean_up(struct transition *transition)
{
    const struct error *why =
        transition->failure.code ? &transition->failure : ERROR(ENODEV, "it was only a trial");
    link_close(transition->sandbox->link, why);
    if (transition->left_nothing)
        on_cleaned_up(transition, NULL, NULL);
    else
        transition_call(transition, driver_of(transition)->destroy, "deletion", destroy_timeout_ms,
                        on_cleaned_up);
}

static void on_made(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    transition->job = NULL;
    transition->is_made = !err;
    transition->sandbox->is_from_template = job->used_template;
    template_name(transition->sandbox, NULL, NULL);
    if (!err)
        home_adopt(transition->sandbox);
    if (!err || job->made_nothing)
        sandbox_create_is_answered(transition->sandbox);
    transition->left_nothing = err && (job->made_nothing || err->code == EEXIST);
    transition_next(transition, err);
}

static void make(struct transition *transition)
{
    transition->left_nothing = false;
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
                    sandbox->workspace || !transition->is_made
                        ? ERROR(ETIMEDOUT, "%s was not set up within create-timeout", sandbox->path)
                        : ERROR(ETIMEDOUT, "the helper in %s did not answer within create-timeout",
                                sandbox->path));
}

/* The steps that are not the provider's get what is left of create-timeout. */
static void start_deadline(struct transition *transition)
{
    uint64_t allowed_ms = transition_long_deadline(transition);
    uint64_t spent_ms = (uint64_t)MAX(realtime_ns() - transition->sandbox->created_at, 0) / 1000000;
    timer_start(&transition->deadline, allowed_ms - MIN(spent_ms, allowed_ms), on_create_deadline);
}

static void prepare_parts(struct transition *transition)
{
    transition->undo = clean_up;
    transition->left_nothing = true;
    start_deadline(transition);
    transition_ask_parts(transition, PART_HOOK(prepare), transition_next);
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

static void on_template_made(void *context, struct job *job, const struct error *err)
{
    struct transition *transition = context;
    transition->job = NULL;
    transition->is_made = true;
    if (err)
        transition_next(transition, err);
    else
        first_greeting(transition);
}

/* The driver may start it again, so the link is not dialled meanwhile. */
static void make_template(struct transition *transition)
{
    struct sandbox *sandbox = transition->sandbox;
    if (!sandbox->template_key) {
        transition_next(transition, NULL);
        return;
    }
    transition->is_made = false;
    link_close_session(sandbox->link,
                       ERROR(EHOSTUNREACH, "%s is being started again", sandbox->path));
    transition_call(transition, driver_of(transition)->make_template, "creation",
                    transition_long_deadline(transition), on_template_made);
}

static void created(struct transition *transition)
{
    struct sandbox *sandbox = transition->sandbox;
    struct error err;
    sandbox_forget_secrets(sandbox);
    template_name(sandbox, NULL, NULL);
    /* With the intent still on record, the next mount would destroy it. */
    sandbox->intent = INTENT_NONE;
    sandbox->state = SB_RUNNING;
    if (sandbox_save(sandbox, &err) < 0) {
        sandbox->state = SB_CREATING;
        transition_next(transition, &err);
        return;
    }
    transition->undo = NULL;
    link_end_waiting(sandbox->link);
    sandbox_event(sandbox, "sandbox.created", NULL);
    sandbox_check_expiry(sandbox);
    sandbox_enter(sandbox, SB_RUNNING, NULL);
    transition_next(transition, NULL);
}

/* It is removed as a create that failed would be, which spares whatever it merely attached to. */
static void end_trial(struct transition *transition)
{
    transition->undo = NULL;
    clean_up(transition);
}

static stage_fn *const trial_plan[] = { prepare_parts, make,      first_greeting,
                                        set_up_parts,  end_trial, NULL };
static stage_fn *const create_plan[] = { prepare_parts, make,          first_greeting,
                                         set_up_parts,  make_template, created,
                                         NULL };

int lifecycle_check_name(struct provider *provider, const char *name, struct error *err)
{
    cleanup_free char *records = sandbox_record_dir(provider, name);
    cleanup_free char *record = xasprintf("%s/sandbox.json", records);
    const struct sandbox *holder = sandbox_find(provider, name);
    if (holder)
        return error_set(err, EEXIST,
                         "%s exists, and is %s: choose another name, or use ctl/ensure",
                         holder->path, sandbox_status(holder));
    if (faccessat(state_dir(), record, F_OK, 0) == 0)
        return error_set(err, EEXIST, "%s/%s is on record for another driver", provider->name,
                         name);
    return 0;
}

static struct sandbox *begin_create(struct provider *provider, const char *name,
                                    struct options *options, struct sandbox *source,
                                    stage_fn *const *plan, struct op *op, struct error *err)
{
    if (lifecycle_check_name(provider, name, err) < 0 ||
        sandbox_options_check(provider, name, options, err) < 0 ||
        options_set(options, TABLES(core_options), "label." OWNER_LABEL, state_owner(), err) < 0)
        return NULL;
    struct sandbox *sandbox = sandbox_add(provider, name, name, SB_CREATING);
    sandbox->options = *options;
    *options = (struct options){ 0 };
    sandbox->created_at = realtime_ns();
    sandbox->intent = INTENT_CREATE;
    home_adopt(sandbox);
    sandbox->journal = journal_open(sandbox->path, true, err);
    if (!sandbox->journal || sandbox_save(sandbox, err) < 0) {
        sandbox_retire(sandbox);
        return NULL;
    }
    sandbox->announced = "";
    sandbox_announce(sandbox);

    /* No stage fails before the driver's job, so the transition cannot end before this returns. */
    struct transition *transition =
        transition_add(sandbox, &(struct order){ VERB_CREATE, .persists = !op }, op);
    transition->order.source = source ? sandbox_ref(source) : NULL;
    transition->plan = plan;
    transition_next(transition, NULL);
    return sandbox;
}

struct sandbox *lifecycle_create(struct provider *provider, const char *name,
                                 struct options *options, struct sandbox *source, struct op *op,
                                 struct error *err)
{
    return begin_create(provider, name, options, source, create_plan, op, err);
}

struct trial {
    struct sandbox *sandbox;
    struct op *op;
};

static void on_trial_over(void *context, const struct error *err, struct span result)
{
    cleanup_free struct trial *trial = context;
    if (trial->sandbox) {
        cleanup_free char *journal = xasprintf("journal/%s", trial->sandbox->path);
        if (!trial->sandbox->is_listed && journal_discard(journal, &(struct error){ 0 }) == 0)
            empty_trash_soon();
        sandbox_unref(trial->sandbox);
    }
    op_finish(trial->op, err);
}

void lifecycle_try_create(struct provider *provider, struct options *options, struct op *op)
{
    cleanup_free char *name = xasprintf("trial-%08" PRIx32, (uint32_t)random_id());
    struct trial *trial = NEW(struct trial);
    struct op *over = op_then(on_trial_over, trial);
    struct error err;
    *trial =
        (struct trial){ begin_create(provider, name, options, NULL, trial_plan, over, &err), op };
    if (trial->sandbox)
        sandbox_ref(trial->sandbox);
    else
        op_finish(over, &err);
}
