/* What the engine says of a container, in the core's terms. */
#include "providers/drivers/docker/docker.h"

static json_t *pick(const json_t *object, const char *const *keys)
{
    json_t *picked = json_object();
    for (; *keys; keys++)
        json_object_set(picked, *keys, dig(object, *keys));
    return picked;
}

/* The fields are named one by one, since the environment and the command line may hold secrets. */
static json_t *own_record(const json_t *container)
{
    json_t *record = pick(container, PAIRS("Id", "Name", "Image", "RestartCount", "Mounts"));
    json_object_set_new(
        record, "State",
        pick(dig(container, "State"),
             PAIRS("Status", "Pid", "ExitCode", "OOMKilled", "Error", "StartedAt", "FinishedAt")));
    json_object_set_new(
        record, "Config",
        pick(dig(container, "Config"), PAIRS("Image", "User", "WorkingDir", "Tty")));
    json_object_set_new(
        record, "HostConfig",
        pick(dig(container, "HostConfig"),
             PAIRS("NetworkMode", "Privileged", "ReadonlyRootfs", "Runtime", "ShmSize")));
    return record;
}

static struct limits limits_of(const json_t *host)
{
    const char *mode = dig_text(host, "NetworkMode");
    int64_t nanos = dig_number(host, "NanoCpus", 0), quota = dig_number(host, "CpuQuota", 0);
    int64_t period = dig_number(host, "CpuPeriod", 0);
    struct limits limits = {
        .memory = (uint64_t)MAX(dig_number(host, "Memory", 0), 0),
        .pids = (uint64_t)MAX(dig_number(host, "PidsLimit", 0), 0),
        .network = streq(mode, "none") || streq(mode, "host") ? mode : "outbound",
    };
    if (nanos > 0)
        limits.millicpus = (uint64_t)nanos / 1000000;
    else if (quota > 0)
        limits.millicpus = (uint64_t)quota * 1000 / (period > 0 ? (uint64_t)period : CPU_PERIOD_US);
    parse_size(dig_text(host, "StorageOpt.size"), &limits.disk, &(struct error){ 0 });
    return limits;
}

/* An image's label cannot be taken off a container, so a snapshot's are emptied instead. */
static json_t *labels_of(const json_t *container)
{
    json_t *labels = json_object(), *value;
    const char *key;
    bool is_ours = is_made_by_sbxfs(container);
    json_object_foreach (dig(container, "Config.Labels"), key, value)
        if (is_ours ? json_string_length(value) > 0 : !streq(key, OWNER_LABEL))
            json_object_set(labels, key, value);
    json_object_del(labels, NAME_LABEL);
    json_object_del(labels, WORKSPACE_LABEL);
    return labels;
}

void report_state(struct sandbox *sandbox, const json_t *state)
{
    const char *status = dig_text(state, "Status"), *trouble = dig_text(state, "Error");
    cleanup_buf struct buf reason = { 0 };
    if (streq(status, "paused") || streq(status, "running") || streq(status, "stopping")) {
        sandbox_observe(sandbox, streq(status, "paused") ? SB_PAUSED : SB_RUNNING, NULL);
        return;
    }
    buf_printf(&reason, "the container's state is '%.40s'", status);
    if (dig_flag(state, "OOMKilled"))
        buf_puts(&reason, "; it ran out of memory");
    if (*trouble)
        buf_printf(&reason, ": %.300s", trouble);
    sandbox_observe(sandbox, SB_STOPPED, buf_string(&reason));
}

void report_inspection(struct sandbox *sandbox, const json_t *container)
{
    json_auto_t *labels = labels_of(container);
    json_auto_t *record = own_record(container);
    struct sandbox_report report = {
        .image = dig_text(container, "Config.Image"),
        .limits = limits_of(dig(container, "HostConfig")),
        .labels = labels,
        .record = record,
        .default_workspace = workspace_of(container),
        .main_token = main_token_of(container),
        .starts_only_helper = is_idle(container),
    };
    parse_timestamp(dig_text(container, "Created"), &report.created_at, &(struct error){ 0 });
    sandbox_describe(sandbox, &report);
    report_state(sandbox, dig(container, "State"));
}

static bool has_volume(const json_t *record, const char *text)
{
    struct volume_option volume;
    if (!volume_option_parse(text, &volume))
        return false;
    cleanup_free char *source = xstrndup(volume.source.data, volume.source.len);
    cleanup_free char *path = xstrndup(volume.path.data, volume.path.len);
    const json_t *mount = mount_holding(record, path);
    return streq(dig_text(mount, "Destination"), path) &&
           streq(dig_text(mount, *source == '/' ? "Source" : "Name"), source) &&
           dig_flag(mount, "RW") != volume.is_read_only;
}

bool docker_has_option(const struct sandbox *sandbox, const struct option_value *option)
{
    const struct engine *engine = provider_data(sandbox_provider(sandbox));
    const json_t *record = sandbox_provider_record(sandbox);
    const char *runtime = dig_text(record, "HostConfig.Runtime");
    const char *user = dig_text(record, "Config.User");
    if (streq(option->key, "image"))
        return is_same_image(option->text, dig_text(record, "Config.Image"));
    if (streq(option->key, "user"))
        return streq(option->text, user) ||
               (!*user && (streq(option->text, "root") || streq(option->text, "0")));
    if (streq(option->key, "runtime"))
        return streq(option->text,
                     streq(runtime, "oci") ? dig_text(engine->info, "DefaultRuntime") : runtime);
    if (streq(option->key, "shm"))
        return (int64_t)option->number == dig_number(record, "HostConfig.ShmSize", 0);
    if (streq(option->key, "volume"))
        return has_volume(record, option->text);
    return has_container_default(sandbox, option);
}

void report_container(struct task *task)
{
    if (!sandbox_id(task->sandbox))
        sandbox_set_id(task->sandbox, dig_text(container_of_task(task), "Id"));
    report_inspection(task->sandbox, container_of_task(task));
}

JOB(docker_inspect, fetch_container, report_container)
