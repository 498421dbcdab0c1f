/* What the engine says of containers, in the core's terms; and listing them. */
#include "providers/drivers/docker/docker.h"

#include "journal/state.h"

enum {
    LAST_WORDS_MS = 5000,
    INSPECT_MS = 5000,
};

const char *label_of(const json_t *container, const char *key)
{
    return dig_text(json_object_get(dig(container, "Config.Labels"), key), "");
}

static const char *without_slash(const char *name)
{
    return name + (*name == '/');
}

bool is_made_by_sbxfs(const json_t *container)
{
    return streq(label_of(container, NAME_LABEL), without_slash(dig_text(container, "Name")));
}

static bool is_idle(const json_t *container)
{
    return after_prefix(dig_text(container, "Config.Entrypoint.0"), GUEST_VOLUME "/") ||
           after_prefix(dig_text(container, "Path"), GUEST_VOLUME "/");
}

uint64_t main_token_of(const json_t *container)
{
    const char *started = dig_text(container, "State.StartedAt");
    return is_idle(container) || after_prefix(started, "0001-") ? 0 : main_token_from(started);
}

const json_t *mount_holding(const json_t *container, const char *path)
{
    const json_t *mounts = dig(container, "Mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *rest = after_prefix(path, dig_text(json_array_get(mounts, i), "Destination"));
        if (rest && strchr("/", *rest))
            return json_array_get(mounts, i);
    }
    return NULL;
}

const char *workspace_of(const json_t *container)
{
    const char *chosen = label_of(container, WORKSPACE_LABEL);
    const char *working_dir = dig_text(container, "Config.WorkingDir");
    return *chosen ? chosen : *working_dir ? working_dir : "/";
}

static json_t *pick(const json_t *object, const char *const *keys)
{
    json_t *picked = json_object();
    for (; *keys; keys++)
        json_object_set(picked, *keys, dig(object, *keys));
    return picked;
}

/* Named one by one, since the environment and the command line may hold secrets. */
static json_t *own_record(const json_t *container)
{
    json_t *record = pick(container, PAIRS("Id", "Name", "Image", "RestartCount", "Mounts"));
    json_object_set_new(
        record, "State",
        pick(dig(container, "State"),
             PAIRS("Status", "Pid", "ExitCode", "OOMKilled", "Error", "StartedAt", "FinishedAt")));
    json_object_set_new(record, "Config",
                        pick(dig(container, "Config"), PAIRS("User", "WorkingDir", "Tty")));
    json_object_set_new(record, "HostConfig",
                        pick(dig(container, "HostConfig"),
                             PAIRS("NetworkMode", "Privileged", "ReadonlyRootfs", "Runtime")));
    return record;
}

static json_t *limits_of(const json_t *host)
{
    const char *mode = dig_text(host, "NetworkMode");
    bool is_named = streq(mode, "none") || streq(mode, "host");
    json_t *limits = json_pack("{s:s}", "network", is_named ? mode : "outbound");
    int64_t nanos = dig_number(host, "NanoCpus", 0), quota = dig_number(host, "CpuQuota", 0);
    int64_t period = dig_number(host, "CpuPeriod", 0);
    if (nanos > 0 || quota > 0)
        json_object_set_new(limits, "cpus",
                            json_real(nanos > 0
                                          ? (double)nanos / 1e9
                                          : (double)quota / (period > 0 ? (double)period : 1e5)));
    if (dig_number(host, "Memory", 0) > 0)
        json_object_set(limits, "memory", dig(host, "Memory"));
    if (dig_number(host, "PidsLimit", 0) > 0)
        json_object_set(limits, "pids", dig(host, "PidsLimit"));
    uint64_t disk;
    if (parse_size(dig_text(host, "StorageOpt.size"), &disk, &(struct error){ 0 }) == 0)
        json_object_set_new(limits, "disk", json_integer((json_int_t)disk));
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

static void observe_state(struct sandbox *sandbox, const json_t *state)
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

static void describe(struct sandbox *sandbox, const json_t *container)
{
    json_auto_t *facts = json_pack(
        "{s:s, s:s, s:o, s:o, s:o}", "image", dig_text(container, "Config.Image"), "created_at",
        dig_text(container, "Created"), "limits", limits_of(dig(container, "HostConfig")), "labels",
        labels_of(container), "provider", own_record(container));
    json_object_update(sandbox->facts, facts);
    set_string((char **)&sandbox->data, workspace_of(container));
    sandbox->default_workspace = sandbox->data;
    sandbox->main_token = main_token_of(container);
    sandbox->starts_only_helper = is_idle(container);
    observe_state(sandbox, dig(container, "State"));
}

void docker_release(struct sandbox *sandbox)
{
    sandbox->default_workspace = NULL;
    free(steal(&sandbox->data));
}

json_t *container_of_task(const struct task *task)
{
    return json_object_get(task->notes, "container");
}

/* With no id yet, the name may be someone else's, or just the start of another container's id. */
static bool is_this_sandbox(const struct sandbox *sandbox, const json_t *container)
{
    return streq(without_slash(dig_text(container, "Name")), sandbox->native_name) &&
           (sandbox->id || (is_made_by_sbxfs(container) &&
                            streq(label_of(container, OWNER_LABEL), state_owner())));
}

static void note_container(struct task *task, struct http_reply *reply)
{
    const char *name = without_slash(dig_text(reply->json, "Name"));
    const char *id = task->sandbox->id;
    bool is_followed = id && json_object_get(engine_of(task)->followed, id);
    /* Once it is known to be gone, its exit status would come too late. */
    if (reply->error.code == ENODEV && is_followed && task_step_ms(task) < LAST_WORDS_MS)
        task_repeat(task);
    else if (reply->error.code)
        task_end(task, &reply->error);
    else if (!*name || !*dig_text(reply->json, "Id") || !*dig_text(reply->json, "State.Status"))
        task_fail(task, EREMOTEIO, "%s did not describe the container", task->endpoint->name);
    else if (is_this_sandbox(task->sandbox, reply->json))
        json_object_set(task->notes, "container", reply->json);
    else if (task->sandbox->id)
        task_fail(task, ENODEV, "the container has been renamed %s", name);
    else
        task_fail(task, ENODEV, "the container was never made");
}

void fetch_container(struct task *task)
{
    const struct sandbox *sandbox = task->sandbox;
    struct http_request request = { .takes_failure = true, .rules = { { 404, ENODEV } } };
    task_call(task, &request, note_container, "GET /containers/%s/json",
              sandbox->id ? sandbox->id : sandbox->native_name);
}

void report_container(struct task *task)
{
    if (!task->sandbox->id)
        task->sandbox->id = xstrdup(dig_text(container_of_task(task), "Id"));
    describe(task->sandbox, container_of_task(task));
}

JOB(docker_inspect, fetch_container, report_container)

/* A container that others link to has their aliases too, as /OTHER/ALIAS. */
static const char *listed_name(const json_t *item)
{
    const json_t *names = dig(item, "Names");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = without_slash(dig_text(json_array_get(names, i), ""));
        if (*name && !strchr(name, '/'))
            return name;
    }
    return dig_text(item, "Id");
}

