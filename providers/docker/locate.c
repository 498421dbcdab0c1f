/* Finding the engine as its own command would: settings, variables, contexts, usual sockets. */
#include "providers/docker/docker.h"

#include "common/file.h"
#include "providers/http/yaml.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *expand_home(const char *path)
{
    const char *home = variable("HOME");
    return home && after_prefix(path, "~/") ? xasprintf("%s%s", home, path + 1) : xstrdup(path);
}

static char *usual_config_dir(void)
{
    return expand_home(variable("DOCKER_CONFIG") ? variable("DOCKER_CONFIG") : "~/.docker");
}

/* The user's own engine comes before the system's. NULL if this user can open neither. */
static char *usual_socket(bool is_podman)
{
    const char *const dirs[] = { variable("XDG_RUNTIME_DIR"), "/run", "/var/run" };
    for_each_row (dir, dirs) {
        cleanup_free char *path =
            xasprintf("%s/%s", *dir ? *dir : "", is_podman ? "podman/podman.sock" : "docker.sock");
        if (*dir && access(path, R_OK | W_OK) == 0)
            return steal(&path);
    }
    return NULL;
}

static json_t *read_json(const char *dir, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    return yaml_read_file(path, &(struct error){ 0 });
}

static char *current_context(const char *config_dir)
{
    json_auto_t *config = read_json(config_dir, "config.json");
    const char *name = variable("DOCKER_CONTEXT");
    name = name ? name : dig_text(config, "currentContext");
    return *name && !streq(name, "default") ? xstrdup(name) : NULL;
}

bool docker_is_present(void)
{
    cleanup_free char *config_dir = usual_config_dir();
    cleanup_free char *context = current_context(config_dir);
    cleanup_free char *socket = usual_socket(false);
    return variable("DOCKER_HOST") || context || socket;
}

bool podman_is_present(void)
{
    cleanup_free char *socket = usual_socket(true);
    return variable("CONTAINER_HOST") || socket;
}

static int read_certificates(struct endpoint *endpoint, const char *dir, struct error *err)
{
    const struct {
        const char *name;
        struct buf *pem;
    } files[] = {
        { "ca.pem", &endpoint->authority },
        { "cert.pem", &endpoint->certificate },
        { "key.pem", &endpoint->key },
    };
    if (access(dir, F_OK) < 0)
        return error_errno(err, "cannot read the certificates in %s", dir);
    for_each_row (file, files) {
        cleanup_free char *path = xasprintf("%s/%s", dir, file->name);
        if (read_pem(path, file->pem, err) < 0 && err->code != ENOENT)
            return -1;
    }
    return 0;
}

/* `certificates` is a directory, or NULL for no TLS. */
static int use_host(struct engine *engine, const char *host, const char *certificates,
                    struct error *err)
{
    struct endpoint *endpoint = &engine->endpoint;
    const char *path = after_prefix(host, "unix://"), *address = after_prefix(host, "tcp://");
    cleanup_free char *url = NULL;
    if (path || strchr("/~", host[0])) {
        endpoint->socket = expand_home(path ? path : host);
        url = xstrdup("http://localhost");
    } else if (address) {
        bool has_tls = certificates || endpoint->skips_verification;
        int len = (int)strcspn(address, "/");
        const char *port = memchr(address, ':', len) ? "" : has_tls ? ":2376" : ":2375";
        url =
            xasprintf("%s://%s%.*s%s%s", has_tls ? "https" : "http",
                      strchr(":", *address) ? "localhost" : "", len, address, port, address + len);
    } else if (after_prefix(host, "ssh://")) {
        return error_set(err, EOPNOTSUPP,
                         "an engine behind ssh:// is not reached directly: forward its socket with "
                         "ssh -L PATH:/run/docker.sock, and set socket=PATH");
    } else {
        return error_set(err, EINVAL,
                         "the engine's address is not /PATH, unix://PATH or "
                         "tcp://HOST:PORT");
    }
    if (endpoint_set_url(endpoint, url, err) < 0 ||
        (address && certificates && read_certificates(endpoint, certificates, err) < 0))
        return -1;
    engine->root = xstrdup(endpoint->url);
    return 0;
}

/* A context's directory is named by a hash, and its file has the name itself. */
static int use_context(struct engine *engine, const char *name, struct error *err)
{
    cleanup_free char *all = xasprintf("%s/contexts/meta", engine->config_dir);
    cleanup_dir DIR *contexts = open_dir(AT_FDCWD, all);
    for (struct dirent *entry; contexts && (entry = next_entry(contexts));) {
        cleanup_free char *dir = xasprintf("%s/%s", all, entry->d_name);
        json_auto_t *context = read_json(dir, "meta.json");
        if (!streq(dig_text(context, "Name"), name))
            continue;
        cleanup_free char *tls =
            xasprintf("%s/contexts/tls/%s/docker", engine->config_dir, entry->d_name);
        engine->endpoint.skips_verification = dig_flag(context, "Endpoints.docker.SkipTLSVerify");
        return use_host(engine, dig_text(context, "Endpoints.docker.Host"),
                        access(tls, F_OK) == 0 ? tls : NULL, err);
    }
    return error_set(err, EINVAL, "there is no Docker context '%.80s' in %s", name,
                     engine->config_dir);
}

static int use_environment(struct engine *engine, struct error *err)
{
    const char *host = variable(engine->is_podman ? "CONTAINER_HOST" : "DOCKER_HOST");
    const char *certificates = variable("DOCKER_CERT_PATH");
    bool has_tls = !engine->is_podman && (variable("DOCKER_TLS_VERIFY") || variable("DOCKER_TLS"));
    if (host)
        return use_host(engine, host,
                        has_tls ? certificates ? certificates : engine->config_dir : NULL, err);
    cleanup_free char *context = engine->is_podman ? NULL : current_context(engine->config_dir);
    if (context)
        return use_context(engine, context, err);
    cleanup_free char *socket = usual_socket(engine->is_podman);
    const char *fallback = engine->is_podman ? "/run/podman/podman.sock" : "/run/docker.sock";
    return use_host(engine, socket ? socket : fallback, NULL, err);
}

int locate_engine(struct engine *engine, struct error *err)
{
    const struct options *settings = &engine->provider->settings;
    const char *socket = options_text(settings, "socket", NULL);
    const char *host = options_text(settings, "host", NULL);
    const char *context = options_text(settings, "context", NULL);
    const char *config_dir = options_text(settings, "config-dir", NULL);
    const char *tls = options_text(settings, "certificates", NULL);
    cleanup_free char *certificates = tls ? expand_home(tls) : NULL;
    engine->config_dir = config_dir ? expand_home(config_dir) : usual_config_dir();
    if (!!socket + !!host + !!context > 1)
        return error_set(err, EINVAL, "give only one of socket, host and context");
    if (certificates && !host)
        return error_set(err, EINVAL, "certificates needs host=tcp://HOST:PORT");
    if (socket || host)
        return use_host(engine, socket ? socket : host, certificates, err);
    if (context && !streq(context, "default"))
        return use_context(engine, context, err);
    return use_environment(engine, err);
}
