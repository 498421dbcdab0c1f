/*
 * A stream to the helper: a login shell on one of the toolbox's terminals, which the bootstrap
 * makes raw. Daytona stops a sandbox that has been idle for a while, and counts a link as activity.
 */
#include "providers/drivers/daytona/daytona.h"

#include "providers/kit/shell/bootstrap.h"
#include "providers/net/websocket.h"

#include <inttypes.h>
#include <stdio.h>

/* Deleting a terminal kills all of its descendants. A first relay with no input starts the helper
 * and exits, so that the helper and its runs are not among them. */
#define SCRIPT                                                                                     \
    "unset HISTFILE TERM; install_helper; : | \"$helper\" relay \"$dir\" | cat >/dev/null; relay"

struct daytona_terminal {
    char id[32];
};

static TASK_VARIABLES(terminal_of, struct daytona_terminal, NULL);

static int on_notice(bool is_text, struct span message, struct error *why)
{
    json_auto_t *notice = json_loadb(message.data, message.len, 0, NULL);
    if (streq(dig_text(notice, "status"), "error"))
        return error_set(why, EHOSTUNREACH, "%.300s", dig_text(notice, "error"));
    return streq(dig_text(notice, "status"), "connected");
}

/* Daytona takes 64 KiB in a message, and drops a client that is 256 of its reads behind. */
static const struct websocket_dialect dialect = {
    .on_other = on_notice,
    .awaits_ready = true,
    .message_max = 32 * KIB,
    .flight_limit = 256 * KIB,
};

/* With so few rows, zsh does not offer its set-up menu, which would take our input. */
static void make_terminal(struct task *task)
{
    struct daytona_terminal *terminal = terminal_of(task);
    const char *proxy = dig_text(rest_record(task)->json, "toolboxProxyUrl");
    if (!*proxy) {
        task_fail(task, EREMOTEIO, "Daytona does not say where the sandbox's toolbox is");
        return;
    }
    snprintf(terminal->id, sizeof terminal->id, "sbxfs-%016" PRIx64, random_id());
    struct http_request request = {
        .base = proxy,
        .json =
            json_pack("{s:s, s:i, s:i, s:b, s:{s:s, s:s}}", "id", terminal->id, "cols", 200, "rows",
                      10, "lazyStart", true, "envs", "TERM", "dumb", "HISTFILE", "/dev/null"),
        .rules = { { 502, EHOSTUNREACH }, { 503, EHOSTUNREACH } },
    };
    rest_call(task, &request, NULL, "POST /{id}/process/pty");
}

static void on_upgraded(struct task *task, struct http_reply *reply)
{
    struct bootstrap_spec spec = {
        .dir = "/var/tmp/.sbxfs",
        .script = SCRIPT,
        .patience_ms = task->endpoint->timeout_ms,
    };
    task_bootstrap(task, websocket_stream(steal(&reply->stream), &dialect), &spec,
                   task_end_with_relay);
}

static void attach(struct task *task)
{
    struct http_request request = {
        .base = dig_text(rest_record(task)->json, "toolboxProxyUrl"),
        .rules = { { 502, EHOSTUNREACH }, { 503, EHOSTUNREACH } },
        .upgrade = UPGRADE_WEBSOCKET,
    };
    rest_call(task, &request, on_upgraded, "GET /{id}/process/pty/%s/connect",
              terminal_of(task)->id);
}

static void set_auto_stop(struct task *task, int minutes, reply_fn *then)
{
    struct http_request request = { .is_repeatable = true };
    rest_call(task, &request, then, "POST /sandbox/{id}/autostop/%d", minutes);
}

/* Records the interval that is to be put back, or 0 for none. */
static void note_usual_interval(struct task *task, int64_t minutes)
{
    struct error err;
    json_object_set_new(sandbox_memo(task->sandbox), "usual_auto_stop", json_integer(minutes));
    if (sandbox_save(task->sandbox, &err) < 0)
        sandbox_set_error(task->sandbox, &err);
}

static void on_restored(struct task *task, struct http_reply *reply)
{
    note_usual_interval(task, 0);
}

static void restore_auto_stop(struct task *task)
{
    int minutes = (int)dig_number(sandbox_memo(task->sandbox), "usual_auto_stop", 0);
    if (minutes)
        set_auto_stop(task, minutes, on_restored);
}

JOB(daytona_connect, rest_fetch, rest_need_running, restore_auto_stop, make_terminal, attach)

/* For an unmount that leaves a live run. An interval of 0 means that it is never stopped. */
static void postpone(struct task *task)
{
    int minutes = daytona_minutes((uint64_t)MAX(task->job->until - realtime_ns(), 0) / 1000000);
    int64_t usual = dig_number(rest_record(task)->json, "autoStopInterval", 0);
    if (usual <= 0 || usual >= minutes)
        return;
    if (!dig_number(sandbox_memo(task->sandbox), "usual_auto_stop", 0))
        note_usual_interval(task, usual);
    set_auto_stop(task, minutes, NULL);
}

JOB(daytona_postpone_auto_stop, rest_fetch, postpone)
