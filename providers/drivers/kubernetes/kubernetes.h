/* What the parts of the Kubernetes driver share. A sandbox is one container of a pod. */
#pragma once

#include "providers/kit/containers/containers.h"
#include "providers/kit/task.h"
#include "providers/sandbox/sandbox.h"

#define PODS "/api/v1/namespaces/%s/pods"

/* In the pods that sbxfs makes. */
#define WORKSPACE_NOTE "sbxfs.workspace" /* an annotation, as is the next */
#define IDLE_NOTE "sbxfs.idle"
#define CONTAINER_NAME "sandbox"

#define DEFAULT_CONTAINER_NOTE "kubectl.kubernetes.io/default-container"

struct cluster {
    struct endpoint endpoint;
    struct provider *provider;
    const char *namespace, *selector; /* the second may be NULL */

    /* credentials.c */
    json_t *login;
    struct child *plugin;

    /* mirror.c */
    struct mirrored *pods; /* by name */
    struct task *watcher;
    bool is_current, was_watching;
    struct op *awaiting_mirror;
    struct timer retell, recovery;
    uint64_t retell_ms;
    json_t *followed; /* by uid, the last word on each pod whose runs/main is being followed */
};

static inline struct cluster *cluster_of(const struct task *task)
{
    return task->provider->data;
}

static inline struct endpoint *endpoint_of(const struct provider *provider)
{
    return &((struct cluster *)provider->data)->endpoint;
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
struct summary {
    char *uid, *workspace, *reason;
    enum sandbox_state state;
    uint64_t version, main_token;
    json_t *facts;
};

const json_t *kube_named(const json_t *list, const char *name);
const char *kube_annotation(const json_t *pod, const char *key);
/* The container that is the sandbox, which is never an injected sidecar; and its status. */
const json_t *kube_container(const json_t *pod);
const json_t *kube_container_status(const json_t *pod);
void kube_summarize(const json_t *pod, struct summary *summary);
void kube_summary_free(struct summary *summary);
#define cleanup_summary __attribute__((cleanup(kube_summary_free)))
/* Tells the core, unless it has been told something newer. */
void kube_describe(struct sandbox *sandbox, const struct summary *summary);
/* The version of what it was told lately; 0 if nothing. */
uint64_t kube_version_told(const struct sandbox *sandbox);
void kube_release(struct sandbox *sandbox);

/* mirror.c */
void kube_mirror_close(struct cluster *cluster);
/* The API has said that it is gone, which the watch may not have yet. */
void kube_mirror_bury(struct cluster *cluster, const char *name, const char *uid);

/* lifecycle.c */
/* Refuses a sandbox that was made in another cluster or namespace than the one now configured. */
int kube_check_home(const struct sandbox *sandbox, struct error *err);
void kube_note_home(struct sandbox *sandbox);
bool kube_is_ours(const json_t *pod);
/* Asks for the sandbox's pod. `then` gets the pod, or ENODEV in the reply if it is gone. */
void kube_ask_for_pod(struct task *task, reply_fn *then);
/* Steps. The first notes the "pod", or fails with ENODEV; the second tells the core of it. */
step_fn kube_fetch_pod, kube_report_pod;
const json_t *kube_noted_pod(const struct task *task);
/* These two act on the noted pod, and on no other of its name. */
void kube_delete_pod(struct task *task);
void kube_patch_pod(struct task *task, json_t *patch);

/* spec.c */
int kube_check(struct provider *provider, const char *name, const struct options *options,
               struct error *err);
json_t *kube_pod_spec(const struct sandbox *sandbox);
