/* The data plane, which is asked only to put the helper into a sandbox and to start it. */
#include "providers/drivers/blaxel/blaxel.h"

#include "common/protocol.h"
#include "providers/kit/guest_image.h"
#include "providers/net/url.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    COMMAND_SECONDS = 20,
    NOT_FOUND = 127, /* a shell's status */
};

struct helper_upload {
    char *path; /* NULL until the helper has been sent */
};

static void release_upload(struct helper_upload *upload)
{
    free(upload->path);
}

static TASK_VARIABLES(upload_of, struct helper_upload, release_upload);

struct helper_route *blaxel_route(struct sandbox *sandbox)
{
    if (!sandbox_data(sandbox))
        sandbox_set_data(sandbox, NEW(struct helper_route));
    return sandbox_data(sandbox);
}

void blaxel_release(struct sandbox *sandbox)
{
    cleanup_free struct helper_route *route = sandbox_data(sandbox);
    sandbox_set_data(sandbox, NULL);
    if (!route)
        return;
    if (route->keep_awake)
        task_cancel(route->keep_awake);
    free(route->data_plane);
    free(route->port_url);
    free(route->key);
    free(route->preview_token);
}

static bool may_pass(const struct http_reply *reply)
{
    return reply->error.code == EHOSTUNREACH ||
           (reply->is_transient && reply->error.code != EDQUOT);
}

bool blaxel_is_unreached(struct task *task, const struct http_reply *reply)
{
    if (reply->error.code)
        task_fail(task, may_pass(reply) ? EHOSTUNREACH : reply->error.code, "%s",
                  reply->error.text);
    return reply->error.code != 0;
}

/* Calls inside carry the key, so the environment says where only for the environment's account. */
static const char *url_variable(const struct account *account, const char *name)
{
    return account->is_at_usual_url ? env_text(name, "") : "";
}

/* As the SDK does: a variable for this sandbox, the record's own URL, or the old shared host. */
void blaxel_locate(struct task *task)
{
    const struct account *account = provider_data(task->provider);
    const char *name = sandbox_native_name(task->sandbox);
    cleanup_free char *variable = xasprintf("BL_SANDBOX_%s_URL", name);
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    const char *own = url_variable(account, variable);
    if (!*own)
        own = dig_text(rest_record(task)->json, "metadata.url");
    cleanup_buf struct buf url = { 0 };
    buf_puts(&url, *own ? own : url_variable(account, "BL_RUN_URL"));
    while (url.len && url.data[url.len - 1] == '/')
        url.len--;
    if (!url.len)
        task_fail(task, EHOSTUNREACH, "Blaxel has given the sandbox no URL");
    if (!*own)
        url_format(&url, "/%s/sandboxes/%s", account->workspace, name);
    set_string(&blaxel_route(task->sandbox)->data_plane, buf_string(&url));
}

static struct http_request request_inside(const struct task *task)
{
    return (struct http_request){ blaxel_route(task->sandbox)->data_plane, .is_repeatable = true,
                                  .takes_failure = true };
}

void blaxel_run(struct task *task, const char *command, reply_fn *then)
{
    struct http_request request = request_inside(task);
    request.json = json_pack("{s:s, s:b, s:i}", "command", command, "waitForCompletion", true,
                             "timeout", COMMAND_SECONDS);
    task_call(task, &request, then, "POST /process");
}

static void on_health(struct task *task, struct http_reply *reply)
{
    struct error err;
    if (!blaxel_is_unreached(task, reply) &&
        !(blaxel_route(task->sandbox)->image = guest_image(dig_text(reply->json, "arch"), &err)))
        task_end(task, &err);
}

static void on_boot(struct task *task, struct http_reply *reply)
{
    if (reply->error.code && may_pass(reply) &&
        task_step_ms(task) < 3 * task->endpoint->timeout_ms / 2)
        task_repeat(task);
    else
        on_health(task, reply);
}

/* DEPLOYED can come before the machine is up. */
void blaxel_await_boot(struct task *task)
{
    struct http_request request = request_inside(task);
    task_call(task, &request, on_boot, "GET /health");
}

static void learn_machine(struct task *task)
{
    struct http_request request = request_inside(task);
    if (!blaxel_route(task->sandbox)->image)
        task_call(task, &request, on_health, "GET /health");
}

static char *helper_path(struct sandbox *sandbox)
{
    return xasprintf(HELPER_DIR "/%s", blaxel_route(sandbox)->image->file_name);
}

static void on_written(struct task *task, struct http_reply *reply)
{
    blaxel_is_unreached(task, reply);
}

/* Not every version of the server makes an upload's parents, but each makes a directory's. */
static void make_directory(struct task *task)
{
    struct http_request request = request_inside(task);
    request.json = json_pack("{s:b, s:s}", "isDirectory", true, "permissions", "0700");
    task_call(task, &request, on_written, "PUT /filesystem/%s", HELPER_DIR);
}

