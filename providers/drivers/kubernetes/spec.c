/* From a sandbox's options to a pod. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include <ctype.h>

/*
 * As a first process, it reaps orphans and outlives a run that kills everything. If it ended with
 * 0, the kubelet would report an evicted pod as one that succeeded.
 */
#define IDLE_SCRIPT "trap 'exit 143' TERM; while :; do sleep 2147483647 & wait $! || sleep 1; done"

/* CLAIM:/PATH[:ro] */
static bool parse_claim(const char *text, struct volume_option *volume)
{
    return volume_option_parse(text, volume) && isalnum((unsigned char)*text) &&
           !memchr(text, '/', volume->source.len);
}

/* A security context, for UID[:GID]; NULL if it is not that. */
static json_t *parse_user(const char *text)
{
    cleanup_free char *user = xstrndup(text, strcspn(text, ":"));
    const char *colon = strchr(text, ':');
    uint64_t uid, gid;
    struct error err;
    if (parse_count(user, &uid, &err) < 0 ||
        parse_count(colon ? colon + 1 : user, &gid, &err) < 0 || uid > INT32_MAX || gid > INT32_MAX)
        return NULL;
    json_t *context = json_pack("{s:i, s:i}", "runAsUser", (int)uid, "runAsGroup", (int)gid);
    /* What the "restricted" standard asks for. */
    if (uid != 0)
        json_object_update_new(context, json_pack("{s:b, s:b, s:{s:[s]}}", "runAsNonRoot", true,
                                                  "allowPrivilegeEscalation", false, "capabilities",
                                                  "drop", "ALL"));
    return context;
}

static int check_option(const struct option_value *option, struct error *err)
{
    json_auto_t *user = streq(option->key, "user") ? parse_user(option->text) : json_null();
    if (streq(option->key, "volume") && !parse_claim(option->text, &(struct volume_option){ 0 }))
        return error_set(err, EINVAL,
                         "volume '%.200s' is not CLAIM:/PATH[:ro], where CLAIM names a "
                         "PersistentVolumeClaim",
                         option->text);
    if (!user)
        return error_set(err, EINVAL, "user '%.80s' is not UID[:GID], in numbers", option->text);
    if (streq(option->key, "profile") && streq(option->text, "maximum"))
        return error_set(err, EOPNOTSUPP,
                         "a pod cannot enforce profile=maximum, which limits network and pids");
    return 0;
}

static bool is_pod_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        bool is_inside = at != name && at[1] && at[-1] != '.' && at[1] != '.';
        if (!islower((unsigned char)*at) && !isdigit((unsigned char)*at) &&
            !(is_inside && strchr("-.", *at)))
            return false;
    }
    return true;
}

int kube_check(struct provider *provider, const char *name, const struct options *options,
               struct error *err)
{
    if (!is_pod_name(name))
        return error_set(err, EINVAL,
                         "'%s' cannot name a pod: use lower-case letters and digits, with '-' or "
                         "'.' between them",
                         name);
    return check_container_options(options, check_option, err);
}

/* The kubelet expands $(NAME) in commands and variables, and reads $$ as $. */
static json_t *literal(const char *text)
{
    cleanup_buf struct buf escaped = { 0 };
    for (; *text; text++)
        buf_add(&escaped, *text == '$' ? "$$" : text, *text == '$' ? 2 : 1);
    return json_string(buf_string(&escaped));
}

static json_t *options_with_prefix(const struct options *options, const char *prefix)
{
    json_t *members = json_object();
    for_each_option (option, options)
        if (after_prefix(option->key, prefix))
            json_object_set_new(members, after_prefix(option->key, prefix),
                                json_string(option->text));
    return members;
}

/* With the selector's KEY=VALUE terms, so that the provider lists what it makes. */
static json_t *labels_of(const struct options *options, const char *selector)
{
    json_t *labels = options_with_prefix(options, "label.");
    cleanup_free char *terms = xstrdup(selector ? selector : "");
    for (char *rest = terms, *term; (term = strsep(&rest, ","));) {
        size_t len = strcspn(term, "!=");
        struct span key = text_trim((struct span){ term, len });
        struct span value = text_trim(span_of(term + len + strspn(term + len, "=")));
        if (term[len] == '=')
            json_object_update_missing_new(
                labels, json_pack("{s%:s%}", key.data, key.len, value.data, value.len));
    }
    return labels;
}

static void add_volume(json_t *spec, const char *path, const char *kind, json_t *source)
{
    json_t *volumes = dig(spec, "volumes");
    json_auto_t *name = json_sprintf("volume-%zu", json_array_size(volumes));
    json_array_append_new(dig(spec, "containers.0.volumeMounts"),
                          json_pack("{s:O, s:s, s:b}", "name", name, "mountPath", path, "readOnly",
                                    dig_flag(source, "readOnly")));
    json_array_append_new(volumes, json_pack("{s:O, s:o}", "name", name, kind, source));
}

