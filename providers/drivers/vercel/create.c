/* Making a sandbox, anew or as a fork. Vercel's snapshots have no names, so ours are stopped forks.
 */
#include "providers/drivers/vercel/vercel.h"

#define MEMORY_PER_CPU (2 * GIB)
#define WEEK_MS (7 * 24 * 3600 * 1000)

enum {
    USERS_TAGS_MAX = 3 /* Vercel takes five, and two are sbxfs's own */
};

static uint64_t cpus_wanted(const struct options *options)
{
    uint64_t by_memory = options_number(options, "memory", 0) / MEMORY_PER_CPU;
    return options_number(options, "cpus", by_memory * 1000) / 1000;
}

int vercel_check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err)
{
    uint64_t cpus = cpus_wanted(options), tags = 0;
    for_each_option (option, options)
        tags += after_prefix(option->key, "label.") && !streq(option->key, "label." OWNER_LABEL);
    if (parse_choice(name, "sessions|snapshots|drives", err) >= 0)
        return error_set(err, EINVAL, "Vercel's API keeps the name '%s' for itself", name);
    if (tags > USERS_TAGS_MAX)
        return error_set(err, EINVAL, "Vercel has room for %d labels", USERS_TAGS_MAX);
    if (options_number(options, "cpus", cpus * 1000) != cpus * 1000 ||
        options_number(options, "memory", cpus * MEMORY_PER_CPU) != cpus * MEMORY_PER_CPU)
        return error_set(err, EOPNOTSUPP,
                         "Vercel cannot enforce that %s: it gives whole processors, with 2G each",
                         options_find(options, "memory") ? "memory" : "number of cpus");
    if (rest_check_isolation(provider, options, err) < 0 || rest_check_options(options, err) < 0 ||
        rest_check_not_snapshot(provider, name, err) < 0)
        return -1;
    return check_image_beside_from(provider, options, err);
}

/* The files of a stopped sandbox are its last snapshot, which must not expire. Older ones may. */
static json_t *new_body(struct task *task, json_t *tags)
{
    const struct options *options = sandbox_options(task->sandbox);
    json_int_t cpus = (json_int_t)cpus_wanted(options);
    return json_pack("{s:s, s:o, s:I, s:b, s:i, s:{s:i, s:i, s:b}, s:o*, s:o*, s:s*}", "name",
                     rest_subject_name(task), "tags", tags, "timeout",
                     (json_int_t)rest_server(task->provider)->lease_ms, "persistent", true,
                     "snapshotExpiration", WEEK_MS, "keepLastSnapshots", "count", 1, "expiration",
                     0, "deleteEvicted", false, "resources",
                     cpus ? json_pack("{s:I}", "vcpus", cpus) : NULL, "networkPolicy",
                     vercel_policy(options), "region", options_text(options, "region", NULL));
}

static struct http_request request_with(json_t *body)
{
    return (struct http_request){ .json = body, .rules = { { 400, EINVAL }, { 410, EINVAL } } };
}

static void ask_to_create(struct task *task)
{
    const struct vercel_account *account = provider_data(task->provider);
    const char *image = options_text(sandbox_options(task->sandbox), "image", NULL);
    struct http_request request = request_with(new_body(task, rest_labels(task)));
    json_object_update_new(request.json,
                           json_pack("{s:s, s:s*}", "projectId", account->project, "image", image));
    rest_send_create(task, &request, rest_on_created, "POST /v3/sandboxes?teamId={team}");
}

static void verify_cpus(struct task *task)
{
    uint64_t wanted = cpus_wanted(sandbox_options(task->sandbox));
    if (wanted && rest_amount(vercel_sandbox(rest_record(task)->json), "vcpus", 1) != wanted)
        task_fail(task, EOPNOTSUPP, "Vercel did not give the cpus and memory that were asked for");
}

struct fork_source {
    char *name;
};

static void release_source(struct fork_source *source)
{
    free(source->name);
}

static TASK_VARIABLES(source_of, struct fork_source, release_source);

static void on_snapshot_seen(struct task *task, struct http_reply *reply)
{
    const json_t *source = vercel_sandbox(rest_record(task)->json);
    if (streq(dig_text(reply->json, "snapshot.status"), "created") &&
        json_equal(dig(reply->json, "snapshot.sourceSessionId"), dig(source, "currentSessionId")))
        source_of(task)->name = xstrdup(rest_subject_name(task));
    else
        task_fail(task, EREMOTEIO,
                  "Vercel has not saved the last session of %s, so a copy would have older files",
                  rest_subject_name(task));
}

/* Vercel forks the last snapshot however old that is, and the bare image if there is none. */
static void need_fresh_snapshot(struct task *task)
{
    const char *id = dig_text(vercel_sandbox(rest_record(task)->json), "currentSnapshotId");
    if (!rest_status_is(task, "stopped") || !*id)
        rest_fail_by_status(task, EREMOTEIO, "there is no snapshot of its present files to copy");
    else
        rest_call(task, NULL, on_snapshot_seen, "GET /v2/sandboxes/snapshots/%s?teamId={team}", id);
}

static void ask_to_fork(struct task *task)
{
    json_t *tags = rest_subject(task) ? rest_labels(task) : json_pack("{s:s}", "sbxfs", "snapshot");
    struct http_request request = request_with(new_body(task, tags));
    rest_send_create(task, &request, rest_on_created,
                     "POST /v2/sandboxes/%s/fork?teamId={team}&projectId={project}",
                     source_of(task)->name);
}

static void find_source(struct task *task)
{
    if (task->job->source)
        rest_fetch_source(task);
    else
        rest_find_snapshot(task, options_text(sandbox_options(task->sandbox), "from", ""));
}

JOB(vercel_fork, rest_begin_create, find_source, need_fresh_snapshot, rest_turn_back, ask_to_fork,
    rest_await_creation, verify_cpus, vercel_verify_network)

void vercel_create(struct job *job)
{
    static step_fn *const anew[] = { rest_begin_create, ask_to_create,         rest_await_creation,
                                     verify_cpus,       vercel_verify_network, NULL };
    if (options_find(sandbox_options(job->sandbox), "from"))
        vercel_fork(job);
    else
        task_start(job, endpoint_of(job->provider), anew);
}

JOB(vercel_snapshot, rest_fetch, need_fresh_snapshot, rest_turn_to_new_snapshot,
    rest_check_name_is_free, ask_to_fork, rest_await_creation, rest_ask_to_stop, rest_await_change,
    rest_relist)
