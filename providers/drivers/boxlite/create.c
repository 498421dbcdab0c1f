/* Making a box, anew or as a clone. Boxes have no labels, so each name is first seen to be free. */
#include "providers/drivers/boxlite/boxlite.h"

struct box_request {
    json_t *body;
    char *source_id; /* NULL for a box that is made anew */
};

static void release_request(struct box_request *request)
{
    json_decref(request->body);
    free(request->source_id);
}

static TASK_VARIABLES(box_request_of, struct box_request, release_request);

static void on_made(struct task *task, struct http_reply *reply)
{
    const char *refusal = reply->status / 100 == 4 ? reply->message.text : "";
    json_t *network = dig(box_request_of(task)->body, "network");
    if (strstr(refusal, "inbound") && json_object_del(network, "inbound") == 0) {
        task_repeat(task); /* a serve that is too old to know of that lets nothing in */
        return;
    }
    if (strstr(refusal, "unknown field"))
        error_format(&reply->error, EOPNOTSUPP, "sbxfs needs BoxLite 0.10 or later: %s", refusal);
    rest_on_created(task, reply);
    if (reply->status == 400) /* the hosted service says so of a box that it could not boot */
        task->job->made_nothing = false;
}

static void ask_to_make(struct task *task)
{
    const struct box_request *box = box_request_of(task);
    struct http_request request = {
        .json = json_incref(box->body),
        .rules = { { 400, EINVAL }, { 422, EINVAL } },
    };
    if (box->source_id)
        rest_send_create(task, &request, on_made, "POST /boxes/%s/clone", box->source_id);
    else
        rest_send_create(task, &request, on_made, "POST /boxes");
}

static void plan_clone(struct task *task, const char *source_id, const char *name)
{
    *box_request_of(task) =
        (struct box_request){ json_pack("{s:s}", "name", name), xstrdup(source_id) };
}

static void make_and_boot(struct task *task)
{
    static step_fn *const plan[] = {
        rest_check_name_is_free,
        ask_to_make,
        rest_await_creation,
        boxlite_verify_limits,
        rest_ask_to_start,
        rest_await_change,
        NULL,
    };
    task_enter(task, plan);
}

static void require_clones(struct task *task)
{
    boxlite_require(task, task->job->source ? "fork" : "from");
}

static void find_snapshot(struct task *task)
{
    rest_find_snapshot(task, options_text(sandbox_options(task->sandbox), "from", ""));
}

static void plan_clone_of_snapshot(struct task *task)
{
    plan_clone(task, rest_record(task)->id, sandbox_native_name(task->sandbox));
    rest_turn_back(task);
}

static void plan_box(struct task *task)
{
    static step_fn *const from_snapshot[] = { boxlite_learn_features, require_clones, find_snapshot,
                                              plan_clone_of_snapshot, NULL };
    if (options_find(sandbox_options(task->sandbox), "from"))
        task_enter(task, from_snapshot);
    else
        box_request_of(task)->body = boxlite_spec(task->sandbox);
}

JOB(boxlite_create, rest_begin_create, plan_box, make_and_boot)

static void plan_fork(struct task *task)
{
    plan_clone(task, sandbox_id(task->job->source), sandbox_native_name(task->sandbox));
}

JOB(boxlite_fork, rest_begin_create, boxlite_learn_features, require_clones, plan_fork,
    make_and_boot)

static void plan_snapshot(struct task *task)
{
    plan_clone(task, sandbox_id(task->sandbox), rest_subject_name(task));
    boxlite_require(task, "snapshot");
}

JOB(boxlite_snapshot, boxlite_learn_features, rest_turn_to_new_snapshot, plan_snapshot,
    rest_check_name_is_free, ask_to_make, rest_await_creation, rest_relist)
