#include "tests/unit/http_server.h"

#include "common/sha1.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <utlist.h>

struct test_server server;
struct outcome_of_call got;

static struct served_connection {
    struct stream *stream;
    struct buf input;
    struct served_connection *next;
} * connections;
static struct words replies;
static struct watch listening;
static int listener = -1;

static void hang_up(struct stream *stream, const struct error *why)
{
    struct served_connection *connection = stream->user;
    LL_DELETE(connections, connection);
    if (server.last == stream)
        server.last = NULL;
    stream->close(stream);
    buf_free(&connection->input);
    free(connection);
}

static void add_handshake(struct buf *reply, const char *request)
{
    const char *key = strstr(request, "Sec-WebSocket-Key: ") + strlen("Sec-WebSocket-Key: ");
    buf_puts(reply, "HTTP/1.1 101 X\r\nUpgrade: websocket\r\nsec-websocket-accept: ");
    websocket_accept(reply, (struct span){ key, strcspn(key, "\r") });
    buf_puts(reply, "\r\n\r\n");
}

static void answer(struct stream *stream, const char *request)
{
    const char *text = replies.word[MIN(server.requests.count, replies.count - 1)];
    const char *frames = after_prefix(text, WEBSOCKET), *stay = strstr(text, STAY);
    cleanup_buf struct buf reply = { 0 };
    words_add(&server.requests, request);
    if (frames) {
        add_handshake(&reply, request);
        buf_puts(&reply, frames);
    } else if (*text != '<') {
        buf_add(&reply, text, stay ? (size_t)(stay - text) : strlen(text));
    }
    cr_assert_eq(stream->write(stream, buf_span(&reply)), reply.len);
    if (frames || stay || streq(text, SILENCE))
        server.last = stream;
    else if (!strstr(text, "keep-alive"))
        hang_up(stream, NULL);
}

static void on_data(struct stream *stream, struct span bytes)
{
    struct buf *input = &((struct served_connection *)stream->user)->input;
    buf_add_span(stream == server.last ? &server.after : input, bytes);
    const char *text = buf_string(input), *end = strstr(text, "\r\n\r\n");
    const char *length = strstr(text, "Content-Length: ");
    if (end && strlen(end + 4) >= (length ? strtoul(strchr(length, ' '), NULL, 10) : 0)) {
        cleanup_free char *request = xstrdup(text);
        buf_clear(input);
        answer(stream, request);
    }
}

static void on_connection(struct watch *watch, int events)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct served_connection *connection = NEW(struct served_connection);
    connection->stream = stream_from_fds(fd, fd);
    connection->stream->user = connection;
    connection->stream->on_data = on_data;
    connection->stream->on_end = hang_up;
    LL_PREPEND(connections, connection);
}

static void start_listening(void)
{
    struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t len = sizeof address;
    signal(SIGPIPE, SIG_IGN);
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(bind(listener, (struct sockaddr *)&address, len) == 0 && listen(listener, 64) == 0);
    cr_assert_eq(getsockname(listener, (struct sockaddr *)&address, &len), 0);
    watch_start(&listening, listener, UV_READABLE, on_connection);
    server.endpoint.name = "Acme";
    server.endpoint.url = xasprintf("http://127.0.0.1:%d/v0", ntohs(address.sin_port));
}

void serve_script(const char *const *script)
{
    if (listener < 0)
        start_listening();
    words_free(&replies);
    words_free(&server.requests);
    for (; *script; script++)
        words_add(&replies, *script);
}

void hang_up_last(void)
{
    hang_up(server.last, NULL);
}

void stop_serving(void)
{
    while (connections)
        hang_up(connections->stream, NULL);
    watch_stop(&listening);
    close_at(&listener);
}

void keep_reply(void *owner, struct http_reply *reply)
{
    json_decref(got.json);
    got = (struct outcome_of_call){ true,         reply->may_have_acted,    reply->status,
                                    reply->error, json_incref(reply->json), steal(&reply->stream) };
}

int call(const struct http_request *request, const char *method)
{
    got.is_done = false;
    http_start(&server.endpoint, request, keep_reply, NULL, "%s /a", method);
    run_until(got.is_done);
    return got.error.code;
}

static void wake(struct timer *timer)
{
}

/* A turn whose timers bring the awaited news would otherwise go on to sleep in its poll. */
void turn_loop(void)
{
    static struct timer tick;
    timer_start(&tick, 20, wake);
    uv_run(uv_default_loop(), UV_RUN_ONCE);
}