/* Whether what is known of it still holds. */
static bool confirm(struct engine *engine, const json_t *item)
{
    const char *id = dig_text(item, "Id");
    if (!json_object_get(engine->described, id))
        return false;
    struct sandbox *sandbox = provider_saw(engine->provider, listed_name(item), id);
    const json_t *state = sandbox ? dig(sandbox->facts, "provider.State") : NULL;
    if (!state || !sandbox->data || !streq(dig_text(state, "Status"), dig_text(item, "State")))
        return false;
    observe_state(sandbox, state);
    return true;
}

static void note_listing(struct task *task, struct http_reply *reply)
{
    struct engine *engine = engine_of(task);
    json_t *described = json_object(), *stale = json_array(), *item;
    size_t i;
    json_array_foreach (reply->json, i, item) {
        if (confirm(engine, item))
            json_object_set(described, dig_text(item, "Id"), json_true());
        else
            json_array_append_new(stale, pick(item, PAIRS("Id", "Names", "State")));
    }
    json_object_set_new(task->notes, "stale", stale);
    json_decref(engine->described);
    engine->described = described;
    if (!json_is_array(reply->json))
        task_fail(task, EREMOTEIO, "%s answered with no list", task->endpoint->name);
}

static void ask_for_listing(struct task *task)
{
    task_call(task, NULL, note_listing, "GET /containers/json?all=1");
}

/* A container that the engine cannot describe must not hide the others. */
static void take_inspection(struct task *task, const json_t *item, const struct http_reply *reply)
{
    const char *id = dig_text(item, "Id");
    struct sandbox *sandbox = provider_saw(task->provider, listed_name(item), id);
    if (!sandbox) {
        look_again_soon(engine_of(task), id);
    } else if (reply->error.code) {
        json_auto_t *state = json_pack("{s:s}", "Status", dig_text(item, "State"));
        json_object_del(engine_of(task)->described, id);
        sandbox_set_error(sandbox, &reply->error);
        observe_state(sandbox, state);
    } else {
        describe(sandbox, reply->json);
    }
}

static step_fn inspect_stale;

static void on_inspected(struct task *task, struct http_reply *reply)
{
    static step_fn *const again[] = { inspect_stale, NULL };
    if (reply->error.code == EHOSTUNREACH) {
        task_end(task, &reply->error);
        return;
    }
    if (reply->error.code != ENODEV)
        take_inspection(task, dig(task->notes, "stale.0"), reply);
    json_array_remove(dig(task->notes, "stale"), 0);
    task_switch(task, again);
}

/* The listing lacks limits and start times. An event that comes meanwhile undoes the mark. */
static void inspect_stale(struct task *task)
{
    const char *id = dig_text(task->notes, "stale.0.Id");
    struct http_request request = {
        .timeout_ms = INSPECT_MS,
        .takes_failure = true,
        .rules = { { 404, ENODEV } },
    };
    if (!dig(task->notes, "stale.0"))
        return;
    json_object_set(engine_of(task)->described, id, json_true());
    task_call(task, &request, on_inspected, "GET /containers/%s/json", id);
}

JOB(docker_list, ask_for_listing, inspect_stale)
