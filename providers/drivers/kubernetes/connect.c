/* A stream to the helper: an exec of the pod's shell, which puts the helper there if need be. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include "providers/drivers/kubernetes/place-sh.h"
#include "providers/kit/shell/bootstrap.h"
#include "providers/net/websocket.h"

#define V5 "v5.channel.k8s.io"
#define V4 "v4.channel.k8s.io"

enum {
    CHANNEL_STATUS = 3
};

static int on_status(bool is_text, struct span message, struct error *why)
{
    if (is_text || message.data[0] != CHANNEL_STATUS || message.len == 1)
        return 0;
    json_auto_t *status = json_loadb(message.data + 1, message.len - 1, 0, NULL);
    const char *words = dig_text(status, "message");
    if (strstr(words, "exec: \"/bin/sh\""))
        return error_set(why, EOPNOTSUPP,
                         "the helper needs /bin/sh in the container, since Kubernetes has no other "
                         "way to put a file there; runs/main works without");
    return error_set(why, EHOSTUNREACH, "the exec ended%s%s", *words ? ": " : "", words);
}

/* Only v5 can end standard input. With v4 it ends when the connection is closed. */
static const struct protocol {
    const char *name;
    struct websocket_dialect dialect;
} protocols[] = {
    { V5, { { "\0", 1 }, .has_channels = true, on_status, .farewell = { "\xff\0", 2 } } },
    { V4, { { "\0", 1 }, .has_channels = true, on_status } },
};

static bool is_scratch(const json_t *pod, const json_t *mount)
{
    return dig(kube_named(dig(pod, "spec.volumes"), dig_text(mount, "name")), "emptyDir");
}

static void add_mounts(struct buf *places, const json_t *pod, bool wants_scratch)
{
    json_t *mount;
    size_t i;
    json_array_foreach (dig(kube_container(pod), "volumeMounts"), i, mount)
        if (!dig_flag(mount, "readOnly") && is_scratch(pod, mount) == wants_scratch)
            buf_printf(places, "%s\n", dig_text(mount, "mountPath"));
}

/* The places that go with the pod come before those that outlive it. */
static void list_places(struct buf *places, const json_t *pod)
{
    if (*kube_annotation(pod, WORKSPACE_ANNOTATION))
        buf_puts(places, GUEST_VOLUME "\n");
    buf_puts(places, "/\n/tmp\n");
    add_mounts(places, pod, true);
    add_mounts(places, pod, false);
}

static void await_greeting(struct task *task, const struct error *err)
{
    if (err)
        task_fail(task, err->code == EINVAL ? EOPNOTSUPP : err->code, "%s", err->text);
    else
        task_await_greeting(task, task_take_relay(task), NULL);
}

static void on_upgraded(struct task *task, struct http_reply *reply)
{
    cleanup_free char *chosen = http_header(reply, "Sec-WebSocket-Protocol");
    cleanup_free char *name = xasprintf(".sbxfs-%.8s", sandbox_id(task->sandbox));
    cleanup_buf struct buf places = { 0 };
    list_places(&places, kube_pod_of(task));
    struct bootstrap_spec spec = {
        .script = PLACE_SH,
        .variables = PAIRS("name", name, "places", buf_string(&places), "newline", "\n"),
    };
    for_each_row (protocol, protocols) {
        if (!chosen || !streq(chosen, protocol->name))
            continue;
        struct stream *shell = websocket_stream(steal(&reply->stream), &protocol->dialect);
        task_bootstrap(task, shell, &spec, await_greeting);
        return;
    }
    task_fail(task, EOPNOTSUPP, "Kubernetes speaks neither " V5 " nor " V4 " for an exec");
}

/* Standard error is held open, since containerd ends the input when either output ends. */
static void start_shell(struct task *task)
{
    const json_t *pod = kube_pod_of(task);
    struct http_request request = {
        .query = PAIRS("container", dig_text(kube_container(pod), "name"), "command", "/bin/sh",
                       "command", "-c", "command", "exec /bin/sh 9>&2"),
        .headers = PAIRS("Sec-WebSocket-Protocol", V5 ", " V4),
        .rules = { { 500, EHOSTUNREACH }, { 503, EHOSTUNREACH } }, /* its node does not answer */
        .upgrade = UPGRADE_WEBSOCKET,
    };
    if (!dig(kube_container_status(pod), "state.running"))
        task_fail(task, EHOSTDOWN, "the pod's container is not running");
    else
        task_call(task, &request, on_upgraded,
                  "GET " PODS "/%s/exec?stdin=true&stdout=true&stderr=true",
                  cluster_of(task)->namespace, sandbox_native_name(task->sandbox));
}

JOB(kube_connect, kube_fetch_pod, start_shell)
