/* The driver's tables, and what its server offers. */
#include "providers/drivers/boxlite/boxlite.h"

#include "providers/io/environment.h"

#define URL_VARIABLE "BOXLITE_REST_URL"
#define KEY_VARIABLE "BOXLITE_API_KEY"

struct boxlite_server {
    struct rest_server rest; /* its URL is the root, and the prefix */
    char *root;              /* URL/v1 */
    json_t *features;        /* from /v1/config; NULL until it has answered */
};

static const struct need {
    const char *verb, *feature;
} needs[] = {
    { "fork", "clone_enabled" },
    { "snapshot", "clone_enabled" },
    { "from", "clone_enabled" },
    { "disk-snapshot", "snapshots_enabled" },
    { "disk-restore", "snapshots_enabled" },
};

static bool lacks(const struct provider *provider, const char *verb)
{
    const struct boxlite_server *server = provider_data(provider);
    for_each_row (need, needs)
        if (streq(need->verb, verb))
            return server && server->features && !dig_flag(server->features, need->feature);
    return false;
}

static int check_offered(const struct provider *provider, const char *verb, struct error *err)
{
    if (!lacks(provider, verb))
        return 0;
    return error_set(err, EOPNOTSUPP, "%s lacks the capability '%s': its server does not offer it",
                     provider_name(provider), verb);
}

static int check_verb(const struct sandbox *sandbox, const char *verb, struct error *err)
{
    return check_offered(sandbox_provider(sandbox), verb, err);
}

void boxlite_require(struct task *task, const char *verb)
{
    struct error err;
    if (check_offered(task->provider, verb, &err) < 0)
        task_end(task, &err);
}

static void keep_features(struct task *task, struct http_reply *reply)
{
    struct boxlite_server *server = provider_data(task->provider);
    json_t *features = dig(reply->json, "capabilities");
    if (!json_is_object(features))
        task_fail(task, EREMOTEIO, "what answers at %s is not BoxLite", server->root);
    else if (!server->features)
        server->features = json_incref(features);
}

void boxlite_learn_features(struct task *task)
{
    const struct boxlite_server *server = provider_data(task->provider);
    if (!server->features)
        task_call(task, &(struct http_request){ server->root }, keep_features, "GET /config");
}

static char *without_slashes(const char *text)
{
    struct span span = text_trim(span_of(text));
    while (span.len && span.data[0] == '/')
        span = span_after(span, 1);
    while (span.len && span.data[span.len - 1] == '/')
        span.len--;
    return xstrndup(span.data, span.len);
}

/* People paste the URL with its version and without. */
static char *root_of(const char *url)
{
    cleanup_free char *base = without_slashes(url);
    const char *last = strrchr(base, '/');
    return xasprintf("%s%s", base, last && streq(last, "/v1") ? "" : "/v1");
}

/* One host may have several servers, so the environment's key and prefix go by the path too. */
static int add_version_and_prefix(struct provider *provider, struct error *err)
{
    struct boxlite_server *server = provider_data(provider);
    struct endpoint *endpoint = endpoint_of(provider);
    const struct options *settings = provider_settings(provider);
    server->root = root_of(endpoint->url);
    cleanup_free char *usual_root = root_of(env_text(URL_VARIABLE, server->root));
    bool is_usual = streq(usual_root, server->root);
    if (!is_usual && !options_find(settings, "api-key"))
        endpoint_set_header(endpoint, "Authorization", NULL, err);

    const char *usual_prefix = is_usual ? env_text("BOXLITE_REST_PATH_PREFIX", "") : "";
    cleanup_free char *prefix = without_slashes(options_text(settings, "prefix", usual_prefix));
    cleanup_free char *url = xasprintf("%s/%s", server->root, prefix);
    return endpoint_set_url(endpoint, url, err);
}

static bool says_box_is_missing(const struct http_reply *reply)
{
    return boxlite_says_missing(reply, "box");
}

static const struct rest_api api = {
    .name = "BoxLite",
    .server_size = sizeof(struct boxlite_server),
    .call_ms = 30000,
    .change_ms = 300000,
    .url_variable = URL_VARIABLE,
    .usual_url = "https://api.boxlite.ai/api",
    .needs_url = true,
    .key_variable = KEY_VARIABLE,
    .key_header = "Authorization",
    .key_scheme = "Bearer",
    .log_in = add_version_and_prefix,
    .list = "GET /boxes",
    .paging = { "boxes", "next_page_token", "pageToken" },
    .get = "GET /boxes/{id}",
    .get_by_name = "GET /boxes/{name}",
    .delete = "DELETE /boxes/{id}?force=true",
    .start = { "start", "POST /boxes/{id}/start", "running", .answers_when_done = true },
    .stop = { "stop", "POST /boxes/{id}/stop", "stopped", .under_way = "stopping" },
    .snapshot_prefix = "snapshot.",
    .statuses = boxlite_statuses,
    .busy_words = "change in progress",
    .says_missing = says_box_is_missing,
    .read = boxlite_read,
    .describe = boxlite_describe,
};

static bool is_present(void)
{
    return *env_text(URL_VARIABLE, "");
}

static int open_server(struct provider *provider, struct error *err)
{
    return rest_open(provider, &api, err);
}

static void close_server(struct provider *provider)
{
    struct boxlite_server *server = provider_data(provider);
    json_decref(server->features);
    free(server->root);
    rest_close(provider);
}

static const struct option_def settings[] = { REST_SETTINGS, { "prefix" }, { 0 } };
static const struct option_def options[] = { { "user" }, { 0 } };

static const struct driver_verb verbs[] = {
    { "snapshot", REST_SNAPSHOT_USAGE, true, rest_snapshot_verb },
    { "disk-snapshot", "NAME: save the box's disk, for disk-restore", false, boxlite_snapshot_disk,
      .is_copy = true },
    { "disk-restore", "NAME: put a stopped box's disk back as it was", false,
      boxlite_restore_disk },
    { 0 },
};

const struct driver boxlite_driver = {
    .name = "boxlite",
    .idle_link_ms = 300000,
    .has_unique_ids = true,
    .copying = COPY_NEEDS_IT_STOPPED,
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_CPUS | TAKES_MEMORY | TAKES_DISK | TAKES_NETWORK |
                TAKES_PROFILE,
    .options = options,
    .settings = settings,
    .verbs = verbs,
    .credential_variables = (const char *const[]){ KEY_VARIABLE, NULL },
    .detect = is_present,
    .open = open_server,
    .close = close_server,
    .check = boxlite_check,
    .check_verb = check_verb,
    .lacks = lacks,
    .home = rest_home,
    .home_advice = "set url and prefix back",
    .home_memo_key = "home",
    .list = boxlite_list,
    .inspect = rest_inspect,
    .create = boxlite_create,
    .connect = boxlite_connect,
    .destroy = rest_destroy,
    .stop = boxlite_stop,
    .start = rest_start,
    .snapshot = boxlite_snapshot,
    .fork = boxlite_fork,
};
