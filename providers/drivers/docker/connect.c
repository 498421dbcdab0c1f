/*
 * A stream to the helper: an exec of its relay. Each place where the helper could live is tried in
 * turn, first as it is and then with the helper put there.
 */
#include "providers/drivers/docker/docker.h"
#include "providers/kit/shell/bootstrap.h"

/* How the helper begins a complaint of its own. */
#define HELPER_SAYS "sbxfs-guest: "

struct helper_search {
    const struct guest_image *helper;
    struct helper_places places;
    size_t current;
    char *exec_id;
    struct error failure; /* the latest in the current place */
    struct buf failures;  /* a clause for each place that has been given up */
};

static void release_search(struct helper_search *search)
{
    helper_places_free(&search->places);
    free(search->exec_id);
    buf_free(&search->failures);
}

static TASK_VARIABLES(search_of, struct helper_search, release_search);

/* NULL once every place has been tried. */
static const struct helper_place *current_place(const struct task *task)
{
    const struct helper_search *search = search_of(task);
    return search->current < search->places.count ? &search->places.at[search->current] : NULL;
}

static void keep_exec_id(struct task *task, struct http_reply *reply)
{
    set_string(&search_of(task)->exec_id, dig_text(reply->json, "Id"));
}

/* It starts in the root, since a run may have removed the container's working directory. */
static void prepare_exec(struct task *task, json_t *command)
{
    struct http_request request = {
        .json = json_pack("{s:b, s:b, s:b, s:s, s:o}", "AttachStdin", true, "AttachStdout", true,
                          "AttachStderr", true, "WorkingDir", "/", "Cmd", command),
        .is_repeatable = true,
        .rules = { { 404, ENODEV }, { 409, EHOSTDOWN } },
    };
    task_call(task, &request, keep_exec_id, "POST /containers/%s/exec", sandbox_id(task->sandbox));
}

static void start_exec(struct task *task, reply_fn *then)
{
    struct http_request request = {
        .json = json_pack("{s:b, s:b}", "Detach", false, "Tty", false),
        .upgrade = UPGRADE_RAW,
        .rules = { { 409, EHOSTDOWN } },
    };
    task_call(task, &request, then, "POST /exec/%s/start", search_of(task)->exec_id);
}

static void prepare_relay(struct task *task)
{
    const char *dir = current_place(task)->dir;
    prepare_exec(
        task, json_pack("[s++, s, s]", dir, "/", search_of(task)->helper->file_name, "relay", dir));
}

/* The exec may have failed for want of the helper, so the plan goes on to put it there. */
static void keep_failure(struct task *task, const struct error *err)
{
    search_of(task)->failure = *err;
}

static void await_relay(struct task *task, struct http_reply *reply)
{
    task_await_greeting(task, exec_stream(steal(&reply->stream)), keep_failure);
}

static void start_relay(struct task *task)
{
    start_exec(task, await_relay);
}

static void prepare_shell(struct task *task)
{
    prepare_exec(task, json_pack("[s]", "/bin/sh"));
}

static step_fn try_place;

/* The engines' own words are long, and several must fit in one sentence. */
static const char *shorten(const char *failure)
{
    if (strstr(failure, "noexec") ||
        (strstr(failure, "exec failed") && strstr(failure, "permission denied")))
        return "nothing may be executed there";
    if (strstr(failure, "\"/bin/sh\": stat"))
        return "Docker cannot upload to a tmpfs, and there is no /bin/sh to do it";
    return failure;
}

static void give_up_place(struct task *task)
{
    static step_fn *const next[] = { fetch_container, try_place, NULL };
    struct helper_search *search = search_of(task);
    const char *complaint = strstr(search->failure.text, HELPER_SAYS "cannot become a subreaper");
    if (complaint) { /* the kernel is at fault, so no other place would do better */
        task_fail(
            task, EOPNOTSUPP,
            "the container's kernel lacks PR_SET_CHILD_SUBREAPER, as older releases of gVisor "
            "do: use a newer one, or another runtime (%s)",
            complaint);
        return;
    }
    buf_printf(&search->failures, "; in %s: %.300s", current_place(task)->parent,
               shorten(search->failure.text));
    search->current++;
    task_switch(task, next);
}

static void after_install(struct task *task, const struct error *err)
{
    static step_fn *const relay[] = { prepare_relay, start_relay, give_up_place, NULL };
    if (err) {
        keep_failure(task, err);
        give_up_place(task);
    } else {
        task_switch(task, relay);
    }
}

static void install_by_shell(struct task *task, struct http_reply *reply)
{
    struct bootstrap_spec spec = { current_place(task)->dir, "install_helper; finish" };
    task_bootstrap(task, exec_stream(steal(&reply->stream)), &spec, after_install);
}

static void start_shell(struct task *task)
{
    start_exec(task, install_by_shell);
}

static void on_uploaded(struct task *task, struct http_reply *reply)
{
    if (reply->error.code && !reply->status)
        task_end(task, &reply->error);
    else
        after_install(task, reply->error.code ? &reply->error : NULL);
}

static void install_by_engine(struct task *task)
{
    cleanup_buf struct buf archive = { 0 };
    pack_helper(&archive, task, search_of(task)->places.name, search_of(task)->helper);
    upload(task, current_place(task)->parent, &archive, on_uploaded);
}

static void install(struct task *task)
{
    static step_fn *const by_engine[] = { find_user, install_by_engine, NULL };
    static step_fn *const by_shell[] = { prepare_shell, start_shell, NULL };
    task_switch(task, current_place(task)->needs_shell ? by_shell : by_engine);
}

static void try_place(struct task *task)
{
    static step_fn *const plan[] = { prepare_relay, start_relay, install, NULL };
    struct buf *failures = &search_of(task)->failures;
    const char *status = dig_text(container_of_task(task), "State.Status");
    if (!streq(status, "running")) {
        report_container(task);
        task_fail(task, EHOSTDOWN, "the container's state is '%.40s'", status);
    } else if (current_place(task)) {
        task_switch(task, plan);
    } else if (is_made_by_sbxfs(container_of_task(task))) { /* so it has a place that will do */
        task_fail(task, EOPNOTSUPP, "the helper cannot run in the container: %s",
                  shorten(search_of(task)->failure.text));
    } else {
        task_fail(task, EOPNOTSUPP,
                  "the helper needs a place in the container that is writable and executable, "
                  "such as a volume%s",
                  failures->len ? buf_string(failures) : "; the root is read-only");
    }
}

static void find_places(struct task *task)
{
    struct helper_search *search = search_of(task);
    const struct engine *engine = engine_of(task);
    struct error err;
    helper_places_find(&search->places, container_of_task(task), engine->is_podman);
    if (!(search->helper = guest_image(engine->machine, &err)))
        task_end(task, &err);
}

/* Only a container with the helper in it can have a stop refused; see docker_check_verb. */
static void learn_unusual_runtime(struct task *task)
{
    const char *runtime = dig_text(container_of_task(task), "HostConfig.Runtime");
    if (!streq(runtime, "runc") && !streq(runtime, "oci"))
        fetch_engine_info(task);
}

JOB(docker_connect, fetch_container, restore_limits, learn_unusual_runtime, find_places, try_place)
