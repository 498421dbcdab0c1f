/* What the API says of a pod, in the core's terms. */
#include "providers/drivers/kubernetes/kubernetes.h"

enum {
    /* A version decides whether the watch or a reply is the newer. It is trusted only for a while,
     * since a cluster that is restored from a backup goes back to older ones. */
    VERSION_TRUST_MS = 60000
};

/* This is a sandbox's data. */
struct last_report {
    uint64_t version, at;
};

static const json_t *find_in(const json_t *list, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (streq(dig_text(json_array_get(list, i), key), value))
            return json_array_get(list, i);
    return NULL;
}

const json_t *kube_named(const json_t *list, const char *name)
{
    return find_in(list, "name", name);
}

const char *kube_annotation(const json_t *pod, const char *key)
{
    return dig_text(json_object_get(dig(pod, "metadata.annotations"), key), "");
}

/* The API server records who set each field before admission runs, so a container that a webhook
 * adds has no manager. */
static bool is_managed(const json_t *pod, const char *container)
{
    cleanup_free char *key = xasprintf("k:{\"name\":\"%s\"}", container);
    json_t *manager;
    size_t i;
    json_array_foreach (dig(pod, "metadata.managedFields"), i, manager)
        if (json_object_get(json_object_get(dig(manager, "fieldsV1.f:spec.f:containers"), key),
                            "."))
            return true;
    return false;
}

/* These may also have been written into a pod's template, as `istioctl kube-inject` does. */
static bool is_known_sidecar(const char *container)
{
    static const char *const names[] = {
        "istio-proxy", "linkerd-proxy", "consul-dataplane", "kuma-sidecar", "vault-agent", "daprd",
    };
    return word_index(container, names, ARRAY_LEN(names)) >= 0;
}

static const json_t *first_own_container(const json_t *pod, bool must_be_managed)
{
    json_t *container;
    size_t i;
    json_array_foreach (dig(pod, "spec.containers"), i, container) {
        const char *name = dig_text(container, "name");
        if (!is_known_sidecar(name) && (!must_be_managed || is_managed(pod, name)))
            return container;
    }
    return NULL;
}

const json_t *kube_container(const json_t *pod)
{
    const json_t *containers = dig(pod, "spec.containers");
    if (json_array_size(containers) <= 1)
        return json_array_get(containers, 0);
    bool is_made_by_sbxfs = *kube_annotation(pod, WORKSPACE_ANNOTATION);
    const json_t *chosen = kube_named(
        containers,
        is_made_by_sbxfs ? CONTAINER_NAME : kube_annotation(pod, DEFAULT_CONTAINER_ANNOTATION));
    chosen = chosen ? chosen : first_own_container(pod, true);
    chosen = chosen ? chosen : first_own_container(pod, false);
    return chosen ? chosen : json_array_get(containers, 0);
}

const json_t *kube_container_status(const json_t *pod)
{
    return kube_named(dig(pod, "status.containerStatuses"), dig_text(kube_container(pod), "name"));
}

/* A quantity such as 500m, 2Gi or 1e6; 0 if it is none. */
static double parse_quantity(const char *text)
{
    static const char prefixes[] = "KMGTPE";
    char *unit;
    double number = strtod(text, &unit);
    const char *prefix = *unit ? strchr(prefixes, *unit == 'k' ? 'K' : *unit) : NULL;
    for (const char *at = prefixes; prefix && at <= prefix; at++)
        number *= unit[1] == 'i' ? 1024 : 1000;
    number /= streq(unit, "m") ? 1000 : 1;
    return number > 0 && number < 9e18 ? number : 0;
}

static struct limits limits_of(const json_t *container)
{
    double cpus = parse_quantity(dig_text(container, "resources.limits.cpu"));
    return (struct limits){
        .millicpus = (uint64_t)(MIN(cpus, INT32_MAX) * 1000 + 0.5),
        .memory = (uint64_t)parse_quantity(dig_text(container, "resources.limits.memory")),
    };
}

/* The fields are named one by one: there may be thousands of pods, whose commands may hold secrets.
 */
static json_t *record_of(const json_t *pod)
{
    return json_pack("{s:O*, s:O*, s:O*, s:O*, s:O*, s:O*, s:O*, s:O*}", "namespace",
                     dig(pod, "metadata.namespace"), "container", dig(kube_container(pod), "name"),
                     "image", dig(kube_container(pod), "image"), "nodeName",
                     dig(pod, "spec.nodeName"), "runtimeClassName",
                     dig(pod, "spec.runtimeClassName"), "phase", dig(pod, "status.phase"), "podIP",
                     dig(pod, "status.podIP"), "restartCount",
                     dig(kube_container_status(pod), "restartCount"));
}

/* Statuses, conditions and containers' states all explain themselves with these two keys. */
static char *explanation(const json_t *cause)
{
    const char *reason = dig_text(cause, "reason");
    struct span message = text_trim(span_of(dig_text(cause, "message")));
    return xasprintf("%.60s%s%.*s", reason, *reason && message.len ? ": " : "",
                     (int)MIN(message.len, 400), message.data);
}

