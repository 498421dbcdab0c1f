/* Snapshots that are stopped copies of a sandbox, under the table's snapshot_prefix and a name. */
#include "providers/kit/form.h"
#include "providers/kit/rest/internal.h"

int rest_check_not_snapshot(const struct provider *provider, const char *name, struct error *err)
{
    const char *prefix = rest_server(provider)->api->snapshot_prefix;
    if (after_prefix(name, prefix))
        return error_set(err, EINVAL, "names that begin with '%s' are snapshots'", prefix);
    return 0;
}

static void turn_to_snapshot(struct task *task, const char *name)
{
    cleanup_free char *full = xasprintf("%s%s", api_of(task)->snapshot_prefix, name);
    rest_turn_to_name(task, full);
}

void rest_turn_to_new_snapshot(struct task *task)
{
    size_t room = NAME_LIMIT - strlen(api_of(task)->snapshot_prefix);
    turn_to_snapshot(task, task->job->name);
    if (strlen(task->job->name) > room)
        task_fail(task, EINVAL, "a snapshot's name takes at most %zu characters here", room);
}

static void on_found(struct task *task, const struct error *err)
{
    if (err && err->code == ENODEV)
        task_fail(task, EINVAL, "there is no snapshot named %s",
                  after_prefix(rest_subject_name(task), api_of(task)->snapshot_prefix));
    else if (err)
        task_end(task, err);
}

void rest_find_snapshot(struct task *task, const char *name)
{
    turn_to_snapshot(task, name);
    rest_look(task, on_found);
}

static void answer_if_snapshot(struct task *task, json_t *json)
{
    cleanup_record struct rest_record record = { 0 };
    struct error err;
    if (rest_record_read(api_of(task), json, &record, &err) < 0) {
        task_end(task, &err);
        return;
    }
    const char *name = after_prefix(record.name, api_of(task)->snapshot_prefix);
    if (name && check_name("snapshot", name, &err) == 0)
        form_answer(task, name);
}

static void list_snapshots(struct task *task)
{
    rest_list_route(task, answer_if_snapshot, NULL, api_of(task)->list);
}

static void find_operand(struct task *task)
{
    rest_find_snapshot(task, form_operand(task, 0));
}

static const struct form forms[] = {
    { "list", 0, PLAN(list_snapshots) },
    { "delete", 1, PLAN(find_operand, rest_ask_to_delete, rest_await_deletion, rest_relist) },
    { 0 },
};

FORM_JOB(rest_snapshot_verb, forms, REST_SNAPSHOT_USAGE)
