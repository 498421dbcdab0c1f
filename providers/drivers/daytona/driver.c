/* The driver's tables, and its account. */
#include "providers/drivers/daytona/daytona.h"

#include "providers/io/environment.h"

#define KEY_VARIABLE "DAYTONA_API_KEY"
#define JWT_VARIABLE "DAYTONA_JWT_TOKEN"

static bool is_present(void)
{
    return env_text(KEY_VARIABLE, NULL) || env_text(JWT_VARIABLE, NULL);
}

static bool uses_jwt_variable(const struct provider *provider)
{
    return !options_find(provider_settings(provider), "api-key") && !env_text(KEY_VARIABLE, NULL) &&
           env_text(JWT_VARIABLE, NULL);
}

/* An API key belongs to one organization. A user's JWT has to be told which. */
static const char *organization_of(const struct provider *provider)
{
    return options_text(provider_settings(provider), "organization",
                        uses_jwt_variable(provider) ? env_text("DAYTONA_ORGANIZATION_ID", NULL)
                                                    : NULL);
}

static int log_in(struct provider *provider, struct error *err)
{
    const char *usual_url = env_text("DAYTONA_API_URL", "https://app.daytona.io/api");
    bool uses_jwt = uses_jwt_variable(provider);
    if (rest_aim(provider, usual_url, uses_jwt ? JWT_VARIABLE : KEY_VARIABLE, err) < 0)
        return -1;
    if (uses_jwt && !organization_of(provider))
        return error_set(err, EINVAL, JWT_VARIABLE " needs DAYTONA_ORGANIZATION_ID");
    return endpoint_set_header(endpoint_of(provider), "X-Daytona-Organization-ID",
                               organization_of(provider), err);
}

static char *home(const struct provider *provider, const struct sandbox *sandbox)
{
    if (!organization_of(provider))
        return rest_home_by_key(provider, sandbox);
    return xasprintf("%s, in %s", endpoint_of(provider)->url, organization_of(provider));
}

static bool says_missing(const struct http_reply *reply)
{
    const char *words = dig_text(reply->json, "message");
    return after_prefix(words, "Sandbox with ID") && strstr(words, "not found");
}

static const struct rest_api api = {
    .name = "Daytona",
    .call_ms = 60000,
    .change_ms = 300000,
    .lease_ms = 900000,
    .key_header = "Authorization",
    .key_scheme = "Bearer",
    .log_in = log_in,
    .list = "GET /sandbox?limit=200",
    .paging = { "items", "nextCursor", "cursor" },
    .updated_at = "updatedAt",
    .get = "GET /sandbox/{id}",
    .get_by_name = "GET /sandbox/{name}",
    .delete = "DELETE /sandbox/{id}",
    .start = { "start", "POST /sandbox/{id}/start", "started", "starting|restoring|resuming" },
    .stop = { "stop", "POST /sandbox/{id}/stop", "stopped|archiving|archived", "stopping" },
    .pause = { "pause", "POST /sandbox/{id}/pause", "paused", "pausing" },
    .resume = { "resume", "POST /sandbox/{id}/start", "started", "starting|resuming" },
    .statuses = daytona_statuses,
    .busy_words = BUSY_WORDS,
    .says_missing = says_missing,
    .read = daytona_read,
    .describe = daytona_describe,
};

static int open_account(struct provider *provider, struct error *err)
{
    return rest_open(provider, &api, err);
}

/* Only a sandbox that was made elsewhere can be ephemeral. */
static int check_verb(const struct sandbox *sandbox, const char *verb, struct error *err)
{
    const json_t *record = sandbox_provider_record(sandbox);
    bool is_container = streq(dig_text_or(record, "sandboxClass", "container"), "container");
    bool is_copy = streq(verb, "fork") || streq(verb, "snapshot");
    if (streq(verb, "stop") && dig_number(record, "autoDeleteInterval", -1) == 0)
        return error_set(err, EOPNOTSUPP, "it is ephemeral, so a stop would delete it");
    if (streq(verb, "pause") && record && is_container)
        return error_set(err, EOPNOTSUPP, "Daytona's container class lacks the capability 'pause'");
    if (is_copy && !is_container && sandbox_state(sandbox) != SB_STOPPED)
        return error_set(err, EBUSY, "Daytona copies a virtual machine's disk only after ctl/stop");
    return 0;
}

static const struct driver_verb verbs[] = {
    { "snapshot", SNAPSHOT_USAGE, true, daytona_snapshot_verb },
    { 0 },
};

const struct driver daytona_driver = {
    .name = "daytona",
    .has_unique_ids = true,
    .idle_link_ms = 60000,
    .expiry_ends_runs = true,
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_CPUS | TAKES_MEMORY | TAKES_DISK | TAKES_NETWORK |
                TAKES_PROFILE,
    .changes = TAKES_NETWORK,
    .forks_take_options = true,
    .options = (const struct option_def[]){ { "region" }, { 0 } },
    .settings =
        (const struct option_def[]){ REST_SETTINGS, LEASE_SETTING, { "organization" }, { 0 } },
    .verbs = verbs,
    .credential_variables = (const char *const[]){ KEY_VARIABLE, JWT_VARIABLE, NULL },
    .detect = is_present,
    .open = open_account,
    .close = rest_close,
    .check = daytona_check,
    .check_verb = check_verb,
    .home = home,
    .home_advice = "set url and api-key back, or organization",
    .list = rest_list,
    .inspect = rest_inspect,
    .create = daytona_create,
    .connect = daytona_connect,
    .destroy = daytona_destroy,
    .stop = rest_stop,
    .start = rest_start,
    .pause = rest_pause,
    .resume = rest_resume,
    .snapshot = daytona_snapshot,
    .fork = daytona_fork,
    .set = daytona_set,
    .renew = daytona_postpone_auto_stop,
};
