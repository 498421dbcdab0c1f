/* Making a container, with the helper in it before it starts. */
#include "providers/drivers/docker/docker.h"

#include "providers/kit/guest_image.h"
#include "providers/kit/tar.h"

#define HOSTS_FILE "etc/hosts"
#define HOSTS "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"

enum {
    SLOW_MS = 300000
};

static void release_creation(struct container_creation *creation)
{
    json_decref(creation->original);
    json_decref(creation->changed_env);
    json_decref(creation->spec);
}

TASK_VARIABLES(creation_of, struct container_creation, release_creation);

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
    /* A status above 501 is a proxy's, and says nothing of what the engine went on to do. */
    if (reply->error.code &&
        (!reply->may_have_acted || (reply->status >= 400 && reply->status <= 501)))
        sandbox_create_is_answered(task->sandbox);
    if (reply->error.code) {
        explain_refusal(task, reply);
        return;
    }
    json_array_foreach (dig(reply->json, "Warnings"), i, warning)
        sandbox_say(task->sandbox, "%s warns: %s", task->endpoint->name, dig_text(warning, ""));
    sandbox_set_id(task->sandbox, *id ? id : NULL);
    if (!*id)
        task_fail(task, EREMOTEIO, "%s did not give the container's id", task->endpoint->name);
    else if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
}

static void ask_to_create(struct task *task)
{
    struct error err;
    const struct guest_image *helper = guest_image(engine_of(task)->machine, &err);
    if (!helper || sandbox_create_is_sent(task->sandbox, &err) < 0) {
        task_end(task, &err);
        return;
    }
    struct http_request request = {
        .json = container_spec(task, helper),
        .timeout_ms = SLOW_MS,
        .takes_failure = true,
        .rules = { { 400, EINVAL } },
    };
    creation_of(task)->spec = json_incref(request.json);
    task->job->made_nothing = false;
    task_call(task, &request, on_created, "POST /containers/create?name=%s",
              sandbox_native_name(task->sandbox));
}

static void fetch_chosen_runtime(struct task *task)
{
    if (dig(creation_of(task)->spec, "HostConfig.Runtime"))
        fetch_runtime(task);
}

/* Before it starts, so that nothing runs with less isolation than was asked for. */
static void verify_container(struct task *task)
{
    const json_t *wanted = dig(creation_of(task)->spec, "HostConfig");
    const json_t *container = container_of_task(task);
    struct error err;
    if (check_runtime(engine_of(task), dig_text(wanted, "Runtime"), container, &err) < 0 ||
        check_limits(engine_of(task), wanted, container, &err) < 0)
        task_end(task, &err);
}

static void upload_helper(struct task *task)
{
    const struct guest_image *helper = guest_image(engine_of(task)->machine, &(struct error){ 0 });
    bool lacks_hosts = dig_flag(creation_of(task)->spec, "NetworkDisabled") &&
                       !mount_holding(container_of_task(task), "/" HOSTS_FILE);
    cleanup_buf struct buf archive = { 0 };
    pack_helper(&archive, task, lacks_hosts ? "." GUEST_VOLUME "/" GUEST_SUBDIR : GUEST_SUBDIR,
                helper);
    if (lacks_hosts)
        tar_add(&archive, &(struct tar_entry){ HOSTS_FILE, 0644, 0, 0, span_of(HOSTS) });
    upload(task, lacks_hosts ? "/" : GUEST_VOLUME, &archive, NULL);
}

static void ask_to_start(struct task *task)
{
    task_call(task, &(struct http_request){ .timeout_ms = SLOW_MS }, NULL,
              "POST /containers/%s/start", sandbox_id(task->sandbox));
}

void make_container(struct task *task)
{
    static step_fn *const plan[] = {
        fetch_engine_info,
        ask_to_create,
        fetch_container,
        fetch_chosen_runtime,
        verify_container,
        find_user,
        upload_helper,
        carry_checkpoints,
        provide_workspace,
        ask_to_start,
        fetch_container,
        report_container,
        NULL,
    };
    task_enter(task, plan);
}

static void choose_image(struct task *task)
{
    const struct options *options = sandbox_options(task->sandbox);
    const char *snapshot = options_text(options, "from", NULL);
    image_of(task)->reference = snapshot ? xasprintf(SNAPSHOT_REPOSITORY ":%s", snapshot)
                                         : xstrdup(options_text(options, "image", DEFAULT_IMAGE));
    task->job->made_nothing = true;
}

JOB(docker_create, choose_image, obtain_image, make_container)
