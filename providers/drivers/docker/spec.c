/* From a sandbox's options to the engine's description of a container. */
#include "providers/drivers/docker/docker.h"

#include "journal/state.h"
#include "providers/kit/guest_image.h"

#include <ctype.h>

static bool option_is(const struct options *options, const char *key, const char *value)
{
    return streq(options_text(options, key, ""), value);
}

/* A mount, for SOURCE:PATH[:ro]; NULL if it is not that. */
static json_t *parse_volume(const char *text)
{
    struct volume_option volume;
    if (!volume_option_parse(text, &volume))
        return NULL;
    bool is_name = strcspn(text, "/~") >= volume.source.len && *text != '.';
    if (*text != '/' && !is_name)
        return NULL;
    return json_pack("{s:s, s:s%, s:s%, s:b}", "Type", is_name ? "volume" : "bind", "Source", text,
                     volume.source.len, "Target", volume.path.data, volume.path.len, "ReadOnly",
                     volume.is_read_only);
}

static int check_option(const struct option_value *option, struct error *err)
{
    bool is_volume = streq(option->key, "volume");
    json_auto_t *mount = is_volume ? parse_volume(option->text) : NULL;
    if (is_volume && !mount)
        return error_set(err, EINVAL,
                         "volume '%.200s' is not SOURCE:/PATH[:ro], where SOURCE is an absolute "
                         "path or a volume's name",
                         option->text);
    /* Podman joins a mount's fields with commas, and splits them again. */
    if (is_volume && strchr(option->text, ','))
        return error_set(err, EINVAL, "a volume's paths cannot hold a comma");
    if (streq(option->key, "label." NAME_LABEL) || streq(option->key, "label." WORKSPACE_LABEL))
        return error_set(err, EINVAL, "%s is sbxfs's own", option->key);
    return 0;
}

int docker_check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err)
{
    const struct engine *engine = provider->data;
    if (strlen(name) < 2 && !engine->is_podman)
        return error_set(err, EINVAL, "Docker needs a name of at least two characters");
    return check_container_options(options, check_option, err);
}

static void put_number(json_t *object, const char *key, uint64_t number)
{
    if (number)
        json_object_set_new(object, key, json_integer((json_int_t)number));
}

static void put_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_string(text));
}

static void put_limits(json_t *host, const struct options *options)
{
    uint64_t pids = options_number(options, "pids", 0), disk = options_number(options, "disk", 0);
    if (option_is(options, "profile", "maximum"))
        pids = pids ? MIN(pids, MAXIMUM_PROCESSES) : MAXIMUM_PROCESSES;
    put_number(host, "PidsLimit", pids);
    put_number(host, "NanoCpus", MIN(options_number(options, "cpus", 0), INT32_MAX) * 1000000);
    put_number(host, "Memory", options_number(options, "memory", 0));
    put_number(host, "MemorySwap", options_number(options, "memory", 0)); /* with it: so none */
    if (disk) {
        cleanup_free char *size = xasprintf("%ju", (uintmax_t)disk);
        json_object_set_new(host, "StorageOpt", json_pack("{s:s}", "size", size));
    }
}

static void put_isolation(json_t *host, const struct options *options)
{
    const char *network = options_text(options, "network", NULL);
    put_text(host, "Runtime", options_text(options, "runtime", NULL));
    put_text(host, "NetworkMode", network && streq(network, "outbound") ? "bridge" : network);
    if (option_is(options, "profile", "maximum"))
        put_text(host, "NetworkMode", "none");
    if (option_is(options, "profile", "development"))
        json_object_set_new(host, "SecurityOpt", json_pack("[s]", "seccomp=unconfined"));
}

