/*
 * Which runtime a container has, and what gVisor means for its files. By default gVisor keeps the
 * changes to a container's root file system in an overlay of its own. The engine cannot see them,
 * so a commit lacks them, and they are gone when the container stops.
 */
#include "providers/drivers/docker/docker.h"

#define WITHOUT_OVERLAY "register the runtime with the argument --overlay2=none"

/* A proxy in front of the engine may refuse this, and much can be done without it. */
static void keep_engine_info(struct task *task, struct http_reply *reply)
{
    struct engine *engine = engine_of(task);
    engine->info_failure = reply->error;
    if (reply->error.code && !reply->status)
        task_end(task, &reply->error);
    else if (!reply->error.code && !engine->info)
        engine->info = json_incref(reply->json);
}

void fetch_engine_info(struct task *task)
{
    if (!engine_of(task)->info)
        task_call(task, &(struct http_request){ .takes_failure = true }, keep_engine_info,
                  "GET /info");
}

static void keep_podman_runtime(struct task *task, struct http_reply *reply)
{
    json_object_set(dig(container_of_task(task), "HostConfig"), "Runtime",
                    dig(reply->json, "OCIRuntime"));
}

/* In Docker's API, Podman calls every runtime "oci". */
void fetch_runtime(struct task *task)
{
    const struct engine *engine = engine_of(task);
    struct http_request request = { engine->root, .rules = { { 404, ENODEV } } };
    if (engine->is_podman)
        task_call(task, &request, keep_podman_runtime, "GET " LIBPOD "/containers/%s/json",
                  dig_text(container_of_task(task), "Id"));
}

/* Podman takes a runtime in the body of a create, and ignores it. */
int check_runtime(const struct engine *engine, const char *wanted, const json_t *container,
                  struct error *err)
{
    const char *given = dig_text(container, "HostConfig.Runtime");
    if (!*wanted || streq(wanted, given) || streq(wanted, basename(given)))
        return 0;
    return error_set(err, EOPNOTSUPP, "%s gives the runtime '%.80s' in place of '%.80s'%s",
                     engine->endpoint.name, given, wanted,
                     engine->is_podman ? ": choose it for the whole service, in containers.conf or "
                                         "with podman --runtime"
                                       : "");
}

static bool names_gvisor(const char *text)
{
    return strstr(basename(text), "runsc") || strcasestr(basename(text), "gvisor");
}

/* The value of a Go flag among the arguments, "" if it has none, or NULL if it is not there. */
static const char *flag_value(const json_t *arguments, const char *name)
{
    const char *value = NULL;
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        const char *word = dig_text(json_array_get(arguments, i), "");
        const char *rest = *word == '-' ? after_prefix(word + strspn(word, "-"), name) : NULL;
        const char *next = dig_text(json_array_get(arguments, i + 1), "");
        if (rest && (!*rest || *rest == '='))
            value = *rest ? rest + 1 : next;
    }
    return value;
}

enum overlay overlay_of(const struct engine *engine, const char *runtime)
{
    runtime = *runtime ? runtime : dig_text(engine->info, "DefaultRuntime");
    const json_t *entry = json_object_get(dig(engine->info, "Runtimes"), runtime);
    if (!names_gvisor(runtime) && !names_gvisor(dig_text(entry, "path")) &&
        !names_gvisor(dig_text(entry, "runtimeType")))
        return OVERLAY_NONE;
    const char *older_flag = flag_value(dig(entry, "runtimeArgs"), "overlay");
    const char *mode = flag_value(dig(entry, "runtimeArgs"), "overlay2");
    if ((older_flag && !streq(older_flag, "false")) || (mode && after_prefix(mode, "all:")))
        return OVERLAY_EVERYTHING;
    return mode && streq(mode, "none") ? OVERLAY_NONE : OVERLAY_ROOT;
}

static enum overlay overlay_in(const struct engine *engine, const json_t *container)
{
    return overlay_of(engine, dig_text(container, "HostConfig.Runtime"));
}

int check_runtime_for_copy(const struct engine *engine, const json_t *container, struct error *err)
{
    if (overlay_in(engine, container) == OVERLAY_NONE)
        return 0;
    return error_set(err, EOPNOTSUPP,
                     "gVisor hides the container's files from the engine, so a snapshot or fork "
                     "would lack them: use ctl/checkpoint, or " WITHOUT_OVERLAY);
}

int check_runtime_for_stop(const struct engine *engine, const json_t *container,
                           const char *workspace, struct error *err)
{
    enum overlay overlay = overlay_in(engine, container);
    if (overlay == OVERLAY_NONE || (overlay == OVERLAY_ROOT && mount_holding(container, workspace)))
        return 0;
    return error_set(
        err, EOPNOTSUPP,
        "gVisor would drop the workspace with the container's processes: use "
        "ctl/pause, or pull the files and destroy it. For new sandboxes, " WITHOUT_OVERLAY);
}

int docker_check_verb(const struct sandbox *sandbox, const char *verb, struct error *err)
{
    const struct engine *engine = provider_data(sandbox_provider(sandbox));
    const json_t *container = sandbox_provider_record(sandbox);
    /* Without the engine's own account, the runtime's arguments are not known. */
    if (!streq(verb, "stop") || !sandbox_workspace(sandbox) || !is_alive(container) ||
        !engine->info)
        return 0;
    return check_runtime_for_stop(engine, container, sandbox_workspace(sandbox), err);
}
