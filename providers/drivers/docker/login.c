/* A registry's login, from where `docker login` and `podman login` keep it. */
#include "providers/drivers/docker/docker.h"

#include "common/base64.h"
#include "providers/io/child.h"
#include "providers/io/environment.h"
#include "providers/kit/yaml.h"

/* The name under which Docker keeps the login for docker.io. */
#define HUB_KEY "https://index.docker.io/v1/"
#define LOGINS_VARIABLE "DOCKER_AUTH_CONFIG"

enum {
    HELPER_MS = 60000 /* a keychain may ask its owner first */
};

/* Keys are a host, or a URL of it. */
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

static void note_login(struct task *task, const char *user, const char *secret)
{
    const char *server = task_noted(task, "server");
    json_auto_t *login =
        streq(user, "<token>")
            ? json_pack("{s:s, s:s}", "serveraddress", server, "identitytoken", secret)
            : json_pack("{s:s, s:s, s:s}", "serveraddress", server, "username", user, "password",
                        secret);
    /* Podman may resolve a short name to any registry, and gives a bare login to whichever that
     * is. One that is keyed by its registry stays there, but cannot hold a token. */
    const char *registry = task_noted(task, "registry");
    if (engine_of(task)->is_podman && !streq(user, "<token>"))
        login = json_pack("{s:o}", registry, login);
    else if (engine_of(task)->is_podman && !after_prefix(task_noted(task, "reference"), registry))
        return;
    cleanup_free char *text = json_dumps(login, JSON_COMPACT);
    cleanup_buf struct buf header = { 0 };
    base64url_encode(&header, span_of(text ? text : "{}"));
    task_note(task, "login", buf_string(&header));
    endpoint_hide(task->endpoint, secret);
    endpoint_hide(task->endpoint, buf_string(&header));
}

static void use_entry(struct task *task, const json_t *entry, const char *source)
{
    cleanup_buf struct buf pair = { 0 };
    bool is_base64 = base64_decode(&pair, span_of(dig_text(entry, "auth")));
    char *colon = strchr(buf_string(&pair), ':');
    if (*dig_text(entry, "identitytoken")) {
        note_login(task, "<token>", dig_text(entry, "identitytoken"));
    } else if (is_base64 && colon) {
        *colon = '\0';
        note_login(task, pair.data, colon + 1);
    } else {
        task_fail(task, EACCES, "the login for %s in %s is damaged; log in again",
                  task_noted(task, "server"), source);
    }
}

/* A public image needs no login, so a helper that fails is only mentioned. */
static void on_helper_done(void *context, const struct child_result *result)
{
    struct task *task = context;
    json_auto_t *login = json_loadb(result->output.data, result->output.len, 0, NULL);
    task_resume(task, NULL, NULL);
    if (!result->error.code && *dig_text(login, "Secret"))
        note_login(task, dig_text(login, "Username"), dig_text(login, "Secret"));
    else if (!strstr(result->output.data, "credentials not found"))
        sandbox_say(task->sandbox, "going on with no login: %s",
                    result->error.code ? result->error.text : "the credential helper gave none");
}

static void drop_helper(void *child)
{
    child_cancel(child);
}

static void ask_helper(struct task *task, const char *name)
{
    cleanup_free char *program = xasprintf("docker-credential-%s", name);
    char *argv[] = { program, "get", NULL };
    struct child_spec spec = { argv, .input = span_of(task_noted(task, "server")),
                               .timeout_ms = HELPER_MS };
    task_wait(task, drop_helper, child_run(&spec, on_helper_done, task));
}

/* Whether it settles the matter. An empty entry is what a helper's login leaves behind. */
static bool consult(struct task *task, const json_t *config, const char *source)
{
    const json_t *entry = login_for(dig(config, "auths"), task_noted(task, "repository"));
    const json_t *own_helper = entry_for(dig(config, "credHelpers"), task_noted(task, "registry"));
    const char *helper = own_helper ? dig_text(own_helper, "") : dig_text(config, "credsStore");
    bool has_login = *dig_text(entry, "auth") || *dig_text(entry, "identitytoken");
    if (*helper)
        ask_helper(task, helper);
    else if (has_login)
        use_entry(task, entry, source);
    return *helper || has_login;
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
    cleanup_free char *repository = repository_of(task_noted(task, "reference"));
    cleanup_free char *registry = xstrndup(repository, strcspn(repository, "/"));
    task_note(task, "repository", repository);
    task_note(task, "registry", registry);
    task_note(task, "server", streq(registry, "docker.io") ? HUB_KEY : registry);
    bool is_settled = !options_find(&task->provider->settings, "config-dir") &&
                      (consult_variable(task) || (engine->is_podman && consult_podman(task)));
    if (!is_settled)
        consult_file(task, engine->config_dir, "/config.json");
}
