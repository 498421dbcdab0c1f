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

static void hand_over(struct task *task, const struct error *err)
{
    struct bootstrap *bootstrap = steal(&task->data);
    if (!err) {
        task_await_greeting(task, armor_stream(bootstrap_stream(bootstrap)), NULL);
        return;
    }
    task_fail(task, err->code == EINVAL ? EOPNOTSUPP : err->code, "%s", err->text);
    bootstrap_free(bootstrap);
}

static void on_bootstrapped(void *context, const struct error *err)
{
    task_resume(context, hand_over, err);
}

static void drop_bootstrap(void *what)
{
    bootstrap_free(what);
}

static void report_refusal(struct task *task, struct http_reply *reply)
{
    task_fail(task, (int)dig_number(task->notes, "refusal_code", EREMOTEIO), "%s",
              task_noted(task, "refusal"));
}

/* The server would keep a shell that nobody attaches to for five minutes, one for each try. */
static void abandon_shell(struct task *task, const struct error *why)
{
    task_note(task, "refusal", why->text);
    json_object_set_new(task->notes, "refusal_code", json_integer(why->code));
    task_call(task, &(struct http_request){ .takes_failure = true }, report_refusal,
              "DELETE /boxes/%s/executions/%s", task->sandbox->id, task_noted(task, "exec"));
}

static void on_attached(struct task *task, struct http_reply *reply)
{
    const struct options *options = &task->sandbox->options;
    struct bootstrap_spec spec = {
        .script = SETTLE_SH,
        .variables =
            PAIRS("box", task->sandbox->id, "is_strict", boxlite_is_strict(options) ? "1" : "",
                  "workspace", options_text(options, "workspace", "")),
        .greeting = ARMOR_GREETING,
    };
    if (reply->error.code) {
        abandon_shell(task, &reply->error);
        return;
    }
    struct stream *shell = websocket_stream(steal(&reply->stream), &dialect);
    task->data = bootstrap_start(shell, &spec, on_bootstrapped, task);
    task_wait(task, drop_bootstrap, task->data);
}

static void attach(struct task *task)
{
    struct http_request request = {
        .takes_failure = true,
        .rules = { { 502, EHOSTUNREACH }, { 503, EHOSTUNREACH } },
        .upgrade = UPGRADE_WEBSOCKET,
    };
    task_call(task, &request, on_attached, "GET /boxes/%s/executions/%s/attach", task->sandbox->id,
              task_noted(task, "exec"));
}

static void on_shell_started(struct task *task, struct http_reply *reply)
{
    task_note(task, "exec", dig_text(reply->json, "execution_id"));
    if (!*task_noted(task, "exec"))
        task_fail(task, EREMOTEIO, "BoxLite did not give the execution's id");
}

/* An exec may boot a box that is stopped, and so undo someone's stop. */
static void start_shell(struct task *task)
{
    if (!boxlite_is(task, "running")) {
        task_fail(task, boxlite_is(task, "paused") ? EHOSTUNREACH : EHOSTDOWN,
                  "BoxLite calls the box '%.40s'", dig_text(boxlite_noted(task), "status"));
        return;
    }
    struct http_request request = {
        .json = json_pack("{s:s}", "command", "/bin/sh"),
        .rules = { { 502, EHOSTUNREACH }, { 503, EHOSTUNREACH } },
    };
    task_call(task, &request, on_shell_started, "POST /boxes/%s/exec", task->sandbox->id);
}

JOB(boxlite_connect, boxlite_fetch, start_shell, attach)