/* An empty directory can be written by any user, but would hide what the image has there. */
static void put_volumes(json_t *spec, const struct options *options)
{
    bool needs_workspace = !options_find(options, "workspace");
    add_volume(spec, GUEST_VOLUME, "emptyDir", json_object());
    for_each_option (option, options) {
        struct volume_option volume;
        if (!streq(option->key, "volume") || !parse_claim(option->text, &volume))
            continue;
        cleanup_free char *path = xstrndup(volume.path.data, volume.path.len);
        needs_workspace &= !streq(path, DEFAULT_WORKSPACE);
        add_volume(spec, path, "persistentVolumeClaim",
                   json_pack("{s:s%, s:b}", "claimName", volume.source.data, volume.source.len,
                             "readOnly", volume.is_read_only));
    }
    if (needs_workspace)
        add_volume(spec, DEFAULT_WORKSPACE, "emptyDir", json_object());
}

static json_t *limits_of(const struct options *options)
{
    uintmax_t cpus = options_number(options, "cpus", 0);
    uintmax_t memory = options_number(options, "memory", 0);
    return json_pack("{s:o*, s:o*}", "cpu", cpus ? json_sprintf("%jum", cpus) : NULL, "memory",
                     memory ? json_sprintf("%ju", memory) : NULL);
}

/* Anyone who may read a pod sees its variables, so an idle one gets them through the helper. */
static json_t *environment_of(const struct options *options)
{
    json_t *env = json_array();
    for_each_option (option, options)
        if (after_prefix(option->key, "env.") && !wants_idle_container(options))
            json_array_append_new(env,
                                  json_pack("{s:s, s:o}", "name", after_prefix(option->key, "env."),
                                            "value", literal(option->text)));
    return env;
}

static json_t *container_of_pod(const struct options *options, const char *workspace)
{
    static const char *const pull_policies[] = { "IfNotPresent", "Always", "Never" };
    const char *user = options_text(options, "user", NULL);
    json_t *container =
        json_pack("{s:s, s:s, s:s, s:o, s:{s:o}, s:o*, s:[]}", "name", CONTAINER_NAME, "image",
                  options_text(options, "image", DEFAULT_IMAGE), "imagePullPolicy",
                  pull_policies[options_number(options, "pull", 0)], "env", environment_of(options),
                  "resources", "limits", limits_of(options), "securityContext",
                  user ? parse_user(user) : NULL, "volumeMounts");
    if (!options_number(options, "image-command", 0))
        json_object_update_new(container,
                               json_pack("{s:s, s:[s, s, o]}", "workingDir", workspace, "command",
                                         "/bin/sh", "-c",
                                         literal(options_text(options, "command", IDLE_SCRIPT))));
    return container;
}

json_t *kube_pod_spec(const struct sandbox *sandbox)
{
    const struct options *options = &sandbox->options;
    const struct cluster *cluster = sandbox->provider->data;
    const char *workspace = options_text(options, "workspace", DEFAULT_WORKSPACE);
    const char *secret = options_text(options, "pull-secret", NULL);
    bool is_idle = wants_idle_container(options);
    bool is_unconfined = streq(options_text(options, "profile", ""), "development");
    /* clang-format off */
    json_t *spec = json_pack(
        "{s:[o], s:s, s:i, s:b, s:b, s:b, s:s*, s:o, s:o*, s:{s:{s:s}}, s:[]}",
        "containers", container_of_pod(options, workspace),
        "restartPolicy", "Never",
        "terminationGracePeriodSeconds", 1,
        "automountServiceAccountToken", false,
        "enableServiceLinks", false,
        "shareProcessNamespace", !is_idle, /* a first process would ignore SIGTERM */
        "runtimeClassName", options_text(options, "runtime-class", NULL),
        "nodeSelector", options_with_prefix(options, "node."),
        "imagePullSecrets", secret ? json_pack("[{s:s}]", "name", secret) : NULL,
        "securityContext", "seccompProfile", "type", is_unconfined ? "Unconfined" : "RuntimeDefault",
        "volumes");
    put_volumes(spec, options);
    return json_pack(
        "{s:s, s:s, s:{s:s, s:o, s:{s:s, s:s, s:s*}}, s:o}",
        "apiVersion", "v1",
        "kind", "Pod",
        "metadata",
            "name", sandbox->native_name,
            "labels", labels_of(options, cluster->selector),
            "annotations",
                DEFAULT_CONTAINER_NOTE, CONTAINER_NAME,
                WORKSPACE_NOTE, workspace,
                IDLE_NOTE, is_idle ? "yes" : NULL,
        "spec", spec);
    /* clang-format on */
}
