/* Making a pod, and giving up as soon as it is clear that it will not run. */
#include "providers/drivers/kubernetes/kubernetes.h"

enum {
    SCHEDULE_MS = 5000, /* room that was freed a moment ago takes the scheduler a while to see */
    SLOW_START_MS = 3000,
    WARNINGS_MAX = 3,
};

/* What a container may be waiting for in vain. The kubelet would try again for ever. */
static const struct dead_end {
    const char *reason;
    int code;
} dead_ends[] = {
    { "InvalidImageName", EINVAL },        { "ErrImagePull", EREMOTEIO },
    { "ImagePullBackOff", EREMOTEIO },     { "ErrImageNeverPull", EREMOTEIO },
    { "ImageInspectError", EREMOTEIO },    { "RegistryUnavailable", EREMOTEIO },
    { "CreateContainerError", EREMOTEIO }, { "CreateContainerConfigError", EREMOTEIO },
    { "RunContainerError", EREMOTEIO },    { "SignatureValidationFailed", EREMOTEIO },
};

/* An evicted pod is gone, but its object keeps the name. */
static void clear_remains(struct task *task, struct http_reply *reply)
{
    cleanup_summary struct summary summary;
    kube_summarize(reply->json, &summary);
    json_object_set(task->notes, "pod", reply->json);
    if (summary.state == SB_GONE && kube_is_ours(reply->json))
        kube_delete_pod(task);
    else if (reply->error.code != ENODEV)
        task_fail(task, EEXIST, "a pod named %s exists", task->sandbox->native_name);
}

static void examine_holder(struct task *task)
{
    kube_ask_for_pod(task, clear_remains);
}

static void let_it_go(struct task *task)
{
    task_sleep(task, 200);
}

static step_fn ask_to_create, await_start;

/* A change that admission makes must not pass for what was asked. */
static int check_admitted(const json_t *wanted, const json_t *pod, struct error *err)
{
    static const struct {
        const char *option, *path;
    } limits[] = { { "cpus", "limits.cpus" },
                   { "memory", "limits.memory" },
                   { "runtime-class", "provider.runtimeClassName" } };
    cleanup_summary struct summary asked;
    cleanup_summary struct summary given;
    kube_summarize(wanted, &asked);
    kube_summarize(pod, &given);
    for_each_row (limit, limits) {
        const json_t *value = dig(asked.facts, limit->path);
        if (value && !json_equal(value, dig(given.facts, limit->path)))
            return error_set(err, EOPNOTSUPP, "the cluster changed %s, so it cannot be enforced",
                             limit->option);
    }
    return 0;
}

static void on_created(struct task *task, struct http_reply *reply)
{
    static step_fn *const again[] = { examine_holder, let_it_go, ask_to_create, await_start, NULL };
    const char *uid = dig_text(reply->json, "metadata.uid");
    struct error err = reply->error;
    task->job->made_nothing = err.code && !reply->may_have_acted;
    /* Admission refuses with 403 too, and then the fault is the pod's and not the caller's. */
    if (err.code == EACCES && strstr(reply->message.text, "\" is forbidden: "))
        err.code = EINVAL;
    if (reply->status == 409 && err.code == EEXIST) {
        task_switch(task, again);
        return;
    }
    if (!err.code && !*uid)
        error_format(&err, EREMOTEIO, "Kubernetes did not give the pod's uid");
    if (!err.code)
        set_string(&task->sandbox->id, uid);
    if (err.code || sandbox_save(task->sandbox, &err) < 0 ||
        check_admitted(dig(task->notes, "wanted"), reply->json, &err) < 0)
        task_end(task, &err);
}

static void ask_to_create(struct task *task)
{
    struct http_request request = {
        .json = kube_pod_spec(task->sandbox),
        .takes_failure = true,
        .rules = { { 400, EINVAL }, { 404, EINVAL }, { 409, EEXIST }, { 422, EINVAL } },
    };
    json_object_set(task->notes, "wanted", request.json);
    task->job->made_nothing = false;
    task_call(task, &request, on_created, "POST " PODS, cluster_of(task)->namespace);
}

