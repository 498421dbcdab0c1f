/*
 * BoxLite's own snapshots can only rewind the box that they are of, and are deleted with it: they
 * are the verbs disk-snapshot and disk-restore. A snapshot to make boxes from has to be a clone.
 */
#include "providers/drivers/boxlite/boxlite.h"

#include "providers/kit/form.h"

static void check_operand(struct task *task)
{
    struct error err;
    if (check_name("snapshot", form_operand(task, 0), &err) < 0)
        task_end(task, &err);
    else
        boxlite_require(task, "disk-snapshot"); /* disk-restore needs the same */
}

static void on_disk_saved(struct task *task, struct http_reply *reply)
{
    if (reply->status == 409 && strstr(reply->message.text, "already exists"))
        reply->error.code = EEXIST;
    if (reply->error.code)
        task_end(task, &reply->error);
    else if (!streq(dig_text(reply->json, "name"), form_operand(task, 0)))
        task_fail(task, EREMOTEIO, "BoxLite did not describe the snapshot");
}

static void save_disk(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:s}", "name", form_operand(task, 0)),
        .timeout_ms = rest_server(task->provider)->change_ms,
        .takes_failure = true,
    };
    rest_call(task, &request, on_disk_saved, "POST /boxes/{id}/snapshots");
}

static void on_disk_restored(struct task *task, struct http_reply *reply)
{
    if (boxlite_says_missing(reply, "snapshot"))
        reply->error.code = EINVAL;
    if (reply->error.code)
        task_end(task, &reply->error);
}

static void restore_disk(struct task *task)
{
    struct http_request request = { .timeout_ms = rest_server(task->provider)->change_ms,
                                    .takes_failure = true };
    if (rest_status_is(task, "running|paused|stopping"))
        task_fail(task, EBUSY, "only a stopped box's disk can be restored: use ctl/stop first");
    else
        rest_call(task, &request, on_disk_restored, "POST /boxes/{id}/snapshots/%s/restore",
                  form_operand(task, 0));
}

#define ON_DISK(step) PLAN(boxlite_learn_features, check_operand, rest_fetch, step)

static const struct form saving_forms[] = { { "", 1, ON_DISK(save_disk) }, { 0 } };
static const struct form restoring_forms[] = { { "", 1, ON_DISK(restore_disk) }, { 0 } };

FORM_JOB(boxlite_snapshot_disk, saving_forms, "NAME")
FORM_JOB(boxlite_restore_disk, restoring_forms, "NAME")
