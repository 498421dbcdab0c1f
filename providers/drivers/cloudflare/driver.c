#include "providers/drivers/cloudflare/cloudflare.h"

#include "providers/io/environment.h"

#define URL_VARIABLE "SBXFS_CLOUDFLARE_URL"
#define KEY_VARIABLE "SBXFS_CLOUDFLARE_SECRET"

enum {
    IDLE_LINK_MS = 60000 /* a link keeps the container running, and billed */
};

static const struct rest_status statuses[] = {
    { "running", SB_RUNNING },
    { "stopped", SB_STOPPED },
    { "stopping", SB_STOPPED, STATUS_IS_IN_TRANSIT },
    { "lost", SB_FAILED, 0, "its container ended without being stopped, and its disk with it" },
    { 0 },
};

static void read_record(struct rest_record *record)
{
    record->id = xstrdup(dig_text(record->json, "id"));
    record->name = dig_text(record->json, "name");
    record->status = dig_text(record->json, "status");
    record->labels = dig(record->json, "labels");
}

static void describe(const struct sandbox *sandbox, json_t *record, struct sandbox_report *report)
{
    report->image = dig_text(record, "image");
    report->created_at = rest_time(record, "createdAt");
    report->limits.network = dig_flag(record, "internet") ? "outbound" : "none";
}

/* Cloudflare itself says 404 of a Worker that is not deployed. */
static bool says_missing(const struct http_reply *reply)
{
    return streq(dig_text(reply->json, "error.code"), "no_sandbox");
}

static int log_in(struct provider *provider, struct error *err)
{
    const struct options *settings = provider_settings(provider);
    uint64_t idle_ms = options_number(settings, "idle-stop", USUAL_IDLE_STOP_MS);
    provider_set_idle_link_ms(provider, MIN(idle_ms, IDLE_LINK_MS));
    if (!*options_text(settings, "url", env_text(URL_VARIABLE, "")))
        return error_set(err, EINVAL, "the Worker's address is missing: set url, or " URL_VARIABLE);
    return rest_aim(provider, env_text(URL_VARIABLE, ""), KEY_VARIABLE, err);
}

static const struct rest_api api = {
    .name = "Cloudflare",
    .call_ms = 30000,
    .change_ms = 300000,
    .key_header = "Authorization",
    .key_scheme = "Bearer",
    .log_in = log_in,
    .list = "GET /v1/sandboxes",
    .paging = { "sandboxes", "next", "after" },
    .get = "GET /v1/sandboxes/{name}",
    .delete = "DELETE /v1/sandboxes/{name}?id={id}",
    .start = { "start", "POST /v1/sandboxes/{name}/start?id={id}", "running",
               .answers_when_done = true },
    .stop = { "stop", "POST /v1/sandboxes/{name}/stop?id={id}", "stopped",
              .answers_when_done = true },
    .snapshot_prefix = "snapshot.",
    .statuses = statuses,
    .says_missing = says_missing,
    .read = read_record,
    .describe = describe,
};

static bool is_present(void)
{
    return env_text(URL_VARIABLE, NULL) != NULL;
}

static int open_worker(struct provider *provider, struct error *err)
{
    return rest_open(provider, &api, err);
}

static int check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err)
{
    if (rest_check_isolation(provider, options, err) < 0 || rest_check_options(options, err) < 0 ||
        rest_check_not_snapshot(provider, name, err) < 0)
        return -1;
    return check_image_beside_from(provider, options, err);
}

static const struct option_def options[] = {
    { "instance", OPTION_CHOICE, 0, "lite|basic|standard-1|standard-2|standard-3|standard-4" },
    { 0 },
};

static const struct option_def settings[] = {
    REST_SETTINGS,
    { "idle-stop", OPTION_DURATION, OPTION_POSITIVE },
    { 0 },
};

static const struct driver_verb verbs[] = {
    { "snapshot", REST_SNAPSHOT_USAGE, true, rest_snapshot_verb },
    { 0 },
};

const struct driver cloudflare_driver = {
    .name = "cloudflare",
    .has_unique_ids = true,
    .forks_take_options = true,
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_NETWORK | TAKES_PROFILE,
    .options = options,
    .settings = settings,
    .verbs = verbs,
    .credential_variables = (const char *const[]){ KEY_VARIABLE, NULL },
    .detect = is_present,
    .open = open_worker,
    .close = rest_close,
    .check = check,
    .home = rest_home,
    .home_advice = "set url back",
    .list = rest_list,
    .inspect = rest_inspect,
    .create = cloudflare_create,
    .connect = cloudflare_connect,
    .destroy = rest_destroy,
    .stop = rest_stop,
    .start = rest_start,
    .snapshot = cloudflare_snapshot,
    .fork = cloudflare_create,
};
