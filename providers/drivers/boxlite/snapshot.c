/*
 * BoxLite's own snapshots can only rewind the box that they are of, and go with it: they are the
 * verbs disk-snapshot and disk-restore. A snapshot to make boxes from has to be a clone.
 */
#include "providers/drivers/boxlite/boxlite.h"

#include <strings.h>

static void plan_clone(struct task *task)
{
    cleanup_free char *name = xasprintf(SNAPSHOT_PREFIX "%s", task->job->name);
    task_note(task, "name", name);
    task_note(task, "source", task->sandbox->id);
    if (strlen(name) > NAME_LIMIT)
        task_fail(task, EINVAL, "a snapshot's name takes at most %zu characters here",
                  NAME_LIMIT - strlen(SNAPSHOT_PREFIX));
    else
        boxlite_require(task, "snapshot");
}

static void relist(struct task *task)
{
    provider_changed(task->provider);
}

JOB(boxlite_snapshot, boxlite_learn_features, plan_clone, boxlite_check_name_is_free, boxlite_make,
    relist)

static void on_found(struct task *task, struct http_reply *reply)
{
    if (boxlite_found(task, reply))
        task_note(task, "source", dig_text(boxlite_noted(task), "box_id"));
    else if (reply->error.code == ENODEV)
        task_fail(task, EINVAL, "there is no snapshot named %s", task_noted(task, "snapshot"));
    else
        task_end(task, &reply->error);
}

void boxlite_find_snapshot(struct task *task, const char *name)
{
    cleanup_free char *box = xasprintf(SNAPSHOT_PREFIX "%s", name);
    task_note(task, "snapshot", name);
    boxlite_ask_for(task, box, on_found);
}

static void add_if_snapshot(struct task *task, json_t *box)
{
    const char *name = after_prefix(dig_text(box, "name"), SNAPSHOT_PREFIX);
    if (name && check_name("snapshot", name, &(struct error){ 0 }) == 0)
        buf_printf(&task->job->result, "%s\n", name);
}

static void find_named(struct task *task)
{
    boxlite_find_snapshot(task, task->job->words->word[1]);
}

static void list_or_delete(struct task *task)
{
    static const struct paging paging = BOX_PAGING(add_if_snapshot);
    static step_fn *const deleting[] = { find_named, boxlite_delete, relist, NULL };
    const struct words *words = task->job->words;
    if (words->count == 1 && strcasecmp(words->word[0], "list") == 0)
        task_list(task, NULL, &paging, NULL, "GET /boxes");
    else if (words->count == 2 && strcasecmp(words->word[0], "delete") == 0)
        task_enter(task, deleting);
    else
        task_fail(task, EINVAL, "write " SNAPSHOT_USAGE);
}

JOB(boxlite_manage_snapshots, list_or_delete)

static const char *name_given(const struct task *task)
{
    return task->job->words->word[0];
}

static void check_order(struct task *task, const char *verb)
{
    struct error err;
    if (task->job->words->count != 1)
        task_fail(task, EINVAL, "%s takes one NAME", verb);
    else if (check_name("snapshot", name_given(task), &err) < 0)
        task_end(task, &err);
    else
        boxlite_require(task, verb);
}

static void check_snapshot(struct task *task)
{
    check_order(task, "disk-snapshot");
}

static void on_snapshot(struct task *task, struct http_reply *reply)
{
    if (reply->status == 409 && strstr(reply->message.text, "already exists"))
        reply->error.code = EEXIST;
    if (reply->error.code)
        task_end(task, &reply->error);
    else if (!streq(dig_text(reply->json, "name"), name_given(task)))
        task_fail(task, EREMOTEIO, "BoxLite did not describe the snapshot");
}

static void ask_for_snapshot(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:s}", "name", name_given(task)),
        .timeout_ms = server_of(task)->change_ms,
        .takes_failure = true,
    };
    task_call(task, &request, on_snapshot, "POST /boxes/%s/snapshots", task->sandbox->id);
}

JOB(boxlite_snapshot_disk, boxlite_learn_features, check_snapshot, boxlite_fetch, ask_for_snapshot)

static void check_restore(struct task *task)
{
    check_order(task, "disk-restore");
}

static void on_restored(struct task *task, struct http_reply *reply)
{
    if (boxlite_says_missing(reply, "snapshot"))
        reply->error.code = EINVAL;
    task_end(task, reply->error.code ? &reply->error : NULL);
}

static void ask_to_restore(struct task *task)
{
    struct http_request request = { .timeout_ms = server_of(task)->change_ms,
                                    .takes_failure = true };
    if (boxlite_is(task, "running|paused|stopping"))
        task_fail(task, EBUSY, "only a stopped box's disk can be restored: use ctl/stop first");
    else
        task_call(task, &request, on_restored, "POST /boxes/%s/snapshots/%s/restore",
                  task->sandbox->id, name_given(task));
}

JOB(boxlite_restore_disk, boxlite_learn_features, check_restore, boxlite_fetch, ask_to_restore)
