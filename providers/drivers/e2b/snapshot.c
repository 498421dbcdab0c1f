/* Snapshots, which E2B keeps as templates. They hold memory too, and outlive their sandbox. */
#include "providers/drivers/e2b/e2b.h"

struct e2b_snapshot {
    const char *name; /* the job's, or its sandbox's */
    char *id;         /* NULL until it is found or made */
};

static void release_snapshot(struct e2b_snapshot *snapshot)
{
    free(snapshot->id);
}

static TASK_VARIABLES(snapshot_of, struct e2b_snapshot, release_snapshot);

const char *e2b_snapshot_id(const struct task *task)
{
    return snapshot_of(task)->id;
}

/* Its full name has the team in front, and perhaps a tag behind. The caller frees the result. */
static char *name_of(const json_t *snapshot)
{
    const char *full = dig_text_or(snapshot, "names.0", dig_text(snapshot, "snapshotID"));
    const char *name = strchr(full, '/') ? strchr(full, '/') + 1 : full;
    return xstrndup(name, strcspn(name, ":"));
}

static void match(struct task *task, json_t *snapshot)
{
    cleanup_free char *name = name_of(snapshot);
    if (streq(name, snapshot_of(task)->name) && *dig_text(snapshot, "snapshotID"))
        set_string(&snapshot_of(task)->id, dig_text(snapshot, "snapshotID"));
}

static void search(struct task *task, const char *name, reply_fn *then)
{
    snapshot_of(task)->name = name;
    rest_each(task, NULL, match, then, "GET /snapshots?limit=100");
}

static void need_match(struct task *task, struct http_reply *reply)
{
    if (!snapshot_of(task)->id)
        task_fail(task, EINVAL, "E2B has no snapshot '%.80s'", snapshot_of(task)->name);
}

void e2b_find_snapshot(struct task *task, const char *name)
{
    search(task, name, need_match);
}

static void on_taken(struct task *task, struct http_reply *reply)
{
    match(task, reply->json);
    if (!snapshot_of(task)->id)
        task_fail(task, EREMOTEIO, "E2B answered %d, but not with the snapshot", reply->status);
}

void e2b_take_snapshot(struct task *task, const char *name)
{
    struct http_request request = {
        .json = json_pack("{s:s}", "name", name),
        .timeout_ms = rest_server(task->provider)->change_ms,
        .rules = { { 400, EINVAL } },
    };
    snapshot_of(task)->name = name;
    rest_call(task, &request, on_taken, "POST /sandboxes/{id}/snapshots");
}

/* E2B would replace a snapshot of the same name. */
static void take_unless_found(struct task *task, struct http_reply *reply)
{
    if (snapshot_of(task)->id)
        task_fail(task, EEXIST, "E2B has a snapshot %s already", task->job->name);
    else
        e2b_take_snapshot(task, task->job->name);
}

static void take_new(struct task *task)
{
    const char *name = task->job->name;
    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        task_fail(task, EINVAL, "E2B names a snapshot with only a-z, 0-9, '-' and '_'");
    else
        search(task, name, take_unless_found);
}

JOB(e2b_snapshot, rest_fetch, e2b_wake, take_new)

static void answer(struct task *task, json_t *snapshot)
{
    cleanup_free char *name = name_of(snapshot);
    form_answer(task, name, dig_text(snapshot, "snapshotID"));
}

static void list_all(struct task *task)
{
    rest_each(task, NULL, answer, NULL, "GET /snapshots?limit=100");
}

static void find_operand(struct task *task)
{
    e2b_find_snapshot(task, form_operand(task, 0));
}

static void delete_found(struct task *task)
{
    task_call(task, &(struct http_request){ .rules = { { 400, EBUSY } } }, NULL,
              "DELETE /templates/%s", snapshot_of(task)->id);
}

static const struct form forms[] = {
    { "list", 0, PLAN(list_all) },
    { "delete", 1, PLAN(find_operand, delete_found) },
    { 0 },
};

FORM_JOB(e2b_snapshot_verb, forms, SNAPSHOT_USAGE)
