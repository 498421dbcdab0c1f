/* runs/main: a container's own process, seen through the API alone. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include "common/protocol.h"

#include <signal.h>

/* What a kubelet sends as the log, with a 200, once it has removed the container. */
#define NO_LOG "unable to retrieve container logs for "

enum {
    STATUS_LAG_MS = 5000, /* from the end of a log to the kubelet's report of the exit */
    DELETION_LAG_MS = 2000,
    SHORT_GRACE_SECONDS = 10,
};

/* With one of these reasons, the exit code is the kubelet's invention and no process gave it. */
static const char *const unobserved_ends[] = { "ContainerStatusUnknown", "Unknown", "StartError" };

struct pod_log {
    struct task *task;
    uint64_t token;
    bool is_pod_deleted;
    struct log_cursor log;
    struct error log_error;
};

static void release_log(struct pod_log *self)
{
    json_object_del(cluster_of(self->task)->followed, sandbox_id(self->task->sandbox));
}

static TASK_VARIABLES(log_of, struct pod_log, release_log);

static void begin(struct task *task)
{
    *log_of(task) = (struct pod_log){ task, sandbox_main_token(task->sandbox) };
    json_object_set(cluster_of(task)->followed, sandbox_id(task->sandbox), kube_pod_of(task));
}

static bool is_followed(const struct task *task, const json_t *instance)
{
    const struct pod_log *self = log_of(task);
    return main_token_from(dig_text(instance, "containerID")) == self->token;
}

static bool is_running(const struct task *task, const json_t *pod)
{
    const json_t *status = kube_container_status(pod);
    return dig(status, "state.running") && is_followed(task, status);
}

static const json_t *end_of(const struct task *task, const json_t *pod)
{
    const json_t *now = dig(kube_container_status(pod), "state.terminated");
    const json_t *before = dig(kube_container_status(pod), "lastState.terminated");
    return is_followed(task, now) ? now : is_followed(task, before) ? before : NULL;
}

static void on_log(void *owner, struct span bytes)
{
    struct task *task = owner;
    struct pod_log *self = log_of(task);
    self->log.is_astray |= !self->log.read && bytes.len > strlen(NO_LOG) &&
                           memcmp(bytes.data, NO_LOG, strlen(NO_LOG)) == 0;
    log_pass_on(&self->log, task->job, STDOUT, bytes);
}

static void on_log_end(struct task *task, struct http_reply *reply)
{
    struct pod_log *self = log_of(task);
    if (reply->error.code) /* 400 is a container that the kubelet no longer knows */
        error_format(&self->log_error, reply->status == 400 ? ENOENT : reply->error.code, "%s",
                     reply->error.text);
    else if (self->log.is_astray && !self->log.passed)
        error_format(&self->log_error, ENOENT, "its node no longer has it");
    else if (log_has_caught_up(&self->log))
        self->log_error.code = 0;
}

static void read_log(struct task *task, bool follows)
{
    struct pod_log *self = log_of(task);
    const json_t *status = kube_container_status(kube_pod_of(task));
    struct http_request request = {
        .query = PAIRS("container", dig_text(status, "name"), "follow", follows ? "true" : NULL,
                       "previous", is_followed(task, status) ? NULL : "true"),
        .headers = PAIRS("Accept", "*/*"),
        .timeout_ms = follows ? HTTP_NO_DEADLINE : 0,
        .takes_failure = true,
        .on_bytes = on_log,
    };
    log_rewind(&self->log);
    task_call(task, &request, on_log_end, "GET " PODS "/%s/log", cluster_of(task)->namespace,
              sandbox_native_name(task->sandbox));
}

static void follow_log(struct task *task)
{
    if (is_running(task, kube_pod_of(task)))
        read_log(task, true);
}

/* The end of a pod that is deleted shows for a moment only, so the watch keeps it. */
static void check_ended(struct task *task, struct http_reply *reply)
{
    const struct pod_log *self = log_of(task);
    bool is_deleted = !streq(dig_text(reply->json, "metadata.uid"), sandbox_id(task->sandbox));
    json_t *pod = is_deleted
                      ? json_object_get(cluster_of(task)->followed, sandbox_id(task->sandbox))
                      : reply->json;
    kube_keep_pod(task, pod);
    log_of(task)->is_pod_deleted = is_deleted;
    if (reply->error.code && reply->error.code != ENODEV)
        task_end(task, &reply->error);
    else if (!is_running(task, pod))
        return;
    else if (task_step_ms(task) < (is_deleted ? DELETION_LAG_MS : STATUS_LAG_MS))
        task_repeat(task);
    else if (!is_deleted)
        task_fail(task, EREMOTEIO, "the log was cut: %s",
                  self->log_error.code ? self->log_error.text : "it ended before its process");
}

static void await_end(struct task *task)
{
    kube_ask_for_pod(task, check_ended);
}

/* Following may stop short of the last lines, so the log is read once more. */
static void read_rest(struct task *task)
{
    if (end_of(task, kube_pod_of(task)) && !log_of(task)->is_pod_deleted)
        read_log(task, false);
}

static void conclude(struct task *task)
{
    const struct pod_log *self = log_of(task);
    const json_t *end = end_of(task, kube_pod_of(task));
    const char *reason = dig_text(end, "reason");
    int64_t exit = dig_number(end, "exitCode", -1);
    bool may_come = end && self->log_error.code != ENOENT && !log_of(task)->is_pod_deleted &&
                    !dig(kube_pod_of(task), "metadata.deletionTimestamp");
    if (self->log_error.code && may_come)
        task_end(task, &self->log_error);
    else if (exit < 0 || exit > UINT8_MAX ||
             word_index(reason, unobserved_ends, ARRAY_LEN(unobserved_ends)) >= 0)
        main_ended(task->job, -1,
                   ERROR(EIO, "Kubernetes did not see the process end%s%s %s", *reason ? ": " : "",
                         reason, dig_text(end, "message"))
                       ->text);
    else if (self->log_error.code)
        main_ended(task->job, (int)exit,
                   ERROR(EIO, "its log may lack the end: %s", self->log_error.text)->text);
    else
        main_ended(task->job, (int)exit,
                   streq(reason, "OOMKilled") ? "the container ran out of memory" : NULL);
}

JOB(kube_follow_main, kube_fetch_pod, begin, follow_log, await_end, read_rest, conclude)

/*
 * The API has no signals. A deadline that has passed makes the kubelet send SIGTERM, and SIGKILL
 * after the pod's grace period. Only a deletion can shorten that, and then the record keeps the
 * end.
 */
static void end_pod(struct task *task)
{
    int64_t grace = dig_number(kube_pod_of(task), "spec.terminationGracePeriodSeconds", 0);
    struct error err;
    if (!dig(kube_container_status(kube_pod_of(task)), "state.running"))
        return;
    if (task->job->signal == SIGTERM || grace <= SHORT_GRACE_SECONDS)
        kube_patch_pod(task, json_pack("{s:{s:i}}", "spec", "activeDeadlineSeconds", 1));
    else if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
    else
        kube_delete_pod(task);
}

static void check_signal(struct task *task)
{
    if (task->job->signal != SIGTERM && task->job->signal != SIGKILL)
        task_fail(task, EOPNOTSUPP, "Kubernetes can signal runs/main with TERM or KILL only");
}

JOB(kube_signal_main, check_signal, kube_fetch_pod, end_pod)
