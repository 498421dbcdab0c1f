/* Snapshots. They belong to the workspace, outlive their sandbox, and not every account has them.
 */
#include "providers/drivers/blaxel/blaxel.h"

bool blaxel_lacks(struct task *task, const struct http_reply *reply, const char *capability)
{
    if (reply->error.code == EOPNOTSUPP)
        task_fail(task, EOPNOTSUPP, "this Blaxel account lacks the capability '%s': %s", capability,
                  reply->error.text);
    else if (reply->error.code)
        task_end(task, &reply->error);
    return reply->error.code != 0;
}

static void list_snapshots(struct task *task, const struct paging *paging, reply_fn *then)
{
    struct http_request request = { .takes_failure = true,
                                    .rules = { { 403, EOPNOTSUPP }, { 404, EOPNOTSUPP } } };
    task_list(task, &request, paging, then, "GET /snapshots?limit=200");
}

/* Blaxel's own routes take the id, since two sandboxes may each have a snapshot of one name. */
static void match(struct task *task, json_t *snapshot)
{
    const char *wanted = task_noted(task, "wanted"), *id = dig_text(snapshot, "id");
    if (!streq(dig_text(snapshot, "name"), wanted) && !streq(id, wanted))
        return;
    if (*task_noted(task, "snapshot"))
        task_fail(task, EINVAL, "several snapshots are named %s: give an id from /ctl/%s.snapshot",
                  wanted, task->provider->name);
    task_note(task, "snapshot", id);
}

static void search(struct task *task, const char *name, reply_fn *then)
{
    static const struct paging paging = PAGES(match);
    task_note(task, "wanted", name);
    list_snapshots(task, &paging, then);
}

static void need_match(struct task *task, struct http_reply *reply)
{
    if (!blaxel_lacks(task, reply, "snapshot") && !*task_noted(task, "snapshot"))
        task_fail(task, EINVAL, "Blaxel has no snapshot '%.80s'", task_noted(task, "wanted"));
}

void blaxel_find_snapshot(struct task *task, const char *name)
{
    search(task, name, need_match);
}

static void need_no_match(struct task *task, struct http_reply *reply)
{
    if (!blaxel_lacks(task, reply, "snapshot") && *task_noted(task, "snapshot"))
        task_fail(task, EEXIST, "Blaxel has a snapshot %s already", task->job->name);
}

static void check_name_is_free(struct task *task)
{
    search(task, task->job->name, need_no_match);
}

static void on_taken(struct task *task, struct http_reply *reply)
{
    if (blaxel_lacks(task, reply, "snapshot"))
        return;
    task_note(task, "snapshot", dig_text(reply->json, "id"));
    if (!*task_noted(task, "snapshot") || !streq(dig_text(reply->json, "name"), task->job->name))
        task_fail(task, EREMOTEIO, "Blaxel answered with another snapshot, '%.80s'",
                  dig_text(reply->json, "name"));
}

static void take(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:s, s:{s:s, s:s}}", "name", task->job->name, "source", "kind",
                          "sandbox", "name", task->sandbox->native_name),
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
              "GET /snapshots/%s", task_noted(task, "snapshot"));
}

JOB(blaxel_snapshot, blaxel_fetch, check_name_is_free, take, await_ready)

/* /ctl/PROVIDER.snapshot */

static void report(struct task *task, json_t *snapshot)
{
    blaxel_report(task, FIELDS(dig_text(snapshot, "name"), dig_text(snapshot, "id"),
                               dig_text(snapshot, "source.name"), dig_text(snapshot, "status")));
}

static void on_listed(struct task *task, struct http_reply *reply)
{
    blaxel_lacks(task, reply, "snapshot");
}

static void report_all(struct task *task)
{
    static const struct paging paging = PAGES(report);
    list_snapshots(task, &paging, on_listed);
}

static void find_operand(struct task *task)
{
    blaxel_find_snapshot(task, blaxel_operand(task, 0));
}

static void ask_to_delete(struct task *task)
{
    task_call(task, NULL, NULL, "DELETE /snapshots/%s", task_noted(task, "snapshot"));
}

static const struct form forms[] = {
    { "list", 0, PLAN(report_all) },
    { "delete", 1, PLAN(find_operand, ask_to_delete) },
    { 0 },
};

void blaxel_snapshot_verb(struct job *job)
{
    blaxel_obey(job, forms, SNAPSHOT_USAGE);
}