static enum sandbox_state state_of(const json_t *pod, const json_t **cause)
{
    const json_t *status = dig(pod, "status"), *container = kube_container_status(pod);
    const json_t *disruption = find_in(dig(status, "conditions"), "type", "DisruptionTarget");
    const char *phase = dig_text(status, "phase");
    bool is_over = streq(phase, "Failed") || streq(phase, "Succeeded");
    bool is_disrupted = streq(dig_text(disruption, "status"), "True");
    if (is_over && (is_disrupted || streq(dig_text(status, "reason"), "Evicted"))) {
        *cause = *dig_text(status, "reason") ? status : disruption;
        return SB_GONE;
    }
    if (is_over || dig(container, "state.terminated")) {
        *cause = *dig_text(status, "reason") ? status : dig(container, "state.terminated");
        return SB_STOPPED;
    }
    if (dig(container, "state.running"))
        return SB_RUNNING;
    const json_t *waiting = dig(container, "state.waiting");
    const json_t *earlier_end = dig(container, "lastState.terminated");
    if (earlier_end && streq(dig_text(waiting, "reason"), "CrashLoopBackOff"))
        *cause = earlier_end;
    else
        *cause = container ? waiting : find_in(dig(status, "conditions"), "type", "PodScheduled");
    return earlier_end ? SB_STOPPED : SB_CREATING;
}

/* An idle pod's container is started again when it dies, with its volumes as they were. */
static char *reason_of(const json_t *pod, enum sandbox_state state, const json_t *cause)
{
    const json_t *earlier_end = dig(kube_container_status(pod), "lastState.terminated");
    bool restarts = *kube_annotation(pod, IDLE_ANNOTATION) &&
                    streq(dig_text(pod, "spec.restartPolicy"), "Always");
    if (restarts && state == SB_RUNNING && earlier_end)
        return xasprintf("its container has been restarted (%.60s), which kept only the workspace "
                         "and volumes",
                         dig_text(earlier_end, "reason"));
    cleanup_free char *text = explanation(cause);
    bool is_restarting = restarts && state == SB_STOPPED &&
                         streq(dig_text(pod, "status.phase"), "Running") &&
                         !dig(pod, "metadata.deletionTimestamp");
    return xasprintf("%s%s", text, is_restarting ? "; the kubelet will start it again" : "");
}

void kube_summarize(const json_t *pod, struct pod_summary *summary)
{
    const json_t *cause = NULL;
    const char *workspace = kube_annotation(pod, WORKSPACE_ANNOTATION);
    const char *instance = dig_text(kube_container_status(pod), "containerID");
    json_t *labels = dig(pod, "metadata.labels");
    json_auto_t *record = record_of(pod);
    /* To keep pieces of a page would leave the heap in holes, and the next page slow to parse. */
    *summary = (struct pod_summary){
        .uid = xstrdup(dig_text(pod, "metadata.uid")),
        .image = xstrdup(dig_text(kube_container(pod), "image")),
        .workspace = *workspace ? xstrdup(workspace) : NULL,
        .state = state_of(pod, &cause),
        .version = strtoull(dig_text(pod, "metadata.resourceVersion"), NULL, 10),
        .main_token = *kube_annotation(pod, IDLE_ANNOTATION) ? 0 : main_token_from(instance),
        .limits = limits_of(kube_container(pod)),
        .labels = labels ? json_deep_copy(labels) : json_object(),
        .record = json_deep_copy(record),
    };
    summary->reason = reason_of(pod, summary->state, cause);
    parse_timestamp(dig_text(pod, "metadata.creationTimestamp"), &summary->created_at,
                    &(struct error){ 0 });
}

void kube_summary_free(struct pod_summary *summary)
{
    free(summary->uid);
    free(summary->workspace);
    free(summary->reason);
    free(summary->image);
    json_decref(summary->labels);
    json_decref(summary->record);
}

uint64_t kube_version_reported(const struct sandbox *sandbox)
{
    const struct last_report *last = sandbox_data(sandbox);
    return last && monotonic_ms() - last->at < VERSION_TRUST_MS ? last->version : 0;
}

void kube_report(struct sandbox *sandbox, const struct pod_summary *summary)
{
    if (summary->version < kube_version_reported(sandbox) || !sandbox_is_listed(sandbox))
        return;
    if (!sandbox_data(sandbox))
        sandbox_set_data(sandbox, NEW(struct last_report));
    *(struct last_report *)sandbox_data(sandbox) =
        (struct last_report){ summary->version, monotonic_ms() };
    sandbox_report(sandbox, &(struct sandbox_report){
                                .state = summary->state,
                                .reason = summary->reason,
                                .image = summary->image,
                                .created_at = summary->created_at,
                                .limits = summary->limits,
                                .labels = summary->labels,
                                .record = summary->record,
                                .default_workspace = summary->workspace,
                                .main_token = summary->main_token,
                            });
}

void kube_release(struct sandbox *sandbox)
{
    free(sandbox_data(sandbox));
    sandbox_set_data(sandbox, NULL);
}

bool kube_has_option(const struct sandbox *sandbox, const struct option_value *option)
{
    const json_t *record = sandbox_provider_record(sandbox);
    if (streq(option->key, "image"))
        return is_same_image(option->text, dig_text(record, "image"));
    if (streq(option->key, "runtime-class"))
        return streq(option->text, dig_text(record, "runtimeClassName"));
    return has_container_default(sandbox, option);
}