static void say_once(struct task *task, const char *news)
{
    json_t *said = dig(task->notes, "said");
    if (*news && !json_object_get(said, news))
        sandbox_say(task->sandbox, "%s", news);
    json_object_set_new_nocheck(said, news, json_true());
}

/* A runtime or a network that fails shows in events alone. Being refused them does no harm. */
static void on_warnings(struct task *task, struct http_reply *reply)
{
    json_t *event;
    size_t i, failures = 0;
    json_array_foreach (dig(reply->json, "items"), i, event) {
        const char *reason = dig_text(event, "reason"), *message = dig_text(event, "message");
        say_once(task, message);
        if (streq(reason, "FailedCreatePodSandBox"))
            failures += (size_t)MAX(dig_number(event, "count", 1), 1);
        if (failures >= WARNINGS_MAX || strstr(message, "no runtime for")) {
            task_fail(task, EREMOTEIO, "the pod cannot start: %s: %s", reason, message);
            return;
        }
    }
    task_repeat(task);
}

static void ask_for_warnings(struct task *task)
{
    cleanup_free char *fields = xasprintf("involvedObject.uid=%s,type=Warning", task->sandbox->id);
    struct http_request request = { .query = PAIRS("fieldSelector", fields),
                                    .takes_failure = true };
    task_call(task, &request, on_warnings, "GET /api/v1/namespaces/%s/events",
              cluster_of(task)->namespace);
}

static int check_progress(const struct task *task, const json_t *pod, const struct summary *summary,
                          struct error *err)
{
    const json_t *status = kube_container_status(pod);
    uint64_t patience_ms = options_number(&task->sandbox->options, "schedule-timeout", SCHEDULE_MS);
    if (!streq(summary->uid, task->sandbox->id) || dig(pod, "metadata.deletionTimestamp"))
        return error_set(err, EREMOTEIO, "the pod was deleted before it had started");
    for_each_row (dead_end, dead_ends)
        if (streq(dig_text(status, "state.waiting.reason"), dead_end->reason))
            return error_set(err, dead_end->code, "the pod cannot start: %s", summary->reason);
    if (after_prefix(summary->reason, "Unschedulable") && task_step_ms(task) >= patience_ms)
        return error_set(err, EREMOTEIO,
                         "no node takes the pod (schedule-timeout waits for one): %s",
                         summary->reason);
    /* A command may end before it is seen to run, and then its log and status are the point. */
    bool has_run = summary->main_token && dig(status, "state.terminated") &&
                   !after_prefix(summary->reason, "StartError");
    if (summary->state == SB_GONE || (summary->state == SB_STOPPED && !has_run))
        return error_set(err, EREMOTEIO, "the pod %s: %s",
                         strstr(summary->reason, "\"/bin/sh\"") ? "needs /bin/sh in its image"
                                                                : "ended at once",
                         summary->reason);
    return 0;
}

static void check_started(struct task *task, struct http_reply *reply)
{
    cleanup_summary struct summary summary;
    struct error err = reply->error;
    kube_summarize(reply->json, &summary);
    if ((err.code && err.code != ENODEV) || check_progress(task, reply->json, &summary, &err) < 0) {
        task_end(task, &err);
    } else if (summary.state != SB_CREATING) {
        kube_describe(task->sandbox, &summary);
        if (summary.state == SB_STOPPED) /* the core takes a new sandbox to be running */
            provider_changed(task->provider);
    } else if (task_step_ms(task) >= SLOW_START_MS) {
        say_once(task, summary.reason);
        ask_for_warnings(task);
    } else {
        task_repeat(task);
    }
}

static void await_start(struct task *task)
{
    kube_ask_for_pod(task, check_started);
}

/* The record must say where the pod may be before there can be one. */
static void begin(struct task *task)
{
    struct error err;
    json_object_set_new(task->notes, "said", json_object());
    task->job->made_nothing = true;
    kube_note_home(task->sandbox);
    if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
}

JOB(kube_create, begin, ask_to_create, await_start)
