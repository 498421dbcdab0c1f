/* A stream to the helper: an exec of the box's shell, which puts it there if need be. */
#include "providers/drivers/boxlite/boxlite.h"

#include "providers/drivers/boxlite/settle-sh.h"
#include "providers/io/armor_stream.h"
#include "providers/kit/shell/bootstrap.h"
#include "providers/net/websocket.h"

#define END_OF_INPUT "{\"type\":\"stdin_eof\"}"

/* The server goes on after an error, but input has been lost by then. */
static int on_notice(bool is_text, struct span message, struct error *why)
{
    json_auto_t *notice = is_text ? json_loadb(message.data, message.len, 0, NULL) : NULL;
    if (streq(dig_text(notice, "type"), "exit"))
        return error_set(why, EHOSTUNREACH, "the exec ended with %d",
                         (int)dig_number(notice, "exit_code", -1));
    if (streq(dig_text(notice, "type"), "error"))
        return error_set(why, EHOSTUNREACH, "the exec broke: %s", dig_text(notice, "message"));
    return 0;
}

/* Closing the socket alone would leave the relay waiting for input. */
static const struct websocket_dialect dialect = {
    .has_channels = true,
    .on_other = on_notice,
    .farewell = { END_OF_INPUT, sizeof END_OF_INPUT - 1 },
    .is_farewell_text = true,
};

struct box_shell {
    char *execution_id;
    struct error refusal; /* of the attach */
};

static void release_shell(struct box_shell *shell)
{
    free(shell->execution_id);
}

static TASK_VARIABLES(shell_of, struct box_shell, release_shell);

static void on_shell_started(struct task *task, struct http_reply *reply)
{
    shell_of(task)->execution_id = xstrdup(dig_text(reply->json, "execution_id"));
    if (!*shell_of(task)->execution_id)
        task_fail(task, EREMOTEIO, "BoxLite did not give the execution's id");
}

static void start_shell(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:s}", "command", "/bin/sh"),
        .rules = { { 502, EHOSTUNREACH }, { 503, EHOSTUNREACH } },
    };
    rest_call(task, &request, on_shell_started, "POST /boxes/{id}/exec");
}

static void on_relaying(struct task *task, const struct error *err)
{
    if (err)
        task_fail(task, err->code == EINVAL ? EOPNOTSUPP : err->code, "%s", err->text);
    else
        task_await_greeting(task, armor_stream(task_take_relay(task)), NULL);
}

static void report_refusal(struct task *task, struct http_reply *reply)
{
    task_end(task, &shell_of(task)->refusal);
}

/* The server would keep a shell that nobody attaches to for five minutes, one for each try. */
static void abandon_shell(struct task *task, const struct error *why)
{
    shell_of(task)->refusal = *why;
    rest_call(task, &(struct http_request){ .takes_failure = true }, report_refusal,
              "DELETE /boxes/{id}/executions/%s", shell_of(task)->execution_id);
}

static void on_attached(struct task *task, struct http_reply *reply)
{
    const struct options *options = sandbox_options(task->sandbox);
    struct bootstrap_spec spec = {
        .script = SETTLE_SH,
        .variables = PAIRS("box", sandbox_id(task->sandbox), "user", boxlite_user(options) ?: "",
                           "is_strict", boxlite_is_strict(options) ? "1" : "", "workspace",
                           options_text(options, "workspace", "")),
        .greeting = ARMOR_GREETING,
    };
    if (reply->error.code)
        abandon_shell(task, &reply->error);
    else
        task_bootstrap(task, websocket_stream(steal(&reply->stream), &dialect), &spec, on_relaying);
}

static void attach(struct task *task)
{
    struct http_request request = {
        .takes_failure = true,
        .rules = { { 502, EHOSTUNREACH }, { 503, EHOSTUNREACH } },
        .upgrade = UPGRADE_WEBSOCKET,
    };
    rest_call(task, &request, on_attached, "GET /boxes/{id}/executions/%s/attach",
              shell_of(task)->execution_id);
}

JOB(boxlite_connect, rest_fetch, rest_need_running, start_shell, attach)
