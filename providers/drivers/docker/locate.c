/* Finding the engine as its own command would: settings, variables, contexts, usual sockets. */
#include "providers/drivers/docker/docker.h"

#include "common/file.h"
#include "providers/io/environment.h"
#include "providers/kit/yaml.h"

#include <strings.h>

static char *usual_config_dir(void)
{
    return expand_home(env_text("DOCKER_CONFIG", "~/.docker"));
}

static const char *socket_name(bool is_podman)
{
    return is_podman ? "podman/podman.sock" : "docker.sock";
}

/* The socket in `dir`, if this user can open it; or NULL. */
static char *socket_in(const char *dir, bool is_podman)
{
    cleanup_free char *path = dir ? xasprintf("%s/%s", dir, socket_name(is_podman)) : NULL;
    return path && access(path, R_OK | W_OK) == 0 ? steal(&path) : NULL;
}

/* NULL if this user can open neither the system's engine nor their own. */
static char *usual_socket(bool is_podman, bool prefers_system)
{
    const char *own = env_text("XDG_RUNTIME_DIR", NULL);
    const char *const dirs[] = { prefers_system ? NULL : own, "/run", "/var/run", own };
    char *path = NULL;
    for_each_row (dir, dirs)
        path = path ? path : socket_in(*dir, is_podman);
    return path;
}

static json_t *read_json(const char *dir, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    return yaml_read_file(path, &(struct error){ 0 });
}

/* "" if none is chosen. NULL if the file that would say is unreadable, since to go on with the
 * usual socket could be to act on the wrong engine. */
static char *current_context(const char *config_dir, struct error *err)
{
    const char *chosen = env_text("DOCKER_CONTEXT", NULL);
    if (chosen)
        return xstrdup(chosen);
    cleanup_free char *path = xasprintf("%s/config.json", config_dir);
    json_auto_t *config = yaml_read_file(path, err);
    return config || err->code == ENOENT ? xstrdup(dig_text(config, "currentContext")) : NULL;
}

bool docker_is_present(void)
{
    cleanup_free char *config_dir = usual_config_dir();
    cleanup_free char *context = current_context(config_dir, &(struct error){ 0 });
    cleanup_free char *socket = usual_socket(false, false);
    return env_text("DOCKER_HOST", NULL) || socket ||
           (context && *context && !streq(context, "default"));
}

