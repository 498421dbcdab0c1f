/* Previews: a URL of its own for any port of a sandbox, open to all or to whoever has a token. */
#include "providers/drivers/blaxel/blaxel.h"

#include "providers/net/url.h"

#include <inttypes.h>

#define PREVIEWS "/sandboxes/{name}/previews"

enum {
    TOKEN_MS = 86400000
};

struct preview {
    char *name;
    uint64_t port, ttl_ms;
    bool is_public;
    char *url, *token; /* once Blaxel has given them */
};

static void release_preview(struct preview *preview)
{
    free(preview->name);
    free(preview->url);
    free(preview->token);
}

static TASK_VARIABLES(preview_of, struct preview, release_preview);

static char *name_for(uint64_t port)
{
    return xasprintf("port-%" PRIu64, port);
}

static bool is_as_wanted(const struct preview *wanted, const json_t *found)
{
    return (uint64_t)dig_number(found, "spec.port", 0) == wanted->port &&
           dig_flag(found, "spec.public") == wanted->is_public;
}

static void on_made(struct task *task, struct http_reply *reply)
{
    struct preview *preview = preview_of(task);
    preview->url = xstrdup(dig_text(reply->json, "spec.url"));
    if (!is_as_wanted(preview, reply->json) || !*preview->url)
        task_fail(task, EREMOTEIO, "Blaxel did not make the preview %s as it was asked",
                  preview->name);
}

static void on_found(struct task *task, struct http_reply *reply)
{
    const struct preview *preview = preview_of(task);
    struct http_request request = { .rules = { { 400, EINVAL } } };
    if (reply->status == 404) {
        request.json = json_pack("{s:{s:s}, s:{s:i, s:b, s:o*}}", "metadata", "name", preview->name,
                                 "spec", "port", (int)preview->port, "public", preview->is_public,
                                 "ttl", preview->ttl_ms ? blaxel_duration(preview->ttl_ms) : NULL);
        rest_call(task, &request, on_made, "POST " PREVIEWS);
    } else if (!is_as_wanted(preview, reply->json) || preview->ttl_ms) {
        task_fail(task, EEXIST, "there is another preview %s: close it first, with ctl/preview",
                  preview->name);
    } else {
        on_made(task, reply);
    }
}

static void find_or_make(struct task *task)
{
    rest_call(task, &(struct http_request){ .rules = { { 404 } } }, on_found, "GET " PREVIEWS "/%s",
              preview_of(task)->name);
}

static void on_token(struct task *task, struct http_reply *reply)
{
    preview_of(task)->token = xstrdup(dig_text(reply->json, "spec.token"));
    if (!*preview_of(task)->token)
        task_fail(task, EREMOTEIO, "Blaxel gave no token for the preview");
}

static void ask_for_token(struct task *task)
{
    const struct preview *preview = preview_of(task);
    if (preview->is_public)
        return;
    int64_t expiry = realtime_ns() + (int64_t)(preview->ttl_ms ?: TOKEN_MS) * 1000000;
    struct http_request request = {
        .json = json_pack("{s:{s:o}, s:{s:o}}", "metadata", "name",
                          json_sprintf("sbxfs-%016" PRIx64, random_id()), "spec", "expiresAt",
                          json_time(expiry)),
    };
    rest_call(task, &request, on_token, "POST " PREVIEWS "/%s/tokens", preview->name);
}

static void give_to_route(struct task *task)
{
    set_string(&blaxel_route(task->sandbox)->port_url, preview_of(task)->url);
    set_string(&blaxel_route(task->sandbox)->preview_token, preview_of(task)->token);
}

void blaxel_preview_helper(struct task *task)
{
    static step_fn *const plan[] = { find_or_make, ask_for_token, give_to_route, NULL };
    *preview_of(task) = (struct preview){ name_for(HELPER_PORT), HELPER_PORT };
    task_enter(task, plan);
}

/* NAME/ctl/preview */

static void read_request(struct task *task)
{
    const struct options *given = form_options(task);
    uint64_t port = 0;
    if (parse_count(form_operand(task, 0), &port, &(struct error){ 0 }) < 0 || port == 0 ||
        port > UINT16_MAX)
        task_fail(task, EINVAL, "'%.80s' is not a port", form_operand(task, 0));
    else if (port == HELPER_PORT)
        task_fail(task, EINVAL, "port %d is the helper's", HELPER_PORT);
    else
        *preview_of(task) = (struct preview){ name_for(port), port, options_number(given, "ttl", 0),
                                              options_number(given, "public", false) };
}

static void report_url(struct task *task)
{
    cleanup_buf struct buf url = { 0 };
    buf_puts(&url, preview_of(task)->url);
    if (preview_of(task)->token)
        url_add_query(&url, "bl_preview_token", preview_of(task)->token);
    form_answer(task, buf_string(&url));
}

/* A preview is named by its port, or by any name that `list` shows. */
static void ask_to_close(struct task *task)
{
    const char *given = form_operand(task, 0);
    uint64_t port;
    struct error err;
    cleanup_free char *name = parse_count(given, &port, &err) < 0 ? xstrdup(given) : name_for(port);
    if (blaxel_check_name(name, &err) < 0)
        task_end(task, &err);
    else
        rest_call(task, &(struct http_request){ .rules = { { 404, ENOENT } } }, NULL,
                  "DELETE " PREVIEWS "/%s", name);
}

static void report(struct task *task, json_t *preview)
{
    cleanup_free char *port = xasprintf("%" PRId64, dig_number(preview, "spec.port", 0));
    form_answer(task, dig_text(preview, "metadata.name"), port,
                dig_flag(preview, "spec.public") ? "public" : "private",
                dig_text(preview, "spec.url"));
}

static void report_all(struct task *task)
{
    rest_each(task, NULL, report, NULL, "GET " PREVIEWS);
}

static const struct option_def open_options[] = {
    { "public", OPTION_FLAG },
    { "ttl", OPTION_DURATION, OPTION_POSITIVE },
    { 0 },
};

static const struct form forms[] = {
    { "open", 1, PLAN(read_request, rest_fetch, find_or_make, ask_for_token, report_url),
      open_options },
    { "close", 1, PLAN(rest_fetch, ask_to_close) },
    { "list", 0, PLAN(rest_fetch, report_all) },
    { 0 },
};

FORM_JOB(blaxel_preview_verb, forms, PREVIEW_USAGE)
