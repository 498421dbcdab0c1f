/* What the control plane says of sandboxes. Asking it wakes none. */
#include "providers/drivers/blaxel/blaxel.h"

#include "common/json.h"
#include "providers/link/link.h"

#include <inttypes.h>

/* Any other status is on the way to DEPLOYED, or newer than this table. */
static const struct status_meaning {
    const char *status;
    enum sandbox_state state;
} meanings[] = {
    { "DEPLOYED", SB_RUNNING },
    /* Either may fall back to DEPLOYED, so its runs are not lost yet. */
    { "ARCHIVING", SB_PAUSED },
    { "DEACTIVATING", SB_PAUSED },
    { "ARCHIVED", SB_STOPPED },
    { "DEACTIVATED", SB_STOPPED },
    { "UNARCHIVING", SB_STOPPED },
    { "DELETING", SB_DESTROYING },
    { "TERMINATING", SB_DESTROYING },
    { "TERMINATED", SB_GONE },
    { "FAILED", SB_FAILED },
};

static enum sandbox_state state_of(const json_t *record)
{
    for_each_row (meaning, meanings)
        if (blaxel_status_is(record, meaning->status))
            return meaning->state;
    return SB_CREATING;
}

bool blaxel_status_is(const json_t *resource, const char *status)
{
    return streq(dig_text(resource, "status"), status);
}

bool blaxel_is_dying(const json_t *record)
{
    return state_of(record) == SB_DESTROYING || state_of(record) == SB_GONE;
}

const char *blaxel_last_event(const json_t *resource)
{
    const json_t *events = dig(resource, "events");
    const char *words = dig_text(json_array_get(events, json_array_size(events) - 1), "message");
    return *words ? words : "no reason was given";
}

/* Blaxel gives no id, and anyone may replace the labels. To the second, however it is written. */
static char *id_of(const json_t *record)
{
    return xasprintf("%s@%" PRId64, dig_text(record, "metadata.name"),
                     blaxel_parse_time(dig_text(record, "metadata.createdAt")));
}

/* Without an id, by the mark of its create; a copy has none, but its name was seen to be free. */
static bool is_same(const struct sandbox *sandbox, const json_t *record)
{
    cleanup_free char *id = id_of(record);
    const json_t *mark = json_object_get(dig(record, "metadata.labels"), ATTEMPT_LABEL);
    if (sandbox->id)
        return streq(sandbox->id, id);
    return dig_flag(sandbox->memo, "is_copy") || json_equal(mark, dig(sandbox->memo, "attempt"));
}

static char *home_of(const struct provider *provider)
{
    return xasprintf("%s at %s", account_of(provider)->workspace, endpoint_of(provider)->url);
}

/* After `bl workspaces OTHER`, that one's "not found" would orphan the sandbox. */
static int check_home(const struct sandbox *sandbox, struct error *err)
{
    cleanup_free char *home = home_of(sandbox->provider);
    if (!dig(sandbox->memo, "home"))
        json_object_set_new(sandbox->memo, "home", json_from_text(span_of(home)));
    if (streq(dig_text(sandbox->memo, "home"), home))
        return 0;
    return error_set(err, EHOSTUNREACH,
                     "it is in the workspace %.180s, but the provider is now %.180s: set "
                     "blaxel-workspace back",
                     dig_text(sandbox->memo, "home"), home);
}

void blaxel_note_home(struct sandbox *sandbox)
{
    check_home(sandbox, &(struct error){ 0 });
}

int blaxel_identify(const struct sandbox *sandbox, const struct http_reply *reply,
                    struct error *err)
{
    *err = reply->error;
    if (err->code)
        return -1;
    if (!streq(dig_text(reply->json, "metadata.name"), sandbox->native_name))
        return error_set(err, EREMOTEIO, "Blaxel answered %d, but did not describe the sandbox",
                         reply->status);
    if (state_of(reply->json) == SB_GONE)
        return error_set(err, ENODEV, "Blaxel has terminated it");
    return is_same(sandbox, reply->json) ? 0
                                         : error_set(err, ENODEV, "another sandbox has its name");
}

void blaxel_ask(struct task *task, const struct sandbox *sandbox, reply_fn *then)
{
    struct http_request request = { .takes_failure = true, .rules = { { 404, ENODEV } } };
    struct error err;
    if (check_home(sandbox, &err) < 0)
        task_end(task, &err);
    else
        task_call(task, &request, then, "GET /sandboxes/%s", sandbox->native_name);
}

/* Variables and the proxy's injected headers hold secrets, and are not always masked. */
static json_t *without_secrets(const json_t *record)
{
    json_t *copy = json_deep_copy(record);
    json_object_del(dig(copy, "spec.runtime"), "envs");
    json_object_del(dig(copy, "spec.network.proxy"), "routing");
    json_object_del(copy, "events");
    return copy;
}

/* The earliest of its ttl, its date and what Blaxel counts down to, which it does only for
 * policies. */
static int64_t expiry_of(const json_t *record, int64_t created)
{
    int64_t left = dig_number(record, "expiresIn", -1), expiry = INT64_MAX;
    uint64_t ms = 0;
    if (parse_duration(dig_text(record, "spec.runtime.ttl"), &ms, &(struct error){ 0 }) == 0 && ms)
        expiry = created + (int64_t)ms / 1000;
    expiry = MIN(expiry, blaxel_parse_time(dig_text(record, "spec.runtime.expires")) ?: INT64_MAX);
    if (left >= 0 && left < INT32_MAX)
        expiry = MIN(expiry, unix_seconds() + left);
    return expiry < INT64_MAX / 1000000000 ? expiry : 0;
}

