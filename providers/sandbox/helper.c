/*
 * An older helper is replaced at the far end of a new connection, which alone can see whether any
 * mount still depends on it. All that this side does is connect again when the sandbox falls idle.
 */
#include "providers/sandbox/helper.h"

#include "providers/sandbox/part.h"
#include "providers/sandbox/setup.h"

enum {
    IDLE_CHECK_MS = 200,
    /* The workers of one session end only when the next begins, so one more attempt is usual. */
    REDIALS_MAX = 3,
};

bool helper_has(const struct sandbox *sandbox, enum helper_feature feature)
{
    return sandbox->helper.features & FEATURE_BIT(feature);
}

static bool is_helper_needed(const struct sandbox *sandbox)
{
    for_each_part (part, has_state_in_helper)
        if (part->has_state_in_helper(sandbox))
            return true;
    return sandbox_is_busy(sandbox);
}

static bool can_spare_link(const struct sandbox *sandbox)
{
    for_each_part (part, awaits_answer)
        if (part->awaits_answer(sandbox))
            return false;
    return !sandbox->users && !sandbox->transitions && !link_count_call(sandbox->link, 0);
}

static void redial(struct sandbox *sandbox, struct op *op)
{
    link_close(
        sandbox->link,
        ERROR(EHOSTUNREACH, "the helper in %s is being replaced by a newer one", sandbox->path));
    setup_call(sandbox, NULL, op);
}

static void check_idle(struct timer *timer)
{
    struct sandbox *sandbox = container_of(timer, struct sandbox, helper.idle_check);
    if (!link_is_up(sandbox->link) && !sandbox_is_busy(sandbox))
        return; /* the next connection does it */
    timer_start(timer, IDLE_CHECK_MS, check_idle);
    if (is_helper_needed(sandbox)) {
        sandbox->helper.redials = 0;
    } else if (sandbox->helper.redials < REDIALS_MAX && can_spare_link(sandbox)) {
        sandbox->helper.redials++;
        redial(sandbox, op_then(NULL, NULL));
    }
}

void helper_note_features(struct sandbox *sandbox, feature_set features)
{
    sandbox->helper.features = features;
    if (features == EVERY_FEATURE)
        timer_stop(&sandbox->helper.idle_check);
    else
        timer_start(&sandbox->helper.idle_check, IDLE_CHECK_MS, check_idle);
}

struct requirement {
    struct sandbox *sandbox;
    enum helper_feature feature;
    struct op *op;
    unsigned redials;
    struct timer pause;
};

static void answer(struct requirement *requirement, const struct error *err)
{
    op_finish(requirement->op, err);
    sandbox_unref(requirement->sandbox);
    free(requirement);
}

static then_fn on_features_known;

static void replace_or_refuse(struct timer *timer)
{
    struct requirement *requirement = container_of(timer, struct requirement, pause);
    struct sandbox *sandbox = requirement->sandbox;
    bool may_try = requirement->redials++ < REDIALS_MAX && !is_helper_needed(sandbox);
    if (may_try && link_is_up(sandbox->link) && can_spare_link(sandbox))
        redial(sandbox, op_then(on_features_known, requirement));
    else if (may_try)
        setup_call(sandbox, NULL, op_then(on_features_known, requirement));
    else
        answer(requirement,
               ERROR(EOPNOTSUPP,
                     "the helper in %s is from an earlier release and cannot %s. It is replaced "
                     "once it has no live run, shell or open file, or by ctl/stop and ctl/start",
                     sandbox->path, feature_ability(requirement->feature)));
}

/* The pause takes the decision out of the link's own callback, and lets old workers exit. */
static void on_features_known(void *context, const struct error *err, struct span result)
{
    struct requirement *requirement = context;
    if (err || helper_has(requirement->sandbox, requirement->feature))
        answer(requirement, err);
    else
        timer_start(&requirement->pause, requirement->redials * IDLE_CHECK_MS / 2,
                    replace_or_refuse);
}

void helper_require(struct sandbox *sandbox, enum helper_feature feature, struct op *op)
{
    if (link_is_up(sandbox->link) && helper_has(sandbox, feature)) {
        op_finish(op, NULL);
        return;
    }
    /* The setup that opens the session is answered before this one, which only marks the time. */
    struct requirement *requirement = NEW(struct requirement);
    *requirement = (struct requirement){ sandbox_ref(sandbox), feature, op };
    setup_call(sandbox, NULL, op_then(on_features_known, requirement));
}

static void stop_checking(struct sandbox *sandbox)
{
    timer_stop(&sandbox->helper.idle_check);
}

const struct sandbox_part helper_part = { .close = stop_checking, .release = stop_checking };
