/* A sandbox in memory: its place in the listing, its state, and what is said of it. */
#include "providers/sandbox/sandbox.h"
#include "providers/sandbox/expiry.h"
#include "providers/sandbox/home.h"
#include "providers/sandbox/job.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/lease.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/link_events.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/part.h"
#include "providers/sandbox/records.h"
#include "providers/sandbox/trash.h"

const char *const sandbox_state_names[SB_STATES] = {
    [SB_CREATING] = "creating",       [SB_RUNNING] = "running", [SB_PAUSED] = "paused",
    [SB_STOPPED] = "stopped",         [SB_STANDBY] = "standby", [SB_DESTROYING] = "destroying",
    [SB_UNCONFIRMED] = "unconfirmed", [SB_GONE] = "gone",       [SB_FAILED] = "failed",
};

struct sandbox *sandbox_find(struct provider *provider, const char *name)
{
    struct sandbox *sandbox;
    HASH_FIND_STR(provider->sandboxes, name, sandbox);
    return sandbox;
}

struct sandbox *sandbox_add(struct provider *provider, const char *name, const char *native_name,
                            enum sandbox_state state)
{
    struct sandbox *sandbox = NEW(struct sandbox);
    sandbox->provider = provider;
    sandbox->name = xstrdup(name);
    sandbox->native_name = xstrdup(native_name);
    sandbox->path = xasprintf("%s/%s", provider->name, name);
    sandbox->state = state;
    sandbox->memo = json_object();
    sandbox->facts = json_object();
    sandbox->link = sandbox_new_link(sandbox);
    sandbox->references = 1;
    sandbox->is_listed = true;
    sandbox->used_at = monotonic_ms();
    HASH_ADD_KEYPTR(hh, provider->sandboxes, sandbox->name, strlen(name), sandbox);
    return sandbox;
}

struct sandbox *sandbox_ref(struct sandbox *sandbox)
{
    sandbox->references++;
    return sandbox;
}

void sandbox_unref(struct sandbox *sandbox)
{
    if (--sandbox->references > 0)
        return;
    tell_parts(release, sandbox);
    free(sandbox->link); /* it was closed when the sandbox left the listing */
    if (sandbox->journal)
        journal_free(sandbox->journal);
    json_decref(sandbox->memo);
    json_decref(sandbox->facts);
    json_decref(sandbox->isolation);
    options_free(&sandbox->options);
    free(sandbox->unseen);
    free(sandbox->workspace);
    free(sandbox->default_workspace);
    free(sandbox->original_state);
    free(sandbox->template_key);
    free(sandbox->template_notes);
    free(sandbox->home);
    free(sandbox->id);
    free(sandbox->path);
    free(sandbox->native_name);
    free(sandbox->name);
    free(sandbox);
}

static void stop_inspecting(struct sandbox *sandbox)
{
    job_cancel(&sandbox->inspection);
    op_finish_all(&sandbox->inspectors, NULL);
}

static void unlist(struct sandbox *sandbox, const struct error *why)
{
    HASH_DEL(sandbox->provider->sandboxes, sandbox);
    sandbox->is_listed = false;
    timer_stop(&sandbox->expiry);
    timer_stop(&sandbox->retry);
    lease_close(sandbox);
    stop_inspecting(sandbox);
    link_close(sandbox->link, why);
    tell_parts(close, sandbox);
    if (sandbox->provider->driver->release)
        sandbox->provider->driver->release(sandbox);
    sandbox_unref(sandbox);
}

void sandbox_retire(struct sandbox *sandbox)
{
    if (!sandbox->is_listed)
        return;
    cleanup_free char *records = sandbox_record_dir(sandbox->provider, sandbox->name);
    struct error err;
    if (sandbox->is_recorded && journal_discard(records, &err) < 0)
        sandbox_set_error(sandbox, &err);
    sandbox->is_recorded = false;
    empty_trash_soon();
    if (sandbox->provider->is_listing)
        words_add(&sandbox->provider->destroyed, sandbox->name);
    unlist(sandbox, ERROR(ENODEV, "%s is gone", sandbox->path));
}

void sandbox_unload(struct sandbox *sandbox)
{
    const struct error *why = &sandbox->provider->trouble;
    lifecycle_abandon(sandbox, why);
    unlist(sandbox, why);
}

void sandbox_use(struct sandbox *sandbox)
{
    if (sandbox->users++ == 0)
        lease_check(sandbox);
}

void sandbox_note_use(struct sandbox *sandbox)
{
    sandbox->used_at = monotonic_ms();
    lease_check(sandbox);
}

