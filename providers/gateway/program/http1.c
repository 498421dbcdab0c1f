/*
 * Relays HTTP/1, one request at a time. A proxy's client names its server in each request. Any
 * other client already has a server, and its requests must be for that one.
 */
#include "providers/gateway/program/connection.h"
#include "providers/gateway/program/http1_reader.h"
#include "providers/gateway/program/tls.h"

#include <inttypes.h>
#include <strings.h>

struct http1 {
    struct http1_reader request, response;
    enum {
        REQUEST_HEAD,
        REQUEST_HELD, /* until its server is connected */
        REQUEST_BODY,
        REQUEST_SENT,
    } stage;
    bool is_proxy, is_answered;
    size_t path_at; /* in the request's target */
};

void http1_free(struct connection *connection)
{
    struct http1 *http = steal(&connection->http1);
    if (!http)
        return;
    http1_reader_free(&http->request);
    http1_reader_free(&http->response);
    free(http);
}

/* Part of a response may have been passed on, and then a sentence would be taken for its body. */
static void give_up(struct connection *connection, const struct error *why)
{
    if (connection->speaks_http)
        refuse(connection, why);
    else
        connection_reset(connection, why);
}

static void open_tunnel(struct connection *connection)
{
    send_to_client(connection, span_of("HTTP/1.1 200 Connected\r\n\r\n"));
    http1_free(connection);
    connection->speaks_http = false;
    connection->phase = inspect_opening;
}

static int route_tunnel(struct connection *connection, struct http1 *http, struct error *err)
{
    struct destination destination;
    if (destination_parse(buf_span(&http->request.target), 0, &destination, err) < 0)
        return -1;
    if (http1_read(&http->request, &connection->client.input, err) != HTTP1_END)
        return error_set(err, EINVAL, "a CONNECT has no body");
    connection_leave_server(connection);
    dial(connection, &destination, open_tunnel);
    return 0;
}

/* Some clients ask a proxy for an https:// URL, and leave TLS to it. */
static int route_url(struct connection *connection, struct http1 *http, struct error *err)
{
    const char *url = buf_string(&http->request.target);
    bool is_tls = strncasecmp(url, "https://", 8) == 0;
    if (!is_tls && strncasecmp(url, "http://", 7) != 0)
        return error_set(err, EINVAL, "this is a proxy: it takes CONNECT, or an http:// URL");
    const char *authority = strchr(url, '/') + 2, *path = authority + strcspn(authority, "/?#");
    const char *password_end = memrchr(authority, '@', (size_t)(path - authority));
    const char *host = password_end ? password_end + 1 : authority;
    const struct destination *now = &connection->visit.destination;
    struct destination destination;
    if (destination_parse((struct span){ host, (size_t)(path - host) },
                          is_tls ? PORT_HTTPS : PORT_HTTP, &destination, err) < 0)
        return -1;
    http->path_at = (size_t)(path - url);
    if (connection->socket >= 0 && streq(now->host, destination.host) &&
        now->port == destination.port && is_tls == (connection->server.tls != NULL))
        return 0;
    connection_leave_server(connection);
    http1_reader_free(&http->response);
    http1_reader_init(&http->response, HTTP_RESPONSE);
    dial(connection, &destination, is_tls ? tls_originate : relay_http1);
    return 0;
}

static int route(struct connection *connection, struct http1 *http, struct error *err)
{
    bool is_connect = http->request.parser.method == HTTP_CONNECT;
    const char *target = buf_string(&http->request.target);
    http->stage = REQUEST_HELD;
    http->path_at = 0;
    if (http->is_proxy)
        return is_connect ? route_tunnel(connection, http, err) : route_url(connection, http, err);
    if (is_connect || (*target != '/' && !streq(target, "*")))
        return error_set(err, EACCES, "a request inside a connection may not name another server");
    return 0;
}

static int add_host(const struct connection *connection, const struct http1 *http, struct buf *head,
                    struct error *err)
{
    size_t count;
    const char *host = http1_field(&http->request, "Host", &count);
    cleanup_free char *real = destination_text(&connection->visit.destination);
    if (count > 1)
        return error_set(err, EINVAL, "the request has two Host headers");
    if (!host || connection->arrival == ARRIVAL_REACH) /* which its client knows as localhost */
        host = real;
    buf_printf(head, "Host: %s\r\n", host);
    return check_inner_name(connection, text_trim(span_of(host)), err);
}

static int add_framing(const struct http1_reader *request, struct buf *head, struct error *err)
{
    size_t count;
    const char *encoding = http1_field(request, "Transfer-Encoding", &count);
    if (count > 1 ||
        (count && !(strcasecmp(encoding, "chunked") == 0 && http1_is_chunked(request))))
        return error_set(err, EINVAL, "a request's Transfer-Encoding can only be chunked");
    if (http1_is_chunked(request))
        buf_puts(head, "Transfer-Encoding: chunked\r\n");
    else if (request->parser.flags & F_CONTENTLENGTH)
        buf_printf(head, "Content-Length: %" PRIu64 "\r\n", request->parser.content_length);
    return 0;
}

static bool is_passed_on(const char *name)
{
    static const char *const ours[] = { "Host", "Content-Length", "Transfer-Encoding",
                                        "Proxy-Connection", "Proxy-Authorization" };
    for_each_row (each, ours)
        if (strcasecmp(name, *each) == 0)
            return false;
    return true;
}

