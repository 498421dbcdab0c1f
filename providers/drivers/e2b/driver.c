#include "providers/drivers/e2b/e2b.h"

#include "providers/io/environment.h"

#define KEY_VARIABLE "E2B_API_KEY"

char *e2b_usual_url(void)
{
    const char *url = env_text("E2B_API_URL", NULL);
    return url ? xstrdup(url) : xasprintf("https://api.%s", env_text("E2B_DOMAIN", "e2b.app"));
}

static int log_in(struct provider *provider, struct error *err)
{
    cleanup_free char *usual_url = e2b_usual_url();
    return rest_aim(provider, usual_url, KEY_VARIABLE, err);
}

static bool says_missing(const struct http_reply *reply)
{
    const char *words = reply->message.text;
    return strcasestr(words, "sandbox") &&
           (strstr(words, "doesn't exist") || strstr(words, "not found"));
}

/* A stop is a pause that the core has drained first. */
static const struct rest_api api = {
    .name = "E2B",
    .call_ms = 60000,
    .change_ms = 300000,
    .lease_ms = 600000,
    .key_header = "X-API-Key",
    .key_scheme = "",
    .log_in = log_in,
    .list = "GET /v2/sandboxes?limit=100",
    .paging = { .header = "x-next-token", .parameter = "nextToken" },
    .get = "GET /sandboxes/{id}",
    .search = "GET /v2/sandboxes?metadata=" NAME_LABEL "%%3D{name}",
    .delete = "DELETE /sandboxes/{id}",
    .start = { "resume", "POST /v2/sandboxes/{id}/connect", "running", .body = e2b_lease },
    .stop = { "pause", "POST /sandboxes/{id}/pause", "paused" },
    .names_may_repeat = true,
    .statuses =
        (const struct rest_status[]){ { "running", SB_RUNNING }, { "paused", SB_PAUSED }, { 0 } },
    .says_missing = says_missing,
    .read = e2b_read,
    .describe = e2b_describe,
};

static bool is_present(void)
{
    return env_text(KEY_VARIABLE, NULL) != NULL;
}

static int open_account(struct provider *provider, struct error *err)
{
    return rest_open(provider, &api, err);
}

static int check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err)
{
    if (rest_check_isolation(provider, options, err) < 0 || rest_check_options(options, err) < 0)
        return -1;
    return check_image_beside_from(provider, options, err);
}

static int check_verb(const struct sandbox *sandbox, const char *verb, struct error *err)
{
    bool is_down = sandbox_state(sandbox) == SB_PAUSED || sandbox_state(sandbox) == SB_STOPPED;
    if (is_down && (streq(verb, "fork") || streq(verb, "snapshot")))
        return error_set(err, EHOSTDOWN, "E2B copies only a running sandbox: use ctl/start first");
    return 0;
}

const struct driver e2b_driver = {
    .name = "e2b",
    .has_unique_ids = true,
    .idle_link_ms = 300000,
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_NETWORK | TAKES_PROFILE,
    .changes = TAKES_NETWORK,
    .forks_take_options = true,
    .options = (const struct option_def[]){ { "user" }, { 0 } },
    .settings =
        (const struct option_def[]){ REST_SETTINGS, LEASE_SETTING, { "sandbox-url" }, { 0 } },
    .verbs = (const struct driver_verb[]){ { "snapshot", SNAPSHOT_USAGE, true, e2b_snapshot_verb },
                                           { 0 } },
    .credential_variables = (const char *const[]){ KEY_VARIABLE, "E2B_ACCESS_TOKEN", NULL },
    .detect = is_present,
    .open = open_account,
    .close = rest_close,
    .check = check,
    .check_verb = check_verb,
    .home = rest_home_by_key,
    .home_advice = "set url and api-key back, or give a key of the same team",
    .list = rest_list,
    .inspect = rest_inspect,
    .create = e2b_create,
    .connect = e2b_connect,
    .destroy = e2b_destroy,
    .stop = e2b_stop,
    .start = rest_start,
    .pause = e2b_pause,
    .resume = rest_start,
    .snapshot = e2b_snapshot,
    .fork = e2b_fork,
    .set = e2b_set,
    .renew = e2b_renew,
};
