/* Making a container, with the helper in it before it starts. */
#include "providers/drivers/docker/docker.h"

#include "providers/kit/guest_image.h"
#include "providers/kit/tar.h"

#define HOSTS_FILE "etc/hosts"
#define HOSTS "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"

enum {
    SLOW_MS = 300000
};

static void explain_refusal(struct task *task, const struct http_reply *reply)
{
    static const struct {
        const char *words;
        int code;
        const char *cause;
    } causes[] = {
        { "already in use", EEXIST, "the name is taken" },
        { "storage-opt", EOPNOTSUPP, "the engine's storage cannot enforce disk" },
        { "storage option", EOPNOTSUPP, "the engine's storage cannot enforce disk" },
        { "CPU CFS", EOPNOTSUPP, "the engine cannot enforce cpus on its machine" },
    };
    struct error err = reply->error;
    task->job->made_nothing = !reply->may_have_acted;
    for_each_row (row, causes) {
        if (strcasestr(reply->message.text, row->words)) {
            error_format(&err, row->code, "%s: %s", row->cause, err.text);
            task->job->made_nothing = true;
        }
    }
    task_end(task, &err);
}

static void on_created(struct task *task, struct http_reply *reply)
{
    const char *id = dig_text(reply->json, "Id");
    json_t *warning;
    size_t i;
    struct error err;
    if (reply->error.code) {
        explain_refusal(task, reply);
        return;
    }
    json_array_foreach (dig(reply->json, "Warnings"), i, warning)
        sandbox_say(task->sandbox, "%s warns: %s", task->endpoint->name, dig_text(warning, ""));
    set_string(&task->sandbox->id, *id ? id : NULL);
    if (!*id)
        task_fail(task, EREMOTEIO, "%s did not give the container's id", task->endpoint->name);
    else if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
}

static void ask_to_create(struct task *task)
{
    struct error err;
    const struct guest_image *helper = guest_image(engine_of(task)->machine, &err);
    if (!helper) {
        task_end(task, &err);
        return;
    }
    struct http_request request = {
        .json = container_spec(task, helper),
        .timeout_ms = SLOW_MS,
        .takes_failure = true,
        .rules = { { 400, EINVAL } },
    };
    json_object_set(task->notes, "spec", request.json);
    task->job->made_nothing = false;
    task_call(task, &request, on_created, "POST /containers/create?name=%s",
              task->sandbox->native_name);
}

/* A rootless engine with no cgroups takes limits, shows them, and drops them at the start. */
static void check_cgroups(struct task *task, struct http_reply *reply)
{
    if (streq(dig_text(reply->json, "CgroupDriver"), "none"))
        task_fail(task, EOPNOTSUPP, "the engine has no cgroups, so it cannot enforce %s",
                  first_limit(dig(task->notes, "spec")));
}

static void verify_limits(struct task *task)
{
    struct error err;
    if (check_limits(dig(task->notes, "spec"), container_of_task(task), &err) < 0)
        task_end(task, &err);
    else if (first_limit(dig(task->notes, "spec")))
        task_call(task, NULL, check_cgroups, "GET /info");
}

static void upload_helper(struct task *task)
{
    const struct guest_image *helper = guest_image(engine_of(task)->machine, &(struct error){ 0 });
    bool lacks_hosts = dig_flag(task->notes, "spec.NetworkDisabled") &&
                       !mount_holding(container_of_task(task), "/" HOSTS_FILE);
    cleanup_buf struct buf archive = { 0 };
    pack_dir(&archive, task, lacks_hosts ? "." GUEST_VOLUME "/" GUEST_SUBDIR : GUEST_SUBDIR,
             helper);
    if (lacks_hosts)
        tar_add(&archive, &(struct tar_entry){ HOSTS_FILE, 0644, 0, 0, span_of(HOSTS) });
    upload(task, lacks_hosts ? "/" : GUEST_VOLUME, &archive, NULL);
}

static void make_missing_workspace(struct task *task, struct http_reply *reply)
{
    cleanup_buf struct buf archive = { 0 };
    if (reply->status != 404)
        return;
    pack_dir(&archive, task, workspace_of(container_of_task(task)) + 1, NULL);
    upload(task, "/", &archive, NULL);
}

static void provide_workspace(struct task *task)
{
    const char *workspace = workspace_of(container_of_task(task));
    struct http_request request = { .query = PAIRS("path", workspace), .rules = { { 404 } } };
    if (!dig(task->notes, "spec.WorkingDir") && !mount_holding(container_of_task(task), workspace))
        task_call(task, &request, make_missing_workspace, "HEAD /containers/%s/archive",
                  task->sandbox->id);
}

static void ask_to_start(struct task *task)
{
    task_call(task, &(struct http_request){ .timeout_ms = SLOW_MS }, NULL,
              "POST /containers/%s/start", task->sandbox->id);
}

void make_container(struct task *task)
{
    static step_fn *const plan[] = {
        ask_to_create,     fetch_container, verify_limits,   find_user,        upload_helper,
        provide_workspace, ask_to_start,    fetch_container, report_container, NULL,
    };
    task_enter(task, plan);
}

static void choose_image(struct task *task)
{
    const struct options *options = &task->sandbox->options;
    const char *snapshot = options_text(options, "from", NULL);
    cleanup_free char *reference = snapshot
                                       ? xasprintf(SNAPSHOT_REPOSITORY ":%s", snapshot)
                                       : xstrdup(options_text(options, "image", DEFAULT_IMAGE));
    task_note(task, "reference", reference);
    task->job->made_nothing = true;
}

JOB(docker_create, choose_image, obtain_image, make_container)
