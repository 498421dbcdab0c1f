#include "providers/drivers/vercel/vercel.h"

#include "providers/io/environment.h"
#include "providers/net/oauth.h"

#define TOKEN_VARIABLE "VERCEL_TOKEN"
#define OIDC_VARIABLE "VERCEL_OIDC_TOKEN"
#define LISTING "GET /v2/sandboxes?teamId={team}&project={project}&limit=50"

static bool has_own_token(void)
{
    return env_text(TOKEN_VARIABLE, NULL) && env_text("VERCEL_PROJECT_ID", NULL);
}

static bool is_present(void)
{
    return has_own_token() || env_text(OIDC_VARIABLE, NULL);
}

/* An OIDC token names its own team and project. */
static int log_in(struct provider *provider, struct error *err)
{
    struct vercel_account *account = provider_data(provider);
    const struct options *settings = provider_settings(provider);
    const char *variable =
        !has_own_token() && env_text(OIDC_VARIABLE, NULL) ? OIDC_VARIABLE : TOKEN_VARIABLE;
    json_auto_t *claims = oauth_claims(options_text(settings, "api-key", env_text(variable, "")));
    const char *team = dig_text_or(claims, "owner_id", env_text("VERCEL_TEAM_ID", ""));
    const char *project = dig_text_or(claims, "project_id", env_text("VERCEL_PROJECT_ID", ""));
    account->team = xstrdup(options_text(settings, "vercel-team", team));
    account->project = xstrdup(options_text(settings, "vercel-project", project));
    if (rest_aim(provider, env_text("SBXFS_VERCEL_URL", "https://vercel.com/api"), variable, err) <
        0)
        return -1;
    if (!*account->team || !*account->project)
        return error_set(err, EINVAL,
                         "Vercel needs a team and a project: set vercel-team and vercel-project, "
                         "or VERCEL_TEAM_ID and VERCEL_PROJECT_ID");
    return 0;
}

static const char *route_value(const struct task *task, const char *key)
{
    const struct vercel_account *account = provider_data(task->provider);
    if (streq(key, "session"))
        return dig_text(vercel_sandbox(rest_record(task)->json), "currentSessionId");
    return streq(key, "team") ? account->team : account->project;
}

static const struct rest_api api = {
    .name = "Vercel",
    .server_size = sizeof(struct vercel_account),
    .call_ms = 60000,
    .change_ms = 300000,
    .lease_ms = 600000,
    .key_header = "Authorization",
    .key_scheme = "Bearer",
    .log_in = log_in,
    .list = LISTING,
    .paging = { "sandboxes", "pagination.next", "cursor" },
    .get = "GET " SANDBOX_ROUTE("") "&resume=false",
    .search = LISTING "&sortBy=name&namePrefix={name}",
    .delete = "DELETE " SANDBOX_ROUTE("") "&deleteOrphanSnapshots=true",
    .start = { "resume", "GET " SANDBOX_ROUTE("") "&resume=true", "running", "pending" },
    .stop = { "stop", "POST " SESSION_ROUTE("/stop"), "stopped", "stopping|snapshotting" },
    .route_value = route_value,
    .snapshot_prefix = "snapshot--",
    .statuses = vercel_statuses,
    .busy_words = "sandbox_stopping|sandbox_snapshotting",
    .read = vercel_read,
    .describe = vercel_describe,
};

static int open_account(struct provider *provider, struct error *err)
{
    return rest_open(provider, &api, err);
}

static void close_account(struct provider *provider)
{
    struct vercel_account *account = provider_data(provider);
    free(account->team);
    free(account->project);
    rest_close(provider);
}

static char *home(const struct provider *provider, const struct sandbox *sandbox)
{
    const struct vercel_account *account = provider_data(provider);
    return xasprintf("%s, in %s/%s", account->rest.endpoint.url, account->team, account->project);
}

/* Each of these verbs stops the sandbox. Only one that was made elsewhere can lack persistence. */
static int check_verb(const struct sandbox *sandbox, const char *verb, struct error *err)
{
    const json_t *persistent = dig(vercel_sandbox(sandbox_provider_record(sandbox)), "persistent");
    if (json_is_false(persistent) && parse_choice(verb, "stop|fork|snapshot", err) >= 0)
        return error_set(err, EOPNOTSUPP, "it is not persistent, so a %s would erase its files",
                         verb);
    return 0;
}

static const struct option_def settings[] = {
    REST_SETTINGS, LEASE_SETTING, { "vercel-team" }, { "vercel-project" }, { 0 },
};

static const struct driver_verb verbs[] = {
    { "snapshot", REST_SNAPSHOT_USAGE, true, rest_snapshot_verb },
    { 0 },
};

const struct driver vercel_driver = {
    .name = "vercel",
    .idle_link_ms = 300000,
    .copying = COPY_NEEDS_IT_STOPPED,
    .expiry_ends_runs = true,
    .enforces =
        TAKES_IMAGE | TAKES_FROM | TAKES_CPUS | TAKES_MEMORY | TAKES_NETWORK | TAKES_PROFILE,
    .changes = TAKES_NETWORK,
    .forks_take_options = true,
    .options = (const struct option_def[]){ { "region" }, { 0 } },
    .settings = settings,
    .verbs = verbs,
    .credential_variables = (const char *const[]){ TOKEN_VARIABLE, OIDC_VARIABLE, NULL },
    .detect = is_present,
    .open = open_account,
    .close = close_account,
    .check = vercel_check,
    .check_verb = check_verb,
    .home = home,
    .home_advice = "set vercel-team and vercel-project back, or url",
    .list = rest_list,
    .inspect = rest_inspect,
    .create = vercel_create,
    .connect = vercel_connect,
    .destroy = rest_destroy,
    .stop = rest_stop,
    .start = rest_start,
    .snapshot = vercel_snapshot,
    .fork = vercel_fork,
    .set = vercel_set,
    .renew = vercel_renew,
};
