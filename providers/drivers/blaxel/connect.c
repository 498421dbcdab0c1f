/* A stream to the helper: a WebSocket to its port, by the way that worked last if it still does. */
#include "providers/drivers/blaxel/blaxel.h"

#include "common/protocol.h"
#include "providers/net/websocket.h"

/* An update passes through DEPLOYING, and a call inside starts nothing, so that is worth a try. */
static void need_running_or_deploying(struct task *task)
{
    if (rest_record(task)->meaning.state != SB_CREATING)
        rest_need_running(task);
}

static bool declares_port(const json_t *record)
{
    json_t *port;
    size_t i;
    json_array_foreach (dig(record, "spec.runtime.ports"), i, port)
        if (dig_number(port, "target", 0) == HELPER_PORT)
            return true;
    return false;
}

/* Only a port that was declared at creation is served. A preview can open any. */
static void expose_port(struct task *task)
{
    struct helper_route *route = blaxel_route(task->sandbox);
    if (declares_port(rest_record(task)->json))
        route->port_url = xasprintf("%s/port/%d", route->data_plane, HELPER_PORT);
    else
        blaxel_preview_helper(task);
}

static void forget_port(struct sandbox *sandbox)
{
    free(steal(&blaxel_route(sandbox)->port_url));
    free(steal(&blaxel_route(sandbox)->preview_token));
}

static void ask_to_upgrade(struct task *task, reply_fn *then)
{
    const struct helper_route *route = blaxel_route(task->sandbox);
    struct http_request request = {
        .base = route->port_url,
        .headers =
            PAIRS(GUEST_KEY_HEADER, route->key, "X-Blaxel-Preview-Token", route->preview_token),
        .secrets = (const char *const[]){ route->key, route->preview_token, NULL },
        .is_anonymous = route->preview_token != NULL,
        .takes_failure = true,
        .upgrade = UPGRADE_WEBSOCKET,
    };
    task_call(task, &request, then, "GET /link");
}

static void on_upgraded(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        forget_port(task->sandbox);
    if (blaxel_is_unreached(task, reply))
        return;
    blaxel_keep_awake(task->sandbox);
    task_await_greeting(task, websocket_stream(steal(&reply->stream), NULL), NULL);
}

/* The helper may have died, or a token expired; the plan goes on, to find the way afresh. */
static void on_tried(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        forget_port(task->sandbox);
    else
        on_upgraded(task, reply);
}

static void try_known_route(struct task *task)
{
    if (blaxel_route(task->sandbox)->port_url)
        ask_to_upgrade(task, on_tried);
}

static void upgrade(struct task *task)
{
    ask_to_upgrade(task, on_upgraded);
}

JOB(blaxel_connect, try_known_route, rest_fetch, need_running_or_deploying, blaxel_locate,
    blaxel_start_helper, expose_port, upgrade)
