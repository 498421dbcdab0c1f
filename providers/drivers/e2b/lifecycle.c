/* Making, changing, pausing and deleting a sandbox. */
#include "providers/drivers/e2b/e2b.h"

#include <inttypes.h>

enum {
    SNAPSHOT_IN_USE_MS = 5000 /* for a moment after its last sandbox is gone */
};

json_t *e2b_lease(struct task *task)
{
    uint64_t ms = rest_server(task->provider)->lease_ms;
    return json_pack("{s:I}", "timeout", (json_int_t)(ms + 999) / 1000);
}

static bool wants_network(const struct options *options)
{
    return !streq(options_text(options, "network", ""), "none");
}

static bool is_online(const struct task *task)
{
    return !json_is_false(dig(rest_record(task)->json, "allowInternetAccess"));
}

static bool has_network_rules(const struct task *task)
{
    const json_t *network = dig(rest_record(task)->json, "network");
    return dig(network, "allowOut.0") || json_object_size(dig(network, "rules")) ||
           json_is_object(dig(network, "egressProxy")) || dig(network, "denyOut.1") ||
           !streq(dig_text_or(network, "denyOut.0", "0.0.0.0/0"), "0.0.0.0/0");
}

static void verify_network(struct task *task)
{
    if (is_online(task) != wants_network(task->job->changes ?: sandbox_options(task->sandbox)))
        task_fail(task, EOPNOTSUPP, "E2B did not put network into force as it was asked");
}

static const char *fork_snapshot(const struct task *task)
{
    return dig_text(sandbox_memo(task->sandbox), "fork_snapshot");
}

static void on_created(struct task *task, struct http_reply *reply)
{
    rest_on_created(task, reply);
    task->job->made_nothing &= !*fork_snapshot(task);
}

/* Left to itself, E2B destroys a sandbox when its time is up, and opens its ports to the public. */
static void ask_to_create(struct task *task)
{
    const struct options *options = sandbox_options(task->sandbox);
    json_t *labels = rest_labels(task), *body = e2b_lease(task);
    json_object_set_new(labels, NAME_LABEL, json_string(rest_subject_name(task)));
    json_object_update_new(
        body, json_pack("{s:s, s:o, s:b, s:b, s:{s:b}}", "templateID",
                        e2b_snapshot_id(task) ?: options_text(options, "image", "base"), "metadata",
                        labels, "autoPause", true, "allow_internet_access", wants_network(options),
                        "network", "allowPublicTraffic", false));
    struct http_request request = { .json = body, .rules = { { 400, EINVAL }, { 404, EINVAL } } };
    rest_send_create(task, &request, on_created, "POST /v2/sandboxes");
}

static void find_snapshot(struct task *task)
{
    const char *name = options_text(sandbox_options(task->sandbox), "from", NULL);
    if (name)
        e2b_find_snapshot(task, name);
}

JOB(e2b_create, rest_begin_create, find_snapshot, rest_check_name_is_free, ask_to_create,
    rest_await_creation, rest_fetch, verify_network)

/*
 * E2B's own fork cannot be given metadata, so one whose answer was lost could never be found. A
 * fork is made from a snapshot instead, which is deleted with it.
 */
static void snapshot_source(struct task *task)
{
    struct error err;
    if (has_network_rules(task) ||
        (!is_online(task) && wants_network(sandbox_options(task->job->source)))) {
        task_fail(task, EOPNOTSUPP,
                  "a fork would lack the limits that its maker put on its network");
        return;
    }
    json_object_set_new(sandbox_memo(task->sandbox), "fork_snapshot",
                        json_sprintf("sbxfs-fork-%016" PRIx64, random_id()));
    task->job->made_nothing = false;
    if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
    else
        e2b_take_snapshot(task, fork_snapshot(task));
}

JOB(e2b_fork, rest_begin_create, rest_check_name_is_free, rest_fetch_source, e2b_wake,
    snapshot_source, rest_turn_back, ask_to_create, rest_await_creation, rest_fetch, verify_network)

static void on_snapshot_deleted(struct task *task, struct http_reply *reply)
{
    if (reply->status == 400 && task_step_ms(task) < SNAPSHOT_IN_USE_MS)
        task_repeat(task);
    else if (reply->error.code)
        provider_set_error(task->provider,
                           ERROR(reply->error.code, "the snapshot %s is left over from a fork: %s",
                                 fork_snapshot(task), reply->error.text));
}

static void delete_fork_snapshot(struct task *task)
{
    struct http_request request = { .takes_failure = true, .rules = { { 404 } } };
    if (*fork_snapshot(task))
        task_call(task, &request, on_snapshot_deleted, "DELETE /templates/%s", fork_snapshot(task));
}

static void report_absence(struct task *task)
{
    task_fail(task, ENODEV, "E2B does not have it");
}

static void on_found(struct task *task, const struct error *err)
{
    static step_fn *const without_it[] = { delete_fork_snapshot, report_absence, NULL };
    if (err && err->code == ENODEV)
        task_switch(task, without_it);
    else if (err)
        task_end(task, err);
}

static void find(struct task *task)
{
    rest_look(task, on_found);
}

JOB(e2b_destroy, find, rest_ask_to_delete, rest_await_deletion, delete_fork_snapshot)

static void note_paused(struct task *task)
{
    json_object_del(sandbox_memo(task->sandbox), "lease_end");
    sandbox_save(task->sandbox, &(struct error){ 0 });
}

static void note_stopped(struct task *task)
{
    json_object_set_new(sandbox_memo(task->sandbox), "is_stopped", json_true());
    note_paused(task);
}

JOB(e2b_pause, rest_fetch, rest_ask_to_stop, rest_await_change, note_paused)
JOB(e2b_stop, rest_fetch, rest_ask_to_stop, rest_await_change, note_stopped)

static void ask_for_time(struct task *task)
{
    json_int_t seconds = MAX(task->job->until - realtime_ns(), 0) / 1000000000 + 1;
    struct http_request request = { .json = json_pack("{s:I}", "timeout", seconds),
                                    .is_repeatable = true };
    rest_call(task, &request, NULL, "POST /sandboxes/{id}/timeout");
}

JOB(e2b_renew, ask_for_time, rest_fetch)

/* An update clears whatever it leaves out. */
static void change_network(struct task *task)
{
    if (has_network_rules(task)) {
        task_fail(task, EOPNOTSUPP, "this sandbox has network rules, which the change would erase");
        return;
    }
    struct http_request request = {
        .json = json_pack("{s:b}", "allow_internet_access", wants_network(task->job->changes)),
        .is_repeatable = true,
    };
    rest_call(task, &request, NULL, "PUT /sandboxes/{id}/network");
}

JOB(e2b_set, rest_need_network_change, rest_fetch, e2b_wake, rest_need_running, change_network,
    rest_fetch, verify_network)
