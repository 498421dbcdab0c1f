/* libcurl only connects for an upgrade, so this one exchange of HTTP is done here. */
#include "common/base64.h"
#include "common/sha1.h"
#include "providers/net/call.h"

#include <strings.h>

enum {
    REFUSAL_MAX = 64 * KIB
};

static void add_websocket_key(struct http_call *call)
{
    const uint64_t nonce[2] = { random_id(), random_id() };
    cleanup_buf struct buf key = { 0 };
    base64_encode(&key, (struct span){ (const char *)nonce, sizeof nonce });
    websocket_accept(&call->accept, buf_span(&key));
    buf_printf(&call->unsent,
               "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n",
               buf_string(&key));
}

static void write_request(struct http_call *call)
{
    char *path = NULL, *query = NULL;
    curl.url_get(call->url, CURLUPART_PATH, &path, 0);
    curl.url_get(call->url, CURLUPART_QUERY, &query, 0);
    buf_printf(&call->unsent, "%s %s%s%s HTTP/1.1\r\n", call->request.method, path ? path : "/",
               query ? "?" : "", query ? query : "");
    curl.free(path);
    curl.free(query);
    for (const struct curl_slist *line = call->headers; line; line = line->next)
        buf_printf(&call->unsent, "%s\r\n", line->data);
    if (call->request.options.upgrade == UPGRADE_WEBSOCKET)
        add_websocket_key(call);
    else
        buf_printf(&call->unsent, "Upgrade: tcp\r\nContent-Length: %zu\r\n",
                   call->request.body.len);
    buf_puts(&call->unsent, "Connection: Upgrade\r\n\r\n");
    buf_add_span(&call->unsent, buf_span(&call->request.body));
}

static void send_more(struct stream *tunnel)
{
    struct http_call *call = tunnel->user;
    buf_drop(&call->unsent, tunnel->write(tunnel, buf_span(&call->unsent)));
}

/* Gives whether the last chunk has come. */
static bool join_chunks(struct span rest, struct buf *out)
{
    for (struct span line; memchr(rest.data, '\n', rest.len) && text_next_line(&rest, &line);) {
        if (line.len == 0)
            continue;
        size_t size = strtoul(line.data, NULL, 16);
        if (size == 0 || size > rest.len)
            return size == 0;
        buf_add(out, rest.data, size);
        rest = span_after(rest, size);
    }
    return false;
}

static void read_refusal(struct http_call *call, bool is_closed)
{
    struct buf *body = &call->reply.body;
    cleanup_free char *length = http_header(&call->reply, "Content-Length");
    cleanup_free char *coding = http_header(&call->reply, "Transfer-Encoding");
    cleanup_buf struct buf joined = { 0 };
    bool is_chunked = coding && strcasecmp(coding, "chunked") == 0;
    bool is_whole = is_chunked ? join_chunks((struct span){ buf_string(body), body->len }, &joined)
                               : length && body->len >= strtoul(length, NULL, 10);
    if (!is_whole && !is_closed && body->len < REFUSAL_MAX && call->reply.status >= 300)
        return;
    if (is_chunked) {
        buf_clear(body);
        buf_add_span(body, buf_span(&joined));
    } else if (is_whole) {
        body->len = strtoul(length, NULL, 10);
    }
    attempt_over(call, NULL);
}

static void switch_protocols(struct http_call *call)
{
    cleanup_free char *accept = http_header(&call->reply, "Sec-WebSocket-Accept");
    if (call->accept.len && !(accept && streq(accept, buf_string(&call->accept)))) {
        attempt_over(call, ERROR(EREMOTEIO, "%s answered the WebSocket handshake wrongly",
                                 call->endpoint->name));
        return;
    }
    tunnel_unread(call->tunnel, buf_span(&call->reply.body));
    buf_clear(&call->reply.body);
    *call->tunnel = (struct stream){ call->tunnel->write, call->tunnel->close };
    call->reply.stream = steal(&call->tunnel);
    attempt_over(call, NULL);
}

static void on_data(struct stream *tunnel, struct span bytes)
{
    struct http_call *call = tunnel->user;
    struct buf *input = &call->reply.body;
    if (call->is_over)
        return;
    buf_add_span(input, bytes);
    for (const char *end; !call->has_head && (end = memchr(input->data, '\n', input->len));) {
        size_t len = (size_t)(end - input->data) + 1;
        call->has_head = take_head_line(&call->reply, (struct span){ input->data, len });
        buf_drop(input, len);
    }
    if (call->has_head && call->reply.status == 101)
        switch_protocols(call);
    else if (call->has_head)
        read_refusal(call, false);
    else if (input->len + call->reply.head.len > HEAD_MAX)
        attempt_broke(call, EREMOTEIO, "it is not HTTP");
}

static void on_end(struct stream *tunnel, const struct error *why)
{
    struct http_call *call = tunnel->user;
    if (call->has_head && !call->is_over)
        read_refusal(call, true);
    else
        attempt_broke(call, EREMOTEIO, why->text);
}

void begin_upgrade(struct http_call *call)
{
    if (call->is_over)
        return;
    call->tunnel = tunnel_open(call->pump, call->easy);
    if (!call->tunnel) {
        attempt_broke(call, EHOSTUNREACH, "the connection was closed");
        return;
    }
    call->pump = NULL;
    call->easy = NULL;
    call->tunnel->user = call;
    call->tunnel->on_data = on_data;
    call->tunnel->on_drain = send_more;
    call->tunnel->on_end = on_end;
    write_request(call);
    send_more(call->tunnel);
}
