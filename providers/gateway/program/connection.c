/* A connection's bytes, in and out, and its end. Neither side may run far ahead of the other. */
#include "providers/gateway/program/connection.h"

#include "providers/gateway/program/tls.h"

#include <utlist.h>

enum {
    BACKLOG_MAX = 256 * KIB, /* of each buffer; more than the longest head */
    TRIM_MS = 5000,
};

struct connection *connections;

static void close_socket(struct connection *connection, bool resets)
{
    if (connection->socket >= 0 && resets)
        setsockopt(connection->socket, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
                   sizeof(struct linger));
    watch_stop(&connection->watch);
    close_at(&connection->socket);
}

void connection_leave_server(struct connection *connection)
{
    visit_end(connection, VERDICT_ALLOWED, NULL);
    dial_cancel(connection);
    close_socket(connection, false);
    tls_free(&connection->server);
    buf_free(&connection->server.input);
    buf_free(&connection->unsent);
    words_free(&connection->secret_values);
    connection->server = (struct connection_end){ 0 };
}

static void connection_free(struct connection *connection)
{
    connection_leave_server(connection);
    if (connection->channel)
        channel_close(connection->channel, NULL, NO_BYTES);
    timer_stop(&connection->deadline);
    tls_free(&connection->client);
    http1_free(connection);
    http2_free(connection);
    buf_free(&connection->client.input);
    free(connection->run);
    DL_DELETE(connections, connection);
    free(connection);
}

void connection_reset(struct connection *connection, const struct error *why)
{
    const char *verdict = connection->socket >= 0 ? VERDICT_ALLOWED
                          : why->code == EACCES   ? VERDICT_REFUSED
                                                  : VERDICT_FAILED;
    visit_end(connection, verdict, why->text);
    close_socket(connection, true);
    if (connection->channel)
        channel_close(steal(&connection->channel), why, NO_BYTES);
    connection->phase = NULL;
}

static void on_deadline(struct timer *timer)
{
    struct connection *connection = container_of(timer, struct connection, deadline);
    connection_reset(connection, ERROR(ETIMEDOUT, "the connection was not set up in time"));
    connection_advance(connection);
}

void connection_set_deadline(struct connection *connection, uint64_t ms)
{
    timer_start(&connection->deadline, ms, on_deadline);
}

void transmit(struct connection *connection, struct connection_end *end, struct span bytes)
{
    if (end == &connection->server)
        buf_add_span(&connection->unsent, bytes);
    else if (connection->channel && !end->was_told_of_end && bytes.len)
        channel_write(connection->channel, bytes);
}

static void send_to(struct connection *connection, struct connection_end *end, struct span bytes)
{
    if (end->tls)
        tls_send(connection, end, bytes);
    else
        transmit(connection, end, bytes);
}

void send_to_client(struct connection *connection, struct span bytes)
{
    send_to(connection, &connection->client, bytes);
}

void send_to_server(struct connection *connection, struct span bytes)
{
    send_to(connection, &connection->server, bytes);
}

void end_output(struct connection *connection, struct connection_end *end)
{
    if (end->was_told_of_end)
        return;
    if (end->tls)
        tls_end_output(connection, end);
    end->was_told_of_end = true;
    if (end == &connection->client && connection->channel)
        channel_send_eof(connection->channel);
}

bool server_has_room(const struct connection *connection)
{
    return connection->unsent.len < BACKLOG_MAX;
}

/*
 * Says whether it made room. What a server will not take is dropped, since it may have answered
 * first, and reading tells how it ended. With nothing left to read, the failure is passed on here.
 */
static bool write_to_socket(struct connection *connection)
{
    struct buf *unsent = &connection->unsent;
    if (connection->socket < 0)
        return false;
    ssize_t wrote = unsent->len ? write(connection->socket, unsent->data, unsent->len) : 0;
    bool has_failed = wrote < 0 && errno != EAGAIN;
    connection->server.was_reset |= has_failed && errno == ECONNRESET;
    if (has_failed && connection->server.has_ended) {
        connection_reset(connection, ERROR(errno, "the server: %s", strerror(errno)));
        return false;
    }
    connection->visit.sent += (uint64_t)MAX(wrote, 0);
    buf_drop(unsent, has_failed ? unsent->len : (size_t)MAX(wrote, 0));
    if (!unsent->len && connection->server.was_told_of_end)
        shutdown(connection->socket, SHUT_WR);
    return wrote > 0 || has_failed;
}

