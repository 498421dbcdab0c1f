#include "providers/net/call.h"

#include "common/file.h"

#include <ctype.h>
#include <strings.h>

static char *url_part(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    curl.url_get(url, part, &text, 0);
    char *copy = xstrdup(text ? text : "");
    curl.free(text);
    return copy;
}

/* The URL is not quoted, since what is wrong with it may be a password. */
static int parse_url(CURLU *url, const char *text, struct error *err)
{
    if (curl.url_set(url, CURLUPART_URL, text, CURLU_PATH_AS_IS) != CURLUE_OK ||
        (strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0))
        return error_set(err, EINVAL, "the address is not a URL such as https://HOST/PATH");
    cleanup_free char *user = url_part(url, CURLUPART_USER);
    cleanup_free char *password = url_part(url, CURLUPART_PASSWORD);
    if (*user || *password)
        return error_set(err, EINVAL, "the URL must not hold a user or a password");
    return 0;
}

int endpoint_set_url(struct endpoint *endpoint, const char *url, struct error *err)
{
    if (load_libcurl(err) < 0)
        return -1;
    struct span text = text_trim(span_of(url));
    while (text.len && text.data[text.len - 1] == '/')
        text.len--;
    cleanup_free char *copy = xstrndup(text.data, text.len);
    CURLU *parsed = curl.url();
    int result = parse_url(parsed, copy, err);
    curl.url_cleanup(parsed);
    if (result == 0 && strpbrk(copy, "?#"))
        return error_set(err, EINVAL, "the URL must not hold a query or a fragment");
    if (result == 0)
        set_string(&endpoint->url, copy);
    return result;
}

int add_header(struct words *headers, const char *name, const char *value, struct error *err)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at))
            return error_set(err, EINVAL, "'%.80s' cannot name a header", name);
    for (const char *at = value; *at; at++)
        if (iscntrl((unsigned char)*at))
            return error_set(err, EINVAL, "the value for %.80s holds a control character", name);
    cleanup_free char *line = xasprintf("%s: %s", name, value);
    words_add(headers, line);
    return 0;
}

int endpoint_set_header(struct endpoint *endpoint, const char *name, const char *value,
                        struct error *err)
{
    struct words kept = { 0 };
    if (value && add_header(&kept, name, value, err) < 0)
        return -1;
    for (size_t i = 0; i < endpoint->headers.count; i++) {
        const char *line = endpoint->headers.word[i];
        if (strncasecmp(line, name, strlen(name)) != 0 || line[strlen(name)] != ':')
            words_add(&kept, line);
    }
    words_free(&endpoint->headers);
    endpoint->headers = kept;
    return 0;
}

void endpoint_hide(struct endpoint *endpoint, const char *secret)
{
    for (size_t i = 0; i < endpoint->secrets.count; i++)
        if (streq(endpoint->secrets.word[i], secret))
            return;
    words_add(&endpoint->secrets, secret);
}

int endpoint_set_credential(struct endpoint *endpoint, const char *name, const char *scheme,
                            const char *secret, struct error *err)
{
    struct span trimmed = text_trim(span_of(secret));
    cleanup_free char *bare = xstrndup(trimmed.data, trimmed.len);
    cleanup_free char *value = xasprintf("%s%s%s", scheme, *scheme ? " " : "", bare);
    endpoint_hide(endpoint, bare);
    return endpoint_set_header(endpoint, name, value, err);
}

void endpoint_renewed(struct endpoint *endpoint, const struct error *err)
{
    endpoint->is_renewing = false;
    endpoint->renewals++;
    op_finish_all(&endpoint->awaiting_renewal, err);
}

void endpoint_free(struct endpoint *endpoint)
{
    free(endpoint->url);
    free(endpoint->socket);
    free(endpoint->proxy);
    free(endpoint->server_name);
    buf_free(&endpoint->authority);
    buf_free(&endpoint->certificate);
    buf_free(&endpoint->key);
    words_free(&endpoint->headers);
    words_free(&endpoint->secrets);
    *endpoint = (struct endpoint){ 0 };
}

int read_pem(const char *path, struct buf *pem, struct error *err)
{
    buf_clear(pem);
    if (read_file(AT_FDCWD, path, 4 * MIB, pem) < 0)
        return error_errno(err, "cannot read %s", path);
    if (!strstr(buf_string(pem), "-----BEGIN "))
        return error_set(err, EINVAL, "%s is not a PEM file", path);
    return 0;
}

static void set_pem(CURL *easy, CURLoption option, const struct buf *pem)
{
    struct curl_blob blob = { pem->data, pem->len, CURL_BLOB_COPY };
    if (pem->len)
        curl.easy_setopt(easy, option, &blob);
}

