/*
 * A sandbox that has secrets and also a network of its own. Proxy variables cannot name just a few
 * hosts, so every request comes to the helper. Those for other hosts are dialled from here: the
 * sandbox reaches what it would have reached with no secret, and gains nothing from the host.
 */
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

/* The proxy that the sandbox's programs would have used, had the gateway not taken its place. */
static bool find_own_proxy(bool is_tunnel, struct proxy_request *proxy)
{
    const char *url = is_tunnel ? own_variable("https_proxy") ?: own_variable("HTTPS_PROXY")
                                : own_variable("http_proxy") ?: own_variable("HTTP_PROXY");
    return url && read_authority(after_prefix(url, "http://") ?: url, "80", proxy);
}

/* Gives the server, and leaves in `first` what must be sent to it first. */
static int open_server(int client, struct buf *first, struct error *err)
{
    cleanup_buf struct buf head = { 0 };
    struct proxy_request request, proxy;
    size_t len = read_head(client, &head);
    if (!len || !read_request_line(head.data, &request) || request.path_at + 4 >= len)
        return error_set(err, EINVAL, "the request is malformed");
    if (find_own_proxy(request.is_tunnel, &proxy)) {
        buf_add_span(first, buf_span(&head));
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

/* Returns when both directions have ended; false if either failed. */
static bool join(const int fds[2], struct buf pending[2])
{
    bool has_ended[2] = { false, false };
    while (!has_ended[0] || !has_ended[1]) {
        struct pollfd waits[2];
        for (int from = 0; from < 2; from++)
            waits[from] = pending[from].len
                              ? (struct pollfd){ fds[!from], POLLOUT }
                              : (struct pollfd){ has_ended[from] ? -1 : fds[from], POLLIN };
        poll(waits, 2, -1);
        for (int from = 0; from < 2; from++) {
            struct buf *bytes = &pending[from];
            if (!waits[from].revents)
                continue;
            ssize_t moved = bytes->len ? send(fds[!from], bytes->data, bytes->len, MSG_DONTWAIT)
                                       : read(fds[from], buf_room(bytes, 64 * KIB), 64 * KIB);
            if (moved < 0 && errno != EAGAIN)
                return false;
            if (bytes->len)
                buf_drop(bytes, (size_t)MAX(moved, 0));
            else if (moved > 0)
                bytes->len = (size_t)moved;
            else if ((has_ended[from] = moved == 0))
                shutdown(fds[!from], SHUT_WR);
        }
    }
    return true;
}

void serve_directly(int fd)
{
    if (fork_clean(&fd, 1) != 0) {
        close(fd);
        return;
    }
    struct buf pending[2] = { 0 };
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    fcntl(fd, F_SETFL, 0);
    int server = open_server(fd, &pending[0], &err);
    if (server < 0)
        dprintf(fd, "HTTP/1.1 502 %s\r\nConnection: close\r\n\r\n%s\n", err.text, err.text);
    reset_on_close(fd, server >= 0 && !join((int[]){ fd, server }, pending));
    _exit(0);
}
