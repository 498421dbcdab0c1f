/* Making a box, anew or as a clone. The name is all that can find one whose answer was lost. */
#include "providers/drivers/boxlite/boxlite.h"

static void on_name_checked(struct task *task, struct http_reply *reply)
{
    if (boxlite_found(task, reply))
        task_fail(task, EEXIST, "BoxLite has a box named %s", task_noted(task, "name"));
    else if (reply->error.code != ENODEV)
        task_end(task, &reply->error);
}

void boxlite_check_name_is_free(struct task *task)
{
    boxlite_ask_for(task, task_noted(task, "name"), on_name_checked);
}

/* The server may still be at work on it, so it gets as long as a call does to show itself. */
static void on_sought(struct task *task, struct http_reply *reply)
{
    if (boxlite_found(task, reply)) {
        sandbox_say(task->sandbox, "%s; the box was made all the same", task_noted(task, "doubt"));
    } else if (reply->error.code == ENODEV && task_step_ms(task) < task->endpoint->timeout_ms) {
        task_repeat(task);
    } else {
        if (reply->error.code == ENODEV) /* the clean-up need not watch as long again */
            json_object_del(task->sandbox->memo, "is_unanswered");
        task_fail(task, (int)dig_number(task->notes, "doubt_code", EREMOTEIO), "%s",
                  task_noted(task, "doubt"));
    }
}

static void seek(struct task *task)
{
    boxlite_ask_for(task, task_noted(task, "name"), on_sought);
}

static void on_made(struct task *task, struct http_reply *reply)
{
    static step_fn *const seeking[] = { seek, NULL };
    const char *words = reply->message.text;
    bool is_refused = reply->status == 400 || reply->status == 409 || reply->status == 422;
    task_note(task, "key", task_noted(task, "name"));
    if (!reply->error.code && boxlite_found(task, reply))
        return;
    /* A 500 is the server's own last word; the other failures above 500 may be a proxy's. */
    bool is_answer = reply->status >= 400 && reply->status <= 500 && reply->status != 408;
    bool refuses_inbound = is_refused && strstr(words, "inbound");
    if ((is_answer || !reply->may_have_acted) && !refuses_inbound)
        json_object_del(task->sandbox->memo, "is_unanswered");
    if (is_refused && strstr(words, "already exists")) {
        task_fail(task, EEXIST, "%s", reply->error.text);
    } else if (refuses_inbound &&
               json_object_del(dig(task->notes, "spec.network"), "inbound") == 0) {
        task_repeat(task); /* a serve that is too old to know of it lets nothing in */
    } else if (reply->error.code == ETIMEDOUT || reply->status / 100 == 2) {
        task_note(task, "doubt", reply->error.text);
        json_object_set_new(task->notes, "doubt_code",
                            json_integer(reply->error.code == ETIMEDOUT ? ETIMEDOUT : EREMOTEIO));
        task_enter(task, seeking);
    } else {
        /* The hosted service answers 400 for a box that it made and could not boot. */
        task->job->made_nothing = !reply->may_have_acted && reply->status != 400;
        task_end(task, &reply->error);
    }
}

void boxlite_make(struct task *task)
{
    const char *source = task_noted(task, "source");
    struct http_request request = {
        .json = *source ? json_pack("{s:s}", "name", task_noted(task, "name"))
                        : json_incref(dig(task->notes, "spec")),
        .timeout_ms = server_of(task)->change_ms,
        .takes_failure = true,
        .rules = { { 400, EINVAL }, { 422, EINVAL } },
    };
    if (*source)
        task_call(task, &request, on_made, "POST /boxes/%s/clone", source);
    else
        task_call(task, &request, on_made, "POST /boxes");
}

static void save(struct task *task)
{
    struct error err;
    if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
}

static void claim_name(struct task *task)
{
    json_object_set_new(task->sandbox->memo, "name_was_free", json_true());
    json_object_set_new(task->sandbox->memo, "is_unanswered", json_true());
    boxlite_note_home(task->sandbox);
    task->job->made_nothing = false;
    save(task);
}

static void adopt(struct task *task)
{
    set_string(&task->sandbox->id, dig_text(boxlite_noted(task), "box_id"));
    save(task);
}

static void verify_limits(struct task *task)
{
    struct error err;
    if (boxlite_check_granted(&task->sandbox->options, boxlite_noted(task), &err) < 0)
        task_end(task, &err);
}

static void make_and_boot(struct task *task)
{
    static step_fn *const plan[] = {
        boxlite_check_name_is_free,
        claim_name,
        boxlite_make,
        adopt,
        verify_limits,
        boxlite_boot,
        NULL,
    };
    task_note(task, "name", task->sandbox->native_name);
    task_enter(task, plan);
}

static void find_snapshot(struct task *task)
{
    boxlite_find_snapshot(task, options_text(&task->sandbox->options, "from", ""));
}

static void require_clones(struct task *task)
{
    boxlite_require(task, task->job->source ? "fork" : "from");
}

static void choose_origin(struct task *task)
{
    static step_fn *const forking[] = { boxlite_learn_features, require_clones, NULL };
    static step_fn *const restoring[] = { boxlite_learn_features, require_clones, find_snapshot,
                                          NULL };
    task->job->made_nothing = true;
    if (task->job->source) {
        task_note(task, "source", task->job->source->id);
        task_enter(task, forking);
    } else if (options_find(&task->sandbox->options, "from")) {
        task_enter(task, restoring);
    } else {
        json_object_set_new(task->notes, "spec", boxlite_spec(task->sandbox));
    }
}

JOB(boxlite_create, choose_origin, make_and_boot)