static int send_request_head(struct connection *connection, struct http1 *http, struct error *err)
{
    const http_parser *parser = &http->request.parser;
    const char *path = buf_string(&http->request.target) + http->path_at, *name, *value;
    cleanup_buf struct buf head = { 0 };
    if (parser->method == HTTP_TRACE && connection_has_secrets(connection))
        return error_set(err, EACCES, "TRACE would send a secret back");
    buf_printf(&head, "%s %s%s HTTP/1.%d\r\n", http_method_str(parser->method),
               *path == '/' || *path == '*' ? "" : "/", path, parser->http_minor > 0);
    if (add_host(connection, http, &head, err) < 0 || add_framing(&http->request, &head, err) < 0)
        return -1;
    for_each_field (name, value, &http->request) {
        if (!is_passed_on(name))
            continue;
        buf_printf(&head, "%s: ", name);
        if (swap_secrets(connection, span_of(name), span_of(value), &head, err) < 0)
            return -1;
        buf_puts(&head, "\r\n");
    }
    buf_puts(&head, "\r\n");
    send_to_server(connection, buf_span(&head));
    http->stage = REQUEST_BODY;
    http->is_answered = false;
    http->response.has_no_body = parser->method == HTTP_HEAD;
    return 0;
}

/* These two give 1 if they got somewhere, 0 if they must wait, or -1. */

static int relay_request(struct connection *connection, struct http1 *http, struct error *err)
{
    if (http->stage == REQUEST_HELD)
        return send_request_head(connection, http, err) < 0 ? -1 : 1;
    if (http->stage == REQUEST_SENT || !server_has_room(connection))
        return 0;
    connection->speaks_http |= http->stage == REQUEST_HEAD;
    enum http1_event event = http1_read(&http->request, &connection->client.input, err);
    if (event == HTTP1_BROKEN)
        return error_prefix(err, "the request");
    send_to_server(connection, buf_span(&http->request.body));
    buf_clear(&http->request.body);
    if (event == HTTP1_HEAD)
        return route(connection, http, err) < 0 ? -1 : 1;
    if (event == HTTP1_END)
        http->stage = REQUEST_SENT;
    return event == HTTP1_END;
}

/* The helper chose this route by the connection's first request, so there must be no second. */
static bool is_last_request(const struct http1 *http)
{
    return http->is_proxy && (settings.flags & GATEWAY_IS_OPTIONAL) &&
           http->response.parser.status_code >= HTTP_STATUS_OK;
}

static void send_response_head(struct connection *connection, struct http1 *http)
{
    const http_parser *parser = &http->response.parser;
    const char *name, *value;
    cleanup_buf struct buf head = { 0 };
    buf_printf(&head, "HTTP/1.%d %03u %s\r\n", parser->http_minor > 0, parser->status_code,
               buf_string(&http->response.target));
    for_each_field (name, value, &http->response)
        if (!is_last_request(http) || strcasecmp(name, "Connection") != 0)
            buf_printf(&head, "%s: %s\r\n", name, value);
    buf_puts(&head, is_last_request(http) ? "Connection: close\r\n\r\n" : "\r\n");
    mask_secrets(connection, head.data, head.len);
    send_to_client(connection, buf_span(&head));
    connection->speaks_http = false;
}

static int relay_response(struct connection *connection, struct http1 *http, struct error *err)
{
    if (http->stage < REQUEST_BODY || http->is_answered)
        return 0;
    enum http1_event event = http1_read(&http->response, &connection->server.input, err);
    if (event == HTTP1_BROKEN) {
        err->code = EPROTO;
        return error_prefix(err, "the server's response");
    }
    send_to_client(connection, buf_span(&http->response.body));
    buf_clear(&http->response.body);
    unsigned status = http->response.parser.status_code;
    if (event == HTTP1_HEAD)
        send_response_head(connection, http);
    else if (event == HTTP1_END && status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        connection->phase = pass_bytes;
    else if (event == HTTP1_END)
        http->is_answered = status >= HTTP_STATUS_OK;
    return event != HTTP1_HUNGRY;
}

/* Either side's end is passed on to the other, which can tell from the framing if it is early. */
static void pass_ends(struct connection *connection, const struct http1 *http)
{
    bool expects_response = http->stage >= REQUEST_BODY && !http->is_answered;
    bool is_client_done = connection->client.has_ended && !connection->client.input.len;
    if (connection->server.has_ended || (!expects_response && connection->server.input.len) ||
        (is_client_done && !expects_response)) {
        end_output(connection,
                   &connection->client); /* while TLS still knows how the server ended */
        connection_leave_server(connection);
        connection->phase = discard_input;
    } else if (is_client_done) {
        end_output(connection, &connection->server);
    }
}

void relay_http1(struct connection *connection)
{
    struct http1 *http = connection->http1;
    if (!http) {
        http = connection->http1 = NEW(struct http1);
        http->is_proxy = connection->socket < 0;
        http1_reader_init(&http->request, HTTP_REQUEST);
        http1_reader_init(&http->response, HTTP_RESPONSE);
    }
    struct error err;
    int progress;
    do {
        if (http->stage == REQUEST_SENT && http->is_answered)
            http->stage = REQUEST_HEAD;
        progress = relay_response(connection, http, &err) ?: relay_request(connection, http, &err);
    } while (progress > 0 && connection->phase == relay_http1);
    if (progress < 0)
        give_up(connection, &err);
    else if (connection->phase == relay_http1)
        pass_ends(connection, http);
}
