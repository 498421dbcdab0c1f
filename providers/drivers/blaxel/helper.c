/* The data plane, which is asked only to put the helper into a sandbox and to start it. */
#include "providers/drivers/blaxel/blaxel.h"

#include "common/protocol.h"
#include "providers/kit/guest_image.h"
#include "providers/net/url.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    START_SECONDS = 20,
    NOT_FOUND = 127, /* a shell's status */
};

struct route *blaxel_route(struct sandbox *sandbox)
{
    if (!sandbox->data)
        sandbox->data = NEW(struct route);
    return sandbox->data;
}

void blaxel_release(struct sandbox *sandbox)
{
    cleanup_free struct route *route = steal(&sandbox->data);
    if (!route)
        return;
    if (route->holding)
        task_cancel(route->holding);
    free(route->data_plane);
    free(route->server_url);
    free(route->key);
    free(route->preview_token);
}

static bool is_passing(const struct http_reply *reply)
{
    return reply->error.code == EHOSTUNREACH ||
           (reply->is_transient && reply->error.code != EDQUOT);
}

bool blaxel_is_unreached(struct task *task, const struct http_reply *reply)
{
    if (reply->error.code)
        task_fail(task, is_passing(reply) ? EHOSTUNREACH : reply->error.code, "%s",
                  reply->error.text);
    return reply->error.code != 0;
}

/* As the SDK does: a variable for this sandbox, the record's own URL, or the old shared host. */
void blaxel_locate(struct task *task)
{
    const char *name = task->sandbox->native_name;
    const char *own = dig_text(blaxel_record(task), "metadata.url");
    cleanup_free char *variable = xasprintf("BL_SANDBOX_%s_URL", name);
    cleanup_buf struct buf url = { 0 };
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    buf_puts(&url, env_text(variable, *own ? own : env_text("BL_RUN_URL", "")));
    while (url.len && url.data[url.len - 1] == '/')
        url.len--;
    if (!url.len)
        task_fail(task, EHOSTUNREACH, "Blaxel has given the sandbox no URL");
    if (!*own && !env_text(variable, NULL))
        url_format(&url, "/%s/sandboxes/%s", account_of(task->provider)->workspace, name);
    task_note(task, "data_plane", buf_string(&url));
}

static struct http_request request_inside(const struct task *task)
{
    return (struct http_request){ task_noted(task, "data_plane"), .is_repeatable = true,
                                  .takes_failure = true };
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
    if (reply->error.code && is_passing(reply) &&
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

/* Under a name of its own, since the server writes in place. */
static void upload(struct task *task)
{
    cleanup_free char *helper = helper_path(task->sandbox);
    cleanup_free char *path = xasprintf("%s.%016" PRIx64, helper, random_id());
    cleanup_free char *boundary = xasprintf("%016" PRIx64 "%016" PRIx64, random_id(), random_id());
    cleanup_free char *type = xasprintf("multipart/form-data; boundary=%s", boundary);
    cleanup_buf struct buf form = { 0 };
    buf_printf(&form,
               "--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"helper\"\r\n"
               "Content-Type: application/octet-stream\r\n\r\n",
               boundary);
    buf_add_span(&form, blaxel_route(task->sandbox)->image->bytes);
    buf_printf(&form, "\r\n--%s--\r\n", boundary);

    struct http_request request = request_inside(task);
    request.headers = PAIRS("Content-Type", type);
    request.body = buf_span(&form);
    task_note(task, "upload", path);
    task_call(task, &request, on_written, "PUT /filesystem/%s", path);
}

static step_fn start_server;
static step_fn *const installation[] = { make_directory, upload, start_server, NULL };

static void on_opened(struct task *task, struct http_reply *reply)
{
    int64_t status = dig_number(reply->json, "exitCode", -1);
    if (blaxel_is_unreached(task, reply) ||
        (status == 0 && blaxel_status_is(reply->json, "completed")))
        return;
    const char *said = dig_text(reply->json, *dig_text(reply->json, "stderr") ? "stderr" : "logs");
    struct span words = text_trim(span_of(said));
    if (status == NOT_FOUND && !*task_noted(task, "upload"))
        task_enter(task, installation);
    else
        task_fail(task, EREMOTEIO, "the helper did not start (status %" PRId64 "): %.*s", status,
                  (int)words.len, words.data);
}

/* The command goes into Blaxel's audit log, so the helper makes the key, and we fetch it. */
static void start_server(struct task *task)
{
    const char *uploaded = task_noted(task, "upload");
    cleanup_free char *helper = helper_path(task->sandbox);
    cleanup_buf struct buf command = { 0 };
    if (*uploaded)
        buf_printf(&command, "if [ -e %s ]; then chmod 700 " HELPER_DIR " %s && mv -f %s %s; fi; ",
                   uploaded, uploaded, uploaded, helper);
    buf_printf(&command, "exec %s listen " HELPER_DIR " %d ", helper, HELPER_PORT);
    buf_quote(&command, task->sandbox->id);

    struct http_request request = request_inside(task);
    request.json = json_pack("{s:s, s:b, s:i}", "command", buf_string(&command),
                             "waitForCompletion", true, "timeout", START_SECONDS);
    task_call(task, &request, on_opened, "POST /process");
}

static void install_or_open(struct task *task)
{
    if (task->sandbox->state == SB_CREATING && !dig_flag(task->sandbox->memo, "is_copy"))
        task_enter(task, installation);
    else
        start_server(task);
}

static void on_key(struct task *task, struct http_reply *reply)
{
    if (blaxel_is_unreached(task, reply))
        return;
    task_note(task, "key", buf_string(&reply->body));
    if (!after_prefix(task_noted(task, "key"), task->sandbox->id))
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
    static step_fn *const plan[] = { learn_machine, install_or_open, fetch_key, NULL };
    task_enter(task, plan);
}

/* Holding. */

static void on_held(struct task *task, struct http_reply *reply)
{
    bool is_held = strstr(reply->message.text, "already exists and is running") != NULL;
    blaxel_route(task->sandbox)->cannot_hold = reply->status == 400 && !is_held;
    if (reply->error.code && !is_held)
        task_end(task, &reply->error);
}

/* Without a timeout of 0, Blaxel would kill it after ten minutes. */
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
    blaxel_route(task->sandbox)->holding = NULL;
    if (err)
        sandbox_say(task->sandbox, "its runs will stand still while no mount is linked: %s",
                    err->text);
}

void blaxel_hold(struct sandbox *sandbox)
{
    static step_fn *const plan[] = { ask_to_hold, NULL };
    struct route *route = blaxel_route(sandbox);
    if (route->holding || route->cannot_hold)
        return;
    route->holding =
        task_background(sandbox->provider, endpoint_of(sandbox->provider), plan, on_holding_ended);
    route->holding->sandbox = sandbox;
    task_note(route->holding, "data_plane", route->data_plane);
}