/* A container made elsewhere has no options, and its copy must be no freer than it is. */
static void inherit_isolation(json_t *host, const json_t *source)
{
    static const char *const keys[] = {
        "NetworkMode", "Memory",    "MemorySwap", "NanoCpus",    "CpuQuota",       "CpuPeriod",
        "Tmpfs",       "PidsLimit", "CapDrop",    "SecurityOpt", "ReadonlyRootfs", "Ulimits",
    };
    for_each_row (key, keys)
        json_object_set(host, *key, json_object_get(dig(source, "HostConfig"), *key));
    /* Podman describes limits in ways that it does not take back. */
    if (dig_number(host, "NanoCpus", 0) > 0) {
        json_object_del(host, "CpuQuota");
        json_object_del(host, "CpuPeriod");
    }
    json_t *limit;
    size_t i;
    json_array_foreach (dig(host, "Ulimits"), i, limit) {
        const char *bare = after_prefix(dig_text(limit, "Name"), "RLIMIT_");
        cleanup_free char *name = xstrdup(bare ? bare : dig_text(limit, "Name"));
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        put_text(limit, "Name", name);
    }
}

static void put_lists(json_t *spec, const struct options *options)
{
    for_each_option (option, options) {
        const char *variable = after_prefix(option->key, "env.");
        const char *label = after_prefix(option->key, "label.");
        if (variable)
            json_array_append_new(dig(spec, "Env"), json_sprintf("%s=%s", variable, option->text));
        else if (label)
            put_text(dig(spec, "Labels"), label, option->text);
        else if (streq(option->key, "volume"))
            json_array_append_new(dig(spec, "HostConfig.Mounts"), parse_volume(option->text));
    }
}

/* A snapshot has its sandbox's labels, by which a destroy would find this one too. */
static json_t *first_labels(const struct task *task, const char *workspace)
{
    json_t *inherited = dig(task->notes, "image.Config.Labels"), *labels = json_object(), *value;
    const char *key;
    if (options_find(&task->sandbox->options, "from"))
        json_object_foreach (inherited, key, value)
            put_text(labels, key, "");
    put_text(labels, OWNER_LABEL, state_owner());
    put_text(labels, NAME_LABEL, task->sandbox->native_name);
    put_text(labels, WORKSPACE_LABEL, workspace);
    return labels;
}

static const char *choose_workspace(const struct task *task)
{
    const json_t *source = dig(task->notes, "source");
    const char *usual = workspace_of(source ? source : dig(task->notes, "image"));
    return options_text(&task->sandbox->options, "workspace",
                        source || !streq(usual, "/") ? usual : DEFAULT_WORKSPACE);
}

static json_t *ulimit_of(const char *name, uint64_t limit)
{
    return json_pack("{s:s, s:I, s:I}", "Name", name, "Soft", (json_int_t)limit, "Hard",
                     (json_int_t)limit);
}

static void put_process(json_t *spec, const struct options *options, const char *workspace,
                        const struct guest_image *helper)
{
    const char *command = options_text(options, "command", NULL);
    json_t *host = dig(spec, "HostConfig");
    if (wants_idle_container(options)) {
        json_object_set_new(
            spec, "Entrypoint",
            json_pack("[s+]", GUEST_VOLUME "/" GUEST_SUBDIR "/", helper->file_name));
        json_object_set_new(spec, "Cmd", json_pack("[s]", "idle"));
        return;
    }
    if (command) {
        cleanup_buf struct buf script = { 0 };
        buf_puts(&script, "cd ");
        buf_quote(&script, workspace);
        buf_printf(&script, " || exit; %s", command);
        json_object_set_new(spec, "Entrypoint", json_pack("[s]", "/bin/sh"));
        json_object_set_new(spec, "Cmd", json_pack("[s, s]", "-c", buf_string(&script)));
    }
    /* A first process would ignore SIGTERM, and reap no orphans. */
    json_object_set_new(host, "Init", json_true());
    /* The helper sets these for runs, and cannot for this process. */
    if (option_is(options, "profile", "maximum"))
        json_object_set_new(host, "Ulimits",
                            json_pack("[o, o]", ulimit_of("nofile", MAXIMUM_OPEN_FILES),
                                      ulimit_of("fsize", MAXIMUM_FILE_SIZE)));
}

