/* A registry's login, from where `docker login` and `podman login` keep it. */
#include "providers/drivers/docker/docker.h"

#include "common/base64.h"
#include "providers/io/environment.h"
#include "providers/kit/yaml.h"

/* The name under which Docker keeps the login for docker.io. */
#define HUB_KEY "https://index.docker.io/v1/"

enum {
    HELPER_MS = 60000 /* a keychain may ask its owner first */
};

struct login_search {
    char *repository, *registry;
    const char *server; /* the registry as Docker's logins name it */
};

static void release_search(struct login_search *search)
{
    free(search->repository);
    free(search->registry);
}

static TASK_VARIABLES(search_of, struct login_search, release_search);

/* A key of the table is a host, or a URL of it. */
static json_t *entry_for(json_t *table, const char *registry)
{
    const char *key;
    json_t *entry;
    if (json_object_get(table, registry))
        return json_object_get(table, registry);
    json_object_foreach (table, key, entry) {
        const char *scheme_end = strstr(key, "://");
        const char *host = scheme_end ? scheme_end + 3 : key;
        const char *rest = after_prefix(streq(key, HUB_KEY) ? "docker.io" : host, registry);
        if (rest && (!*rest || (*rest == '/' && scheme_end)))
            return entry;
    }
    return NULL;
}

/* Podman's keys may go on to a namespace or a repository, and the longest wins. */
static json_t *login_for(json_t *table, const char *repository)
{
    cleanup_free char *scope = xstrdup(repository);
    for (char *slash; (slash = strrchr(scope, '/')); *slash = '\0')
        if (json_object_get(table, scope))
            return json_object_get(table, scope);
    return entry_for(table, scope);
}

/* Takes `login`, which holds `secret`. */
static void keep_login(struct task *task, json_t *login, const char *secret)
{
    const struct login_search *search = search_of(task);
    json_auto_t *sent = login;
    json_object_set_new(login, "serveraddress", json_string(search->server));
    /* Podman may resolve a short name to any registry, and gives a bare login to whichever that
     * is. One that is keyed by its registry stays there, but cannot hold a token. */
    if (engine_of(task)->is_podman && dig(login, "username"))
        sent = json_pack("{s:o}", search->registry, login);
    else if (engine_of(task)->is_podman &&
             !after_prefix(image_of(task)->reference, search->registry))
        return;
    cleanup_free char *text = json_dumps(sent, JSON_COMPACT);
    cleanup_buf struct buf header = { 0 };
    base64url_encode(&header, span_of(text ? text : "{}"));
    set_string(&image_of(task)->login, buf_string(&header));
    endpoint_hide(task->endpoint, secret);
    endpoint_hide(task->endpoint, buf_string(&header));
}

static void use_token(struct task *task, const char *kind, const char *token)
{
    keep_login(task, json_pack("{s:s}", kind, token), token);
}

static void use_password(struct task *task, const char *user, const char *password)
{
    keep_login(task, json_pack("{s:s, s:s}", "username", user, "password", password), password);
}

/* Whether the entry has a login. One that a credential helper's login leaves behind is empty. */
static bool use_entry(struct task *task, const json_t *entry, const char *source)
{
    cleanup_buf struct buf pair = { 0 };
    bool is_base64 = base64_decode(&pair, span_of(dig_text(entry, "auth")));
    char *colon = strchr(buf_string(&pair), ':');
    if (*dig_text(entry, "registrytoken")) {
        use_token(task, "registrytoken", dig_text(entry, "registrytoken"));
    } else if (*dig_text(entry, "identitytoken")) {
        use_token(task, "identitytoken", dig_text(entry, "identitytoken"));
    } else if (is_base64 && colon) {
        *colon = '\0';
        use_password(task, pair.data, colon + 1);
    } else if (*dig_text(entry, "auth")) {
        task_fail(task, EACCES, "the login for %s in %s is damaged; log in again",
                  search_of(task)->server, source);
    } else if (*dig_text(entry, "username")) {
        use_password(task, dig_text(entry, "username"), dig_text(entry, "password"));
    } else {
        return false;
    }
    return true;
}

/* A public image needs no login, so a credential helper that fails is only mentioned. */
static void on_helper_done(struct task *task, const struct child_result *result)
{
    json_auto_t *login = json_loadb(result->output.data, result->output.len, 0, NULL);
    const char *user = dig_text(login, "Username"), *secret = dig_text(login, "Secret");
    if (!result->error.code && *secret && streq(user, "<token>"))
        use_token(task, "identitytoken", secret);
    else if (!result->error.code && *secret)
        use_password(task, user, secret);
    else if (!strstr(result->output.data, "credentials not found"))
        sandbox_say(task->sandbox, "going on with no login: %s",
                    result->error.code ? result->error.text : "the credential helper gave none");
}

static void ask_helper(struct task *task, const char *name)
{
    cleanup_free char *program = xasprintf("docker-credential-%s", name);
    char *argv[] = { program, "get", NULL };
    struct child_spec spec = { argv, .input = span_of(search_of(task)->server),
                               .timeout_ms = HELPER_MS };
    task_run(task, &spec, on_helper_done);
}

/* Whether this source has a login or names a credential helper, so that no other is consulted. */
static bool consult(struct task *task, const json_t *config, const char *source)
{
    const struct login_search *search = search_of(task);
    const json_t *own_helper = entry_for(dig(config, "credHelpers"), search->registry);
    const char *helper = own_helper ? dig_text(own_helper, "") : dig_text(config, "credsStore");
    if (!*helper)
        return use_entry(task, login_for(dig(config, "auths"), search->repository), source);
    ask_helper(task, helper);
    return true;
}

static bool consult_file(struct task *task, const char *dir, const char *name)
{
    struct error err;
    if (!dir)
        return false;
    cleanup_free char *top = expand_home(dir);
    cleanup_free char *path = xasprintf("%s%s", top, name);
    json_auto_t *config = yaml_read_file(path, &err);
    if (!config && err.code != ENOENT)
        sandbox_say(task->sandbox, "passing over a file of logins: %s", err.text);
    return consult(task, config, path);
}

static bool consult_variable(struct task *task)
{
    struct error err;
    json_auto_t *config = yaml_to_json(span_of(env_text(LOGINS_VARIABLE, "{}")), &err);
    if (!json_is_object(config))
        sandbox_say(task->sandbox, "passing over " LOGINS_VARIABLE ": %s",
                    config ? "it is not a JSON object" : err.text);
    return consult(task, config, LOGINS_VARIABLE);
}

static bool consult_podman(struct task *task)
{
    return consult_file(task, env_text("REGISTRY_AUTH_FILE", NULL), "") ||
           consult_file(task, env_text("XDG_RUNTIME_DIR", NULL), "/containers/auth.json") ||
           consult_file(task, env_text("XDG_CONFIG_HOME", "~/.config"), "/containers/auth.json");
}

void find_login(struct task *task)
{
    const struct engine *engine = engine_of(task);
    struct login_search *search = search_of(task);
    search->repository = repository_of(image_of(task)->reference);
    search->registry = xstrndup(search->repository, strcspn(search->repository, "/"));
    search->server = streq(search->registry, "docker.io") ? HUB_KEY : search->registry;
    bool is_settled = !options_find(provider_settings(task->provider), "config-dir") &&
                      (consult_variable(task) || (engine->is_podman && consult_podman(task)));
    if (!is_settled)
        consult_file(task, engine->config_dir, "/config.json");
}
