/* From a sandbox's options to a pod. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include <ctype.h>

/*
 * As a first process, this reaps orphans and outlives a run that kills everything. If it ended with
 * 0, the kubelet would report an evicted pod as one that succeeded.
 */
#define IDLE_SCRIPT "trap 'exit 143' TERM; while :; do sleep 2147483647 & wait $! || sleep 1; done"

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
    if (streq(option->key, "volume") &&
        !kube_parse_claim(option->text, &(struct volume_option){ 0 }))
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

/* The kubelet expands $(NAME) in a command, and reads $$ as $. */
json_t *kube_literal(const char *text)
{
    cleanup_buf struct buf escaped = { 0 };
    for (; *text; text++)
        buf_add(&escaped, *text == '$' ? "$$" : text, *text == '$' ? 2 : 1);
    return json_string(buf_string(&escaped));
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

static json_t *limits_of(const struct options *options)
{
    uintmax_t cpus = options_number(options, "cpus", 0);
    uintmax_t memory = options_number(options, "memory", 0);
    return json_pack("{s:o*, s:o*}", "cpu", cpus ? json_sprintf("%jum", cpus) : NULL, "memory",
                     memory ? json_sprintf("%ju", memory) : NULL);
}

/*
 * Anyone who may read a pod sees the variables in its spec. So runs get them through the helper,
 * and a process of the pod's own gets them from a Secret.
 */
static json_t *variable_sources(const struct sandbox *sandbox, const char *token)
{
    json_auto_t *variables = options_with_prefix(sandbox_options(sandbox), "env.");
    if (wants_idle_container(sandbox_options(sandbox)) || !json_object_size(variables))
        return NULL;
    return json_pack("[{s:{s:s+}}]", "secretRef", "name", SECRET_PREFIX, token);
}

/* The pod owns it, so the cluster deletes it with the pod. */
json_t *kube_secret_spec(const struct sandbox *sandbox, const json_t *pod)
{
    cleanup_free char *name =
        xasprintf(SECRET_PREFIX "%s", kube_annotation(pod, CREATE_ANNOTATION));
    json_auto_t *sources = variable_sources(sandbox, "");
    if (!sources)
        return NULL;
    /* clang-format off */
    return json_pack(
        "{s:s, s:s, s:{s:s, s:[{s:s, s:s, s:s, s:s}]}, s:b, s:o}",
        "apiVersion", "v1",
        "kind", "Secret",
        "metadata",
            "name", name,
            "ownerReferences", "apiVersion", "v1", "kind", "Pod",
                "name", dig_text(pod, "metadata.name"), "uid", dig_text(pod, "metadata.uid"),
        "immutable", true,
        "stringData", options_with_prefix(sandbox_options(sandbox), "env."));
    /* clang-format on */
}

/* No exec can start once the container's working directory has been removed. A workspace in the
 * image can be removed, so there the container starts in the root and its script goes on to it. */
static void put_script(json_t *container, const struct options *options, const char *workspace)
{
    cleanup_buf struct buf script = { 0 };
    bool is_removable = !wants_idle_container(options) && options_find(options, "workspace");
    if (is_removable) {
        buf_puts(&script, "{ mkdir -p ");
        buf_quote(&script, workspace);
        buf_puts(&script, " && cd ");
        buf_quote(&script, workspace);
        buf_puts(&script, "; } || exit; ");
    }
    buf_puts(&script, options_text(options, "command", IDLE_SCRIPT));
    json_object_update_new(
        container, json_pack("{s:s, s:[s, s, o]}", "workingDir", is_removable ? "/" : workspace,
                             "command", "/bin/sh", "-c", kube_literal(buf_string(&script))));
}

static json_t *container_of_pod(const struct sandbox *sandbox, const char *workspace,
                                const char *token)
{
    static const char *const pull_policies[] = { "IfNotPresent", "Always", "Never" };
    const struct options *options = sandbox_options(sandbox);
    const char *user = options_text(options, "user", NULL);
    /* clang-format off */
    json_t *container = json_pack(
        "{s:s, s:s, s:s, s:o*, s:{s:o}, s:o*, s:[]}",
        "name", CONTAINER_NAME,
        "image", options_text(options, "image", DEFAULT_IMAGE),
        "imagePullPolicy", pull_policies[options_number(options, "pull", 0)],
        "envFrom", variable_sources(sandbox, token),
        "resources", "limits", limits_of(options),
        "securityContext", user ? parse_user(user) : NULL,
        "volumeMounts");
    /* clang-format on */
    if (!options_number(options, "image-command", 0))
        put_script(container, options, workspace);
    return container;
}

/*
 * With cgroup v2 the kubelet has the kernel kill a whole container when one process takes too much
 * memory. An idle container is therefore restarted, so that its workspace stays within reach. One
 * with a process of its own is not, since that would run twice.
 */
json_t *kube_pod_spec(const struct sandbox *sandbox, const char *token)
{
    const struct options *options = sandbox_options(sandbox);
    const struct cluster *cluster = provider_data(sandbox_provider(sandbox));
    const char *workspace = options_text(options, "workspace", DEFAULT_WORKSPACE);
    const char *secret = options_text(options, "pull-secret", NULL);
    bool is_idle = wants_idle_container(options);
    bool is_unconfined = option_is(options, "profile", "development");
    /* clang-format off */
    json_t *spec = json_pack(
        "{s:[o], s:s, s:i, s:b, s:b, s:b, s:s*, s:o, s:o*, s:{s:{s:s}}, s:[]}",
        "containers", container_of_pod(sandbox, workspace, token),
        "restartPolicy", is_idle ? "Always" : "Never",
        "terminationGracePeriodSeconds", 1,
        "automountServiceAccountToken", false,
        "enableServiceLinks", false,
        "shareProcessNamespace", wants_init(options), /* the pod's pause process is then the init */
        "runtimeClassName", options_text(options, "runtime-class", NULL),
        "nodeSelector", options_with_prefix(options, "node."),
        "imagePullSecrets", secret ? json_pack("[{s:s}]", "name", secret) : NULL,
        "securityContext", "seccompProfile", "type", is_unconfined ? "Unconfined" : "RuntimeDefault",
        "volumes");
    kube_put_volumes(spec, options);
    return json_pack(
        "{s:s, s:s, s:{s:s, s:o, s:{s:s, s:s, s:s, s:s*}}, s:o}",
        "apiVersion", "v1",
        "kind", "Pod",
        "metadata",
            "name", sandbox_native_name(sandbox),
            "labels", labels_of(options, cluster->selector),
            "annotations",
                DEFAULT_CONTAINER_ANNOTATION, CONTAINER_NAME,
                CREATE_ANNOTATION, token,
                WORKSPACE_ANNOTATION, workspace,
                IDLE_ANNOTATION, is_idle ? "yes" : NULL,
        "spec", spec);
    /* clang-format on */
}
