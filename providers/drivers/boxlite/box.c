/* What the server says of its boxes. */
#include "providers/drivers/boxlite/boxlite.h"

#include "providers/link/link.h"

enum {
    SETTLING_S = 120
};

/* A passing status leaves a known state alone. */
static const struct status {
    const char *name;
    enum sandbox_state state;
    bool is_passing;
    const char *reason;
} statuses[] = {
    { "running", SB_RUNNING },
    { "paused", SB_RUNNING, true }, /* for the moment that a snapshot takes */
    { "stopped", SB_STOPPED },
    { "stopping", SB_STOPPED, false, "it is still shutting down" },
    { "configured", SB_STOPPED, false, "it has not booted" },
    { "failed", SB_FAILED, false, "it did not boot" },
    { "unknown", SB_FAILED, false, "BoxLite has lost track of it" },
};

void boxlite_note_home(struct sandbox *sandbox)
{
    json_object_set_new(sandbox->memo, "home", json_string(endpoint_of(sandbox->provider)->url));
}

static bool is_from_elsewhere(const struct sandbox *sandbox)
{
    const char *home = dig_text(sandbox->memo, "home");
    return *home && !streq(home, endpoint_of(sandbox->provider)->url);
}

/* An id becomes a segment of a URL, and a part of a file's name in the box. */
static bool is_described(const json_t *box)
{
    const char *id = dig_text(box, "box_id");
    return *id && strlen(id) <= 128 && !strchr(id, '/') && *id != '.' && *dig_text(box, "status");
}

/* The hosted service calls a box "unknown" both before it is placed and after it has failed. */
bool boxlite_is_settling(const json_t *box)
{
    int64_t made;
    return streq(dig_text(box, "status"), "unknown") &&
           parse_timestamp(dig_text(box, "created_at"), &made, &(struct error){ 0 }) == 0 &&
           (realtime_ns() - made) / 1000000000 < SETTLING_S;
}

static void observe(struct sandbox *sandbox, const json_t *box)
{
    const char *name = dig_text(box, "status");
    struct error reason;
    error_format(&reason, 0, "BoxLite calls it '%.40s'", name);
    struct status found = { name, SB_CREATING, true, reason.text };
    for_each_row (status, statuses)
        if (streq(name, status->name) && !boxlite_is_settling(box))
            found = *status;
    if (found.state == SB_STOPPED && json_is_integer(dig(box, "exit_code"))) {
        error_format(&reason, 0, "its first process exited with %d",
                     (int)dig_number(box, "exit_code", 0));
        found.reason = reason.text;
    }
    json_auto_t *facts = json_pack("{s:s, s:s, s:o, s:o}", "image", dig_text(box, "image"),
                                   "created_at", dig_text(box, "created_at"), "limits",
                                   boxlite_limits(sandbox, box), "provider", json_deep_copy(box));
    json_object_update(sandbox->facts, facts);
    sandbox->is_in_transit =
        found.is_passing || streq(name, "stopping") || streq(name, "configured");
    bool is_disproved = found.state == SB_FAILED && link_is_up(sandbox->link);
    if (!is_disproved && (!found.is_passing || !sandbox->observed_at))
        sandbox_observe(sandbox, found.state, found.reason);
}

/* A gateway's 404, or one for a path that the server lacks, says nothing of any box. */
bool boxlite_says_missing(const struct http_reply *reply, const char *thing)
{
    const char *words = dig_text(reply->json, "error.message");
    if (!*words)
        words = dig_text(reply->json, "message");
    return reply->status == 404 && strcasestr(words, "not found") && strcasestr(words, thing) &&
           !strstr(words, "/boxes");
}

void boxlite_ask_for(struct task *task, const char *key, reply_fn *then)
{
    task_note(task, "key", key);
    if (task->sandbox && is_from_elsewhere(task->sandbox))
        task_fail(task, EHOSTUNREACH,
                  "its box is at %.180s, but the provider is now %.180s: set url and prefix back",
                  dig_text(task->sandbox->memo, "home"), task->endpoint->url);
    else
        task_call(task, &(struct http_request){ .takes_failure = true }, then, "GET /boxes/%s",
                  key);
}

bool boxlite_found(struct task *task, struct http_reply *reply)
{
    const char *key = task_noted(task, "key");
    if (boxlite_says_missing(reply, "box"))
        reply->error.code = ENODEV;
    if (reply->error.code)
        return false;
    if (!is_described(reply->json))
        error_format(&reply->error, EREMOTEIO, "BoxLite did not describe the box");
    else if (!streq(dig_text(reply->json, "box_id"), key) &&
             !streq(dig_text(reply->json, "name"), key)) /* serve also takes the start of an id */
        error_format(&reply->error, ENODEV, "BoxLite has no box %s", key);
    else
        json_object_set(task->notes, "box", reply->json);
    return !reply->error.code;
}

static void on_fetched(struct task *task, struct http_reply *reply)
{
    if (!boxlite_found(task, reply))
        task_end(task, &reply->error);
}

/* Boxes have no labels. After a create that was cut short, only the name can be gone by, and only
 * if it was seen to be free. */
void boxlite_fetch(struct task *task)
{
    struct sandbox *sandbox = task->sandbox;
    if (sandbox->id || dig_flag(sandbox->memo, "name_was_free"))
        boxlite_ask_for(task, sandbox->id ? sandbox->id : sandbox->native_name, on_fetched);
    else
        task_fail(task, ENODEV, "its box was never made");
}

const json_t *boxlite_noted(const struct task *task)
{
    return json_object_get(task->notes, "box");
}

bool boxlite_is(const struct task *task, const char *choices)
{
    return parse_choice(dig_text(boxlite_noted(task), "status"), choices, &(struct error){ 0 }) >=
           0;
}

void boxlite_report(struct task *task)
{
    observe(task->sandbox, boxlite_noted(task));
}

JOB(boxlite_inspect, boxlite_fetch, boxlite_report)

static void note_listed(struct task *task, json_t *box)
{
    const char *id = dig_text(box, "box_id");
    const char *name = *dig_text(box, "name") ? dig_text(box, "name") : id;
    struct sandbox *sandbox = sandbox_find(task->provider, name);
    if (!is_described(box)) {
        task_fail(task, EREMOTEIO, "BoxLite listed a box without a proper id and status");
    } else if (!(sandbox && is_from_elsewhere(sandbox)) &&
               (sandbox = provider_saw(task->provider, name, id))) {
        boxlite_note_home(sandbox);
        observe(sandbox, box);
    }
}

static void list_boxes(struct task *task)
{
    static const struct paging paging = BOX_PAGING(note_listed);
    task_list(task, NULL, &paging, NULL, "GET /boxes");
}

JOB(boxlite_list, boxlite_learn_features, list_boxes)
