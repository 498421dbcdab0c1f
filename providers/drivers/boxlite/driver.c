/* The driver's settings, and what its server offers. */
#include "providers/drivers/boxlite/boxlite.h"

#include "providers/io/environment.h"

#define URL_VARIABLE "BOXLITE_REST_URL"

enum {
    IDLE_LINK_MS = 300000,
    CHANGE_MS = 300000,
};

static const struct option_def settings[] = {
    { "url" },
    { "api-key", OPTION_TEXT, OPTION_SECRET },
    { "prefix" },
    { "ca-file" },
    { "call-timeout", OPTION_DURATION, OPTION_POSITIVE },
    { "change-timeout", OPTION_DURATION, OPTION_POSITIVE },
    { 0 },
};

static const struct option_def options[] = { { "user" }, { 0 } };

static const struct driver_verb verbs[] = {
    { "snapshot", SNAPSHOT_USAGE, true, boxlite_manage_snapshots },
    { "disk-snapshot", "NAME: save the box's disk, for disk-restore", false,
      boxlite_snapshot_disk },
    { "disk-restore", "NAME: put a stopped box's disk back as it was", false,
      boxlite_restore_disk },
    { 0 },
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
    const struct server *server = provider->data;
    for_each_row (need, needs)
        if (streq(need->verb, verb))
            return server && server->features && !dig_flag(server->features, need->feature);
    return false;
}

void boxlite_require(struct task *task, const char *verb)
{
    if (lacks(task->provider, verb))
        task_fail(task, EOPNOTSUPP, "%s lacks the capability '%s': its server does not offer it",
                  task->provider->name, verb);
}

static void keep_features(struct task *task, struct http_reply *reply)
{
    json_t *features = dig(reply->json, "capabilities");
    if (!json_is_object(features))
        task_fail(task, EREMOTEIO, "what answers at %s is not BoxLite", server_of(task)->root);
    else if (!server_of(task)->features)
        server_of(task)->features = json_incref(features);
}

void boxlite_learn_features(struct task *task)
{
    if (!server_of(task)->features)
        task_call(task, &(struct http_request){ .base = server_of(task)->root }, keep_features,
                  "GET /config");
}

static bool is_present(void)
{
    return *env_text(URL_VARIABLE, "");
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

static int aim(struct server *server, const struct options *chosen, struct error *err)
{
    const char *url = options_text(chosen, "url", env_text(URL_VARIABLE, ""));
    if (!*url)
        return error_set(err, EINVAL, "BoxLite's address is missing: set url, or " URL_VARIABLE);
    server->root = root_of(url);

    /* The environment's key is for the environment's server, and goes to no other. */
    cleanup_free char *usual = root_of(env_text(URL_VARIABLE, ""));
    bool inherits = !is_present() || streq(usual, server->root);
    const char *key =
        options_text(chosen, "api-key", inherits ? env_text("BOXLITE_API_KEY", "") : "");
    cleanup_free char *prefix = without_slashes(
        options_text(chosen, "prefix", inherits ? env_text("BOXLITE_REST_PATH_PREFIX", "") : ""));
    cleanup_free char *base = xasprintf("%s/%s", server->root, prefix);
    cleanup_free char *authority = expand_home(options_text(chosen, "ca-file", ""));
    if (endpoint_set_url(&server->endpoint, base, err) < 0 ||
        (*authority && read_pem(authority, &server->endpoint.authority, err) < 0))
        return -1;
    return *key ? endpoint_set_credential(&server->endpoint, "Authorization", "Bearer", key, err)
                : 0;
}

static void close_server(struct provider *provider)
{
    cleanup_free struct server *server = steal(&provider->data);
    endpoint_free(&server->endpoint);
    json_decref(server->features);
    free(server->root);
}

static int open_server(struct provider *provider, struct error *err)
{
    struct server *server = provider->data = NEW(struct server);
    server->endpoint.name = "BoxLite";
    server->endpoint.timeout_ms = options_number(&provider->settings, "call-timeout", 30000);
    server->change_ms = options_number(&provider->settings, "change-timeout", CHANGE_MS);
    if (aim(server, &provider->settings, err) == 0)
        return 0;
    close_server(provider);
    return -1;
}

const struct driver boxlite_driver = {
    .name = "boxlite",
    .idle_link_ms = IDLE_LINK_MS,
    .credential_variables = (const char *const[]){ "BOXLITE_API_KEY", NULL },
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_CPUS | TAKES_MEMORY | TAKES_DISK | TAKES_NETWORK |
                TAKES_PROFILE,
    .options = options,
    .settings = settings,
    .verbs = verbs,
    .detect = is_present,
    .open = open_server,
    .close = close_server,
    .check = boxlite_check,
    .lacks = lacks,
    .list = boxlite_list,
    .inspect = boxlite_inspect,
    .create = boxlite_create,
    .connect = boxlite_connect,
    .destroy = boxlite_destroy,
    .stop = boxlite_stop,
    .start = boxlite_start,
    .snapshot = boxlite_snapshot,
    .fork = boxlite_create,
};
