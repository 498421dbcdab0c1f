/*
 * A sandbox that has secrets and also a network of its own. Proxy variables cannot name just a few
 * hosts, so every request comes to the helper. Those for other hosts are dialled from here: the
 * sandbox reaches what it would have reached with no secret, and gains nothing from the host.
 */
#include "common/base64.h"
#include "common/file.h"
#include "providers/guest/gateway/internal.h"

#include <ctype.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

enum {
    HEAD_MAX = 64 * KIB
};

struct proxy_request {
    char host[HOST_NAME_LIMIT + 1], port[sizeof "65535"];
    bool is_tunnel;
    size_t target_at, path_at; /* offsets in the request's line */
};

/* Reads HOST[:PORT], and gives what follows it or NULL. */
static const char *read_authority(const char *text, const char *usual_port,
                                  struct proxy_request *request)
{
    int len = 0, port_len = 0;
    if (sscanf(text, "[%253[^]]]%n", request->host, &len) < 1)
        sscanf(text, "%253[^:/? ]%n", request->host, &len);
    if (!len)
        return NULL;
    if (sscanf(text + len, ":%5[0-9]%n", request->port, &port_len) < 1)
        snprintf(request->port, sizeof request->port, "%s", usual_port);
    for (char *at = request->host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text + len + port_len;
}

static bool read_request_line(const char *line, struct proxy_request *request)
{
    const char *target = strchr(line, ' ');
    if (!target++)
        return false;
    request->is_tunnel = after_prefix(line, "CONNECT ");
    const char *authority = request->is_tunnel ? target : after_prefix(target, "http://");
    const char *path = authority ? read_authority(authority, "80", request) : NULL;
    request->target_at = (size_t)(target - line);
    request->path_at = path ? (size_t)(path - line) : 0;
    return path != NULL;
}

enum proxy_route choose_route(int fd)
{
    char line[KIB];
    ssize_t got = recv(fd, line, sizeof line - 1, MSG_PEEK);
    line[MAX(got, 0)] = '\0';
    if (!strchr(line, '\n') && got < (ssize_t)sizeof line - 1)
        return ROUTE_UNKNOWN;
    struct proxy_request request;
    if (!read_request_line(line, &request))
        return ROUTE_GATEWAY; /* which explains what is wrong with it */
    struct span rules = gateway_rules();
    for (uint16_t port; (port = next_port_for(request.host, &rules));)
        if (port == strtoul(request.port, NULL, 10))
            return ROUTE_GATEWAY;
    return ROUTE_DIRECT;
}

/* The rest runs in the new process, and may block. */

static int dial(const struct proxy_request *to, struct error *err)
{
    struct addrinfo *found;
    int code =
        getaddrinfo(to->host, to->port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (code)
        return error_set(err, EHOSTUNREACH, "cannot resolve %s: %s", to->host, gai_strerror(code));
    int fd = -1;
    for (struct addrinfo *each = found; each && fd < 0; each = each->ai_next) {
        fd = socket(each->ai_family, SOCK_STREAM, 0);
        if (fd < 0 || connect(fd, each->ai_addr, each->ai_addrlen) < 0) {
            error_format_errno(err, "cannot connect to %s, port %s", to->host, to->port);
            close_at(&fd);
        }
    }
    freeaddrinfo(found);
    return fd;
}

/* Gives the length of the head, which more bytes may follow; or 0. */
static size_t read_head(int client, struct buf *head)
{
    const char *end;
    while (!(end = strstr(buf_string(head), "\r\n\r\n"))) {
        ssize_t got = head->len < HEAD_MAX ? read(client, buf_room(head, KIB), KIB) : 0;
        if (got <= 0)
            return 0;
        head->len += (size_t)got;
    }
    return (size_t)(end - head->data) + 4;
}

/* The connection is closed after one request, since the next might be for another host. */
static void rewrite_for_origin(const char *head, const struct proxy_request *request,
                               struct buf *out)
{
    const char *line = head + request->path_at;
    buf_printf(out, "%.*s%s", (int)request->target_at, head, *line == '/' ? "" : "/");
    for (size_t len; !after_prefix(line, "\r\n"); line += len) {
        len = (size_t)(strstr(line, "\r\n") - line) + 2;
        if (strncasecmp(line, "Connection:", 11) != 0 && strncasecmp(line, "Proxy-", 6) != 0)
            buf_add(out, line, len);
    }
    buf_puts(out, strcasestr(head, "\nUpgrade:") ? "Connection: upgrade\r\n\r\n"
                                                 : "Connection: close\r\n\r\n");
}

/* `login` is USER:PASSWORD as a URL has it. */
static void add_proxy_login(struct span login, struct buf *header)
{
    cleanup_buf struct buf plain = { 0 };
    for (size_t i = 0; i < login.len; i++) {
        const unsigned char *at = (const unsigned char *)login.data + i;
        bool is_escape = at[0] == '%' && isxdigit(at[1]) && isxdigit(at[2]);
        char digits[3] = { 0 };
        memcpy(digits, at + 1, is_escape ? 2 : 0);
        buf_putc(&plain, (char)(is_escape ? strtoul(digits, NULL, 16) : at[0]));
        i += strlen(digits);
    }
    buf_puts(header, "Proxy-Authorization: Basic ");
    base64_encode(header, buf_span(&plain));
    buf_puts(header, "\r\n");
}

/* The proxy that the sandbox's programs would have used, had the gateway not taken its place. */
static bool find_own_proxy(bool is_tunnel, struct proxy_request *proxy, struct buf *header)
{
    const char *url = is_tunnel ? own_variable("https_proxy") ?: own_variable("HTTPS_PROXY")
                                : own_variable("http_proxy") ?: own_variable("HTTP_PROXY");
    if (!url)
        return false;
    const char *authority = after_prefix(url, "http://") ?: url, *at = strrchr(authority, '@');
    if (at)
        add_proxy_login((struct span){ authority, (size_t)(at - authority) }, header);
    return read_authority(at ? at + 1 : authority, "80", proxy);
}

/* Gives the server, and leaves in `first` what must be sent to it first. */
static int open_server(int client, struct buf *first, struct error *err)
{
    cleanup_buf struct buf head = { 0 };
    struct proxy_request request, proxy;
    size_t len = read_head(client, &head);
    if (!len || !read_request_line(head.data, &request) || request.path_at + 4 >= len)
        return error_set(err, EINVAL, "the request is malformed");
    cleanup_buf struct buf login = { 0 };
    if (find_own_proxy(request.is_tunnel, &proxy, &login)) {
        buf_add(first, head.data, len - 2);
        buf_add_span(first, buf_span(&login));
        buf_add_span(first, span_after(buf_span(&head), len - 2));
        return dial(&proxy, err);
    }
    int server = dial(&request, err);
    if (!request.is_tunnel)
        rewrite_for_origin(head.data, &request, first);
    else if (server >= 0)
        write_all(client, span_of("HTTP/1.1 200 Connected\r\n\r\n"));
    buf_add_span(first, span_after(buf_span(&head), len));
    return server;
}

struct direct_flow {
    int from, to;
    struct buf pending;
    bool has_ended;
};

static struct pollfd next_wait(const struct direct_flow *flow)
{
    if (flow->pending.len)
        return (struct pollfd){ flow->to, POLLOUT };
    return (struct pollfd){ flow->has_ended ? -1 : flow->from, POLLIN };
}

/* Writes what is pending, or else reads more. False if a socket has failed. */
static bool move_bytes(struct direct_flow *flow)
{
    struct buf *pending = &flow->pending;
    if (pending->len) {
        ssize_t wrote = send(flow->to, pending->data, pending->len, MSG_DONTWAIT);
        buf_drop(pending, (size_t)MAX(wrote, 0));
        return wrote >= 0 || errno == EAGAIN;
    }
    ssize_t got = read(flow->from, buf_room(pending, 64 * KIB), 64 * KIB);
    pending->len = (size_t)MAX(got, 0);
    flow->has_ended = got == 0;
    if (flow->has_ended)
        shutdown(flow->to, SHUT_WR);
    return got >= 0;
}

/* Returns when both directions have ended; false if either failed. */
static bool join(struct direct_flow *up, struct direct_flow *down)
{
    while (!up->has_ended || !down->has_ended) {
        struct pollfd waits[] = { next_wait(up), next_wait(down) };
        poll(waits, ARRAY_LEN(waits), -1);
        if ((waits[0].revents && !move_bytes(up)) || (waits[1].revents && !move_bytes(down)))
            return false;
    }
    return true;
}

void serve_directly(int fd)
{
    if (fork_clean(&fd, 1) != 0) {
        close(fd);
        return;
    }
    struct direct_flow up = { .from = fd };
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    fcntl(fd, F_SETFL, 0);
    up.to = open_server(fd, &up.pending, &err);
    if (up.to < 0)
        dprintf(fd, "HTTP/1.1 502 %s\r\nConnection: close\r\n\r\n%s\n", err.text, err.text);
    reset_on_close(fd, up.to >= 0 && !join(&up, &(struct direct_flow){ up.to, fd }));
    _exit(0);
}
