/* Asking after one pod, changing it and deleting it. */
#include "providers/drivers/kubernetes/kubernetes.h"

enum {
    EXIT_STATUS_MS = 5000,
    /* With 0 the API would forget the pod without waiting for its node. */
    GRACE_SECONDS = 1,
};

struct kept_pod {
    json_t *pod;
};

static void release_pod(struct kept_pod *kept)
{
    json_decref(kept->pod);
}

static TASK_VARIABLES(kept_pod_of, struct kept_pod, release_pod);

void kube_keep_pod(struct task *task, json_t *pod)
{
    json_incref(pod);
    json_decref(kept_pod_of(task)->pod);
    kept_pod_of(task)->pod = pod;
}

json_t *kube_pod_of(const struct task *task)
{
    return kept_pod_of(task)->pod;
}

bool kube_is_ours(const json_t *pod)
{
    return streq(dig_text(json_object_get(dig(pod, "metadata.labels"), OWNER_LABEL), ""),
                 mount_owner());
}

void kube_ask_for_pod(struct task *task, reply_fn *then)
{
    struct http_request request = { .takes_failure = true, .rules = { { 404, ENODEV } } };
    task_call(task, &request, then, "GET " PODS "/%s", cluster_of(task)->namespace,
              sandbox_native_name(task->sandbox));
}

/* With no uid yet, the name may be someone else's. */
static int check_pod(const struct sandbox *sandbox, const struct http_reply *reply,
                     struct error *err)
{
    const char *uid = dig_text(reply->json, "metadata.uid");
    *err = reply->error;
    if (err->code)
        return -1;
    if (!*uid)
        return error_set(err, EREMOTEIO, "Kubernetes did not describe the pod");
    if (sandbox_id(sandbox) ? !streq(uid, sandbox_id(sandbox)) : !kube_is_ours(reply->json))
        return error_set(err, ENODEV, "another pod has its name");
    return 0;
}

static void on_pod(struct task *task, struct http_reply *reply)
{
    struct sandbox *sandbox = task->sandbox;
    struct error err;
    if (check_pod(sandbox, reply, &err) == 0) {
        kube_keep_pod(task, reply->json);
        return;
    }
    if (err.code == ENODEV && sandbox_id(sandbox)) {
        kube_mirror_note_gone(cluster_of(task), sandbox_native_name(sandbox), sandbox_id(sandbox));
        /* The core takes no exit status for runs/main once it knows the pod to be gone. */
        if (json_object_get(cluster_of(task)->followed, sandbox_id(sandbox)) &&
            task_step_ms(task) < EXIT_STATUS_MS) {
            task_repeat(task);
            return;
        }
    }
    task_end(task, &err);
}

void kube_fetch_pod(struct task *task)
{
    kube_ask_for_pod(task, on_pod);
}

void kube_report_pod(struct task *task)
{
    cleanup_summary struct pod_summary summary;
    kube_summarize(kube_pod_of(task), &summary);
    if (!sandbox_id(task->sandbox))
        sandbox_set_id(task->sandbox, summary.uid);
    kube_report(task->sandbox, &summary);
}

JOB(kube_inspect, kube_fetch_pod, kube_report_pod)

/* The API answers 409 if the pod of that name has another uid. */
void kube_delete_pod(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:i, s:{s:s}}", "gracePeriodSeconds", GRACE_SECONDS, "preconditions",
                          "uid", dig_text(kube_pod_of(task), "metadata.uid")),
        .is_repeatable = true,
        .rules = { { 404 }, { 409 } },
    };
    task_call(task, &request, NULL, "DELETE " PODS "/%s", cluster_of(task)->namespace,
              sandbox_native_name(task->sandbox));
}

static void check_deleted(struct task *task, struct http_reply *reply)
{
    if (reply->error.code && reply->error.code != ENODEV)
        task_fail(task, ETIMEDOUT, "the deletion is not confirmed: %s", reply->error.text);
    else if (check_pod(task->sandbox, reply, &(struct error){ 0 }) == 0)
        task_repeat(task);
    else
        kube_mirror_note_gone(cluster_of(task), sandbox_native_name(task->sandbox),
                              dig_text(kube_pod_of(task), "metadata.uid"));
}

static void await_deletion(struct task *task)
{
    kube_ask_for_pod(task, check_deleted);
}

JOB(kube_destroy, kube_fetch_pod, kube_delete_pod, await_deletion)

static void on_patched(struct task *task, struct http_reply *reply)
{
    kube_keep_pod(task, reply->json);
}

/* A uid cannot be changed, so naming it fails the patch on any other pod. */
void kube_patch_pod(struct task *task, json_t *patch)
{
    json_auto_t *whole = patch;
    json_auto_t *identity =
        json_pack("{s:{s:s}}", "metadata", "uid", dig_text(kube_pod_of(task), "metadata.uid"));
    json_object_update_recursive(whole, identity);
    cleanup_free char *body = json_dumps(whole, JSON_COMPACT);
    struct http_request request = {
        .headers = PAIRS("Content-Type", "application/merge-patch+json"),
        .body = span_of(body),
        .is_repeatable = true,
        .rules = { { 404, ENODEV }, { 422, EINVAL } },
    };
    task_call(task, &request, on_patched, "PATCH " PODS "/%s", cluster_of(task)->namespace,
              sandbox_native_name(task->sandbox));
}

static json_t *changed_labels(const struct task *task)
{
    return options_with_prefix(task->job->changes, "label.");
}

static void check_labels(struct task *task)
{
    json_auto_t *labels = changed_labels(task);
    for_each_option (option, task->job->changes) {
        const char *key = after_prefix(option->key, "label.");
        if (key && !json_object_get(labels, key))
            task_fail(task, EINVAL, "%.80s is not UTF-8", option->key);
    }
    if (json_object_size(labels) == 0)
        task_end(task, NULL);
}

static void patch_labels(struct task *task)
{
    kube_patch_pod(task, json_pack("{s:{s:o}}", "metadata", "labels", changed_labels(task)));
}

JOB(kube_set, check_labels, kube_fetch_pod, patch_labels, kube_report_pod)
