/* runs/main: a container's own process, seen through the engine alone. */
#include "providers/drivers/docker/docker.h"

#include "common/protocol.h"

#include <signal.h>

enum {
    /* What Docker records for a process that vanished while it was down. */
    EXIT_UNKNOWN = 255,
    REPLAY_MS = 2000,
};

struct container_log {
    struct task *task;
    uint64_t token;
    bool has_terminal, is_exit_observed, is_replaced;
    int64_t exit;
    /* This call is open from the start, since the container may be removed or restarted as it
     * exits. */
    struct http_call *wait;
    bool is_awaited;
    struct error wait_error;

    const char *reason; /* a caveat about the log, or NULL */

    struct frames frames;
    struct log_cursor logs[STREAMS];
};

static void release_log(struct container_log *self)
{
    if (self->wait)
        http_cancel(self->wait);
    json_object_del(engine_of(self->task)->followed, sandbox_id(self->task->sandbox));
}

static TASK_VARIABLES(log_of, struct container_log, release_log);

static void on_exit_status(void *owner, struct http_reply *reply)
{
    struct container_log *self = owner;
    self->wait = NULL;
    self->wait_error = reply->error;
    /* A wait that fails after it has begun still gives a StatusCode, which means nothing. */
    bool has_failed = reply->error.code || *dig_text(reply->json, "Error.Message");
    self->exit = has_failed ? -1 : dig_number(reply->json, "StatusCode", -1);
    self->is_exit_observed = self->exit >= 0;
    if (self->is_awaited)
        task_resume(self->task, NULL, NULL);
}

static void begin(struct task *task)
{
    const json_t *container = container_of_task(task);
    struct container_log *self = log_of(task);
    *self =
        (struct container_log){ task, main_token_of(container), dig_flag(container, "Config.Tty"),
                                .exit = dig_number(container, "State.ExitCode", -1) };
    struct http_request request = { .timeout_ms = HTTP_NO_DEADLINE, .rules = { { 404 } } };
    json_object_set_new(engine_of(task)->followed, sandbox_id(task->sandbox), json_true());
    if (self->token != sandbox_main_token(task->sandbox)) {
        main_ended(task->job, -1, "the container was started again before its end was seen");
        task_end(task, NULL);
    } else if (is_alive(container)) {
        self->wait = http_start(task->endpoint, &request, on_exit_status, self,
                                "POST /containers/%s/wait", sandbox_id(task->sandbox));
    }
}

static void pass_on(struct container_log *self, int stream, struct span bytes)
{
    log_pass_on(&self->logs[stream], self->task->job, stream, bytes);
}

static void on_log(void *owner, struct span input)
{
    struct task *task = owner;
    struct container_log *self = log_of(task);
    struct span piece;
    if (self->has_terminal) {
        pass_on(self, STDOUT, input);
        return;
    }
    for (int kind; (kind = frames_next(&self->frames, &input, &piece));) {
        if (kind < 0 || kind == FRAME_TROUBLE) {
            task_fail(task, EREMOTEIO, "%s cannot give the log: %.*s", task->endpoint->name,
                      kind < 0 ? 0 : (int)piece.len, kind < 0 ? "" : piece.data);
            return;
        }
        pass_on(self, kind == FRAME_STDOUT ? STDOUT : STDERR, piece);
    }
}

static void on_log_end(struct task *task, struct http_reply *reply)
{
    if (reply->status == 501)
        log_of(task)->reason = "the container's logging driver keeps no log to read";
}

/* The engine answers 404 or 409 for a container that is removed as it exits. */
static void read_log(struct task *task, bool follows)
{
    struct container_log *self = log_of(task);
    struct http_request request = { .rules = { { 404 }, { 409 }, { 501 } }, .on_bytes = on_log };
    request.timeout_ms = follows ? HTTP_NO_DEADLINE : 0;
    self->frames = (struct frames){ 0 };
    for_each_row (log, self->logs)
        log_rewind(log);
    task_call(task, &request, on_log_end, "GET /containers/%s/logs?stdout=1&stderr=1&follow=%d",
              sandbox_id(task->sandbox), follows);
}

static void follow_log(struct task *task)
{
    if (is_alive(container_of_task(task)))
        read_log(task, true);
}

