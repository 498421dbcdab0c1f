/* From a sandbox's options to the engine's description of a container. */
#include "providers/drivers/docker/docker.h"

#include "providers/kit/guest_image.h"

enum {
    STOP_GRACE_SECONDS = 10 /* Docker's default; some versions of Podman's API have none */
};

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
    const struct engine *engine = provider_data(provider);
    if (strlen(name) < 2 && !engine->is_podman)
        return error_set(err, EINVAL, "Docker needs a name of at least two characters");
    return check_container_options(options, check_option, err);
}

static void put_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_string(text));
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
    else if (options_find(options, "profile") &&
             streq(dig_text(host, "SecurityOpt.0"), "seccomp=unconfined"))
        json_array_remove(dig(host, "SecurityOpt"),
                          0); /* a fork's profile overrides its original's */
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

/* A snapshot's image has its sandbox's labels. They are emptied, or a destroy by one of those
 * labels would take this container too. */
static json_t *first_labels(const struct task *task, const char *workspace)
{
    json_t *inherited = dig(image_of(task)->inspection, "Config.Labels"), *labels = json_object(),
           *value;
    const char *key;
    if (options_find(sandbox_options(task->sandbox), "from"))
        json_object_foreach (inherited, key, value)
            put_text(labels, key, "");
    put_text(labels, OWNER_LABEL, mount_owner());
    put_text(labels, NAME_LABEL, sandbox_native_name(task->sandbox));
    put_text(labels, WORKSPACE_LABEL, workspace);
    return labels;
}

static const char *choose_workspace(const struct task *task)
{
    const json_t *original = creation_of(task)->original;
    const char *usual = workspace_of(original ? original : image_of(task)->inspection);
    return options_text(sandbox_options(task->sandbox), "workspace",
                        original || !streq(usual, "/") ? usual : DEFAULT_WORKSPACE);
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
    json_object_set_new(host, "Init", json_boolean(wants_init(options)));
    /* The helper sets these limits for runs, but it does not start this process. */
    if (option_is(options, "profile", "maximum"))
        json_object_set_new(host, "Ulimits",
                            json_pack("[o, o]", ulimit_of("nofile", MAXIMUM_OPEN_FILES),
                                      ulimit_of("fsize", MAXIMUM_FILE_SIZE)));
}

static bool has_volume_at(const json_t *spec, const char *path)
{
    json_t *mount;
    size_t i;
    json_array_foreach (dig(spec, "HostConfig.Mounts"), i, mount)
        if (is_within(path, dig_text(mount, "Target")))
            return true;
    return false;
}

static void put_workspace(json_t *spec, const struct task *task, const char *workspace)
{
    if (!options_number(sandbox_options(task->sandbox), "image-command", 0))
        put_text(spec, "WorkingDir", workspace);
    /* Only a volume outlasts a stop under gVisor. The engine fills it from the image. */
    if (overlay_of(engine_of(task), dig_text(spec, "HostConfig.Runtime")) == OVERLAY_ROOT &&
        !streq(workspace, "/") && !has_volume_at(spec, workspace))
        json_object_set_new(dig(spec, "Volumes"), workspace, json_object());
}

/* With no network, the helper's gateway may serve DNS and ports 80 and 443 on the loopback. */
static void put_gateway_needs(json_t *host, bool is_podman)
{
    /* Docker opens those ports unasked, and Podman takes no resolver with no network. */
    json_auto_t *needs =
        is_podman ? json_pack("{s:{s:s}}", "Sysctls", "net.ipv4.ip_unprivileged_port_start", "0")
                  : json_pack("{s:[s]}", "Dns", "127.0.0.1");
    json_object_update_recursive(host, needs);
}

static void put_network(json_t *spec, const struct task *task)
{
    struct engine *engine = engine_of(task);
    json_t *host = dig(spec, "HostConfig");
    if (!streq(dig_text(host, "NetworkMode"), "none")) {
        if (!creation_of(task)->original) /* a fork has its original's through the image */
            put_proxies(dig(spec, "Env"), sandbox_options(task->sandbox), engine);
        return;
    }
    put_gateway_needs(host, engine->is_podman);
    /* Docker spends much of a start on setting up no network. All that it leaves is /etc/hosts. */
    if (!engine->is_podman && !dig_flag(host, "ReadonlyRootfs"))
        json_object_set_new(spec, "NetworkDisabled", json_true());
}

json_t *container_spec(const struct task *task, const struct guest_image *helper)
{
    const struct options *options = sandbox_options(task->sandbox);
    const struct image_search *image = image_of(task);
    const char *workspace = choose_workspace(task);
    const char *user = options_text(options, "user", dig_text(image->inspection, "Config.User"));
    json_t *spec =
        json_pack("{s:s, s:s, s:i, s:[], s:o, s:{s:{}}, s:{s:[]}}", "Image", image->reference,
                  "User", user, "StopTimeout", STOP_GRACE_SECONDS, "Env", "Labels",
                  first_labels(task, workspace), "Volumes", GUEST_VOLUME, "HostConfig", "Mounts");
    json_t *host = dig(spec, "HostConfig");
    if (creation_of(task)->original)
        inherit_confinement(task, host);
    put_limits(host, options, engine_of(task));
    put_isolation(host, options);
    put_network(spec, task);
    put_lists(spec, options);
    inherit_mounts(task, dig(host, "Mounts"));
    put_workspace(spec, task, workspace);
    put_process(spec, options, workspace, helper);
    return spec;
}
