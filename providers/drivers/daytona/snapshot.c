/* Snapshots. Daytona takes one in the background, and reports a failure only by not having it. */
#include "providers/drivers/daytona/daytona.h"

#include "providers/kit/form.h"

#include <inttypes.h>

/* How long after its sandbox has settled a snapshot may still be missing. */
#define RECORDING_MS 2000

const char *daytona_fork_snapshot(const struct sandbox *sandbox)
{
    return dig_text_or(sandbox_memo(sandbox), "fork_snapshot", NULL);
}

/* The snapshot that this job is about. */
static const char *name_of(const struct task *task)
{
    if (!task->sandbox)
        return form_operand(task, 0);
    return task->job->name ?: daytona_fork_snapshot(task->sandbox);
}

static void look_up(struct task *task, reply_fn *then)
{
    struct http_request request = { .takes_failure = true, .rules = { { 404, ENOENT } } };
    task_call(task, &request, then, "GET /snapshots/%s", name_of(task));
}

static bool is_missing(struct http_reply *reply)
{
    if (reply->error.code == ENOENT && !after_prefix(dig_text(reply->json, "message"), "Snapshot "))
        reply->error.code = EREMOTEIO;
    return reply->error.code == ENOENT;
}

static void on_name_checked(struct task *task, struct http_reply *reply)
{
    if (!reply->error.code)
        task_fail(task, EEXIST, "Daytona has a snapshot %s already", name_of(task));
    else if (!is_missing(reply))
        task_end(task, &reply->error);
}

static void check_name_is_free(struct task *task)
{
    look_up(task, on_name_checked);
}

static void on_asked(struct task *task, struct http_reply *reply)
{
    if (reply->status == 409 && strstr(reply->message.text, BUSY_WORDS))
        task_repeat(task);
    else if (reply->error.code)
        task_end(task, &reply->error);
}

static void ask_to_take(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:s}", "name", name_of(task)),
        .timeout_ms = rest_server(task->provider)->change_ms,
        .takes_failure = true,
        .rules = { { 400, EINVAL }, { 422, EOPNOTSUPP } },
    };
    rest_call(task, &request, on_asked, "POST /sandbox/{id}/snapshot");
}

static void on_source_seen(struct task *task, struct http_reply *reply)
{
    if (streq(dig_text(reply->json, "state"), "snapshotting"))
        task_repeat(task);
}

static void await_source(struct task *task)
{
    const char *id = task->job->name ? sandbox_id(task->sandbox)
                                     : dig_text(sandbox_memo(task->sandbox), "fork_source");
    struct http_request request = { .rules = { { 404, 0 } } };
    task_call(task, &request, on_source_seen, "GET /sandbox/%s", id);
}

static void on_progress(struct task *task, struct http_reply *reply)
{
    const char *state = dig_text(reply->json, "state");
    bool is_coming = is_missing(reply)
                         ? task_step_ms(task) < RECORDING_MS
                         : parse_choice(state, "pending|pulling|snapshotting|building",
                                        &(struct error){ 0 }) >= 0;
    if (is_coming)
        task_repeat(task);
    else if (reply->error.code && !is_missing(reply))
        task_end(task, &reply->error);
    else if (!streq(state, "active"))
        task_fail(task, EREMOTEIO, "Daytona accepted the snapshot, but did not make it: %.300s",
                  dig_text_or(reply->json, "errorReason", "it gives no reason"));
}

static void await_snapshot(struct task *task)
{
    look_up(task, on_progress);
}

JOB(daytona_snapshot, rest_fetch, check_name_is_free, ask_to_take, await_source, await_snapshot)

void daytona_take_fork_snapshot(struct task *task)
{
    static step_fn *const plan[] = { ask_to_take, await_source, await_snapshot, NULL };
    json_t *memo = sandbox_memo(task->sandbox);
    struct error err;
    json_object_set_new(memo, "fork_snapshot", json_sprintf("sbxfs-fork-%016" PRIx64, random_id()));
    json_object_set_new(memo, "fork_source", json_string(sandbox_id(task->job->source)));
    task->job->made_nothing = false;
    if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
    else
        task_enter(task, plan);
}

/* A key may be allowed to delete sandboxes and not snapshots. That must not keep a fork alive. */
static void on_deleted(struct task *task, struct http_reply *reply)
{
    if (reply->status == 403 && task->sandbox)
        provider_set_error(task->provider, ERROR(EACCES, "the snapshot %s is left behind: %s",
                                                 name_of(task), reply->error.text));
    else if (reply->error.code)
        task_end(task, &reply->error);
}

static void on_found_for_deletion(struct task *task, struct http_reply *reply)
{
    struct http_request request = { .takes_failure = true, .takes_any_body = true };
    if (!reply->error.code)
        task_call(task, &request, on_deleted, "DELETE /snapshots/%s", dig_text(reply->json, "id"));
    else if (!is_missing(reply))
        task_end(task, &reply->error);
    else if (!task->sandbox)
        task_fail(task, EINVAL, "Daytona has no snapshot '%.80s'", name_of(task));
}

static void delete_snapshot(struct task *task)
{
    look_up(task, on_found_for_deletion);
}

static void on_removal_progress(struct task *task, struct http_reply *reply)
{
    if (!reply->error.code)
        task_repeat(task);
    else if (!is_missing(reply))
        task_fail(task, ETIMEDOUT, "the deletion is not confirmed: %s", reply->error.text);
}

static void await_removal(struct task *task)
{
    look_up(task, on_removal_progress);
}

/* If the fork was cut short, its snapshot may not be there until the source has finished it. */
void daytona_delete_fork_snapshot(struct task *task)
{
    static step_fn *const plan[] = { await_source, delete_snapshot, NULL };
    if (daytona_fork_snapshot(task->sandbox) && sandbox_id(task->sandbox))
        delete_snapshot(task);
    else if (daytona_fork_snapshot(task->sandbox))
        task_enter(task, plan);
}

/* The "general" ones are Daytona's own. */
static void on_page(struct task *task, struct http_reply *reply)
{
    const json_t *items = dig(reply->json, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (!dig_flag(item, "general"))
            form_answer(task, dig_text(item, "name"), dig_text(item, "state"));
    }
    if (!json_is_array(items))
        task_fail(task, EREMOTEIO, "Daytona answered with no list");
    else if (task_repeats(task) + 1 < dig_number(reply->json, "totalPages", 0))
        task_repeat(task);
}

static void list_snapshots(struct task *task)
{
    task_call(task, NULL, on_page, "GET /snapshots?limit=200&page=%d", (int)task_repeats(task) + 1);
}

static const struct form forms[] = {
    { "list", 0, PLAN(list_snapshots) },
    { "delete", 1, PLAN(delete_snapshot, await_removal) },
    { 0 },
};

FORM_JOB(daytona_snapshot_verb, forms, SNAPSHOT_USAGE)
