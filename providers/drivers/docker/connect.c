/*
 * A stream to the helper: an exec of its relay. Each place where the helper could live is tried in
 * turn, first as it is and then with the helper put there. Every mount tries them in the same
 * order, and so finds the same supervisor.
 */
#include "providers/drivers/docker/docker.h"

#include "providers/kit/guest_image.h"
#include "providers/kit/shell/bootstrap.h"

static void add_place(json_t *places, const char *parent, const char *name, bool needs_shell)
{
    cleanup_free char *dir = xasprintf("%s/%s", streq(parent, "/") ? "" : parent, name);
    json_array_append_new(places, json_pack("{s:s, s:s, s:s, s:b}", "parent", parent, "name", name,
                                            "dir", dir, "needs_shell", needs_shell));
}

static void add_mounts(json_t *places, const json_t *container, const char *type, const char *name,
                       bool needs_shell)
{
    /* Docker lists mounts in no fixed order. */
    for (const char *last = "", *next = NULL;; last = steal(&next)) {
        json_t *mount;
        size_t i;
        json_array_foreach (dig(container, "Mounts"), i, mount) {
            const char *path = dig_text(mount, "Destination");
            if (streq(dig_text(mount, "Type"), type) && dig_flag(mount, "RW") &&
                strcmp(path, last) > 0 && (!next || strcmp(path, next) < 0))
                next = path;
        }
        if (!next)
            return;
        add_place(places, next, name, needs_shell);
    }
}

/* What goes with the container comes before what outlives it. */
static json_t *places_in(const json_t *container, bool is_podman)
{
    json_t *places = json_array(), *flags;
    const char *path;
    cleanup_free char *name = xasprintf(".sbxfs-%.12s", dig_text(container, "Id"));
    if (is_made_by_sbxfs(container)) {
        add_place(places, GUEST_VOLUME, GUEST_SUBDIR, false);
        return places;
    }
    if (!dig_flag(container, "HostConfig.ReadonlyRootfs"))
        add_place(places, "/", name, false);
    /* Docker's upload lands beneath a tmpfs, out of sight. */
    json_object_foreach (dig(container, "HostConfig.Tmpfs"), path, flags)
        add_place(places, path, name, !is_podman);
    add_mounts(places, container, "tmpfs", name, !is_podman);
    add_mounts(places, container, "volume", name, false);
    add_mounts(places, container, "bind", name, false);
    return places;
}

static const char *place(const struct task *task, const char *key)
{
    return dig_text(dig(task->notes, "places.0"), key);
}

/* find_places has seen that there is one. */
static const struct guest_image *helper_of(const struct task *task)
{
    return guest_image(engine_of(task)->machine, &(struct error){ 0 });
}

static void note_exec(struct task *task, struct http_reply *reply)
{
    task_note(task, "exec", dig_text(reply->json, "Id"));
}

static void prepare_exec(struct task *task, json_t *command)
{
    struct http_request request = {
        .json = json_pack("{s:b, s:b, s:b, s:o}", "AttachStdin", true, "AttachStdout", true,
                          "AttachStderr", true, "Cmd", command),
        .is_repeatable = true,
        .rules = { { 404, ENODEV }, { 409, EHOSTDOWN } },
    };
    task_call(task, &request, note_exec, "POST /containers/%s/exec", task->sandbox->id);
}

static void start_exec(struct task *task, reply_fn *then)
{
    struct http_request request = {
        .json = json_pack("{s:b, s:b}", "Detach", false, "Tty", false),
        .upgrade = UPGRADE_RAW,
        .rules = { { 409, EHOSTDOWN } },
    };
    task_call(task, &request, then, "POST /exec/%s/start", task_noted(task, "exec"));
}

static void prepare_relay(struct task *task)
{
    cleanup_free char *path = xasprintf("%s/%s", place(task, "dir"), helper_of(task)->file_name);
    prepare_exec(task, json_pack("[s, s, s]", path, "relay", place(task, "dir")));
}

/* 101 means only that the exec was tried, so its failure is a note and the next step follows. */
static void note_failure(struct task *task, const struct error *err)
{
    task_note(task, "failure", err->text);
}

static void await_relay(struct task *task, struct http_reply *reply)
{
    task_await_greeting(task, exec_stream(steal(&reply->stream)), note_failure);
}

static void start_relay(struct task *task)
{
    start_exec(task, await_relay);
}

static void prepare_shell(struct task *task)
{
    prepare_exec(task, json_pack("[s]", "/bin/sh"));
}

static void drop_bootstrap(void *what)
{
    bootstrap_free(what);
}

static step_fn try_place;

/* The engines' own words are long, and several must fit in one sentence. */
static const char *gist(const char *failure)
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
    cleanup_free char *tried = xasprintf("%s; in %s: %.300s", task_noted(task, "tried"),
                                         place(task, "parent"), gist(task_noted(task, "failure")));
    task_note(task, "tried", tried);
    json_array_remove(dig(task->notes, "places"), 0);
    task_switch(task, next);
}

static void after_install(struct task *task, const struct error *err)
{
    static step_fn *const relay[] = { prepare_relay, start_relay, give_up_place, NULL };
    if (err) {
        note_failure(task, err);
        give_up_place(task);
    } else {
        task_switch(task, relay);
    }
}

static void on_bootstrapped(void *context, const struct error *err)
{
    struct task *task = context;
    task_resume(task, after_install, err);
    bootstrap_free(steal(&task->data));
}

static void install_by_shell(struct task *task, struct http_reply *reply)
{
    struct bootstrap_spec spec = { place(task, "dir"), "install_helper; finish" };
    struct stream *shell = exec_stream(steal(&reply->stream));
    task->data = bootstrap_start(shell, &spec, on_bootstrapped, task);
    task_wait(task, drop_bootstrap, task->data);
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
    pack_dir(&archive, task, place(task, "name"), helper_of(task));
    upload(task, place(task, "parent"), &archive, on_uploaded);
}

static void install(struct task *task)
{
    static step_fn *const by_engine[] = { find_user, install_by_engine, NULL };
    static step_fn *const by_shell[] = { prepare_shell, start_shell, NULL };
    task_switch(task, dig_flag(task->notes, "places.0.needs_shell") ? by_shell : by_engine);
}

static void try_place(struct task *task)
{
    static step_fn *const plan[] = { prepare_relay, start_relay, install, NULL };
    const char *status = dig_text(container_of_task(task), "State.Status");
    if (!streq(status, "running")) {
        report_container(task);
        task_fail(task, EHOSTDOWN, "the container's state is '%.40s'", status);
    } else if (*place(task, "dir")) {
        task_switch(task, plan);
    } else {
        task_fail(task, EOPNOTSUPP,
                  "the helper needs a place in the container that is writable and executable, "
                  "such as a volume%s",
                  *task_noted(task, "tried") ? task_noted(task, "tried")
                                             : "; the root is read-only");
    }
}

static void find_places(struct task *task)
{
    struct error err;
    const struct engine *engine = engine_of(task);
    json_object_set_new(task->notes, "places",
                        places_in(container_of_task(task), engine->is_podman));
    if (!guest_image(engine->machine, &err))
        task_end(task, &err);
}

JOB(docker_connect, fetch_container, find_places, try_place)
