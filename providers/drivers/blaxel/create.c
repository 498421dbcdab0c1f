/* Making a sandbox, anew or as a copy, whatever becomes of the request that asks for it. */
#include "providers/drivers/blaxel/blaxel.h"

#include <inttypes.h>

enum {
    /* Blaxel goes on for 300 s with a create whose connection its edge has cut at 60. */
    DOUBT_IN_CALLS = 5
};

bool blaxel_may_appear(const struct sandbox *sandbox)
{
    return !sandbox->id && unix_seconds() <= dig_number(sandbox->memo, "may_appear_until", 0);
}

static bool is_saved(struct task *task)
{
    struct error err;
    if (sandbox_save(task->sandbox, &err) == 0)
        return true;
    task_end(task, &err);
    return false;
}

/* The record must say how to know the sandbox, and how long to look, before there can be one. */
static bool is_ready_to_ask(struct task *task, bool is_copy)
{
    int64_t until = unix_seconds() + (int64_t)(DOUBT_IN_CALLS * task->endpoint->timeout_ms / 1000);
    json_object_update_new(task->sandbox->memo, json_pack("{s:b, s:I}", "is_copy", is_copy,
                                                          "may_appear_until", (json_int_t)until));
    task->job->made_nothing = !is_saved(task);
    return !task->job->made_nothing;
}

static void begin(struct task *task)
{
    task->job->made_nothing = true;
    blaxel_note_home(task->sandbox);
    json_object_set_new(task->sandbox->memo, "attempt", json_sprintf("%016" PRIx64, random_id()));
}

/* A name stays taken until its last holder's deletion is over. */
static bool is_patient(const struct task *task)
{
    return task_step_ms(task) < task->endpoint->timeout_ms / 2;
}

static void on_holder(struct task *task, struct http_reply *reply)
{
    if ((reply->error.code == ENODEV || blaxel_is_dying(reply->json)) && is_patient(task))
        task_repeat(task);
    else
        task_fail(task, EEXIST, "%s", task_noted(task, "failure"));
}

/* Gives whether Blaxel itself said no. After any other failure it may be at work still. */
static bool is_refused(struct task *task, const struct http_reply *reply)
{
    const struct error *err = &reply->error;
    task_note(task, "failure", err->code ? err->text : "Blaxel accepted it");
    json_object_set_new(task->notes, "code", json_integer(err->code ?: EREMOTEIO));
    if (!err->code)
        return false;
    if (reply->may_have_acted && (reply->is_transient || !json_is_object(reply->json))) {
        sandbox_say(task->sandbox, "%s; waiting to see whether it is made all the same", err->text);
        return false;
    }
    task->job->made_nothing = !reply->may_have_acted;
    json_object_del(task->sandbox->memo, "may_appear_until");
    return true;
}

/* Its record is taken from a look afterwards, so that its id is the one that later looks give. */
static void on_created(struct task *task, struct http_reply *reply)
{
    if (!is_refused(task, reply))
        return;
    if (reply->error.code == EEXIST)
        blaxel_ask(task, task->sandbox, on_holder);
    else
        task_end(task, &reply->error);
}

static void ask_to_create(struct task *task)
{
    struct http_request request = { .takes_failure = true,
                                    .rules = { { 400, EINVAL }, { 409, EEXIST } } };
    if (!is_ready_to_ask(task, false))
        return;
    request.json = blaxel_new_record(task->sandbox);
    task_call(task, &request, on_created, "POST /sandboxes");
}