static void set_trust(CURL *easy, const struct endpoint *endpoint)
{
    const char *bundle = getenv("SSL_CERT_FILE");
    if (endpoint->authority.len) {
        curl.easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl.easy_setopt(easy, CURLOPT_CAPATH, NULL);
    } else if (bundle && *bundle) {
        curl.easy_setopt(easy, CURLOPT_CAINFO, bundle);
    }
    set_pem(easy, CURLOPT_CAINFO_BLOB, &endpoint->authority);
    set_pem(easy, CURLOPT_SSLCERT_BLOB, &endpoint->certificate);
    set_pem(easy, CURLOPT_SSLKEY_BLOB, &endpoint->key);
    curl.easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, endpoint->skips_verification ? 0L : 1L);
    curl.easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, endpoint->skips_verification ? 0L : 2L);
}

/* NULL leaves it to libcurl, which reads every usual variable but HTTP_PROXY. */
static const char *choose_proxy(const struct endpoint *endpoint, const char *host, bool is_secure)
{
    bool is_loopback = strcasecmp(host, "localhost") == 0 || streq(host, "[::1]") ||
                       (after_prefix(host, "127.") && !host[strspn(host, "0123456789.")]);
    if (endpoint->socket || (is_loopback && !endpoint->proxy))
        return "";
    if (endpoint->proxy || is_secure || getenv("http_proxy"))
        return endpoint->proxy;
    return getenv("HTTP_PROXY");
}

/* As in Go's clients, a SOCKS proxy resolves the name, and NO_PROXY is only about the
 * environment's. */
static void set_proxy(CURL *easy, const struct endpoint *endpoint, const char *host, bool is_secure)
{
    const char *proxy = choose_proxy(endpoint, host, is_secure);
    if (!proxy && is_secure)
        proxy = getenv("https_proxy") ?: getenv("HTTPS_PROXY");
    const char *socks = proxy ? after_prefix(proxy, "socks5://") : NULL;
    cleanup_free char *resolving = socks ? xasprintf("socks5h://%s", socks) : NULL;
    curl.easy_setopt(easy, CURLOPT_PROXY, resolving ?: proxy);
    if (endpoint->proxy)
        curl.easy_setopt(easy, CURLOPT_NOPROXY, "");
}

static void add_lines(struct curl_slist **list, const struct words *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        *list = curl.slist_append(*list, lines->word[i]);
}

static void set_headers(struct http_call *call, const char *host)
{
    cleanup_free char *port = url_part(call->url, CURLUPART_PORT);
    cleanup_free char *line = xasprintf("Host: %s%s%s", host, *port ? ":" : "", port);
    call->headers = curl.slist_append(NULL, line);
    call->headers = curl.slist_append(call->headers, "User-Agent: sbxfs/" SBXFS_VERSION);
    add_lines(&call->headers, &call->request.headers);
    if (!call->request.options.is_anonymous)
        add_lines(&call->headers, &call->endpoint->headers);
}

/* libcurl verifies the URL's host, so that becomes the name, and the connection is redirected. */
static int set_server_name(struct http_call *call, const char *host, struct error *err)
{
    const char *name = call->endpoint->server_name;
    cleanup_free char *route = xasprintf("::%s:", host);
    if (curl.url_set(call->url, CURLUPART_HOST, name, 0) != CURLUE_OK)
        return error_set(err, EINVAL, "'%.80s' cannot name a server", name);
    call->connect_to = curl.slist_append(NULL, route);
    curl.easy_setopt(call->easy, CURLOPT_CONNECT_TO, call->connect_to);
    return 0;
}

int aim_call(struct http_call *call, struct error *err)
{
    const struct endpoint *endpoint = call->endpoint;
    const char *home = endpoint->url ? endpoint->url : "";
    const char *base = call->request.base ?: home, *target = buf_string(&call->request.target);
    bool has_two_slashes = *base && base[strlen(base) - 1] == '/' && *target == '/';
    cleanup_free char *text = xasprintf("%s%s", base, target + has_two_slashes);
    call->url = curl.url();
    if (parse_url(call->url, text, err) < 0)
        return error_prefix(err, "%s", endpoint->name);
    bool is_secure = strncasecmp(text, "https:", 6) == 0;
    if (!is_secure && strncasecmp(home, "https:", 6) == 0)
        return error_set(err, EREMOTEIO, "%s gave an address that is not https", endpoint->name);

    cleanup_free char *host = url_part(call->url, CURLUPART_HOST);
    set_headers(call, host);
    if (is_secure && endpoint->server_name && set_server_name(call, host, err) < 0)
        return -1;
    set_trust(call->easy, endpoint);
    curl.easy_setopt(call->easy, CURLOPT_CURLU, call->url);
    curl.easy_setopt(call->easy, CURLOPT_UNIX_SOCKET_PATH, endpoint->socket);
    set_proxy(call->easy, endpoint, host, is_secure);
    return 0;
}
