/* Listing containers. A listing lacks limits and start times, so each that changed is inspected. */
#include "providers/drivers/docker/docker.h"

enum {
    INSPECT_MS = 5000
};

struct container_listing {
    json_t *stale; /* the listing's items that have yet to be inspected */
};

static void release_listing(struct container_listing *listing)
{
    json_decref(listing->stale);
}

static TASK_VARIABLES(listing_of, struct container_listing, release_listing);

/* A container that others link to has their aliases too, as /OTHER/ALIAS. */
static const char *listed_name(const json_t *item)
{
    const json_t *names = dig(item, "Names");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = without_slash(dig_text(json_array_get(names, i), ""));
        if (*name && !strchr(name, '/'))
            return name;
    }
    return dig_text(item, "Id");
}

/* Reports the container as it was last described, if that still holds. */
static bool report_if_unchanged(struct engine *engine, const json_t *item)
{
    const char *id = dig_text(item, "Id");
    if (!json_object_get(engine->described, id))
        return false;
    struct sandbox *sandbox = provider_saw(engine->provider, listed_name(item), id);
    const json_t *state = sandbox ? dig(sandbox_provider_record(sandbox), "State") : NULL;
    if (!state || !streq(dig_text(state, "Status"), dig_text(item, "State")))
        return false;
    report_state(sandbox, state);
    return true;
}

static void on_listed(struct task *task, struct http_reply *reply)
{
    struct engine *engine = engine_of(task);
    json_t *described = json_object(), *item;
    json_t *stale = listing_of(task)->stale = json_array();
    size_t i;
    json_array_foreach (reply->json, i, item) {
        if (report_if_unchanged(engine, item))
            json_object_set(described, dig_text(item, "Id"), json_true());
        else
            json_array_append(stale, item);
    }
    json_decref(engine->described);
    engine->described = described;
    if (!json_is_array(reply->json))
        task_fail(task, EREMOTEIO, "%s answered with no list", task->endpoint->name);
}

static void ask_for_listing(struct task *task)
{
    task_call(task, NULL, on_listed, "GET /containers/json?all=1");
}

/* A container that the engine cannot describe must not hide the others. */
static void take_inspection(struct task *task, const json_t *item, const struct http_reply *reply)
{
    const char *id = dig_text(item, "Id");
    struct sandbox *sandbox = provider_saw(task->provider, listed_name(item), id);
    if (!sandbox) {
        look_again_soon(engine_of(task), id);
    } else if (reply->error.code) {
        json_auto_t *state = json_pack("{s:s}", "Status", dig_text(item, "State"));
        json_object_del(engine_of(task)->described, id);
        sandbox_set_error(sandbox, &reply->error);
        report_state(sandbox, state);
    } else {
        add_remembered_limits(sandbox, reply->json);
        report_inspection(sandbox, reply->json);
    }
}

static step_fn inspect_stale;

static void on_inspected(struct task *task, struct http_reply *reply)
{
    static step_fn *const again[] = { inspect_stale, NULL };
    if (reply->error.code == EHOSTUNREACH) {
        task_end(task, &reply->error);
        return;
    }
    if (reply->error.code != ENODEV)
        take_inspection(task, json_array_get(listing_of(task)->stale, 0), reply);
    json_array_remove(listing_of(task)->stale, 0);
    task_switch(task, again);
}

/* The container counts as described from now, so that an event during the call can undo that. */
static void inspect_stale(struct task *task)
{
    const char *id = dig_text(listing_of(task)->stale, "0.Id");
    struct http_request request = {
        .timeout_ms = INSPECT_MS,
        .takes_failure = true,
        .rules = { { 404, ENODEV } },
    };
    if (!json_array_size(listing_of(task)->stale))
        return;
    json_object_set(engine_of(task)->described, id, json_true());
    task_call(task, &request, on_inspected, "GET /containers/%s/json", id);
}

JOB(docker_list, ask_for_listing, inspect_stale)
