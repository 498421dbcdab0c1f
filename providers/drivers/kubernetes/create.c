/* Making a pod. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include <inttypes.h>

enum {
    DELETION_PAUSE_MS = 200
};

struct pod_creation {
    json_t *spec;
};

static void release_creation(struct pod_creation *creation)
{
    json_decref(creation->spec);
}

static TASK_VARIABLES(creation_of, struct pod_creation, release_creation);

static step_fn ask_to_create;

static void pause_for_deletion(struct task *task)
{
    task_sleep(task, DELETION_PAUSE_MS);
}

/* The name may be held by this create's own pod, if a retry followed an attempt that made it. It
 * may also be held by the object that an evicted pod leaves. */
static void on_namesake(struct task *task, struct http_reply *reply)
{
    static step_fn *const again[] = { pause_for_deletion, ask_to_create, NULL };
    static step_fn *const delete_first[] = { kube_delete_pod, pause_for_deletion, ask_to_create,
                                             NULL };
    cleanup_summary struct pod_summary summary;
    kube_summarize(reply->json, &summary);
    kube_keep_pod(task, reply->json);
    if (streq(kube_annotation(reply->json, CREATE_ANNOTATION),
              kube_annotation(creation_of(task)->spec, CREATE_ANNOTATION)))
        return;
    if (reply->error.code == ENODEV)
        task_switch(task, again);
    else if (reply->error.code && !task->job->made_nothing)
        task_end(task, &reply->error);
    else if (summary.state == SB_GONE && kube_is_ours(reply->json))
        task_switch(task, delete_first);
    else
        task_fail(task, EEXIST, "a pod named %s exists", sandbox_native_name(task->sandbox));
}

static void on_created(struct task *task, struct http_reply *reply)
{
    struct error err = reply->error;
    task->job->made_nothing = err.code && !reply->may_have_acted;
    /* With a 500 the server has given the request up, unless it says that it timed out. */
    if (task->job->made_nothing ||
        (reply->status == 500 && !strcasestr(dig_text(reply->json, "reason"), "timeout")))
        sandbox_create_is_answered(task->sandbox);
    /* Admission refuses with 403 too, and then the fault is the pod's and not the caller's. */
    if (err.code == EACCES && strstr(reply->message.text, "\" is forbidden: "))
        err.code = EINVAL;
    if (reply->status == 409 && err.code == EEXIST)
        kube_ask_for_pod(task, on_namesake);
    else if (err.code)
        task_end(task, &err);
    else
        kube_keep_pod(task, reply->json);
}

static void ask_to_create(struct task *task)
{
    struct error err;
    if (sandbox_create_is_sent(task->sandbox, &err) < 0) {
        task_end(task, &err);
        return;
    }
    struct http_request request = {
        .json = json_incref(creation_of(task)->spec),
        .is_repeatable = true,
        .takes_failure = true,
        .rules = { { 400, EINVAL }, { 404, EINVAL }, { 409, EEXIST }, { 422, EINVAL } },
    };
    task->job->made_nothing = false;
    task_call(task, &request, on_created, "POST " PODS, cluster_of(task)->namespace);
}

static void make_pod(struct task *task)
{
    static step_fn *const plan[] = { ask_to_create, NULL };
    cleanup_free char *token = xasprintf("%016" PRIx64, random_id());
    creation_of(task)->spec = kube_pod_spec(task->sandbox, token);
    task->job->made_nothing = true;
    task_enter(task, plan);
}

/* The option that admission has changed, or NULL. Such a pod must not pass for what was asked. */
static const char *changed_by_admission(const json_t *spec, const json_t *pod)
{
    cleanup_summary struct pod_summary asked;
    cleanup_summary struct pod_summary given;
    kube_summarize(spec, &asked);
    kube_summarize(pod, &given);
    const json_t *runtime = dig(spec, "spec.runtimeClassName");
    if (asked.limits.millicpus && asked.limits.millicpus != given.limits.millicpus)
        return "cpus";
    if (asked.limits.memory && asked.limits.memory != given.limits.memory)
        return "memory";
    return runtime && !json_equal(runtime, dig(pod, "spec.runtimeClassName")) ? "runtime-class"
                                                                              : NULL;
}

static void record_pod(struct task *task)
{
    const char *uid = dig_text(kube_pod_of(task), "metadata.uid");
    const char *changed = changed_by_admission(creation_of(task)->spec, kube_pod_of(task));
    struct error err;
    task->job->made_nothing = false;
    sandbox_set_id(task->sandbox, *uid ? uid : NULL);
    if (!*uid)
        task_fail(task, EREMOTEIO, "Kubernetes did not give the pod's uid");
    else if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
    else if (changed)
        task_fail(task, EOPNOTSUPP, "the cluster changed %s, so it cannot be enforced", changed);
}

static void on_secret_made(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        task_fail(task, reply->error.code,
                  "env with command or image-command needs a Secret, which the role must allow "
                  "sbxfs to create: %s",
                  reply->error.text);
}

/* The name is random, so a 409 means that an earlier attempt has made it. */
static void make_secret(struct task *task)
{
    struct http_request request = {
        .json = kube_secret_spec(task->sandbox, kube_pod_of(task)),
        .is_repeatable = true,
        .takes_failure = true,
        .rules = { { 409 }, { 422, EINVAL } },
    };
    if (request.json)
        task_call(task, &request, on_secret_made, "POST /api/v1/namespaces/%s/secrets",
                  cluster_of(task)->namespace);
}

JOB(kube_create, make_pod, record_pod, make_secret, kube_await_start)
