/* Making and deleting a sandbox, and holding it to its options. */
#include "providers/drivers/daytona/daytona.h"

#include "providers/io/environment.h"
#include "providers/kit/rest/sizes.h"

static const struct rest_size sizes[] = {
    { "cpus", "cpu", "processors", 1000, 1, INT32_MAX, true },
    { "memory", "memory", "GiB", GIB, 1, INT32_MAX, true },
    { "disk", "disk", "GiB", GIB, 1, INT32_MAX, true },
    { 0 },
};

/* The name goes into a Dockerfile, where anything else could be an instruction. */
static bool is_image_reference(const char *image)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@";
    return *image && *image != '-' && !image[strspn(image, allowed)];
}

int daytona_check(struct provider *provider, const char *name, const struct options *options,
                  struct error *err)
{
    json_auto_t *region = json_string(env_text("DAYTONA_TARGET", ""));
    if (!region)
        return error_set(err, EINVAL, "DAYTONA_TARGET is not UTF-8");
    if (!is_image_reference(options_text(options, "image", "default")))
        return error_set(err, EINVAL, "image must be a reference such as debian:12");
    if (streq(options_text(options, "network", ""), "host"))
        return error_set(err, EOPNOTSUPP, "Daytona cannot enforce network=host");
    if (!streq(options_text(options, "profile", "standard"), "standard"))
        return error_set(err, EOPNOTSUPP, "Daytona cannot enforce any profile but standard");
    bool is_default = !options_find(options, "image") && !options_find(options, "from");
    for (const struct rest_size *size = sizes; is_default && size->key; size++)
        if (options_find(options, size->key))
            return error_set(err, EOPNOTSUPP, "Daytona cannot enforce %s with no image", size->key);
    if (rest_check_options(options, err) < 0 || rest_check_sizes(provider, sizes, options, err) < 0)
        return -1;
    return check_image_beside_from(provider, options, err);
}

static bool is_offline(const struct options *options)
{
    return streq(options_text(options, "network", ""), "none");
}

/* Only a sandbox that is built from an image can be given a size. Others have their snapshot's. */
static void add_contents(json_t *body, const struct sandbox *sandbox)
{
    const struct options *options = sandbox_options(sandbox);
    const char *snapshot = daytona_fork_snapshot(sandbox) ?: options_text(options, "from", NULL);
    const char *image = options_text(options, "image", NULL);
    if (snapshot)
        json_object_set_new(body, "snapshot", json_string(snapshot));
    if (snapshot || !image)
        return;
    json_object_set_new(body, "buildInfo",
                        json_pack("{s:s++}", "dockerfileContent", "FROM ", image, "\n"));
    rest_add_sizes(body, sizes, options);
}

/* Unless it is given another network, a fork must reach no more than its source does. */
static void inherit_network(json_t *body, const struct sandbox *source,
                            const struct options *options)
{
    static const char *const rules[] = { "networkBlockAll", "networkAllowList", "domainAllowList" };
    const json_t *record = sandbox_provider_record(source);
    if (!streq(options_text(options, "network", ""),
               options_text(sandbox_options(source), "network", "")))
        return;
    for_each_row (key, rules)
        if (dig_flag(record, *key) || *dig_text(record, *key))
            json_object_set(body, *key, dig(record, *key));
}

static void on_created(struct task *task, struct http_reply *reply)
{
    if (reply->status == 400 && strstr(reply->message.text, "limit exceeded"))
        reply->error.code = EDQUOT;
    rest_on_created(task, reply);
    if (task->job->source) /* its snapshot has to be deleted, whatever became of the request */
        task->job->made_nothing = false;
}

static void ask_to_create(struct task *task)
{
    const struct options *options = sandbox_options(task->sandbox);
    const json_t *source = task->job->source ? sandbox_provider_record(task->job->source) : NULL;
    const char *region = dig_text_or(source, "target", env_text("DAYTONA_TARGET", NULL));
    struct http_request request = {
        .json = json_pack(
            "{s:s, s:o, s:s*, s:b, s:b, s:i, s:i}", "name", rest_subject_name(task), "labels",
            rest_labels(task), "target", options_text(options, "region", region), "public", false,
            "networkBlockAll", is_offline(options), "autoStopInterval",
            daytona_minutes(rest_server(task->provider)->lease_ms), "autoDeleteInterval", -1),
        .rules = { { 400, EINVAL } },
    };
    if (task->job->source)
        inherit_network(request.json, task->job->source, options);
    add_contents(request.json, task->sandbox);
    rest_send_create(task, &request, on_created, "POST /sandbox");
}

static void verify_options(struct task *task)
{
    const char *wanted =
        options_text(task->job->changes ?: sandbox_options(task->sandbox), "network", NULL);
    if (wanted && !streq(wanted, daytona_network(rest_record(task)->json) ?: ""))
        task_fail(task, EOPNOTSUPP, "Daytona did not put network=%s into force", wanted);
    else if (!task->job->changes)
        rest_verify_sizes(task, sizes);
}

JOB(daytona_create, rest_begin_create, ask_to_create, rest_await_creation, verify_options)

/* Daytona's own fork is only for virtual machines, and keeps its source from being deleted. */
JOB(daytona_fork, rest_begin_create, rest_fetch_source, daytona_take_fork_snapshot, rest_turn_back,
    ask_to_create, rest_await_creation, verify_options)

JOB(daytona_destroy, daytona_delete_fork_snapshot, rest_fetch, rest_ask_to_delete,
    rest_await_deletion)

static void change_network(struct task *task)
{
    if (!daytona_network(rest_record(task)->json)) {
        task_fail(task, EOPNOTSUPP, "this sandbox has network rules, which the change would erase");
        return;
    }
    struct http_request request = {
        .json = json_pack("{s:b}", "networkBlockAll", is_offline(task->job->changes)),
        .rules = { { 400, EOPNOTSUPP } },
    };
    rest_call(task, &request, NULL, "POST /sandbox/{id}/network-settings");
}

JOB(daytona_set, rest_need_network_change, rest_fetch, change_network, rest_fetch, verify_options)
