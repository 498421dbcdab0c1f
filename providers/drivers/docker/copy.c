/* Snapshots and forks: both commit the container to an image, which leaves every mount out. */
#include "providers/drivers/docker/docker.h"

#include <ctype.h>

enum {
    COMMIT_MS = 600000,
    ANONYMOUS_NAME_LEN = 64,
};

static struct sandbox *original(const struct task *task)
{
    return task->job->source ? task->job->source : task->sandbox;
}

/* An engine names a volume with random hexadecimal digits where nobody else has named it. */
static bool is_users_mount(const json_t *mount)
{
    const char *name = dig_text(mount, "Name");
    return streq(dig_text(mount, "Type"), "bind") ||
           (streq(dig_text(mount, "Type"), "volume") &&
            strspn(name, "0123456789abcdef") != ANONYMOUS_NAME_LEN);
}

static int check_tmpfs(const char *path, const char *workspace, struct error *err)
{
    /* Every container has some below its root, and nobody expects them in a copy. */
    struct sandbox_mount mount = { path, "tmpfs" };
    return streq(workspace, "/") ? 0 : check_mount_for_copy(&mount, workspace, false, err);
}

static int check_mounts(const json_t *container, const char *workspace, bool is_fork,
                        struct error *err)
{
    json_t *entry;
    const char *path;
    size_t i;
    json_object_foreach (dig(container, "HostConfig.Tmpfs"), path, entry)
        if (check_tmpfs(path, workspace, err) < 0)
            return -1;
    json_array_foreach (dig(container, "Mounts"), i, entry) {
        struct sandbox_mount mount = { dig_text(entry, "Destination"), "volume",
                                       !dig_flag(entry, "RW"), is_users_mount(entry) };
        if (streq(mount.path, GUEST_VOLUME))
            continue;
        if ((streq(dig_text(entry, "Type"), "tmpfs")
                 ? check_tmpfs(mount.path, workspace, err)
                 : check_mount_for_copy(&mount, workspace, is_fork, err)) < 0)
            return -1;
    }
    return check_tmpfs("/dev", workspace, err);
}

static void check_original(struct task *task)
{
    json_t *container = container_of_task(task);
    const struct sandbox *sandbox = original(task);
    const char *workspace = sandbox_workspace(sandbox) ?: workspace_of(container);
    struct error err;
    creation_of(task)->original = json_incref(container);
    if (check_runtime_for_copy(engine_of(task), container, &err) < 0 ||
        check_mounts(container, workspace, task->job->source, &err) < 0)
        task_end(task, &err);
}

static void keep_original(struct task *task, struct http_reply *reply)
{
    add_remembered_limits(original(task), reply->json);
    keep_container(task, reply->json);
}

static void fetch_original(struct task *task)
{
    task_call(task, &(struct http_request){ .rules = { { 404, ENODEV } } }, keep_original,
              "GET /containers/%s/json", sandbox_id(original(task)));
}

static void examine_original(struct task *task)
{
    static step_fn *const plan[] = { fetch_engine_info, fetch_original,          fetch_runtime,
                                     check_original,    fetch_changed_variables, NULL };
    task->job->made_nothing = true;
    task_enter(task, plan);
}

/* Podman describes these with names that it does not take back. */
static void rename_ulimits(json_t *ulimits)
{
    json_t *limit;
    size_t i;
    json_array_foreach (ulimits, i, limit) {
        const char *bare = after_prefix(dig_text(limit, "Name"), "RLIMIT_");
        cleanup_free char *name = xstrdup(bare ? bare : dig_text(limit, "Name"));
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        json_object_set_new(limit, "Name", json_string(name));
    }
}

static bool has_no_network(const json_t *container, bool is_podman)
{
    /* Docker keeps the mode of a container that has been disconnected from its last network. */
    const char *mode = dig_text(container, "HostConfig.NetworkMode");
    const json_t *networks = dig(container, "NetworkSettings.Networks");
    return dig_flag(container, "Config.NetworkDisabled") ||
           (!is_podman && !strchr(mode, ':') && json_is_object(networks) && !is_set(networks));
}

static bool is_mounted_at(const json_t *mounts, const char *path)
{
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (streq(dig_text(json_array_get(mounts, i), "Target"), path))
            return true;
    return false;
}

void inherit_mounts(const struct task *task, json_t *mounts)
{
    json_t *mount;
    size_t i;
    json_array_foreach (dig(creation_of(task)->original, "Mounts"), i, mount) {
        const char *type = dig_text(mount, "Type"), *path = dig_text(mount, "Destination");
        if (streq(path, GUEST_VOLUME) || is_mounted_at(mounts, path))
            continue;
        if (streq(type, "tmpfs"))
            json_array_append_new(mounts, json_pack("{s:s, s:s}", "Type", type, "Target", path));
        else if (is_users_mount(mount) && !dig_flag(mount, "RW"))
            json_array_append_new(
                mounts, json_pack("{s:s, s:s, s:s, s:b}", "Type", type, "Source",
                                  dig_text(mount, streq(type, "bind") ? "Source" : "Name"),
                                  "Target", path, "ReadOnly", true));
        else
            sandbox_say(task->sandbox, "the original's volume at %s is not part of this fork",
                        path);
    }
}

