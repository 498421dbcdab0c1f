/* A stream to the helper: a WebSocket to its port, by the way that worked last if it still does. */
#include "providers/drivers/blaxel/blaxel.h"

#include "common/protocol.h"
#include "providers/net/websocket.h"

static bool declares_port(const json_t *record)
{
    json_t *port;
    size_t i;
    json_array_foreach (dig(record, "spec.runtime.ports"), i, port)
        if (dig_number(port, "target", 0) == HELPER_PORT)
            return true;
    return false;
}

/* Only a port that was declared at creation is served; a preview opens any. */
static void expose_port(struct task *task)
{
    cleanup_free char *url = xasprintf("%s/port/%d", task_noted(task, "data_plane"), HELPER_PORT);
    if (declares_port(blaxel_record(task)))
        task_note(task, "url", url);
    else
        blaxel_preview_helper(task);
}

static void keep_route(struct task *task)
{
    struct route *route = blaxel_route(task->sandbox);
    set_string(&route->data_plane, task_noted(task, "data_plane"));
    set_string(&route->server_url, task_noted(task, "url"));
    set_string(&route->key, task_noted(task, "key"));
    set_string(&route->preview_token, json_string_value(dig(task->notes, "token")));
}

static void ask_to_upgrade(struct task *task, reply_fn *then)
{
    const struct route *route = blaxel_route(task->sandbox);
    struct http_request request = {
        .base = route->server_url,
        .headers =
            PAIRS(GUEST_KEY_HEADER, route->key, "X-Blaxel-Preview-Token", route->preview_token),
        .secrets = FIELDS(route->key, route->preview_token),
        .is_anonymous = route->preview_token != NULL,
        .takes_failure = true,
        .upgrade = UPGRADE_WEBSOCKET,
    };
    task_call(task, &request, then, "GET /link");
}

static void on_upgraded(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        free(steal(&blaxel_route(task->sandbox)->server_url));
    if (blaxel_is_unreached(task, reply))
        return;
    blaxel_hold(task->sandbox);
    task_await_greeting(task, websocket_stream(steal(&reply->stream), NULL), NULL);
}

/* The helper may have died, or a token expired; the plan goes on, to find the way afresh. */
static void on_tried(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        free(steal(&blaxel_route(task->sandbox)->server_url));
    else
        on_upgraded(task, reply);
}

static void try_known_route(struct task *task)
{
    if (blaxel_route(task->sandbox)->server_url)
        ask_to_upgrade(task, on_tried);
}

static void upgrade(struct task *task)
{
    ask_to_upgrade(task, on_upgraded);
}

JOB(blaxel_connect, try_known_route, blaxel_fetch, blaxel_need_running, blaxel_locate,
    blaxel_start_helper, expose_port, keep_route, upgrade)