void sandbox_unuse(struct sandbox *sandbox)
{
    sandbox->users--;
    sandbox->used_at = monotonic_ms();
}

static const struct error *with_name(const struct sandbox *sandbox, struct error *err)
{
    if (!strstr(err->text, sandbox->path))
        error_format_prefix(err, "%s", sandbox->path);
    return err;
}

void sandbox_set_error(struct sandbox *sandbox, const struct error *err)
{
    struct error named = sandbox->last_error = *err;
    provider_set_error(sandbox->provider, with_name(sandbox, &named));
}

struct naming {
    struct sandbox *sandbox;
    struct op *op;
};

static void name_failure(void *context, const struct error *err, struct span result)
{
    cleanup_free struct naming *naming = context;
    struct error named = err ? *err : (struct error){ 0 };
    op_finish(naming->op, err ? with_name(naming->sandbox, &named) : NULL);
    sandbox_unref(naming->sandbox);
}

struct op *op_naming(struct sandbox *sandbox, struct op *op)
{
    struct naming *naming = NEW(struct naming);
    *naming = (struct naming){ sandbox_ref(sandbox), op };
    return op_then(name_failure, naming);
}

/* Why a sandbox that ought to answer does not, or NULL. */
static const struct error *unreachable(const struct sandbox *sandbox)
{
    if (!state_is_settled(sandbox->state) || link_is_up(sandbox->link))
        return NULL;
    if (sandbox->provider->trouble.code)
        return &sandbox->provider->trouble;
    return link_trouble(sandbox->link) ? link_trouble(sandbox->link) : sandbox->unseen;
}

const char *sandbox_status(const struct sandbox *sandbox)
{
    if (sandbox->intent == INTENT_DESTROY && sandbox->state != SB_UNCONFIRMED)
        return sandbox_state_names[SB_DESTROYING];
    return unreachable(sandbox) ? "unreachable" : sandbox_state_names[sandbox->state];
}

static const char *reason_of(const struct sandbox *sandbox)
{
    const struct error *why = unreachable(sandbox) ? unreachable(sandbox) : &sandbox->reason;
    return why->code ? why->text : NULL;
}

void sandbox_announce(struct sandbox *sandbox)
{
    const char *status = sandbox_status(sandbox);
    bool is_news = sandbox->announced && !streq(status, sandbox->announced);
    bool is_due = is_news && sandbox->is_listed && sandbox->journal && sandbox->provider->is_open;
    /* A helper can make its link come and go for ever. */
    bool is_of_link = streq(status, "unreachable") || sandbox->state == SB_RUNNING;
    if (is_due && is_of_link && !journal_room(sandbox, &(struct error){ 0 }))
        return;
    sandbox->announced = status;
    if (is_due)
        sandbox_event(sandbox, "sandbox.status",
                      json_pack("{s:s, s:s*}", "status", status, "reason", reason_of(sandbox)));
}

static void on_recovered(void *sandbox, const struct error *err, struct span result)
{
    if (((struct sandbox *)sandbox)->state == SB_STOPPED)
        tell_parts(lose, sandbox);
    sandbox_unref(sandbox);
}

/* One that died before this mount, in a reboot say, may hold the true ends of its runs. */
static bool may_hold_ends(const struct sandbox *sandbox)
{
    return sandbox->state == SB_STOPPED &&
           (sandbox->provider->driver->starts_only_helper || sandbox->starts_only_helper) &&
           sandbox_is_busy(sandbox) && !link_was_up_since(sandbox->link, 0) &&
           !sandbox->transitions;
}

static void take_state(struct sandbox *sandbox, enum sandbox_state state, const char *reason)
{
    bool is_change = state != sandbox->state;
    free(steal(&sandbox->unseen));
    if (reason && *reason)
        error_format(&sandbox->reason, EIO, "%s", reason);
    else if (is_change)
        sandbox->reason.code = 0;
    sandbox->state = state;
    sandbox->observed_at = realtime_ns();
    if (is_change && sandbox->is_recorded)
        sandbox_keep(sandbox);

    struct error refusal;
    if (lifecycle_reach(sandbox, &refusal) < 0)
        link_close(sandbox->link, &refusal);
    if (may_hold_ends(sandbox))
        lifecycle_order(sandbox, &(struct order){ VERB_STOP },
                        op_then(on_recovered, sandbox_ref(sandbox)));
    else if (state == SB_STOPPED || state == SB_GONE || state == SB_FAILED)
        tell_parts(lose, sandbox);
    sandbox_announce(sandbox);
    if (is_change) {
        sandbox->used_at = monotonic_ms();
        link_wake(sandbox->link);
        sandbox_check_expiry(sandbox);
    }
}

