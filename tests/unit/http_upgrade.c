#include "providers/net/websocket.h"
#include "tests/unit/http_server.h"

#include <criterion/criterion.h>

TestSuite(http_upgrade, .timeout = 60);

static const struct http_request raw = { .upgrade = UPGRADE_RAW, .rules = { { 409, EHOSTDOWN } } };
static const struct http_request websocket = { .upgrade = UPGRADE_WEBSOCKET };

static struct buf heard;
static struct span to_send;
static struct error ending;

static void hear(struct stream *stream, struct span bytes)
{
    buf_add_span(&heard, bytes);
}

static void send_more(struct stream *stream)
{
    to_send = span_after(to_send, stream->write(stream, to_send));
}

static void end(struct stream *stream, const struct error *why)
{
    ending = *why;
    stream->close(stream);
}

static struct stream *listen_to(struct stream *stream)
{
    stream->on_data = hear;
    stream->on_drain = send_more;
    stream->on_end = end;
    return stream;
}

static struct span pattern(void)
{
    static char bytes[16 * MIB];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i % 251);
    return (struct span){ bytes, sizeof bytes };
}

/* The payloads of a client's binary messages, each without its first byte. */
static void unframe(struct span rest, struct buf *out)
{
    while (rest.len) {
        const unsigned char *head = (const unsigned char *)rest.data;
        size_t len = head[1] & 127, extra = len == 126 ? 2 : len == 127 ? 8 : 0;
        cr_assert(head[1] & 128, "a client must mask");
        for (size_t i = 0; i < extra; i++)
            len = (i ? len << 8 : 0) | head[2 + i];
        for (size_t i = 1; i < len && head[0] == 0x82; i++)
            buf_putc(out, (char)(head[6 + extra + i] ^ head[2 + extra + i % 4]));
        rest = span_after(rest, 6 + extra + len);
    }
}

Test(http_upgrade, keeps_early_bytes_and_holds_back_a_fast_writer)
{
    serve("HTTP/1.1 101 UPGRADED\r\n\r\nearly" STAY);
    cr_assert_eq(call(&raw, "POST"), 0, "%s", got.error.text);
    struct span all = to_send = pattern();
    send_more(listen_to(got.stream));
    cr_assert_gt(to_send.len, 0);
    run_until(server.after.len == all.len);
    cr_assert_arr_eq(server.after.data, all.data, all.len);
    server.last->write(server.last, span_of(" and late"));
    stop_serving();
    run_until(ending.code);
    cr_assert_str_eq(buf_string(&heard), "early and late");
}

Test(http_upgrade, a_refusal_has_its_message)
{
    static const char *const refusals[] = {
        "HTTP/1.1 409 X\r\nContent-Length: 20\r\n\r\n{\"message\":\"paused\"}" STAY,
        "HTTP/1.1 409 X\r\nTransfer-Encoding: chunked\r\n\r\n"
        "b\r\n{\"message\":\r\n9\r\n\"paused\"}\r\n0\r\n\r\n" STAY,
        REPLY(409, "paused"),
    };
    for_each_row (refusal, refusals) {
        serve(*refusal);
        cr_assert_eq(call(&raw, "POST"), EHOSTDOWN);
        cr_assert_str_eq(got.error.text, "Acme answered 409: paused");
    }
    serve(REPLY(200, "") STAY, HANG_UP, "HTTP/1.1 101 X\r\nSec-WebSocket-Accept: no\r\n\r\n" STAY);
    cr_assert_eq(call(&raw, "POST"), EREMOTEIO);
    cr_assert_eq(call(&raw, "POST"), EREMOTEIO);
    cr_assert_eq(call(&websocket, "GET"), EREMOTEIO);
    assert_has(got.error.text, "handshake");
}

Test(http_upgrade, goes_through_a_proxy)
{
    serve("HTTP/1.1 200 X\r\nProxy-Connection: keep-alive\r\n\r\n", WEBSOCKET "\x82\x02hi");
    server.endpoint.proxy = xstrndup(server.endpoint.url, strlen(server.endpoint.url) - 3);
    set_string(&server.endpoint.url, "http://acme.invalid");
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    cr_assert_eq(call(&websocket, "GET"), 0, "%s", got.error.text);
    struct stream *stream = listen_to(websocket_stream(got.stream, NULL));
    run_until(heard.len == 2);
    assert_has(server.requests.word[0], "CONNECT acme.invalid:80 HTTP");
    stream->close(stream);
}