static void take_facts(struct sandbox *sandbox, const json_t *record)
{
    int64_t created = blaxel_parse_time(dig_text(record, "metadata.createdAt"));
    int64_t expiry = expiry_of(record, created);
    json_t *labels = json_object();
    json_object_update(labels, dig(record, "metadata.labels"));
    json_object_del(labels, ATTEMPT_LABEL);
    json_object_clear(sandbox->facts);
    json_object_update_new(sandbox->facts,
                           json_pack("{s:s, s:o, s:o, s:o*, s:o*, s:o}", "image",
                                     dig_text(record, "spec.runtime.image"), "limits",
                                     blaxel_limits(record), "labels", labels, "created_at",
                                     created ? json_time(created * 1000000000) : NULL, "expires_at",
                                     expiry ? json_time(expiry * 1000000000) : NULL, "provider",
                                     without_secrets(record)));
    sandbox->provider_enforces_ttl = expiry != 0;
    if (!sandbox->created_at) /* made elsewhere: both of us must count a ttl from the same moment */
        sandbox->created_at = created * 1000000000;
}

void blaxel_learn(struct task *task, json_t *record)
{
    json_object_set(task->notes, "record", record);
    if (!task->sandbox->id)
        task->sandbox->id = id_of(record);
    take_facts(task->sandbox, record);
}

json_t *blaxel_record(const struct task *task)
{
    return dig(task->notes, "record");
}

static void observe(struct sandbox *sandbox, const json_t *record)
{
    enum sandbox_state state = state_of(record);
    struct error reason = { 0 };
    if (state == SB_FAILED)
        error_format(&reason, EIO, "Blaxel reports FAILED: %s", blaxel_last_event(record));
    else if (state != SB_RUNNING)
        error_format(&reason, EIO, "Blaxel reports %.40s", dig_text(record, "status"));
    /* An update or a start may pass through DEPLOYING, which is no reason to drop a link. */
    if (state == SB_CREATING && sandbox->observed_at && sandbox->state <= SB_STANDBY)
        state = sandbox->state;
    if (state == SB_RUNNING && streq(dig_text(record, "state"), "STANDBY") &&
        !link_is_up(sandbox->link))
        state = SB_STANDBY;
    sandbox->is_in_transit =
        blaxel_status_is(record, "UNARCHIVING") || state_of(record) == SB_CREATING;
    sandbox_observe(sandbox, state, state == SB_RUNNING ? NULL : reason.text);
}

static void doubt_absence(struct task *task, json_t *record)
{
    if (streq(dig_text(record, "metadata.name"), task->sandbox->native_name) &&
        is_same(task->sandbox, record) && !blaxel_is_dying(record))
        task_fail(task, EREMOTEIO, "%s, but it still lists the sandbox",
                  task_noted(task, "absence"));
}

static void accept_absence(struct task *task, struct http_reply *reply)
{
    task_fail(task, ENODEV, "%s", task_noted(task, "absence"));
}

/* An unknown workspace or route is a 404 too, so the listing has to agree. */
static void on_record(struct task *task, struct http_reply *reply)
{
    static const struct paging paging = PAGES(doubt_absence);
    struct http_request search = { .query = PAIRS("q", task->sandbox->native_name) };
    struct error err;
    task_note(task, "absence", reply->error.text);
    if (reply->error.code == ENODEV)
        task_list(task, &search, &paging, accept_absence, "GET /sandboxes?limit=200");
    else if (blaxel_identify(task->sandbox, reply, &err) < 0)
        task_end(task, &err);
    else
        blaxel_learn(task, reply->json);
}

void blaxel_fetch(struct task *task)
{
    blaxel_ask(task, task->sandbox, on_record);
}

void blaxel_need_running(struct task *task)
{
    enum sandbox_state state = state_of(blaxel_record(task));
    if (state != SB_RUNNING && state != SB_CREATING)
        task_fail(task, state == SB_DESTROYING ? ENODEV : EHOSTDOWN, "Blaxel reports %.40s",
                  dig_text(blaxel_record(task), "status"));
}

static void report(struct task *task)
{
    observe(task->sandbox, blaxel_record(task));
}

JOB(blaxel_inspect, blaxel_fetch, report)

/* One that is being deleted is left out; the core asks after those that it has on record. */
static void see(struct task *task, json_t *record)
{
    const char *name = dig_text(record, "metadata.name");
    cleanup_free char *id = id_of(record);
    struct sandbox *sandbox = sandbox_find(task->provider, name);
    if (!*name) {
        task_fail(task, EREMOTEIO, "Blaxel listed a sandbox without a name");
        return;
    }
    if (blaxel_is_dying(record) || (sandbox && check_home(sandbox, &(struct error){ 0 }) < 0) ||
        !(sandbox = provider_saw(task->provider, name, id)))
        return;
    blaxel_note_home(sandbox);
    take_facts(sandbox, record);
    observe(sandbox, record);
}

static void list_all(struct task *task)
{
    static const struct paging paging = PAGES(see);
    task_list(task, NULL, &paging, NULL, "GET /sandboxes?limit=200");
}

JOB(blaxel_list, list_all)
