/* Changing, archiving and deleting a sandbox. Each is confirmed by what Blaxel says afterwards. */
#include "providers/drivers/blaxel/blaxel.h"

static void on_updated(struct task *task, struct http_reply *reply)
{
    struct error err;
    if (blaxel_identify(task->sandbox, reply, &err) < 0)
        task_end(task, &err);
    else
        blaxel_learn(task, reply->json);
}

void blaxel_update(struct task *task, const struct options *options)
{
    struct http_request request = { .is_repeatable = true, .rules = { { 400, EINVAL } } };
    struct error err;
    if (blaxel_amend(blaxel_record(task), options, &err) < 0) {
        task_end(task, &err);
        return;
    }
    request.json = json_incref(blaxel_record(task));
    task_call(task, &request, on_updated, "PUT /sandboxes/%s", task->sandbox->native_name);
}

static void skip_if_ours_alone(struct task *task)
{
    if (!blaxel_cares_for(task->job->changes))
        task_end(task, NULL);
}

static void send_changes(struct task *task)
{
    blaxel_update(task, task->job->changes);
}

static void verify_changes(struct task *task)
{
    blaxel_verify(task, task->job->changes);
}

JOB(blaxel_set, skip_if_ours_alone, blaxel_fetch, send_changes, verify_changes)

/* Stop and start. */

static const struct state_change {
    const char *verb, *from, *during, *to;
} archiving = { "archive", "DEPLOYED", "ARCHIVING", "ARCHIVED" },
  unarchiving = { "unarchive", "ARCHIVED", "UNARCHIVING", "DEPLOYED" };

static void ask_to_pass(struct task *task)
{
    const struct state_change *passage = task->data;
    const json_t *record = blaxel_record(task);
    if (!blaxel_status_is(record, passage->to) && !blaxel_status_is(record, passage->during))
        task_call(task, NULL, on_updated, "POST /sandboxes/%s/%s", task->sandbox->native_name,
                  passage->verb);
}

/* The old status may linger at first. Once it has been left, its return means failure. */
static void on_passage(struct task *task, struct http_reply *reply)
{
    const struct state_change *passage = task->data;
    bool has_begun = !blaxel_status_is(blaxel_record(task), passage->from) ||
                     task_step_ms(task) > task->endpoint->timeout_ms / 2;
    struct error err;
    if (blaxel_identify(task->sandbox, reply, &err) < 0) {
        task_fail(task, err.code == ENODEV && !reply->error.code ? ENODEV : ETIMEDOUT,
                  "the %s is not confirmed: %s", passage->verb, err.text);
        return;
    }
    blaxel_learn(task, reply->json);
    if ((blaxel_status_is(reply->json, passage->from) && has_begun) ||
        blaxel_status_is(reply->json, "FAILED") || blaxel_is_dying(reply->json))
        task_fail(task, EREMOTEIO, "Blaxel did not %s it, and reports %s: %s", passage->verb,
                  dig_text(reply->json, "status"), blaxel_last_event(reply->json));
    else if (!blaxel_status_is(reply->json, passage->to))
        task_repeat(task);
}

static void await_passage(struct task *task)
{
    blaxel_ask(task, task->sandbox, on_passage);
}

static void pass(struct job *job, const struct state_change *passage, step_fn *const *plan)
{
    blaxel_release(job->sandbox); /* the helper does not live through it */
    task_start(job, endpoint_of(job->provider), plan)->data = (void *)passage;
}

void blaxel_stop(struct job *job)
{
    static step_fn *const plan[] = { blaxel_fetch, ask_to_pass, await_passage, NULL };
    pass(job, &archiving, plan);
}

void blaxel_start(struct job *job)
{
    static step_fn *const plan[] = { blaxel_fetch,  ask_to_pass,       await_passage,
                                     blaxel_locate, blaxel_await_boot, NULL };
    pass(job, &unarchiving, plan);
}

/* Destroy. */

static void on_birth(struct task *task, struct http_reply *reply)
{
    if (reply->error.code == ENODEV || blaxel_status_is(reply->json, "TERMINATED"))
        task_repeat(task);
    else if (reply->error.code)
        task_end(task, &reply->error);
}

/* "Not found" means nothing while a create that was cut short may still succeed. */
static void await_birth(struct task *task)
{
    if (blaxel_may_appear(task->sandbox))
        blaxel_ask(task, task->sandbox, on_birth);
}

static void insist(struct task *task)
{
    if (!blaxel_is_dying(blaxel_record(task)))
        task_fail(task, EREMOTEIO, "Blaxel answered 404: %s, but it still has the sandbox",
                  task_noted(task, "refusal"));
}

static void on_deleted(struct task *task, struct http_reply *reply)
{
    static step_fn *const look_again[] = { blaxel_fetch, insist, NULL };
    task_note(task, "refusal", reply->message.text);
    if (reply->status == 404)
        task_enter(task, look_again);
}

static void ask_to_delete(struct task *task)
{
    struct http_request request = { .rules = { { 404 } } };
    if (!blaxel_is_dying(blaxel_record(task)))
        task_call(task, &request, on_deleted, "DELETE /sandboxes/%s", task->sandbox->native_name);
}

static void check_gone(struct task *task, struct http_reply *reply)
{
    struct error err;
    if (blaxel_identify(task->sandbox, reply, &err) == 0)
        task_repeat(task);
    else if (err.code != ENODEV)
        task_fail(task, ETIMEDOUT, "the deletion is not confirmed: %s", err.text);
}

static void await_deletion(struct task *task)
{
    blaxel_ask(task, task->sandbox, check_gone);
}

JOB(blaxel_destroy, await_birth, blaxel_fetch, ask_to_delete, await_deletion)