bool podman_is_present(void)
{
    cleanup_free char *socket = usual_socket(true, false);
    return env_text("CONTAINER_HOST", NULL) || socket;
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

/* HOST:PORT/PATH, of which any part may be missing. */
static char *url_of(const char *address, bool has_tls)
{
    const char *path = address + strcspn(address, "/"),
               *colon = memrchr(address, ':', (size_t)(path - address));
    const char *port = colon && !memchr(colon, ']', (size_t)(path - colon)) ? colon : path;
    struct span host =
        port > address ? (struct span){ address, (size_t)(port - address) } : span_of("localhost");
    struct span number = path - port > 1 ? (struct span){ port, (size_t)(path - port) }
                                         : span_of(has_tls ? ":2376" : ":2375");
    return xasprintf("%s://%.*s%.*s%s", has_tls ? "https" : "http", (int)host.len, host.data,
                     (int)number.len, number.data, path);
}

static int use_url(struct engine *engine, const char *url, struct error *err)
{
    if (endpoint_set_url(&engine->endpoint, url, err) < 0)
        return -1;
    engine->root = xstrdup(engine->endpoint.url);
    return 0;
}

/* `certificates` is a directory, or NULL for no TLS. With no scheme it is a path, or else TCP. */
static int use_host(struct engine *engine, const char *typed, const char *certificates,
                    struct error *err)
{
    struct endpoint *endpoint = &engine->endpoint;
    struct span trimmed = text_trim(span_of(typed));
    cleanup_free char *host = xstrndup(trimmed.data, trimmed.len);
    char *divider = strstr(host, "://");
    const char *address = divider ? divider + strlen("://") : host;
    const char *scheme = divider ? host : strchr("/~.", *host) ? "unix" : "tcp";
    if (divider)
        *divider = '\0';
    if (strcasecmp(scheme, "ssh") == 0)
        return error_set(err, EOPNOTSUPP,
                         "an engine behind ssh:// is not reached directly: forward its socket with "
                         "ssh -L PATH:/run/docker.sock, and set socket=PATH");
    if (strcasecmp(scheme, "unix") == 0 && (*address == '/' || after_prefix(address, "~/"))) {
        endpoint->socket = expand_home(address);
        engine->address = xasprintf("unix://%s", endpoint->socket);
        return use_url(engine, "http://localhost", err);
    }
    if (strcasecmp(scheme, "tcp") != 0)
        return error_set(
            err, EINVAL,
            "the engine's address is not /PATH, unix:///PATH, HOST:PORT or tcp://HOST:PORT");
    cleanup_free char *url = url_of(address, certificates || endpoint->skips_verification);
    if (use_url(engine, url, err) < 0)
        return -1;
    engine->address = xasprintf("tcp%s", strstr(url, "://"));
    return certificates ? read_certificates(endpoint, certificates, err) : 0;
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

static int use_usual_socket(struct engine *engine, bool prefers_system, struct error *err)
{
    cleanup_free char *socket = usual_socket(engine->is_podman, prefers_system);
    cleanup_free char *fallback = xasprintf("/run/%s", socket_name(engine->is_podman));
    return use_host(engine, socket ? socket : fallback, NULL, err);
}

/* Docker's context "default" is DOCKER_HOST, or else the system's socket, whichever is current. */
static int use_environment(struct engine *engine, bool is_default_context, struct error *err)
{
    const char *host = env_text(engine->is_podman ? "CONTAINER_HOST" : "DOCKER_HOST", NULL);
    const char *certificates = env_text("DOCKER_CERT_PATH", engine->config_dir);
    bool has_tls =
        !engine->is_podman && (env_text("DOCKER_TLS_VERIFY", NULL) || env_text("DOCKER_TLS", NULL));
    if (host)
        return use_host(engine, host, has_tls ? certificates : NULL, err);
    if (engine->is_podman && env_text("CONTAINER_CONNECTION", NULL))
        return error_set(err, EOPNOTSUPP,
                         "CONTAINER_CONNECTION is set, and Podman's named connections are not "
                         "followed: set socket=PATH, or CONTAINER_HOST");
    if (engine->is_podman || is_default_context)
        return use_usual_socket(engine, !engine->is_podman, err);
    cleanup_free char *context = current_context(engine->config_dir, err);
    if (!context)
        return error_prefix(err, "cannot tell which Docker context is current");
    if (!*context || streq(context, "default"))
        return use_usual_socket(engine, *context, err);
    return use_context(engine, context, err);
}

int locate_engine(struct engine *engine, struct error *err)
{
    const struct options *settings = provider_settings(engine->provider);
    const char *socket = options_text(settings, "socket", NULL);
    const char *host = options_text(settings, "host", NULL);
    const char *context = options_text(settings, "context", NULL);
    const char *config_dir = options_text(settings, "config-dir", NULL);
    const char *tls = options_text(settings, "certificates", NULL);
    if (!!socket + !!host + !!context > 1)
        return error_set(err, EINVAL, "give only one of socket, host and context");
    if (socket && !strchr("/~", *socket) && !strstr(socket, "://")) /* or it would be a host */
        return error_set(err, EINVAL, "socket must be an absolute path");
    if (tls && !host)
        return error_set(err, EINVAL, "certificates needs host=tcp://HOST:PORT");
    /* Where it decides the engine it must exist. Otherwise a first login may yet make it. */
    bool may_be_absent = (socket || host) && config_dir && strchr("/~", *config_dir);
    engine->config_dir = !config_dir     ? usual_config_dir()
                         : may_be_absent ? expand_home(config_dir)
                                         : configured_path("config-dir", config_dir, err);
    cleanup_free char *certificates = tls ? configured_path("certificates", tls, err) : NULL;
    if (!engine->config_dir || (tls && !certificates))
        return -1;
    if (socket || host)
        return use_host(engine, socket ? socket : host, certificates, err);
    if (context && !streq(context, "default"))
        return use_context(engine, context, err);
    return use_environment(engine, context, err);
}