void sandbox_enter(struct sandbox *sandbox, enum sandbox_state state, const char *reason)
{
    sandbox_ref(sandbox);
    sandbox->changed_at = monotonic_ms();
    sandbox->is_in_transit = false;
    stop_inspecting(sandbox); /* its answer would be older than this */
    take_state(sandbox, state, reason);
    sandbox_unref(sandbox);
}

void sandbox_observe(struct sandbox *sandbox, enum sandbox_state state, const char *reason)
{
    if (!sandbox->is_listed || (sandbox->is_recorded && !home_confirms(sandbox, state)) ||
        !lifecycle_accepts(sandbox, state))
        return;
    sandbox_ref(sandbox);
    take_state(sandbox, state, reason);
    if (state == SB_GONE && !sandbox->is_recorded && !sandbox->transitions)
        sandbox_retire(sandbox);
    sandbox_unref(sandbox);
}

static void on_inspected(void *context, struct job *job, const struct error *err)
{
    struct sandbox *sandbox = context;
    struct error elsewhere;
    sandbox->inspection = NULL;
    if (sandbox->state != SB_GONE && home_check(sandbox, &elsewhere) < 0)
        err = &elsewhere;
    if (err && err->code == ENODEV)
        sandbox_observe(sandbox, SB_GONE, err->text);
    if (!err && state_is_settled(sandbox->state))
        home_adopt(sandbox);
    free(steal(&sandbox->unseen));
    if (err && err->code != ENODEV && !link_is_up(sandbox->link))
        *(sandbox->unseen = NEW(struct error)) = *err;
    sandbox_announce(sandbox);
    op_finish_all(&sandbox->inspectors, err && err->code != ENODEV ? err : NULL);
}

void sandbox_inspect(struct sandbox *sandbox, struct op *op)
{
    job_fn *inspect = sandbox->provider->driver->inspect;
    if (op)
        op_wait(&sandbox->inspectors, op);
    if (!inspect || !sandbox->is_listed) {
        op_finish_all(&sandbox->inspectors, NULL);
    } else if (!sandbox->inspection) {
        sandbox->inspection = job_new(sandbox->provider, sandbox, on_inspected, sandbox);
        job_run(sandbox->inspection, inspect, "sandbox's state", link_timeout_ms);
    }
}

const char *sandbox_label(const struct sandbox *sandbox, const char *key)
{
    cleanup_free char *option = xasprintf("label.%s", key);
    const json_t *reported = json_object_get(dig(sandbox->facts, "labels"), key);
    return options_text(&sandbox->options, option, json_string_value(reported));
}

json_t *sandbox_info(const struct sandbox *sandbox)
{
    int64_t expires_at = sandbox_expires_at(sandbox);
    const char *enforcer = sandbox->provider_enforces_ttl ? "provider"
                           : expires_at                   ? "daemon"
                                                          : NULL;
    const char *image = options_text(&sandbox->options, "image", NULL);
    json_t *info = json_pack(
        "{s:s, s:s, s:s, s:s?, s:s?, s:o?, s:{}, s:{}, s:o, s:o?, s:O?, s:o, s:o, s:o, s:s?, s:n}",
        "sandbox", sandbox->path, "driver", sandbox->provider->driver->name, "status",
        sandbox_status(sandbox), "reason", reason_of(sandbox), "id", sandbox->id, "image",
        image ? json_from_text(span_of(image)) : NULL, "limits", "labels", "options",
        sandbox_options_json(&sandbox->options, ""), "workspace",
        sandbox->workspace ? json_from_text(span_of(sandbox->workspace)) : NULL, "isolation",
        sandbox->isolation, "created_at", json_time(sandbox->created_at), "observed_at",
        json_time(link_is_up(sandbox->link) ? realtime_ns() : sandbox->observed_at), "expires_at",
        json_time(expires_at), "ttl_enforced_by", enforcer, "provider");
    json_object_set_new(info, "journal_bytes", json_integer((json_int_t)journal_bytes(sandbox)));
    json_object_set_new(info, "journal_limit", json_integer((json_int_t)journal_limit(sandbox)));
    json_object_update(info, sandbox->facts);
    tell_parts(describe, sandbox, info);
    json_t *labels = sandbox_options_json(&sandbox->options, "label.");
    json_object_update_missing(labels, json_object_get(info, "labels"));
    json_object_set_new(info, "labels", labels);
    return info;
}