static void keep_waiting(void *what)
{
}

static void await_exit(struct task *task)
{
    struct container_log *self = log_of(task);
    self->is_awaited = self->wait;
    if (self->is_awaited)
        task_wait(task, keep_waiting, NULL);
}

/* Following may stop short of the last lines, so the log is read once more. */
static void read_rest_if_same(struct task *task, struct http_reply *reply)
{
    struct container_log *self = log_of(task);
    self->is_replaced = reply->status != 404 && main_token_of(reply->json) != self->token;
    if (reply->status == 404 || self->is_replaced)
        return;
    if (!self->is_exit_observed)
        self->exit = dig_number(reply->json, "State.ExitCode", -1);
    keep_container(task, reply->json);
    if (is_alive(reply->json))
        task_fail(task, EREMOTEIO, "%s stopped waiting for a live container", task->endpoint->name);
    else
        read_log(task, false);
}

static void look_again(struct task *task)
{
    const struct container_log *self = log_of(task);
    if (self->wait_error.code)
        task_end(task, &self->wait_error);
    else
        task_call(task, &(struct http_request){ .rules = { { 404 } } }, read_rest_if_same,
                  "GET /containers/%s/json", sandbox_id(task->sandbox));
}

static bool is_in_doubt(const struct container_log *self)
{
    return self->exit < 0 || self->exit > UINT8_MAX ||
           (self->exit == EXIT_UNKNOWN && !self->is_exit_observed);
}

static void on_past_event(void *owner, json_t *event)
{
    struct container_log *self = log_of(owner);
    const char *action = dig_text(event, "Action");
    const char *code = dig_text(event, "Actor.Attributes.exitCode");
    if (streq(action, "start")) {
        self->exit = -1;
    } else if (*code && (streq(action, "die") || streq(action, "died"))) {
        self->exit = strtol(code, NULL, 10);
        self->is_exit_observed = true;
    }
}

/* An engine that saw the process end keeps an event of that for a while. */
static void find_exit_event(struct task *task)
{
    const struct container_log *self = log_of(task);
    json_auto_t *wanted = json_pack("{s:[s]}", "container", sandbox_id(task->sandbox));
    cleanup_free char *filters = json_dumps(wanted, JSON_COMPACT);
    cleanup_free char *until = xasprintf("%.6f", (double)realtime_ns() / 1e9);
    /* Given a time that has passed, Podman replays nothing; it has a flag of its own. */
    struct http_request request = {
        .query = PAIRS("since", "1", engine_of(task)->is_podman ? "stream" : "until",
                       engine_of(task)->is_podman ? "0" : until, "filters", filters),
        .takes_failure = true,
        .on_line = on_past_event,
        .silence_ms = REPLAY_MS,
    };
    if (is_in_doubt(self) && !self->is_replaced)
        task_call(task, &request, NULL, "GET /events");
}

static void conclude(struct task *task)
{
    const struct container_log *self = log_of(task);
    const char *reason = self->reason;
    if (!reason && engine_of(task)->is_podman &&
        dig_flag(container_of_task(task), "HostConfig.AutoRemove"))
        reason = "Podman removes this container's log as it ends, so its last lines may be missing";
    if (dig_flag(container_of_task(task), "State.OOMKilled"))
        reason = "the container ran out of memory";
    if (is_in_doubt(self))
        main_ended(task->job, -1, "the engine did not see the process end");
    else
        main_ended(task->job, (int)self->exit, reason);
}

JOB(docker_follow_main, fetch_container, begin, follow_log, await_exit, look_again, find_exit_event,
    conclude)

static void on_signalled(struct task *task, struct http_reply *reply)
{
    bool was_to_end_it = task->job->signal == SIGKILL || task->job->signal == SIGTERM;
    if (reply->status == 409 && !was_to_end_it)
        task_fail(task, ESRCH, "%s", reply->message.text);
}

static void send_signal(struct task *task)
{
    task_call(task, &(struct http_request){ .rules = { { 404, ENODEV }, { 409 } } }, on_signalled,
              "POST /containers/%s/kill?signal=%d", sandbox_id(task->sandbox), task->job->signal);
}

JOB(docker_signal_main, send_signal)
