/* What the parts of the Kubernetes driver share. A sandbox is one container of a pod. */
#pragma once

#include "providers/kit/containers/containers.h"
#include "providers/kit/task.h"

#define PODS "/api/v1/namespaces/%s/pods"

/* Names in the pods that sbxfs makes. */
#define CONTAINER_NAME "sandbox"
#define SEEDING_CONTAINER "sbxfs-workspace" /* copies the workspace from the image to a volume */
#define SECRET_PREFIX "sbxfs-env-"
#define WORKSPACE_ANNOTATION "sbxfs.workspace"
#define IDLE_ANNOTATION "sbxfs.idle"
#define CREATE_ANNOTATION                                                                          \
    "sbxfs.create" /* differs for each create, so that one can find its own pod */

#define DEFAULT_CONTAINER_ANNOTATION "kubectl.kubernetes.io/default-container"

struct cluster {
    struct endpoint endpoint;
    struct provider *provider;
    const char *namespace, *selector; /* the second may be NULL */

    /* credentials.c */
    json_t *login;
    struct child *plugin;

    /* mirror.c */
    struct mirrored_pod *pods; /* by name */
    struct task *watcher;
    bool is_current, was_watching;
    struct op *awaiting_mirror;
    struct timer report_again, recovery;
    uint64_t report_again_ms;
    json_t *followed; /* by uid, the latest object of each pod whose runs/main is being followed */
};

static inline struct cluster *cluster_of(const struct task *task)
{
    return provider_data(task->provider);
}

static inline struct endpoint *endpoint_of(const struct provider *provider)
{
    return &((struct cluster *)provider_data(provider))->endpoint;
}

job_fn kube_list, kube_inspect, kube_create, kube_connect, kube_destroy, kube_set, kube_follow_main,
    kube_signal_main;

/* kubeconfig.c */
bool kube_is_present(void);
/*
 * The "context" (a name), "namespace", "cluster" and "user" to use, the last two as a kubeconfig
 * has them but with paths that are whole. A NULL `context` leaves it to the settings and the files.
 */
json_t *kube_find_login(const struct options *settings, const char *context, struct error *err);

/* credentials.c: prepares the endpoint for cluster->login. */
int kube_log_in(struct cluster *cluster, struct error *err);

/* pod.c. A `pod` is the API's object, and a summary is the little of it that is kept. */
struct pod_summary {
    char *uid, *image, *workspace, *reason;
    enum sandbox_state state;
    uint64_t version, main_token;
    int64_t created_at;
    struct limits limits;
    json_t *labels, *record;
};

const json_t *kube_named(const json_t *list, const char *name);
const char *kube_annotation(const json_t *pod, const char *key);
/* The container that is the sandbox, which is never an injected sidecar; and its status. */
const json_t *kube_container(const json_t *pod);
const json_t *kube_container_status(const json_t *pod);
void kube_summarize(const json_t *pod, struct pod_summary *summary);
void kube_summary_free(struct pod_summary *summary);
#define cleanup_summary __attribute__((cleanup(kube_summary_free)))
/* Tells the core, unless it has been told something newer. */
void kube_report(struct sandbox *sandbox, const struct pod_summary *summary);
/* The version of the pod that was reported lately; 0 if none was. */
uint64_t kube_version_reported(const struct sandbox *sandbox);
void kube_release(struct sandbox *sandbox);
bool kube_has_option(const struct sandbox *sandbox, const struct option_value *option);

/* mirror.c */
void kube_mirror_close(struct cluster *cluster);
/* The API has said that the pod is gone, so the mirror must not report it until the watch agrees.
 */
void kube_mirror_note_gone(struct cluster *cluster, const char *name, const char *uid);

/* lifecycle.c */
bool kube_is_ours(const json_t *pod);
/* Asks for the sandbox's pod. `then` gets the pod, or ENODEV in the reply if it is gone. */
void kube_ask_for_pod(struct task *task, reply_fn *then);
/* Steps. The first keeps the pod for the steps after it, or fails with ENODEV. The second tells
 * the core of the pod that is kept. */
step_fn kube_fetch_pod, kube_report_pod;
void kube_keep_pod(struct task *task, json_t *pod);
json_t *kube_pod_of(const struct task *task);
/* These two act on the pod that is kept, and on no other of its name. */
void kube_delete_pod(struct task *task);
void kube_patch_pod(struct task *task, json_t *patch);

/* startup.c: a step that waits until a new pod runs, or until it is clear that it will not. */
step_fn kube_await_start;

/* spec.c */
int kube_check(struct provider *provider, const char *name, const struct options *options,
               struct error *err);
/* A word of a container's command that reaches it unchanged. */
json_t *kube_literal(const char *text);
/* `token` is the value of CREATE_ANNOTATION. */
json_t *kube_pod_spec(const struct sandbox *sandbox, const char *token);
/* The Secret with the variables of that pod's own process, or NULL if it needs none. */
json_t *kube_secret_spec(const struct sandbox *sandbox, const json_t *pod);

/* volumes.c */
/* CLAIM:/PATH[:ro] */
bool kube_parse_claim(const char *text, struct volume_option *volume);
/* Adds to a pod's spec its volumes, and whatever has to fill them. */
void kube_put_volumes(json_t *spec, const struct options *options);