/* It gets a name of its own at first, since the server writes in place. */
static void upload(struct task *task)
{
    cleanup_free char *helper = helper_path(task->sandbox);
    cleanup_buf struct buf form = { 0 };
    cleanup_free char *type =
        http_form_with_file(&form, "file", blaxel_route(task->sandbox)->image->bytes);
    struct http_request request = request_inside(task);
    request.headers = PAIRS("Content-Type", type);
    request.body = buf_span(&form);
    upload_of(task)->path = xasprintf("%s.%016" PRIx64, helper, random_id());
    task_call(task, &request, on_written, "PUT /filesystem/%s", upload_of(task)->path);
}

static step_fn start_server;
static step_fn *const installation[] = { make_directory, upload, start_server, NULL };

static void on_started(struct task *task, struct http_reply *reply)
{
    int64_t status = dig_number(reply->json, "exitCode", -1);
    if (blaxel_is_unreached(task, reply) ||
        (status == 0 && blaxel_status_is(reply->json, "completed")))
        return;
    const char *said = dig_text(reply->json, *dig_text(reply->json, "stderr") ? "stderr" : "logs");
    struct span words = text_trim(span_of(said));
    if (status == NOT_FOUND && !upload_of(task)->path)
        task_enter(task, installation);
    else
        task_fail(task, EREMOTEIO, "the helper did not start (status %" PRId64 "): %.*s", status,
                  (int)words.len, words.data);
}

/* The command goes into Blaxel's audit log, so the helper makes the key, and we fetch it. */
static void start_server(struct task *task)
{
    const char *uploaded = upload_of(task)->path;
    cleanup_free char *helper = helper_path(task->sandbox);
    cleanup_buf struct buf command = { 0 };
    if (uploaded)
        buf_printf(&command, "if [ -e %s ]; then chmod 700 " HELPER_DIR " %s && mv -f %s %s; fi; ",
                   uploaded, uploaded, uploaded, helper);
    buf_printf(&command, "exec %s listen " HELPER_DIR " %d ", helper, HELPER_PORT);
    buf_quote(&command, sandbox_id(task->sandbox));
    blaxel_run(task, buf_string(&command), on_started);
}

static void install_or_start(struct task *task)
{
    struct helper_route *route = blaxel_route(task->sandbox);
    if (route->is_new)
        task_enter(task, installation);
    else
        start_server(task);
    route->is_new = false;
}

static void on_key(struct task *task, struct http_reply *reply)
{
    if (blaxel_is_unreached(task, reply))
        return;
    if (after_prefix(buf_string(&reply->body), sandbox_id(task->sandbox)))
        set_string(&blaxel_route(task->sandbox)->key, buf_string(&reply->body));
    else
        task_fail(task, EHOSTUNREACH, "Blaxel answered %d, but not with the helper's key",
                  reply->status);
}

static void fetch_key(struct task *task)
{
    struct http_request request = request_inside(task);
    request.takes_any_body = true;
    request.limit = 64 * KIB;
    task_call(task, &request, on_key, "GET /filesystem/%s?download=true", HELPER_DIR "/" GUEST_KEY);
}

void blaxel_start_helper(struct task *task)
{
    static step_fn *const plan[] = { learn_machine, install_or_start, fetch_key, NULL };
    task_enter(task, plan);
}

static void on_held(struct task *task, struct http_reply *reply)
{
    bool is_held = strstr(reply->message.text, "already exists and is running") != NULL;
    blaxel_route(task->sandbox)->cannot_keep_awake = reply->status == 400 && !is_held;
    if (reply->error.code && !is_held)
        task_end(task, &reply->error);
}

/* Blaxel stays awake for a keepAlive process, but kills it after ten minutes unless told not to. */
static void ask_to_hold(struct task *task)
{
    cleanup_free char *helper = helper_path(task->sandbox);
    struct http_request request = request_inside(task);
    request.json = json_pack("{s:o, s:s, s:b, s:i}", "command",
                             json_sprintf("exec %s hold " HELPER_DIR, helper), "name", "sbxfs-hold",
                             "keepAlive", true, "timeout", 0);
    task_call(task, &request, on_held, "POST /process");
}

static void on_holding_ended(struct task *task, const struct error *err)
{
    blaxel_route(task->sandbox)->keep_awake = NULL;
    if (err)
        sandbox_say(task->sandbox, "its runs will stand still while no mount is linked: %s",
                    err->text);
}

void blaxel_keep_awake(struct sandbox *sandbox)
{
    static step_fn *const plan[] = { ask_to_hold, NULL };
    struct helper_route *route = blaxel_route(sandbox);
    if (route->keep_awake || route->cannot_keep_awake)
        return;
    struct provider *provider = sandbox_provider(sandbox);
    route->keep_awake = task_background(provider, endpoint_of(provider), plan, on_holding_ended);
    route->keep_awake->sandbox = sandbox;
}
