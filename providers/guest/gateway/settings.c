/* What the daemon has asked for: ports to listen on, and the variables that lead programs to them.
 */
#include "common/file.h"
#include "providers/guest/gateway/internal.h"

#include <fnmatch.h>
#include <utlist.h>

enum {
    /* Above the ports that Linux picks for clients, and the same after a restart where it can be.
     */
    PROXY_PORT = 61080
};

#define SHARED_DIR "/run/sbxfs-gateway"
#define LOCAL_HOSTS "localhost,127.0.0.1,::1"

unsigned gateway_flags;
static struct buf rules, variables;
static struct gateway_port *proxy, *reaches;

struct span gateway_rules(void)
{
    return buf_span(&rules);
}

struct span gateway_variables(void)
{
    return buf_span(&variables);
}

uint16_t next_port_for(const char *name, struct span *list)
{
    for (const char *rule; (rule = list_next(list));) {
        char *pattern;
        uint16_t port = (uint16_t)strtoul(rule, &pattern, 10);
        if (*pattern && fnmatch(pattern + 1, name, 0) == 0)
            return port;
    }
    return 0;
}

const char *own_variable(const char *name)
{
    const char *value = getenv(name);
    struct span list = buf_span(&guest.env);
    for (const char *entry; (entry = list_next(&list));) {
        const char *rest = after_prefix(entry, name);
        if (rest && *rest == '=')
            value = rest + 1;
    }
    return value && *value ? value : NULL;
}

/* `names` are separated by spaces. */
static void set_variables(const char *names, const char *value)
{
    for (size_t len; (len = strcspn(names, " ")); names += len + (names[len] == ' '))
        buf_printf(&variables, "%.*s=%s%c", (int)len, names, value, '\0');
}

static struct address loopback(const char *text)
{
    struct address address;
    address_parse(text, &address);
    return address;
}

static int open_proxy(struct error *err)
{
    struct address address = loopback("127.0.0.1");
    if (!proxy && !(gateway_flags & GATEWAY_IS_EXPOSED))
        port_open(&proxy, ARRIVAL_PROXY, "", address, PROXY_PORT);
    if (!proxy && !port_open(&proxy, ARRIVAL_PROXY, "", address, 0))
        return error_errno(err, "cannot listen on the sandbox's loopback");
    cleanup_free char *url = xasprintf("http://127.0.0.1:%u", proxy->number);
    set_variables("HTTPS_PROXY https_proxy", url);
    if (gateway_flags & GATEWAY_PROXIES_HTTP)
        set_variables("HTTP_PROXY http_proxy", url);
    /* A sandbox with a network of its own keeps its own exceptions. */
    bool is_optional = gateway_flags & GATEWAY_IS_OPTIONAL;
    if (!is_optional)
        set_variables("ALL_PROXY all_proxy", url);
    if (!is_optional || !(own_variable("no_proxy") || own_variable("NO_PROXY")))
        set_variables("NO_PROXY no_proxy", LOCAL_HOSTS);
    return 0;
}

static bool lists_port(struct span ports, uint16_t number)
{
    for (struct reader in = { ports }; in.rest.len && !in.bad;)
        if (get_u32(&in) == number)
            return true;
    return false;
}

static int open_reaches(struct span ports, struct error *err)
{
    struct gateway_port *port, *next;
    DL_FOREACH_SAFE (reaches, port, next)
        if (!lists_port(ports, port->number))
            port_close(&reaches, port);
    int result = 0;
    for (struct reader in = { ports }; in.rest.len && !in.bad;) {
        uint16_t number = (uint16_t)get_u32(&in);
        if (port_find(reaches, number))
            continue;
        if (!port_open(&reaches, ARRIVAL_REACH, "", loopback("127.0.0.1"), number))
            result = error_errno(err,
                                 "reach: cannot listen on port %u in the sandbox (PORT:HOST:PORT "
                                 "chooses another)",
                                 number);
        else if (!(gateway_flags & GATEWAY_IS_EXPOSED)) /* some try only ::1 for "localhost" */
            port_open(&reaches, ARRIVAL_REACH, "", loopback("::1"), number);
    }
    return result;
}

/* The helper's directory is private, and root's programs may become other users, as apt does. */
static const char *certificates_dir(void)
{
    bool is_shared = geteuid() == 0 && !(gateway_flags & GATEWAY_IS_EXPOSED) &&
                     make_dirs(AT_FDCWD, SHARED_DIR, 0755) == 0 && access(SHARED_DIR, W_OK) == 0;
    return is_shared ? SHARED_DIR : guest.path;
}

/* Saves the first of `sources` that can be read, and the certificate, as `file`. */
static int write_trusted(const char *file, const char *const *sources, size_t count,
                         const char *certificate, const char *names, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    for (size_t i = 0; i < count && !text.len; i++)
        if (sources[i])
            read_file(AT_FDCWD, sources[i], 16 * MIB, &text);
    buf_printf(&text, "\n%s", certificate);
    cleanup_free char *path = xasprintf("%s/%s", certificates_dir(), file);
    if (swap_file(AT_FDCWD, path, buf_span(&text), 0644) < 0)
        return error_errno(err, "cannot write %s", path);
    set_variables(names, path);
    return 0;
}

static int trust_authority(const char *certificate, struct error *err)
{
    const char *const extra[] = { own_variable("NODE_EXTRA_CA_CERTS") };
    const char *const bundles[] = {
        own_variable("SSL_CERT_FILE"),
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem",
    };
    if (write_trusted(GUEST_AUTHORITY, extra, ARRAY_LEN(extra), certificate,
                      "NODE_EXTRA_CA_CERTS DENO_CERT", err) < 0)
        return -1;
    return write_trusted(GUEST_BUNDLE, bundles, ARRAY_LEN(bundles), certificate,
                         "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO "
                         "AWS_CA_BUNDLE CARGO_HTTP_CAINFO GRPC_DEFAULT_SSL_ROOTS_FILE_PATH "
                         "npm_config_cafile",
                         err);
}

void gateway_service(struct channel *channel, struct reader *args)
{
    uint8_t flags = get_u8(args);
    struct span ports = get_bytes(args), new_rules = get_bytes(args);
    struct span placeholders = get_bytes(args);
    const char *certificate = get_string(args);
    if (refuse_bad_args(channel, args))
        return;
    gateway_flags = flags;
    buf_clear(&rules);
    buf_add_span(&rules, new_rules);
    buf_clear(&variables);
    buf_add_span(&variables, placeholders);

    struct error err = { 0 };
    open_reaches(ports, &err);
    if (flags & GATEWAY_PROXIES_TLS)
        open_proxy(&err);
    else
        ports_close(&proxy);
    if (*certificate)
        trust_authority(certificate, &err);
    names_update();
    channel_close(channel, err.code ? &err : NULL, NO_BYTES);
}