static int on_other(bool is_text, struct span message, struct error *why)
{
    return error_set(why, EHOSTUNREACH, "%.*s", (int)message.len, message.data);
}

static const struct websocket_dialect exec = { { "", 1 }, true, on_other };

Test(http_upgrade, a_websocket_joins_fragments_and_answers_pings)
{
    serve(WEBSOCKET "\x02\x03\x01on\x89\x01p\x80\x01"
                    "e\x82\x05\x02oops\x82\x04\x01two");
    cr_assert_eq(call(&websocket, "GET"), 0, "%s", got.error.text);
    listen_to(websocket_stream(got.stream, &exec));
    run_until(server.after.len == 7);
    cr_assert_eq(server.after.data[0], '\x8a');
    server.last->write(server.last, span_of("\x81\x04gone\x82\x02\x01x"));
    run_until(ending.code);
    cr_assert_str_eq(buf_string(&heard), "onetwo");
    cr_assert_str_eq(ending.text, "gone: oops");
}

Test(http_upgrade, a_websocket_holds_back_a_fast_writer)
{
    serve(WEBSOCKET);
    cr_assert_eq(call(&websocket, "GET"), 0);
    struct stream *stream = listen_to(websocket_stream(got.stream, &exec));
    struct span all = to_send = pattern();
    send_more(stream);
    cr_assert_gt(to_send.len, 0);
    run_until(to_send.len == 0 && server.after.len > all.len + 15 * (all.len >> 16) - 1);
    stream->close(stream);
    run_until(!server.last);
    cleanup_buf struct buf arrived = { 0 };
    unframe(buf_span(&server.after), &arrived);
    cr_assert_eq(arrived.len, all.len);
    cr_assert_arr_eq(buf_string(&arrived), all.data, all.len);
}

Test(http_upgrade, a_websocket_ends_with_a_reason)
{
    static const struct websocket_dialect impatient = { .ping_ms = 10 };
    static const struct {
        const char *reply, *reason;
        const struct websocket_dialect *dialect;
    } cases[] = {
        { WEBSOCKET "\x88\x05\x03\xe9"
                    "bye",
          "(1001: bye)" },
        { WEBSOCKET "\x82\x7f\x01\x01\x01\x01\x01\x01\x01\x01x", "oversized" },
        { WEBSOCKET "\xf2\x01x", "broken" },
        { WEBSOCKET, "pings", &impatient },
    };
    for_each_row (row, cases) {
        serve(row->reply);
        cr_assert_eq(call(&websocket, "GET"), 0);
        listen_to(websocket_stream(got.stream, row->dialect));
        ending.code = 0;
        run_until(ending.code);
        assert_has(ending.text, row->reason);
    }
}

static int on_terminal_notice(bool is_text, struct span message, struct error *why)
{
    return message.data[0] == 'R';
}

Test(http_upgrade, a_terminal_is_opened_awaited_and_sent_small_messages)
{
    static const struct websocket_dialect terminal = {
        .on_other = on_terminal_notice,
        .opening = "start",
        .awaits_ready = true,
        .message_max = 2,
    };
    enum {
        FRAMING = 6
    };
    serve(WEBSOCKET "\x81\x01-\x82\x02hi");
    cr_assert_eq(call(&websocket, "GET"), 0);
    struct stream *stream = listen_to(websocket_stream(got.stream, &terminal));
    run_until(heard.len == 2 && server.after.len == FRAMING + 5);
    cr_assert_eq(server.after.data[0], '\x81');
    to_send = span_of("abc");
    send_more(stream);
    cr_assert_eq(to_send.len, 3);
    buf_clear(&server.after);
    server.last->write(server.last, span_of("\x81\x01R"));
    run_until(server.after.len == 2 * FRAMING + 3);
    cr_assert_eq(server.after.data[1] & 127, 2);
    stream->close(stream);
}
