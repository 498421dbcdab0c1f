/* Asking after one pod, changing it and deleting it. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include "journal/state.h"

enum {
    LAST_WORDS_MS = 5000,
    /* With 0 the API would forget the pod without waiting for its node. */
    GRACE_SECONDS = 1,
};

static char *home_of(const struct cluster *cluster)
{
    return xasprintf("%s at %s", cluster->namespace, cluster->endpoint.url);
}

void kube_note_home(struct sandbox *sandbox)
{
    cleanup_free char *home = home_of(sandbox->provider->data);
    json_object_set_new(sandbox->memo, "home", json_string(home));
}

/* After `kubectl config use-context`, another cluster's "not found" would orphan the pod. */
int kube_check_home(const struct sandbox *sandbox, struct error *err)
{
    cleanup_free char *home = home_of(sandbox->provider->data);
    const char *recorded = dig_text(sandbox->memo, "home");
    if (!*recorded || streq(recorded, home))
        return 0;
    return error_set(err, EHOSTUNREACH,
                     "its pod is in the namespace %.180s, but the provider is now %.180s: set its "
                     "context and namespace back",
                     recorded, home);
}

bool kube_is_ours(const json_t *pod)
{
    return streq(dig_text(json_object_get(dig(pod, "metadata.labels"), OWNER_LABEL), ""),
                 state_owner());
}

const json_t *kube_noted_pod(const struct task *task)
{
    return json_object_get(task->notes, "pod");
}

void kube_ask_for_pod(struct task *task, reply_fn *then)
{
    struct http_request request = { .takes_failure = true, .rules = { { 404, ENODEV } } };
    struct error err;
    if (kube_check_home(task->sandbox, &err) < 0)
        task_end(task, &err);
    else
        task_call(task, &request, then, "GET " PODS "/%s", cluster_of(task)->namespace,
                  task->sandbox->native_name);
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
    if (sandbox->id ? !streq(uid, sandbox->id) : !kube_is_ours(reply->json))
        return error_set(err, ENODEV, "another pod has its name");
    return 0;
}

static void note_pod(struct task *task, struct http_reply *reply)
{
    struct sandbox *sandbox = task->sandbox;
    struct error err;
    if (check_pod(sandbox, reply, &err) == 0) {
        json_object_set(task->notes, "pod", reply->json);
        return;
    }
    if (err.code == ENODEV && sandbox->id) {
        kube_mirror_bury(cluster_of(task), sandbox->native_name, sandbox->id);
        /* Once it is known to be gone, the exit status of runs/main would come too late. */
        if (json_object_get(cluster_of(task)->followed, sandbox->id) &&
            task_step_ms(task) < LAST_WORDS_MS) {
            task_repeat(task);
            return;
        }
    }
    task_end(task, &err);
}

void kube_fetch_pod(struct task *task)
{
    kube_ask_for_pod(task, note_pod);
}

void kube_report_pod(struct task *task)
{
    cleanup_summary struct summary summary;
    kube_summarize(kube_noted_pod(task), &summary);
    if (!task->sandbox->id)
        task->sandbox->id = xstrdup(summary.uid);
    kube_describe(task->sandbox, &summary);
}

JOB(kube_inspect, kube_fetch_pod, kube_report_pod)

/* 409 is a uid that does not match. */
void kube_delete_pod(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:i, s:{s:s}}", "gracePeriodSeconds", GRACE_SECONDS, "preconditions",
                          "uid", dig_text(kube_noted_pod(task), "metadata.uid")),
        .is_repeatable = true,
        .rules = { { 404 }, { 409 } },
    };
    task_call(task, &request, NULL, "DELETE " PODS "/%s", cluster_of(task)->namespace,
              task->sandbox->native_name);
}

static void check_deleted(struct task *task, struct http_reply *reply)
{
    if (reply->error.code && reply->error.code != ENODEV)
        task_fail(task, ETIMEDOUT, "the deletion is not confirmed: %s", reply->error.text);
    else if (check_pod(task->sandbox, reply, &(struct error){ 0 }) == 0)
        task_repeat(task);
    else
        kube_mirror_bury(cluster_of(task), task->sandbox->native_name,
                         dig_text(kube_noted_pod(task), "metadata.uid"));
}

static void await_deletion(struct task *task)
{
    kube_ask_for_pod(task, check_deleted);
}

JOB(kube_destroy, kube_fetch_pod, kube_delete_pod, await_deletion)

static void note_patched(struct task *task, struct http_reply *reply)
{
    json_object_set(task->notes, "pod", reply->json);
}

/* A uid cannot be changed, so naming it fails the patch on any other pod. */
void kube_patch_pod(struct task *task, json_t *patch)
{
    json_auto_t *whole = patch;
    json_auto_t *identity =
        json_pack("{s:{s:s}}", "metadata", "uid", dig_text(kube_noted_pod(task), "metadata.uid"));
    json_object_update_recursive(whole, identity);
    cleanup_free char *body = json_dumps(whole, JSON_COMPACT);
    struct http_request request = {
        .headers = PAIRS("Content-Type", "application/merge-patch+json"),
        .body = span_of(body),
        .is_repeatable = true,
        .rules = { { 404, ENODEV }, { 422, EINVAL } },
    };
    task_call(task, &request, note_patched, "PATCH " PODS "/%s", cluster_of(task)->namespace,
              task->sandbox->native_name);
}

static void gather_labels(struct task *task)
{
    json_t *labels = json_object();
    json_object_set_new(task->notes, "labels", labels);
    for_each_option (option, task->job->changes) {
        const char *key = after_prefix(option->key, "label.");
        if (key && json_object_set_new(labels, key, json_string(option->text)) < 0)
            task_fail(task, EINVAL, "%.80s is not UTF-8", option->key);
    }
    if (json_object_size(labels) == 0)
        task_end(task, NULL);
}

static void patch_labels(struct task *task)
{
    kube_patch_pod(task, json_pack("{s:{s:O}}", "metadata", "labels", dig(task->notes, "labels")));
}

JOB(kube_set, gather_labels, kube_fetch_pod, patch_labels, kube_report_pod)
