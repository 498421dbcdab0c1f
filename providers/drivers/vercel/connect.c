/* A stream to the helper: a shell on a terminal, which the bootstrap makes raw. */
#include "providers/drivers/vercel/vercel.h"

#include "providers/kit/shell/bootstrap.h"
#include "providers/net/websocket.h"

static int on_notice(bool is_text, struct span message, struct error *why)
{
    json_auto_t *notice = json_loadb(message.data, message.len, 0, NULL);
    if (streq(dig_text(notice, "type"), "exit"))
        return error_set(why, EHOSTUNREACH, "the shell ended with %d",
                         (int)dig_number(notice, "code", -1));
    return 0;
}

/* Vercel does not publish its limits, so messages and the window are kept small. */
static const struct websocket_dialect terminal = {
    .on_other = on_notice,
    .opening = "{\"type\":\"start\",\"command\":\"/bin/sh\",\"args\":[],\"env\":[\"TERM=dumb\"],"
               "\"cols\":200,\"rows\":24}",
    .message_max = 32 * KIB,
    .flight_limit = MIB,
};

/* The workspace is where the helper starts, which is where Vercel's own commands do. */
static void on_upgraded(struct task *task, struct http_reply *reply)
{
    struct bootstrap_spec spec = {
        .dir = "/var/tmp/.sbxfs",
        .script = "cd \"$start\" 2>/dev/null; install_helper; relay",
        .variables = PAIRS("start", dig_text(rest_record(task)->json, "session.cwd")),
        .patience_ms = task->endpoint->timeout_ms,
    };
    task_bootstrap(task, websocket_stream(steal(&reply->stream), &terminal), &spec,
                   task_end_with_relay);
}

static void on_terminal_offered(struct task *task, struct http_reply *reply)
{
    const char *url = dig_text(reply->json, "url"), *token = dig_text(reply->json, "token");
    cleanup_free char *base = after_prefix(url, "ws") ? xasprintf("http%s", url + 2) : xstrdup(url);
    struct http_request request = {
        .base = base,
        .query = PAIRS("token", token),
        .secrets = (const char *const[]){ token, NULL },
        .is_anonymous = true,
        .rules = { { 502, EHOSTUNREACH }, { 503, EHOSTUNREACH } },
        .upgrade = UPGRADE_WEBSOCKET,
    };
    if (*url && *token)
        task_call(task, &request, on_upgraded, "GET ");
    else
        task_fail(task, EREMOTEIO, "Vercel answered %d, but offered no terminal", reply->status);
}

static void ask_for_terminal(struct task *task)
{
    struct http_request request = {
        .json = json_object(),
        .is_repeatable = true,
        .rules = { { 410, EHOSTDOWN }, { 422, EHOSTDOWN } },
    };
    rest_call(task, &request, on_terminal_offered, "POST " SESSION_ROUTE("/interactive"));
}

JOB(vercel_connect, rest_fetch, rest_need_running, ask_for_terminal)
