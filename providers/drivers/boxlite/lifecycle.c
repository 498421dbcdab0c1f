/* Starting, stopping and deleting. The hosted service answers early, so each ends with a look. */
#include "providers/drivers/boxlite/boxlite.h"

/* The hosted service takes one change at a time, and waits only 30 s for a boot. */
static void on_changed(struct task *task, struct http_reply *reply)
{
    if (reply->status / 100 == 4 && strcasestr(reply->message.text, "change in progress"))
        task_repeat(task);
    else if (reply->status == 408)
        task_note(task, "is_slow", "yes");
    else if (reply->error.code &&
             !boxlite_says_missing(reply, "box")) /* the look will say that it is gone */
        task_end(task, &reply->error);
    else
        task_note(task, "is_accepted", "yes");
}

static void change(struct task *task, const char *verb)
{
    struct http_request request = { .timeout_ms = server_of(task)->change_ms,
                                    .takes_failure = true };
    task_call(task, &request, on_changed, "POST /boxes/%s/%s", task->sandbox->id, verb);
}

static void fail_by_status(struct task *task, const char *hope)
{
    const json_t *box = boxlite_noted(task);
    if (json_is_integer(dig(box, "exit_code")))
        task_fail(task, EREMOTEIO, "the box did not %s: its first process exited with %d", hope,
                  (int)dig_number(box, "exit_code", 0));
    else
        task_fail(task, EREMOTEIO, "the box did not %s: BoxLite calls it '%.40s'", hope,
                  dig_text(box, "status"));
}

/* The change was accepted, so a failure to see it leaves it in doubt. */
static bool is_seen(struct task *task, struct http_reply *reply, const char *what)
{
    if (boxlite_found(task, reply))
        return true;
    if (reply->error.code == ENODEV)
        task_end(task, &reply->error);
    else
        task_fail(task, ETIMEDOUT, "the %s is not confirmed: %s", what, reply->error.text);
    return false;
}

static void check_running(struct task *task, struct http_reply *reply)
{
    if (!is_seen(task, reply, "start") || boxlite_is(task, "running"))
        return;
    if (boxlite_is(task, "configured|paused") || boxlite_is_settling(boxlite_noted(task)) ||
        (boxlite_is(task, "stopped") && *task_noted(task, "is_slow")))
        task_repeat(task);
    else
        fail_by_status(task, "start");
}

static void await_running(struct task *task)
{
    boxlite_ask_for(task, task->sandbox->id, check_running);
}

static void ask_to_start(struct task *task)
{
    change(task, "start");
}

void boxlite_boot(struct task *task)
{
    static step_fn *const plan[] = { ask_to_start, await_running, boxlite_report, NULL };
    if (boxlite_is(task, "running"))
        boxlite_report(task);
    else
        task_enter(task, plan);
}

JOB(boxlite_start, boxlite_fetch, boxlite_boot)

static void check_stopped(struct task *task, struct http_reply *reply)
{
    if (!is_seen(task, reply, "stop") || boxlite_is(task, "stopped"))
        return;
    /* Only serve accepts a stop of such a box, which there has never booted. Hosted, it is booting.
     */
    if (boxlite_is(task, "configured") && *task_noted(task, "is_accepted"))
        return;
    if (boxlite_is(task, "running|stopping|paused|configured"))
        task_repeat(task);
    else
        fail_by_status(task, "stop");
}

static void await_stopped(struct task *task)
{
    boxlite_ask_for(task, task->sandbox->id, check_stopped);
}

static void ask_to_stop(struct task *task)
{
    if (!boxlite_is(task, "stopped|stopping"))
        change(task, "stop");
}

JOB(boxlite_stop, boxlite_fetch, ask_to_stop, await_stopped, boxlite_report)

static void ask_to_delete(struct task *task)
{
    struct http_request request = {
        .timeout_ms = server_of(task)->change_ms,
        .is_repeatable = true,
        .takes_failure = true,
    };
    task_call(task, &request, on_changed, "DELETE /boxes/%s?force=true",
              dig_text(boxlite_noted(task), "box_id"));
}

static void check_deleted(struct task *task, struct http_reply *reply)
{
    if (!boxlite_says_missing(reply, "box") && is_seen(task, reply, "deletion"))
        task_repeat(task);
}

static void await_deleted(struct task *task)
{
    boxlite_ask_for(task, dig_text(boxlite_noted(task), "box_id"), check_deleted);
}

void boxlite_delete(struct task *task)
{
    static step_fn *const plan[] = { ask_to_delete, await_deleted, NULL };
    task_enter(task, plan);
}

static void on_birth(struct task *task, struct http_reply *reply)
{
    int64_t until = dig_number(task->sandbox->memo, "may_appear_until", 0);
    if (boxlite_found(task, reply))
        return;
    if (reply->error.code == ENODEV && realtime_ns() < until)
        task_repeat(task);
    else
        task_end(task, &reply->error);
}

/* The server may still be at work on a create that it never answered. */
static void await_birth(struct task *task)
{
    json_t *memo = task->sandbox->memo;
    if (task->sandbox->id || !dig_flag(memo, "is_unanswered"))
        return;
    if (!dig(memo, "may_appear_until"))
        json_object_set_new(
            memo, "may_appear_until",
            json_integer(realtime_ns() + (int64_t)task->endpoint->timeout_ms * 1000000));
    boxlite_ask_for(task, task->sandbox->native_name, on_birth);
}

JOB(boxlite_destroy, await_birth, boxlite_fetch, boxlite_delete)