static void on_progress(struct task *task, struct http_reply *reply)
{
    struct sandbox *sandbox = task->sandbox;
    bool was_known = sandbox->id != NULL;
    struct error err;
    if (blaxel_identify(sandbox, reply, &err) == 0) {
        blaxel_learn(task, reply->json);
        if (blaxel_status_is(reply->json, "FAILED") || blaxel_is_dying(reply->json))
            task_fail(task, EREMOTEIO, "Blaxel reports %s: %s", dig_text(reply->json, "status"),
                      blaxel_last_event(reply->json));
        else if ((was_known || is_saved(task)) && !blaxel_status_is(reply->json, "DEPLOYED"))
            task_repeat(task);
    } else if (err.code != ENODEV) {
        task_end(task, &err);
    } else if (!reply->error.code && !blaxel_is_dying(reply->json)) {
        task_fail(task, EEXIST, "%s", err.text);
    } else if (blaxel_may_appear(sandbox) || (was_known && reply->error.code && is_patient(task))) {
        task_repeat(task); /* the record can lag */
    } else {
        task_fail(task, (int)dig_number(task->notes, "code", EREMOTEIO),
                  "%s, and there is no such sandbox", task_noted(task, "failure"));
    }
}

static void await_deployment(struct task *task)
{
    blaxel_ask(task, task->sandbox, on_progress);
}

static void verify(struct task *task)
{
    blaxel_verify(task, &task->sandbox->options);
}

/* Copies. */

static void on_name(struct task *task, struct http_reply *reply)
{
    if (reply->error.code == ENODEV || blaxel_status_is(reply->json, "TERMINATED"))
        return;
    if (reply->error.code)
        task_end(task, &reply->error);
    else if (blaxel_is_dying(reply->json) && is_patient(task))
        task_repeat(task);
    else
        task_fail(task, EEXIST, "Blaxel has a sandbox named %s", task->sandbox->native_name);
}

static void check_name_is_free(struct task *task)
{
    blaxel_ask(task, task->sandbox, on_name);
}

static void on_source(struct task *task, struct http_reply *reply)
{
    struct error err;
    if (blaxel_identify(task->job->source, reply, &err) < 0)
        task_end(task, &err);
}

static void find_source(struct task *task)
{
    if (task->job->source)
        blaxel_ask(task, task->job->source, on_source);
    else
        blaxel_find_snapshot(task, options_text(&task->sandbox->options, "from", ""));
}

static void on_forked(struct task *task, struct http_reply *reply)
{
    if (is_refused(task, reply))
        blaxel_lacks(task, reply, "fork");
}

static void ask_to_fork(struct task *task)
{
    const struct sandbox *source = task->job->source;
    struct http_request request = {
        .takes_failure = true,
        .rules = { { 400, EINVAL }, { 403, EOPNOTSUPP }, { 404, EOPNOTSUPP }, { 409, EEXIST } },
    };
    if (!is_ready_to_ask(task, true))
        return;
    request.json =
        json_pack("{s:s, s:s}", "targetType", "sandbox", "targetName", task->sandbox->native_name);
    task_call(task, &request, on_forked, "POST /%s/%s/fork", source ? "sandboxes" : "snapshots",
              source ? source->native_name : task_noted(task, "snapshot"));
}

/* A fork takes neither labels nor a ttl. */
static void dress_copy(struct task *task)
{
    blaxel_update(task, &task->sandbox->options);
}

/* It stays in its original's region; a section's default is for those that are made anew. */
static void verify_copy(struct task *task)
{
    cleanup_options struct options asked = { 0 };
    options_merge(&asked, &task->sandbox->options);
    if (streq(options_text(&asked, "region", ""),
              options_text(&task->provider->defaults, "region", "")))
        options_remove(&asked, "region");
    blaxel_verify(task, &asked);
}

JOB(blaxel_fork, begin, find_source, check_name_is_free, ask_to_fork, await_deployment, dress_copy,
    verify_copy, blaxel_locate, blaxel_await_boot)

void blaxel_create(struct job *job)
{
    static step_fn *const anew[] = { begin,  ask_to_create, await_deployment,
                                     verify, blaxel_locate, blaxel_await_boot,
                                     NULL };
    if (options_find(&job->sandbox->options, "from"))
        blaxel_fork(job);
    else
        task_start(job, endpoint_of(job->provider), anew);
}
