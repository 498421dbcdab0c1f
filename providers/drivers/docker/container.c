/* Inspecting a container, and reading the engine's answer. */
#include "providers/drivers/docker/docker.h"

enum {
    EXIT_STATUS_MS = 5000
};

const char *label_of(const json_t *container, const char *key)
{
    return dig_text(json_object_get(dig(container, "Config.Labels"), key), "");
}

const char *without_slash(const char *name)
{
    return name + (*name == '/');
}

bool is_made_by_sbxfs(const json_t *container)
{
    return streq(label_of(container, NAME_LABEL), without_slash(dig_text(container, "Name")));
}

bool is_alive(const json_t *container)
{
    const char *status = dig_text(container, "State.Status");
    return streq(status, "running") || streq(status, "paused") || streq(status, "stopping");
}

bool is_idle(const json_t *container)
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
    json_t *mount, *innermost = NULL;
    size_t i;
    json_array_foreach (dig(container, "Mounts"), i, mount)
        if (is_within(path, dig_text(mount, "Destination")) &&
            strlen(dig_text(mount, "Destination")) > strlen(dig_text(innermost, "Destination")))
            innermost = mount;
    return innermost;
}

const char *workspace_of(const json_t *container)
{
    const char *chosen = label_of(container, WORKSPACE_LABEL);
    const char *working_dir = dig_text(container, "Config.WorkingDir");
    return *chosen ? chosen : *working_dir ? working_dir : "/";
}

struct container_inspection {
    json_t *container;
};

static void release_inspection(struct container_inspection *inspection)
{
    json_decref(inspection->container);
}

static TASK_VARIABLES(inspection_of, struct container_inspection, release_inspection);

void keep_container(struct task *task, json_t *container)
{
    json_decref(inspection_of(task)->container);
    inspection_of(task)->container = json_incref(container);
}

json_t *container_of_task(const struct task *task)
{
    return inspection_of(task)->container;
}

/* With no id yet, the name may be someone else's, or just the start of another container's id. */
static bool is_this_sandbox(const struct sandbox *sandbox, const json_t *container)
{
    return streq(without_slash(dig_text(container, "Name")), sandbox_native_name(sandbox)) &&
           (sandbox_id(sandbox) || (is_made_by_sbxfs(container) &&
                                    streq(label_of(container, OWNER_LABEL), mount_owner())));
}

static void on_inspected(struct task *task, struct http_reply *reply)
{
    const char *name = without_slash(dig_text(reply->json, "Name"));
    const char *id = sandbox_id(task->sandbox);
    bool is_followed = id && json_object_get(engine_of(task)->followed, id);
    add_remembered_limits(task->sandbox, reply->json);
    /* The core takes no exit status for runs/main once it knows the container to be gone. */
    if (reply->error.code == ENODEV && is_followed && task_step_ms(task) < EXIT_STATUS_MS)
        task_repeat(task);
    else if (reply->error.code)
        task_end(task, &reply->error);
    else if (!*name || !*dig_text(reply->json, "Id") || !*dig_text(reply->json, "State.Status"))
        task_fail(task, EREMOTEIO, "%s did not describe the container", task->endpoint->name);
    else if (is_this_sandbox(task->sandbox, reply->json))
        keep_container(task, reply->json);
    else if (sandbox_id(task->sandbox))
        task_fail(task, ENODEV, "the container has been renamed %s", name);
    else
        task_fail(task, ENODEV, "the container was never made");
}

void fetch_container(struct task *task)
{
    const struct sandbox *sandbox = task->sandbox;
    struct http_request request = { .takes_failure = true, .rules = { { 404, ENODEV } } };
    task_call(task, &request, on_inspected, "GET /containers/%s/json",
              sandbox_id(sandbox) ? sandbox_id(sandbox) : sandbox_native_name(sandbox));
}
