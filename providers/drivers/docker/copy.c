/* Snapshots and forks: both commit the container to an image. */
#include "providers/drivers/docker/docker.h"

enum {
    COMMIT_MS = 600000
};

static struct sandbox *original(const struct task *task)
{
    return task->job->source ? task->job->source : task->sandbox;
}

static void note_source(struct task *task, struct http_reply *reply)
{
    const struct sandbox *source = original(task);
    const char *workspace = source->workspace ? source->workspace : workspace_of(reply->json);
    const json_t *mount = mount_holding(reply->json, workspace);
    json_object_set(task->notes, "source", reply->json);
    if (mount)
        task_fail(task, EOPNOTSUPP,
                  "the workspace is on the volume at %s, which a snapshot or fork would leave "
                  "out; use ctl/checkpoint",
                  dig_text(mount, "Destination"));
}

static void fetch_source(struct task *task)
{
    task->job->made_nothing = true;
    task_call(task, &(struct http_request){ .rules = { { 404, ENODEV } } }, note_source,
              "GET /containers/%s/json", original(task)->id);
}

static void commit(struct task *task, const char *repository, const char *tag)
{
    cleanup_free char *reference = xasprintf("%s:%s", repository, tag);
    bool is_running = streq(dig_text(task->notes, "source.State.Status"), "running");
    struct http_request request = { .json = json_object(), .timeout_ms = COMMIT_MS };
    task_note(task, "reference", reference);
    task_call(task, &request, NULL, "POST /commit?container=%s&repo=%s&tag=%s&pause=%d",
              original(task)->id, repository, tag, is_running);
}

static void refuse_if_there(struct task *task, struct http_reply *reply)
{
    if (reply->status != 404)
        task_fail(task, EEXIST, "the image " SNAPSHOT_REPOSITORY ":%s exists already",
                  task->job->name);
}

static void check_snapshot_name(struct task *task)
{
    task_call(task, &(struct http_request){ .rules = { { 404 } } }, refuse_if_there,
              "GET /images/" SNAPSHOT_REPOSITORY ":%s/json", task->job->name);
}

static void commit_snapshot(struct task *task)
{
    commit(task, SNAPSHOT_REPOSITORY, task->job->name);
}

static void commit_fork(struct task *task)
{
    commit(task, FORK_REPOSITORY, task->sandbox->native_name);
}

JOB(docker_snapshot, fetch_source, check_snapshot_name, commit_snapshot, fetch_image)
JOB(docker_fork, fetch_source, commit_fork, fetch_image, make_container)