/* With no network, the helper's gateway may serve DNS and ports 80 and 443 on the loopback. */
static void put_gateway_needs(json_t *host, bool is_podman)
{
    if (!streq(dig_text(host, "NetworkMode"), "none"))
        return;
    if (is_podman) /* Docker does this unasked, and Podman takes no resolver with no network */
        json_object_set_new(host, "Sysctls",
                            json_pack("{s:s}", "net.ipv4.ip_unprivileged_port_start", "0"));
    else
        json_object_set_new(host, "Dns", json_pack("[s]", "127.0.0.1"));
}

json_t *container_spec(const struct task *task, const struct guest_image *helper)
{
    const struct options *options = &task->sandbox->options;
    const json_t *source = dig(task->notes, "source");
    const char *workspace = choose_workspace(task);
    const char *user = options_text(options, "user", dig_text(task->notes, "image.Config.User"));
    json_t *spec =
        json_pack("{s:s, s:s, s:[], s:o, s:{s:{}}, s:{s:[]}}", "Image",
                  task_noted(task, "reference"), "User", user, "Env", "Labels",
                  first_labels(task, workspace), "Volumes", GUEST_VOLUME, "HostConfig", "Mounts");
    /* The engine makes a missing working directory, but for root. */
    if ((!*user || streq(user, "root") || streq(user, "0")) &&
        !options_number(options, "image-command", 0))
        put_text(spec, "WorkingDir", workspace);
    if (source && !is_made_by_sbxfs(source))
        inherit_isolation(dig(spec, "HostConfig"), source);
    if (source && !engine_of(task)->is_podman) /* which calls every runtime "oci" */
        json_object_set(dig(spec, "HostConfig"), "Runtime", dig(source, "HostConfig.Runtime"));
    put_limits(dig(spec, "HostConfig"), options);
    put_isolation(dig(spec, "HostConfig"), options);
    put_gateway_needs(dig(spec, "HostConfig"), engine_of(task)->is_podman);
    /* Docker spends much of a start on setting up no network. All that it leaves is /etc/hosts. */
    if (streq(dig_text(spec, "HostConfig.NetworkMode"), "none") && !engine_of(task)->is_podman &&
        !dig_flag(spec, "HostConfig.ReadonlyRootfs"))
        json_object_set_new(spec, "NetworkDisabled", json_true());
    put_lists(spec, options);
    put_process(spec, options, workspace, helper);
    return spec;
}

static const struct {
    const char *option, *path;
} limits[] = {
    { "memory", "HostConfig.Memory" },
    { "cpus", "HostConfig.NanoCpus" },
    { "pids", "HostConfig.PidsLimit" },
};

const char *first_limit(const json_t *spec)
{
    for_each_row (limit, limits)
        if (dig_number(spec, limit->path, 0) > 0)
            return limit->option;
    return NULL;
}

int check_limits(const json_t *spec, const json_t *container, struct error *err)
{
    for_each_row (limit, limits)
        if (dig_number(spec, limit->path, 0) > 0 && dig_number(container, limit->path, 0) <= 0)
            return error_set(err, EOPNOTSUPP, "the engine cannot enforce %s on its machine",
                             limit->option);
    /* These refuse a size that they cannot enforce. containerd's snapshotters ignore it. */
    bool has_quotas = parse_choice(dig_text(container, "Driver"),
                                   "overlay|overlay2|btrfs|zfs|devicemapper", err) >= 0;
    if (dig(spec, "HostConfig.StorageOpt") &&
        !(has_quotas && dig(container, "HostConfig.StorageOpt.size")))
        return error_set(err, EOPNOTSUPP, "the engine's storage cannot enforce disk");
    return 0;
}
