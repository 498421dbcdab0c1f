/* Snapshots belong to the workspace and outlive their sandbox. Not every account has them. */
#include "providers/drivers/blaxel/blaxel.h"

struct snapshot_search {
    const char *name; /* the job's, or its sandbox's */
    char *id;         /* NULL until it is found */
};

static void release_search(struct snapshot_search *search)
{
    free(search->id);
}

static TASK_VARIABLES(search_of, struct snapshot_search, release_search);

const char *blaxel_snapshot_id(const struct task *task)
{
    return search_of(task)->id;
}

void blaxel_explain_lack(struct error *err, const char *capability)
{
    if (err->code == EOPNOTSUPP)
        error_format_prefix(err, "this Blaxel account lacks the capability '%s'", capability);
}

/* Ends the job if the call has failed. */
static bool has_failed(struct task *task, struct http_reply *reply)
{
    blaxel_explain_lack(&reply->error, "snapshot");
    if (reply->error.code)
        task_end(task, &reply->error);
    return reply->error.code != 0;
}

static void list_snapshots(struct task *task, item_fn *each, reply_fn *then)
{
    struct http_request request = { .takes_failure = true,
                                    .rules = { { 403, EOPNOTSUPP }, { 404, EOPNOTSUPP } } };
    rest_each(task, &request, each, then, "GET /snapshots?limit=200");
}

/* Blaxel's own routes take the id, since two sandboxes may each have a snapshot of one name. */
static void match(struct task *task, json_t *snapshot)
{
    struct snapshot_search *search = search_of(task);
    const char *id = dig_text(snapshot, "id");
    if (!*id || (!streq(dig_text(snapshot, "name"), search->name) && !streq(id, search->name)))
        return;
    if (search->id)
        task_fail(task, EINVAL, "several snapshots are named %s: give an id from /ctl/%s.snapshot",
                  search->name, provider_name(task->provider));
    set_string(&search->id, id);
}

static void need_match(struct task *task, struct http_reply *reply)
{
    if (!has_failed(task, reply) && !search_of(task)->id)
        task_fail(task, EINVAL, "Blaxel has no snapshot '%.80s'", search_of(task)->name);
}

void blaxel_find_snapshot(struct task *task, const char *name)
{
    search_of(task)->name = name;
    list_snapshots(task, match, need_match);
}

static void need_no_match(struct task *task, struct http_reply *reply)
{
    if (!has_failed(task, reply) && search_of(task)->id)
        task_fail(task, EEXIST, "Blaxel has a snapshot %s already", task->job->name);
}

static void check_name_is_free(struct task *task)
{
    search_of(task)->name = task->job->name;
    list_snapshots(task, match, need_no_match);
}

static void on_taken(struct task *task, struct http_reply *reply)
{
    if (has_failed(task, reply))
        return;
    set_string(&search_of(task)->id, dig_text(reply->json, "id"));
    if (!*search_of(task)->id || !streq(dig_text(reply->json, "name"), task->job->name))
        task_fail(task, EREMOTEIO, "Blaxel answered with another snapshot, '%.80s'",
                  dig_text(reply->json, "name"));
}

static void take(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:s, s:{s:s, s:s}}", "name", task->job->name, "source", "kind",
                          "sandbox", "name", sandbox_native_name(task->sandbox)),
        .takes_failure = true,
        .rules = { { 400, EINVAL }, { 403, EOPNOTSUPP }, { 404, EOPNOTSUPP } },
    };
    task_call(task, &request, on_taken, "POST /snapshots");
}

static void check_ready(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        task_fail(task, ETIMEDOUT, "the snapshot is not confirmed: %s", reply->error.text);
    else if (blaxel_status_is(reply->json, "failed"))
        task_fail(task, EREMOTEIO, "Blaxel reports that the snapshot failed");
    else if (!blaxel_status_is(reply->json, "ready"))
        task_repeat(task);
}

static void await_ready(struct task *task)
{
    task_call(task, &(struct http_request){ .takes_failure = true }, check_ready,
              "GET /snapshots/%s", search_of(task)->id);
}

JOB(blaxel_snapshot, rest_fetch, check_name_is_free, take, await_ready)

/* /ctl/PROVIDER.snapshot */

static void report(struct task *task, json_t *snapshot)
{
    form_answer(task, dig_text(snapshot, "name"), dig_text(snapshot, "id"),
                dig_text(snapshot, "source.name"), dig_text(snapshot, "status"));
}

static void on_listed(struct task *task, struct http_reply *reply)
{
    has_failed(task, reply);
}

static void report_all(struct task *task)
{
    list_snapshots(task, report, on_listed);
}

static void find_operand(struct task *task)
{
    blaxel_find_snapshot(task, form_operand(task, 0));
}

static void ask_to_delete(struct task *task)
{
    task_call(task, NULL, NULL, "DELETE /snapshots/%s", search_of(task)->id);
}

static const struct form forms[] = {
    { "list", 0, PLAN(report_all) },
    { "delete", 1, PLAN(find_operand, ask_to_delete) },
    { 0 },
};

FORM_JOB(blaxel_snapshot_verb, forms, SNAPSHOT_USAGE)