static bool is_finished(const struct connection *connection)
{
    return connection->client.was_told_of_end && connection->client.has_ended &&
           (connection->socket < 0 ||
            (connection->server.was_told_of_end && !connection->unsent.len));
}

static void wait_for_news(struct connection *connection)
{
    struct channel *channel = connection->channel;
    if (channel && server_has_room(connection) && connection->client.input.len < BACKLOG_MAX) {
        channel_consumed(channel, connection->uncredited);
        connection->uncredited = 0;
    }
    bool reads = connection->socket >= 0 && !connection->server.has_ended &&
                 connection->server.input.len < BACKLOG_MAX;
    if (channel && channel_queued(channel)) {
        channel_want_room(channel);
        reads = false;
    }
    watch_set(&connection->watch,
              (reads ? UV_READABLE : 0) | (connection->unsent.len ? UV_WRITABLE : 0));
}

/* Gives back the memory of a burst, while there are connections. */
static void trim_buffers(struct timer *timer)
{
    struct connection *connection;
    DL_FOREACH (connections, connection) {
        buf_trim(&connection->client.input);
        buf_trim(&connection->server.input);
        buf_trim(&connection->unsent);
    }
    if (connections)
        timer_start(timer, TRIM_MS, trim_buffers);
}

void connection_advance(struct connection *connection)
{
    for (phase_fn *ran = NULL; connection->phase && connection->phase != ran;) {
        tls_decrypt(connection, &connection->client);
        tls_decrypt(connection, &connection->server);
        if ((ran = connection->phase))
            ran(connection);
        if (write_to_socket(connection) && connection->client.input.len)
            ran = NULL; /* the phase may have stopped for lack of room */
    }
    if (!connection->phase || is_finished(connection))
        connection_free(connection);
    else
        wait_for_news(connection);
}

static void receive(struct connection_end *end, struct span bytes)
{
    if (end->tls)
        tls_receive(end, bytes);
    else
        buf_add_span(&end->input, bytes);
}

static void read_from_socket(struct connection *connection)
{
    static char bytes[MUX_CHUNK];
    ssize_t got = read(connection->socket, bytes, sizeof bytes);
    if (got == 0 && connection->server.was_reset) {
        got = -1;
        errno = ECONNRESET;
    }
    if (got < 0 && errno != EAGAIN)
        connection_reset(connection, ERROR(errno, "the server: %s", strerror(errno)));
    if (got < 0)
        return;
    struct span arrived = { bytes, (size_t)got };
    connection->server.has_ended = got == 0;
    connection->visit.received += arrived.len;
    /* Most bytes are a tunnel's downloads, which are spared a copy. */
    if (connection->phase == pass_bytes && !connection->server.tls)
        send_to_client(connection, arrived);
    else
        receive(&connection->server, arrived);
}

static void on_socket(struct watch *watch, int events)
{
    struct connection *connection = container_of(watch, struct connection, watch);
    if (events & watch->events & UV_READABLE)
        read_from_socket(connection);
    connection_advance(connection);
}

void connection_take_socket(struct connection *connection, int socket)
{
    connection->socket = socket;
    watch_start(&connection->watch, socket, 0, on_socket);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct connection *connection = channel->owner;
    connection->uncredited += bytes.len;
    receive(&connection->client, bytes);
    connection_advance(connection);
}

static void on_eof(struct channel *channel)
{
    struct connection *connection = channel->owner;
    connection->client.has_ended = true;
    connection_advance(connection);
}

static void on_room(struct channel *channel)
{
    connection_advance(channel->owner);
}

/* The daemon closes the channel only when the client has failed. */
static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct connection *connection = channel->owner;
    connection->channel = NULL;
    if (connection->socket >= 0) /* many clients end every connection so */
        visit_end(connection, VERDICT_ALLOWED, NULL);
    connection_reset(connection, ERROR(ECONNRESET, "the client gave up"));
    connection_advance(connection);
}

void connection_accept(struct channel *channel)
{
    static const struct channel_ops ops = { CONNECTION_WINDOW, on_data, on_eof, on_room,
                                            on_closed };
    static struct timer trimming;
    struct connection *connection = NEW(struct connection);
    connection->phase = read_arrival;
    connection->channel = channel;
    connection->socket = -1;
    DL_APPEND(connections, connection);
    channel_accept(channel, &ops, connection);
    connection_set_deadline(connection, OPENING_MS);
    if (!trimming.handle)
        timer_start(&trimming, TRIM_MS, trim_buffers);
}
