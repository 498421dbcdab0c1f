/* Tells a client why it gets no connection, in the protocol that it turns out to speak. */
#include "providers/gateway/program/connection.h"
#include "providers/gateway/program/hello.h"

#include <arpa/inet.h>
#include <ctype.h>

enum {
    FIRST_WORDS_MS = 500, /* a client that is silent for longer is waiting for the server */
};

#define SPEAKER "sbxfs: "

/* It has no deadline, since a slow client may still be reading the last response. */
void discard_input(struct connection *connection)
{
    timer_stop(&connection->deadline);
    buf_clear(&connection->client.input);
    end_output(connection, &connection->client);
}

/* The sentence is in the status line too, since that is all that many clients show. */
static void answer_in_http(const struct error *why, struct buf *out)
{
    int status = why->code == EACCES ? 403 : why->code == EINVAL ? 400 : 502;
    buf_printf(out,
               "HTTP/1.1 %d " SPEAKER "%s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
               "Connection: close\r\n\r\n" SPEAKER "%s\n",
               status, why->text, strlen(SPEAKER "\n") + strlen(why->text), why->text);
}

/* An alert has no room for words. */
static void answer_in_tls(const struct error *why, struct buf *out)
{
    enum {
        ACCESS_DENIED = 49,
        INTERNAL_ERROR = 80
    };
    buf_add(out, "\x15\3\3\0\2\2", 6);
    buf_putc(out, why->code == EACCES ? ACCESS_DENIED : INTERNAL_ERROR);
}

static void add_be32(struct buf *out, size_t number)
{
    buf_add(out, &(uint32_t){ htonl((uint32_t)number) }, sizeof(uint32_t));
}

/* A version, and then the message DISCONNECT, whose text ssh prints (RFC 4253, 6 and 11.1). */
static void answer_in_ssh(const struct error *why, struct buf *out)
{
    enum {
        DISCONNECT = 1,
        HOST_NOT_ALLOWED = 1,
        BLOCK = 8
    };
    cleanup_free char *text = xasprintf(SPEAKER "%s", why->text);
    size_t payload = 1 + 3 * sizeof(uint32_t) + strlen(text);
    size_t padding = 2 * BLOCK - (5 + payload) % BLOCK;
    buf_puts(out, "SSH-2.0-sbxfs\r\n");
    add_be32(out, 1 + payload + padding);
    buf_putc(out, (char)padding);
    buf_putc(out, DISCONNECT);
    add_be32(out, HOST_NOT_ALLOWED);
    add_be32(out, strlen(text));
    buf_puts(out, text);
    add_be32(out, 0);
    buf_add(out, (char[2 * BLOCK]){ 0 }, padding);
}

static bool looks_like_http(const char *text)
{
    size_t method = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return method && after_prefix(text + method, " /");
}

static void explain(struct connection *connection)
{
    const struct error *why = &connection->trouble;
    struct buf *input = &connection->client.input;
    cleanup_buf struct buf answer = { 0 };
    if (connection->speaks_http || looks_like_http(buf_string(input)))
        answer_in_http(why, &answer);
    else if (looks_like_tls(buf_span(input)))
        answer_in_tls(why, &answer);
    else if (after_prefix(buf_string(input), "SSH-"))
        answer_in_ssh(why, &answer);
    if (answer.len) {
        send_to_client(connection, buf_span(&answer));
        connection->phase = discard_input;
    } else if (input->len || connection->client.has_ended) {
        connection_reset(connection, why);
    }
}

void refuse(struct connection *connection, const struct error *why)
{
    connection->trouble = *why; /* it may belong to what is about to be freed */
    why = &connection->trouble;
    if (!connection->visit.id)
        visit_begin(connection, &(struct destination){ 0 });
    bool is_refused = why->code == EACCES || why->code == EINVAL;
    visit_end(connection, is_refused ? VERDICT_REFUSED : VERDICT_FAILED, why->text);
    connection_leave_server(connection);
    connection->phase = explain;
    connection_set_deadline(connection, FIRST_WORDS_MS);
    if (connection->arrival == ARRIVAL_REACH && !connection->speaks_http)
        connection_reset(connection, why); /* a reach carries no byte of ours */
}
