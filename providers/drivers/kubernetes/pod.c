/* What the API says of a pod, in the core's terms. */
#include "providers/drivers/kubernetes/kubernetes.h"

enum {
    /* Versions settle races between the watch and a reply. A restored cluster has older ones. */
    VERSION_TRUST_MS = 60000
};

/* A sandbox's data. */
struct told {
    uint64_t version, at;
    char *workspace;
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
    bool is_made_by_sbxfs = *kube_annotation(pod, WORKSPACE_NOTE);
    const json_t *chosen =
        kube_named(containers, is_made_by_sbxfs ? CONTAINER_NAME
                                                : kube_annotation(pod, DEFAULT_CONTAINER_NOTE));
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

static json_t *limits_of(const json_t *container)
{
    double cpus = parse_quantity(dig_text(container, "resources.limits.cpu"));
    double memory = parse_quantity(dig_text(container, "resources.limits.memory"));
    return json_pack("{s:o*, s:o*}", "cpus", cpus > 0 ? json_real(cpus) : NULL, "memory",
                     memory > 0 ? json_integer((json_int_t)memory) : NULL);
}

/* Named one by one: there may be thousands of pods, and their commands may hold secrets. */
static json_t *facts_of(const json_t *pod)
{
    const json_t *container = kube_container(pod);
    json_t *labels = dig(pod, "metadata.labels");
    json_t *record =
        json_pack("{s:O*, s:O*, s:O*, s:O*, s:O*, s:O*, s:O*}", "namespace",
                  dig(pod, "metadata.namespace"), "container", dig(container, "name"), "nodeName",
                  dig(pod, "spec.nodeName"), "runtimeClassName", dig(pod, "spec.runtimeClassName"),
                  "phase", dig(pod, "status.phase"), "podIP", dig(pod, "status.podIP"),
                  "restartCount", dig(kube_container_status(pod), "restartCount"));
    json_auto_t *facts =
        json_pack("{s:O*, s:O*, s:o, s:o, s:o}", "image", dig(container, "image"), "created_at",
                  dig(pod, "metadata.creationTimestamp"), "limits", limits_of(container), "labels",
                  labels ? json_incref(labels) : json_object(), "provider", record);
    /* Kept pieces of a page would leave the heap in holes, and the next page slow to parse. */
    return json_deep_copy(facts);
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
    *cause = container ? dig(container, "state.waiting")
                       : find_in(dig(status, "conditions"), "type", "PodScheduled");
    return dig(container, "lastState.terminated") ? SB_STOPPED : SB_CREATING;
}

void kube_summarize(const json_t *pod, struct summary *summary)
{
    const json_t *cause = NULL;
    const char *workspace = kube_annotation(pod, WORKSPACE_NOTE);
    const char *instance = dig_text(kube_container_status(pod), "containerID");
    *summary = (struct summary){
        .uid = xstrdup(dig_text(pod, "metadata.uid")),
        .workspace = *workspace ? xstrdup(workspace) : NULL,
        .state = state_of(pod, &cause),
        .version = strtoull(dig_text(pod, "metadata.resourceVersion"), NULL, 10),
        .main_token = *kube_annotation(pod, IDLE_NOTE) ? 0 : main_token_from(instance),
        .facts = facts_of(pod),
    };
    summary->reason = explanation(cause);
}

void kube_summary_free(struct summary *summary)
{
    free(summary->uid);
    free(summary->workspace);
    free(summary->reason);
    json_decref(summary->facts);
}

uint64_t kube_version_told(const struct sandbox *sandbox)
{
    const struct told *told = sandbox->data;
    return told && monotonic_ms() - told->at < VERSION_TRUST_MS ? told->version : 0;
}

void kube_describe(struct sandbox *sandbox, const struct summary *summary)
{
    if (summary->version < kube_version_told(sandbox) || !sandbox->is_listed)
        return;
    struct told *told = sandbox->data = sandbox->data ? sandbox->data : NEW(struct told);
    told->version = summary->version;
    told->at = monotonic_ms();
    set_string(&told->workspace, summary->workspace);
    sandbox->default_workspace = told->workspace;
    sandbox->main_token = summary->main_token;
    json_object_update(sandbox->facts, summary->facts);
    sandbox_observe(sandbox, summary->state, summary->reason);
}

void kube_release(struct sandbox *sandbox)
{
    cleanup_free struct told *told = steal(&sandbox->data);
    sandbox->default_workspace = NULL;
    if (told)
        free(told->workspace);
}