/* Options do not say all that confines a container, and one made elsewhere has none. */
void inherit_confinement(const struct task *task, json_t *host)
{
    static const char *const keys[] = {
        "NetworkMode",    "Runtime",     "CapDrop",       "SecurityOpt", "Ulimits",    "Tmpfs",
        "ReadonlyRootfs", "MaskedPaths", "ReadonlyPaths", "OomScoreAdj", "GroupAdd",   "Sysctls",
        "CgroupParent",   "Dns",         "DnsOptions",    "DnsSearch",   "ExtraHosts",
    };
    const json_t *container = creation_of(task)->original;
    const json_t *confinement = dig(container, "HostConfig");
    for_each_row (key, keys)
        if (is_set(json_object_get(confinement, *key)))
            json_object_set_new(host, *key, json_deep_copy(json_object_get(confinement, *key)));
    inherit_limits(host, confinement);
    rename_ulimits(dig(host, "Ulimits"));
    if (has_no_network(container, engine_of(task)->is_podman))
        json_object_set_new(host, "NetworkMode", json_string("none"));
    /* That resolver is the gateway's, and the fork may be given a network. */
    if (streq(dig_text(host, "NetworkMode"), "none"))
        json_object_del(host, "Dns");
}

/* Podman 4 ignores the body of a commit. It takes lines like a Containerfile's, with no escapes. */
static void add_env_instructions(struct buf *lines, const json_t *variables)
{
    json_t *variable;
    size_t i;
    json_array_foreach (variables, i, variable) {
        const char *text = json_string_value(variable), *value = strchr(text, '=') + 1;
        if (!strchr(text, '\n')) /* verify_variables then refuses the copy */
            buf_printf(lines, "%sENV %.*s\"%s\"", lines->len ? "\n" : "", (int)(value - text), text,
                       value);
    }
}

static void commit(struct task *task, const char *repository, const char *tag)
{
    bool is_running = streq(dig_text(container_of_task(task), "State.Status"), "running");
    json_t *variables = creation_of(task)->changed_env;
    cleanup_buf struct buf instructions = { 0 };
    if (engine_of(task)->is_podman && engine_of(task)->major_version < 5)
        add_env_instructions(&instructions, variables);
    const char *changes = instructions.len ? buf_string(&instructions) : NULL;
    struct http_request request = {
        .query = PAIRS("changes", changes),
        .secrets = PAIRS(changes),
        .json = json_pack("{s:O*}", "Env", is_set(variables) ? variables : NULL),
        .timeout_ms = COMMIT_MS,
    };
    image_of(task)->reference = xasprintf("%s:%s", repository, tag);
    task_call(task, &request, NULL, "POST /commit?container=%s&repo=%s&tag=%s&pause=%d",
              sandbox_id(original(task)), repository, tag, is_running);
}

static void refuse_variables(struct task *task, struct http_reply *reply)
{
    task_fail(task, EOPNOTSUPP, "%s cannot put in an image a value that ctl/set gave to a variable",
              task->endpoint->name);
}

static void verify_variables(struct task *task)
{
    json_auto_t *missing =
        variables_missing_from(image_of(task)->inspection, creation_of(task)->changed_env);
    if (is_set(missing))
        task_call(task, &(struct http_request){ .takes_failure = true }, refuse_variables,
                  "DELETE /images/%s", image_of(task)->reference);
}

static void refuse_if_there(struct task *task, struct http_reply *reply)
{
    if (reply->status != 404)
        task_fail(task, EEXIST, "the image " SNAPSHOT_REPOSITORY ":%s exists already",
                  task->job->name);
}

static void check_snapshot_name(struct task *task)
{
    task_call(task, &(struct http_request){ .rules = { { 404 } } }, refuse_if_there,
              "GET /images/" SNAPSHOT_REPOSITORY ":%s/json", task->job->name);
}

static void commit_snapshot(struct task *task)
{
    commit(task, SNAPSHOT_REPOSITORY, task->job->name);
}

static void commit_fork(struct task *task)
{
    commit(task, FORK_REPOSITORY, sandbox_native_name(task->sandbox));
}

JOB(docker_snapshot, examine_original, check_snapshot_name, commit_snapshot, fetch_image,
    verify_variables)
JOB(docker_fork, examine_original, commit_fork, fetch_image, verify_variables, make_container)
