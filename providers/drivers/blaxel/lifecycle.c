/* Making, changing and archiving a sandbox. Each is confirmed by what Blaxel says afterwards. */
#include "providers/drivers/blaxel/blaxel.h"

static void on_updated(struct task *task, struct http_reply *reply)
{
    struct error err;
    if (rest_take_record(task, reply->json, &err) < 0)
        task_end(task, &err);
}

/* Blaxel has no partial update, so the record goes back whole, with the options applied. */
static void update(struct task *task, const struct options *options)
{
    struct http_request request = { .is_repeatable = true, .rules = { { 400, EINVAL } } };
    json_auto_t *record = json_deep_copy(rest_record(task)->json);
    struct error err;
    if (blaxel_amend(record, options, &err) < 0) {
        task_end(task, &err);
        return;
    }
    request.json = json_incref(record);
    rest_call(task, &request, on_updated, "PUT /sandboxes/{name}");
}

static void verify(struct task *task, const struct options *options)
{
    const struct option_value *unmet =
        edits_find_unmet(blaxel_edits, rest_record(task)->json, options);
    if (unmet)
        task_fail(task, EOPNOTSUPP, "Blaxel did not put %s into force as it was asked", unmet->key);
}

static void skip_unless_blaxel_is_concerned(struct task *task)
{
    if (!edits_concern(blaxel_edits, task->job->changes))
        task_end(task, NULL);
}

static void send_changes(struct task *task)
{
    update(task, task->job->changes);
}

static void verify_changes(struct task *task)
{
    verify(task, task->job->changes);
}

JOB(blaxel_set, skip_unless_blaxel_is_concerned, rest_fetch, send_changes, verify_changes)

/* The helper does not live through an archive. */
static void forget_route(struct task *task)
{
    blaxel_release(task->sandbox);
}

JOB(blaxel_stop, forget_route, rest_fetch, rest_ask_to_stop, rest_await_change)
JOB(blaxel_start, forget_route, rest_fetch, rest_ask_to_start, rest_await_change, blaxel_locate,
    blaxel_await_boot)

static void on_probed(struct task *task, struct http_reply *reply)
{
    struct span finding = text_trim(span_of(dig_text(reply->json, "stdout")));
    if (!blaxel_is_unreached(task, reply) && !blaxel_status_is(reply->json, "completed"))
        task_fail(task, EOPNOTSUPP, "Blaxel does not enforce what it accepted: %.*s",
                  (int)finding.len, finding.data);
}

/* Blaxel's record can show a proxy in a region that has none, and a writable volume as read-only.
 */
static void probe_inside(struct task *task)
{
    const json_t *record = rest_record(task)->json, *volume;
    cleanup_buf struct buf script = { 0 };
    size_t i;
    if (blaxel_has_proxy(record))
        buf_puts(&script, "[ \"$HTTPS_PROXY\" ] || { echo the sandbox has no proxy; exit 1; }; ");
    json_array_foreach (dig(record, "spec.volumes"), i, volume) {
        if (!dig_flag(volume, "readOnly"))
            continue;
        buf_puts(&script, "dir=");
        buf_quote(&script, dig_text(volume, "mountPath"));
        buf_puts(&script, "; if (: >\"$dir/.sbxfs-probe\"); then rm \"$dir/.sbxfs-probe\"; "
                          "echo \"$dir is writable\"; exit 1; fi; ");
    }
    if (script.len)
        blaxel_run(task, buf_string(&script), on_probed);
}

static void ask_to_create(struct task *task)
{
    struct http_request request = {
        .json = blaxel_new_record(rest_subject_name(task), sandbox_options(task->sandbox)),
        .rules = { { 400, EINVAL }, { 409, EEXIST } },
    };
    edit_put(request.json, "metadata", "labels", rest_labels(task));
    blaxel_route(task->sandbox)->is_new = true;
    rest_send_create(task, &request, rest_on_created, "POST /sandboxes");
}

static void verify_options(struct task *task)
{
    verify(task, sandbox_options(task->sandbox));
}

static void find_source(struct task *task)
{
    if (task->job->source)
        rest_fetch_source(task);
    else
        blaxel_find_snapshot(task, options_text(sandbox_options(task->sandbox), "from", ""));
}

static void on_forked(struct task *task, struct http_reply *reply)
{
    blaxel_explain_lack(&reply->error, "fork");
    rest_on_created(task, reply);
}

static void ask_to_fork(struct task *task)
{
    const struct sandbox *source = task->job->source;
    struct http_request request = {
        .json =
            json_pack("{s:s, s:s}", "targetType", "sandbox", "targetName", rest_subject_name(task)),
        .rules = { { 400, EINVAL }, { 403, EOPNOTSUPP }, { 404, EOPNOTSUPP }, { 409, EEXIST } },
    };
    rest_send_create(task, &request, on_forked, "POST /%s/%s/fork",
                     source ? "sandboxes" : "snapshots",
                     source ? sandbox_native_name(source) : blaxel_snapshot_id(task));
}

/* The request for a fork takes neither labels nor a ttl. */
static void apply_options_to_copy(struct task *task)
{
    update(task, sandbox_options(task->sandbox));
}

/* A copy stays in its original's region. A section's default is for sandboxes that are made anew.
 */
static void verify_copy(struct task *task)
{
    cleanup_options struct options asked = { 0 };
    options_merge(&asked, sandbox_options(task->sandbox));
    if (streq(options_text(&asked, "region", ""),
              options_text(provider_defaults(task->provider), "region", "")))
        options_remove(&asked, "region");
    verify(task, &asked);
}

JOB(blaxel_fork, rest_begin_create, find_source, rest_turn_back, rest_check_name_is_free,
    ask_to_fork, rest_await_creation, apply_options_to_copy, verify_copy, blaxel_locate,
    blaxel_await_boot, probe_inside)

void blaxel_create(struct job *job)
{
    static step_fn *const anew[] = {
        rest_begin_create, ask_to_create,     rest_await_creation, verify_options,
        blaxel_locate,     blaxel_await_boot, probe_inside,        NULL,
    };
    if (options_find(sandbox_options(job->sandbox), "from"))
        blaxel_fork(job);
    else
        task_start(job, endpoint_of(job->provider), anew);
}
