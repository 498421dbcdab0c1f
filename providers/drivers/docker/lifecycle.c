/* Stopping, starting, pausing and destroying. Each ends with a look at what really happened. */
#include "providers/drivers/docker/docker.h"

enum {
    SLOW_MS = 120000, /* the core's deadline comes first */
};

struct container_change {
    struct error refusal;
};

static TASK_VARIABLES(change_of, struct container_change, NULL);

/* Each engine has its own way to refuse a verb whose result holds already. So a refusal is only
 * kept, and the state that follows decides. */
static void keep_refusal(struct task *task, struct http_reply *reply)
{
    if (reply->status == 409 || reply->status == 500)
        change_of(task)->refusal = reply->error;
    else if (reply->error.code)
        task_end(task, &reply->error);
}

/* A stop takes up to the container's own stop timeout, so only the core's deadline bounds this. */
static void ask(struct task *task, const char *verb)
{
    struct http_request request = {
        .timeout_ms = HTTP_NO_DEADLINE,
        .takes_failure = true,
        .rules = { { 304 }, { 404, ENODEV } },
    };
    task_call(task, &request, keep_refusal, "POST /containers/%s/%s",
              sandbox_id(task->sandbox) ? sandbox_id(task->sandbox)
                                        : dig_text(container_of_task(task), "Id"),
              verb);
}

static bool status_is(const struct task *task, const char *choices)
{
    const char *status = dig_text(container_of_task(task), "State.Status");
    return parse_choice(status, choices, &(struct error){ 0 }) >= 0;
}

static void conclude(struct task *task, bool has_happened)
{
    const char *refusal = change_of(task)->refusal.text;
    report_container(task);
    if (!has_happened && *refusal)
        task_fail(task, EREMOTEIO, "%s", refusal);
    else if (!has_happened)
        task_fail(task, EREMOTEIO, "%s agreed, but the container's state is '%.40s'",
                  task->endpoint->name, dig_text(container_of_task(task), "State.Status"));
}

static void ask_to_resume(struct task *task)
{
    ask(task, "unpause");
}

static void ask_to_pause(struct task *task)
{
    ask(task, "pause");
}

static void ask_to_start(struct task *task)
{
    ask(task, "start");
}

static void ask_to_stop(struct task *task)
{
    ask(task, "stop");
}

/* Podman neither stops nor kills a paused container. */
static void thaw(struct task *task)
{
    if (status_is(task, "paused"))
        ask_to_resume(task);
}

static void expect_paused(struct task *task)
{
    conclude(task, status_is(task, "paused"));
}

static void expect_running(struct task *task)
{
    conclude(task, status_is(task, "running"));
}

/* Its command may have ended already. */
static void expect_started(struct task *task)
{
    conclude(task, status_is(task, "running") || !change_of(task)->refusal.code);
}

static void expect_stopped(struct task *task)
{
    conclude(task, !status_is(task, "running|paused|stopping|restarting"));
}

/* Files that were worked on through the mount must outlast the stop. */
static void check_stop(struct task *task)
{
    const char *workspace = sandbox_workspace(task->sandbox);
    const json_t *container = container_of_task(task);
    struct error err;
    if (!workspace || !is_alive(container))
        return;
    if (check_runtime_for_stop(engine_of(task), container, workspace, &err) < 0)
        task_end(task, &err);
    else if (overlay_of(engine_of(task), dig_text(container, "HostConfig.Runtime")) != OVERLAY_NONE)
        sandbox_say(task->sandbox, "gVisor keeps only the workspace and volumes through a stop");
}

JOB(docker_pause, ask_to_pause, fetch_container, expect_paused)
JOB(docker_resume, ask_to_resume, fetch_container, expect_running)
JOB(docker_start, ask_to_start, fetch_container, restore_limits, expect_started)
JOB(docker_stop, fetch_engine_info, fetch_container, fetch_runtime, check_stop, thaw, ask_to_stop,
    fetch_container, expect_stopped)

/* Podman's removal would give the container its whole grace time. */
static void kill_first(struct task *task)
{
    if (engine_of(task)->is_podman && status_is(task, "running|paused"))
        task_call(task, &(struct http_request){ .takes_failure = true }, NULL,
                  "POST /containers/%s/kill", dig_text(container_of_task(task), "Id"));
}

static void on_removed(struct task *task, struct http_reply *reply)
{
    if (reply->status == 409 && strstr(reply->message.text, "already in progress"))
        task_repeat(task);
    else if (reply->error.code)
        task_end(task, &reply->error);
}

/* Anonymous volumes go with a container of ours. Anyone else's may hold their data. */
static void remove_container(struct task *task)
{
    const json_t *container = container_of_task(task);
    struct http_request request = {
        .timeout_ms = SLOW_MS,
        .is_repeatable = true,
        .takes_failure = true,
        .rules = { { 404 } },
    };
    task_call(task, &request, on_removed, "DELETE /containers/%s?force=1&v=%d",
              dig_text(container, "Id"), is_made_by_sbxfs(container));
}

static void check_gone(struct task *task, struct http_reply *reply)
{
    if (reply->status != 404)
        task_repeat(task);
}

static void await_gone(struct task *task)
{
    task_call(task, &(struct http_request){ .rules = { { 404 } } }, check_gone,
              "GET /containers/%s/json", dig_text(container_of_task(task), "Id"));
}

static void on_image_removed(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        sandbox_say(task->sandbox, "the fork's image is left: %s", reply->error.text);
}

static void remove_fork_image(struct task *task)
{
    const json_t *container = container_of_task(task);
    const char *image = dig_text(container, "Config.Image");
    if (is_made_by_sbxfs(container) && after_prefix(image, FORK_REPOSITORY ":"))
        task_call(task, &(struct http_request){ .takes_failure = true, .rules = { { 404 } } },
                  on_image_removed, "DELETE /images/%s", image);
}

JOB(docker_destroy, fetch_container, thaw, kill_first, erase_helper, remove_container, await_gone,
    remove_fork_image)
