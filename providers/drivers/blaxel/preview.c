/* Previews: a URL of its own for any port of a sandbox, open to all or to whoever has a token. */
#include "providers/drivers/blaxel/blaxel.h"

#include "common/json.h"
#include "providers/net/url.h"

#include <inttypes.h>

#define PREVIEWS "/sandboxes/%s/previews"

enum {
    TOKEN_MS = 86400000
};

static char *name_for(uint64_t port)
{
    return xasprintf("port-%" PRIu64, port);
}

/* Notes the preview that is wanted, as Blaxel is to be told of it. */
static void want(struct task *task, uint64_t port, bool is_public, uint64_t ttl_ms)
{
    cleanup_free char *name = name_for(port);
    json_object_set_new(task->notes, "preview",
                        json_pack("{s:{s:s}, s:{s:i, s:b, s:o*}}", "metadata", "name", name, "spec",
                                  "port", (int)port, "public", is_public, "ttl",
                                  ttl_ms ? blaxel_duration(ttl_ms) : NULL));
    json_object_set_new(task->notes, "token_ms", json_integer((json_int_t)(ttl_ms ?: TOKEN_MS)));
}

static const char *wanted_name(const struct task *task)
{
    return task_noted(task, "preview.metadata.name");
}

static bool wants_public(const struct task *task)
{
    return dig_flag(task->notes, "preview.spec.public");
}

static bool is_as_wanted(const struct task *task, const json_t *preview)
{
    return json_equal(dig(preview, "spec.port"), dig(task->notes, "preview.spec.port")) &&
           dig_flag(preview, "spec.public") == wants_public(task);
}

static void on_made(struct task *task, struct http_reply *reply)
{
    task_note(task, "url", dig_text(reply->json, "spec.url"));
    if (!is_as_wanted(task, reply->json) || !*task_noted(task, "url"))
        task_fail(task, EREMOTEIO, "Blaxel did not make the preview %s as it was asked",
                  wanted_name(task));
}

static void on_found(struct task *task, struct http_reply *reply)
{
    struct http_request request = { .rules = { { 400, EINVAL } } };
    if (reply->status == 404) {
        request.json = json_incref(dig(task->notes, "preview"));
        task_call(task, &request, on_made, "POST " PREVIEWS, task->sandbox->native_name);
    } else if (!is_as_wanted(task, reply->json) || dig(task->notes, "preview.spec.ttl")) {
        task_fail(task, EEXIST, "there is another preview %s: close it first, with ctl/preview",
                  wanted_name(task));
    } else {
        on_made(task, reply);
    }
}

static void find_or_make(struct task *task)
{
    task_call(task, &(struct http_request){ .rules = { { 404 } } }, on_found, "GET " PREVIEWS "/%s",
              task->sandbox->native_name, wanted_name(task));
}

static void on_token(struct task *task, struct http_reply *reply)
{
    task_note(task, "token", dig_text(reply->json, "spec.token"));
    if (!*task_noted(task, "token"))
        task_fail(task, EREMOTEIO, "Blaxel gave no token for the preview");
}

static void ask_for_token(struct task *task)
{
    if (wants_public(task))
        return;
    int64_t expiry = realtime_ns() + dig_number(task->notes, "token_ms", 0) * 1000000;
    struct http_request request = {
        .json = json_pack("{s:{s:o}, s:{s:o}}", "metadata", "name",
                          json_sprintf("sbxfs-%016" PRIx64, random_id()), "spec", "expiresAt",
                          json_time(expiry)),
    };
    task_call(task, &request, on_token, "POST " PREVIEWS "/%s/tokens", task->sandbox->native_name,
              wanted_name(task));
}

void blaxel_preview_helper(struct task *task)
{
    static step_fn *const plan[] = { find_or_make, ask_for_token, NULL };
    want(task, HELPER_PORT, false, 0);
    task_enter(task, plan);
}

/* NAME/ctl/preview */

static void read_wish(struct task *task)
{
    const struct options *given = blaxel_given(task);
    uint64_t port = 0;
    if (parse_count(blaxel_operand(task, 0), &port, &(struct error){ 0 }) < 0 || port == 0 ||
        port > UINT16_MAX)
        task_fail(task, EINVAL, "'%.80s' is not a port", blaxel_operand(task, 0));
    else if (port == HELPER_PORT)
        task_fail(task, EINVAL, "port %d is the helper's", HELPER_PORT);
    else
        want(task, port, options_number(given, "public", false), options_number(given, "ttl", 0));
}

static void report_url(struct task *task)
{
    cleanup_buf struct buf url = { 0 };
    buf_puts(&url, task_noted(task, "url"));
    if (!wants_public(task))
        url_add_query(&url, "bl_preview_token", task_noted(task, "token"));
    blaxel_report(task, FIELDS(buf_string(&url)));
}

/* By the port, or by any name that `list` shows. */
static void ask_to_close(struct task *task)
{
    const char *given = blaxel_operand(task, 0);
    uint64_t port;
    struct error err;
    cleanup_free char *name = parse_count(given, &port, &err) < 0 ? xstrdup(given) : name_for(port);
    if (blaxel_check_name(name, &err) < 0)
        task_end(task, &err);
    else
        task_call(task, &(struct http_request){ .rules = { { 404, ENOENT } } }, NULL,
                  "DELETE " PREVIEWS "/%s", task->sandbox->native_name, name);
}

static void report(struct task *task, json_t *preview)
{
    cleanup_free char *port = xasprintf("%" PRId64, dig_number(preview, "spec.port", 0));
    blaxel_report(task, FIELDS(dig_text(preview, "metadata.name"), port,
                               dig_flag(preview, "spec.public") ? "public" : "private",
                               dig_text(preview, "spec.url")));
}

static void report_all(struct task *task)
{
    static const struct paging paging = PAGES(report);
    task_list(task, NULL, &paging, NULL, "GET " PREVIEWS, task->sandbox->native_name);
}

static const struct option_def open_options[] = {
    { "public", OPTION_FLAG },
    { "ttl", OPTION_DURATION, OPTION_POSITIVE },
    { 0 },
};

static const struct form forms[] = {
    { "open", 1, PLAN(read_wish, blaxel_fetch, find_or_make, ask_for_token, report_url),
      open_options },
    { "close", 1, PLAN(blaxel_fetch, ask_to_close) },
    { "list", 0, PLAN(blaxel_fetch, report_all) },
    { 0 },
};

void blaxel_preview_verb(struct job *job)
{
    blaxel_obey(job, forms, PREVIEW_USAGE);
}
