/* Waiting for a new pod to run, and giving up as soon as it is clear that it will not. */
#include "providers/drivers/kubernetes/kubernetes.h"

/* The kubelet limits how fast it starts pulls, and tries the others again later. */
#define THROTTLED "pull QPS exceeded"

enum {
    SCHEDULE_MS = 5000, /* room that was freed a moment ago takes the scheduler a while to see */
    SLOW_START_MS = 3000,
    WARNINGS_MAX = 3,
};

/* With one of these reasons a container waits in vain. The kubelet would try again for ever. */
static const struct hopeless_wait {
    const char *reason;
    int code;
} hopeless_waits[] = {
    { "InvalidImageName", EINVAL },        { "ErrImagePull", EREMOTEIO },
    { "ImagePullBackOff", EREMOTEIO },     { "ErrImageNeverPull", EREMOTEIO },
    { "ImageInspectError", EREMOTEIO },    { "RegistryUnavailable", EREMOTEIO },
    { "CreateContainerError", EREMOTEIO }, { "CreateContainerConfigError", EREMOTEIO },
    { "RunContainerError", EREMOTEIO },    { "SignatureValidationFailed", EREMOTEIO },
};

struct pod_startup {
    json_t *said;              /* as keys, the lines that are in the journal already */
    struct error unknown_pull; /* a back-off whose cause only the events can tell */
    bool was_throttled;        /* the last pull that is known to have failed only had to wait */
};

static void release_startup(struct pod_startup *startup)
{
    json_decref(startup->said);
}

static TASK_VARIABLES(startup_of, struct pod_startup, release_startup);

static void say_once(struct task *task, const char *news)
{
    struct pod_startup *startup = startup_of(task);
    startup->said = startup->said ? startup->said : json_object();
    if (*news && !json_object_get(startup->said, news))
        sandbox_say(task->sandbox, "%s", news);
    json_object_set_new_nocheck(startup->said, news, json_true());
}

/* A runtime or a network that fails shows in events alone. Being refused them does no harm. */
static void on_warnings(struct task *task, struct http_reply *reply)
{
    struct pod_startup *startup = startup_of(task);
    json_t *event;
    size_t i, failures = 0;
    json_array_foreach (dig(reply->json, "items"), i, event) {
        const char *reason = dig_text(event, "reason"), *message = dig_text(event, "message");
        say_once(task, message);
        if (after_prefix(message, "Failed to pull"))
            startup->was_throttled = strstr(message, THROTTLED);
        if (streq(reason, "FailedCreatePodSandBox"))
            failures += (size_t)MAX(dig_number(event, "count", 1), 1);
        if (failures >= WARNINGS_MAX || strstr(message, "no runtime for")) {
            task_fail(task, EREMOTEIO, "the pod cannot start: %s: %s", reason, message);
            return;
        }
    }
    if (startup->unknown_pull.code && !startup->was_throttled)
        task_end(task, &startup->unknown_pull);
    else
        task_repeat(task);
}

static void ask_for_warnings(struct task *task)
{
    cleanup_free char *fields =
        xasprintf("involvedObject.uid=%s,type=Warning", sandbox_id(task->sandbox));
    struct http_request request = { .query = PAIRS("fieldSelector", fields),
                                    .takes_failure = true };
    task_call(task, &request, on_warnings, "GET /api/v1/namespaces/%s/events",
              cluster_of(task)->namespace);
}

/* `status` is a container's. */
static int check_waiting(struct task *task, const json_t *status, struct error *err)
{
    struct pod_startup *startup = startup_of(task);
    const char *reason = dig_text(status, "state.waiting.reason");
    const char *message = dig_text(status, "state.waiting.message");
    if (strstr(message, THROTTLED)) {
        startup->was_throttled = true;
        return 0;
    }
    /* The Secret is made just after the pod that owns it, and a quick kubelet may look first. */
    if (strstr(message, "secret \"" SECRET_PREFIX) && strstr(message, "not found"))
        return 0;
    for_each_row (wait, hopeless_waits) {
        if (!streq(reason, wait->reason))
            continue;
        /* Older kubelets leave the cause out of a back-off's message. */
        bool lacks_cause = streq(reason, "ImagePullBackOff") && !strstr(message, "ErrImagePull");
        error_format(lacks_cause ? &startup->unknown_pull : err, wait->code,
                     "the pod cannot start: %s: %s", reason, message);
        return lacks_cause ? 0 : -1;
    }
    return 0;
}

static int check_seeding(struct task *task, const json_t *pod, struct error *err)
{
    const json_t *status = kube_named(dig(pod, "status.initContainerStatuses"), SEEDING_CONTAINER);
    const json_t *end = dig(status, "state.terminated") ?: dig(status, "lastState.terminated");
    if (dig_number(end, "exitCode", 0) != 0)
        return error_set(err, EREMOTEIO,
                         "the pod cannot copy the image's workspace to a volume: %s",
                         dig_text(end, "message"));
    return check_waiting(task, status, err);
}

static int check_progress(struct task *task, const json_t *pod, const struct pod_summary *summary,
                          struct error *err)
{
    const json_t *status = kube_container_status(pod);
    uint64_t patience_ms =
        options_number(sandbox_options(task->sandbox), "schedule-timeout", SCHEDULE_MS);
    if (!streq(summary->uid, sandbox_id(task->sandbox)) || dig(pod, "metadata.deletionTimestamp"))
        return error_set(err, EREMOTEIO, "the pod was deleted before it had started");
    startup_of(task)->unknown_pull.code = 0;
    if (check_seeding(task, pod, err) < 0 || check_waiting(task, status, err) < 0)
        return -1;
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
    cleanup_summary struct pod_summary summary;
    struct error err = reply->error;
    kube_summarize(reply->json, &summary);
    if ((err.code && err.code != ENODEV) || check_progress(task, reply->json, &summary, &err) < 0) {
        task_end(task, &err);
    } else if (summary.state != SB_CREATING) {
        kube_report(task->sandbox, &summary);
        if (summary.state == SB_STOPPED) /* the core takes a new sandbox to be running */
            provider_changed(task->provider);
    } else if (task_step_ms(task) >= SLOW_START_MS || startup_of(task)->unknown_pull.code) {
        say_once(task, summary.reason);
        ask_for_warnings(task);
    } else {
        task_repeat(task);
    }
}

void kube_await_start(struct task *task)
{
    kube_ask_for_pod(task, check_started);
}
