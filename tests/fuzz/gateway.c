/*
 * A connection through the gateway's phases: its arrival, a TLS hello, HTTP/1 and HTTP/2. The input
 * is what the client sends and, after a mark, what the server does. Only allowed hosts may be
 * dialled, and the secret may go only to its own host.
 */
#include "providers/gateway/program/tls.h"
#include "providers/gateway/secret.h"
#include "tests/fuzz/fuzz.h"

#define MARK "<then>"
#define VALUE "the-real-value"
#define KEY PLACEHOLDER_START "KEY" PLACEHOLDER_END
#define HTTP2_MAGIC "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
/* A hello that names api.test and offers h2, in two records. */
#define HELLO                                                                                      \
    "\x16\3\1\0\4\1\0\0\x45\x16\3\1\0\x45\3\3"                                                     \
    "0123456789abcdef0123456789abcdef"                                                             \
    "\0\0\2\x13\1\1\0\0\x1a\0\0\0\x0d\0\x0b\0\0\x08"                                               \
    "api.test\0\x10\0\5\0\3\2h2"

struct gateway_settings settings;
static bool input_has_value;

static void seed_arrival(enum arrival kind, const char *name, uint16_t port, struct span rest)
{
    cleanup_buf struct buf input = { 0 };
    size_t mark = message_begin(&input, kind);
    put_string(&input, name);
    put_u32(&input, port);
    put_string(&input, "1");
    message_end(&input, mark);
    buf_add_span(&input, rest);
    seed_buf(&input);
}

#define SEED_ARRIVAL(kind, name, port, text)                                                       \
    seed_arrival(kind, name, port, (struct span){ text, sizeof(text) - 1 })

void sow(void)
{
    SEED_ARRIVAL(ARRIVAL_PROXY, "", 1,
                 "POST http://api.test/ HTTP/1.1\r\nHost: api.test\r\nX: " KEY "\r\n"
                 "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nT: t\r\n\r\n"
                 "HEAD http://other.test HTTP/1.0\r\nX: " KEY "\r\n\r\n" MARK
                 "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na");
    SEED_ARRIVAL(ARRIVAL_NAME, "api.test", 80,
                 "GET / HTTP/1.1\r\nAuthorization: Basic YTpi\r\nUpgrade: w\r\nConnection: "
                 "upgrade\r\n\r\n" MARK "HTTP/1.1 101 Yes\r\n\r\nframes");
    SEED_ARRIVAL(ARRIVAL_PROXY, "", 1, "CONNECT other.test:443 HTTP/1.1\r\n\r\n" HELLO);
    SEED_ARRIVAL(ARRIVAL_NAME, "api.test", 443,
                 HELLO HTTP2_MAGIC "\0\0\6\4\0\0\0\0\0\0\1\0\1\0\0"
                                   "\0\0\x0c\1\0\0\0\0\1\x82\x84\x41\x08"
                                   "api.test"
                                   "\0\0\x20\x09\4\0\0\0\1\x40\1x\x1c" KEY MARK
                                   "\0\0\3\1\x0c\0\0\0\1\1\x88\0\0\0\1\0\1\0\0\0\1a");
    SEED_ARRIVAL(ARRIVAL_NAME, "refused.test", 22, "SSH-2.0-client\r\n");
    SEED_ARRIVAL(ARRIVAL_REACH, "", 6000, "bytes");
}

/* These stand in for the sockets, TLS and the journal. */

void dial(struct connection *connection, const struct destination *destination, phase_fn *next)
{
    struct error err;
    visit_begin(connection, destination);
    if (connection->arrival != ARRIVAL_REACH &&
        !policy_judge_destination(&settings.policy, destination, &err)) {
        refuse(connection, &err);
        return;
    }
    check(streq(destination->host, "api.test") || streq(destination->host, "other.test"));
    connection->socket = 0;
    connection->phase = next;
}

void tls_originate(struct connection *connection)
{
    connection->server.tls = (SSL *)connection;
    connection->phase = relay_http1;
}

void tls_intercept(struct connection *connection, const struct client_hello *hello)
{
    tls_originate(connection);
    buf_drop(&connection->client.input, MIN(sizeof HELLO - 1, connection->client.input.len));
    connection->phase = hello->offers_http2 ? relay_http2 : relay_http1;
}

void send_to_server(struct connection *connection, struct span bytes)
{
    if (!input_has_value && memmem(bytes.data, bytes.len, VALUE, strlen(VALUE)))
        check(streq(connection->visit.destination.host, "api.test"));
}

void send_to_client(struct connection *connection, struct span bytes)
{
    check(input_has_value || !memmem(bytes.data, bytes.len, VALUE, strlen(VALUE)));
}

void connection_leave_server(struct connection *connection)
{
    visit_end(connection, VERDICT_ALLOWED, NULL);
    words_free(&connection->secret_values);
    buf_free(&connection->server.input);
    connection->server = (struct connection_end){ 0 };
    connection->socket = -1;
}

void connection_reset(struct connection *connection, const struct error *why)
{
    check_error(why);
    connection->phase = NULL;
}

void visit_begin(struct connection *connection, const struct destination *destination)
{
    connection->visit = (struct visit){ 1, *destination };
}

void visit_end(struct connection *connection, const char *verdict, const char *reason)
{
    check(!reason || !strpbrk(reason, "\r\n"));
    words_free(&connection->visit.secrets);
    connection->visit = (struct visit){ 0 };
}

bool server_has_room(const struct connection *connection)
{
    return true;
}

void visit_report(struct connection *connection)
{
}

void end_output(struct connection *connection, struct connection_end *end)
{
}

void connection_set_deadline(struct connection *connection, uint64_t ms)
{
}

void timer_stop(struct timer *timer)
{
}

static void feed(struct connection *connection, struct connection_end *end, struct span bytes)
{
    while (bytes.len && (end == &connection->client || connection->socket >= 0)) {
        size_t len = MIN(bytes.len, 1 + (unsigned char)bytes.data[bytes.len - 1]);
        buf_add(&end->input, bytes.data, len);
        bytes = span_after(bytes, len);
        for (phase_fn *ran = NULL; connection->phase && connection->phase != ran;)
            (ran = connection->phase)(connection);
    }
}

void fuzz(struct span input)
{
    static const struct option_def any_value = { "" };
    struct error err;
    check(policy_add(&settings.policy, "allow", "other.test", &err) == 0);
    check(policy_add(&settings.policy, "reach", "6000:other.test:1", &err) == 0);
    check(policy_add(&settings.policy, "secret.KEY", "api.test,http://api.test", &err) == 0);
    options_put(&settings.values, &(struct option_value){ &any_value, "KEY", VALUE });
    input_has_value = memmem(input.data, input.len, "real", 4);

    const char *mark = memmem(input.data, input.len, MARK, strlen(MARK));
    size_t client_len = mark ? (size_t)(mark - input.data) : input.len;
    struct connection connection = { .phase = read_arrival, .socket = -1 };
    feed(&connection, &connection.client, (struct span){ input.data, client_len });
    if (mark)
        feed(&connection, &connection.server, span_after(input, client_len + strlen(MARK)));

    connection_leave_server(&connection);
    http1_free(&connection);
    http2_free(&connection);
    buf_free(&connection.client.input);
    free(connection.run);
    policy_free(&settings.policy);
    options_free(&settings.values);
}
