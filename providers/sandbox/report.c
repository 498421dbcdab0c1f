/* Takes what a driver reports of a sandbox. It is kept as JSON, in the shape that `info` shows. */
#include "providers/sandbox/lease.h"

static void put_count(json_t *object, const char *key, uint64_t count)
{
    if (count)
        json_object_set_new(object, key, json_integer((json_int_t)MIN(count, INT64_MAX)));
}

static void put_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_from_text(span_of(text)));
}

static void put_copy(json_t *object, const char *key, const json_t *value)
{
    if (json_is_object(value) && !json_equal(value, json_object_get(object, key)))
        json_object_set_new(object, key, json_deep_copy(value));
}

static json_t *limits_json(const struct limits *limits)
{
    json_t *all = json_is_object(limits->others) ? json_deep_copy(limits->others) : json_object();
    if (limits->millicpus)
        json_object_set_new(all, "cpus", json_real((double)limits->millicpus / 1000));
    put_count(all, "memory", limits->memory);
    put_count(all, "pids", limits->pids);
    put_count(all, "disk", limits->disk);
    put_text(all, "network", limits->network);
    put_text(all, "profile", limits->profile);
    return all;
}

void sandbox_describe(struct sandbox *sandbox, const struct sandbox_report *report)
{
    json_t *facts = sandbox->facts;
    cleanup_json json_t *limits = limits_json(&report->limits);
    if (json_object_size(limits))
        json_object_set(facts, "limits", limits);
    put_text(facts, "image", report->image);
    put_copy(facts, "labels", report->labels);
    put_copy(facts, "provider", report->record);
    if (report->created_at > 0)
        json_object_set_new(facts, "created_at", json_time(report->created_at));
    /* An expiry that the core renews is not the end of the sandbox's life. */
    const char *expiry_key = sandbox->provider->driver->renew ? "lease_ends_at" : "expires_at";
    json_object_del(facts, expiry_key);
    if (report->expires_at > 0)
        json_object_set_new(facts, expiry_key, json_time(report->expires_at));

    /* For a sandbox that was made elsewhere, both sides must count a ttl from the same moment. */
    if (sandbox->provider->driver->enforces_ttl) {
        sandbox->provider_enforces_ttl = report->expires_at > 0;
        sandbox->created_at = sandbox->created_at ?: report->created_at;
    }
    if (report->default_workspace)
        set_string(&sandbox->default_workspace, report->default_workspace);
    sandbox->main_token = report->main_token;
    sandbox->starts_only_helper = report->starts_only_helper;
    lease_note(sandbox, report->expires_at);
}

void sandbox_report(struct sandbox *sandbox, const struct sandbox_report *report)
{
    /* A helper that answers is better evidence than the provider's word. */
    bool is_linked = link_is_up(sandbox->link);
    sandbox_describe(sandbox, report);
    sandbox->is_in_transit = report->is_in_transit;
    sandbox->can_restart = report->can_restart;
    if (report->state == SB_STANDBY && is_linked)
        sandbox_observe(sandbox, SB_RUNNING, NULL);
    else if (!report->is_passing || !sandbox->observed_at)
        sandbox_observe(sandbox, report->state, report->reason);
}
