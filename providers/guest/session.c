/* A session is a client's mux. A connection is a stream that carries one for a while. */
#include "common/descriptors.h"
#include "common/file.h"
#include "providers/guest/guest.h"
#include "providers/guest/loop.h"

#include <sys/socket.h>
#include <utlist.h>

enum {
    HELLO_MS = 60000,
    TRIM_MS = 2000
};

struct client_connection {
    struct guest_watch relay; /* the accepted socket, if it handed a stream over; it ends with us */
    struct guest_watch in, out;
    bool is_socket;           /* `in` is */
    struct buf heard, to_say; /* the handshake */
    struct guest_timer deadline;
    struct guest_session *session;
};

struct guest_session {
    uint64_t client, id, client_clock;
    uint64_t heard_at, linger_ms;
    struct mux *mux;
    struct client_connection *connection;
    int offer; /* the socket that was last offered to a worker, or -1 */
    struct guest_timer flush, trim, expiry;
    struct guest_session *prev, *next;
};

static struct guest_session *sessions;

static void connection_free(struct client_connection *connection)
{
    if (connection->session)
        connection->session->connection = NULL;
    watch_close(&connection->relay);
    watch_close(&connection->in);
    watch_close(&connection->out);
    timer_stop(&connection->deadline);
    buf_free(&connection->heard);
    buf_free(&connection->to_say);
    free(connection);
}

static void session_end(struct guest_session *session)
{
    if (session->connection)
        connection_free(session->connection);
    DL_DELETE(sessions, session);
    mux_free(session->mux, ERROR(EHOSTUNREACH, "the session has ended"));
    timer_stop(&session->flush);
    timer_stop(&session->trim);
    timer_stop(&session->expiry);
    close_at(&session->offer);
    free(session);
}

static void on_expiry(struct guest_timer *timer)
{
    session_end(container_of(timer, struct guest_session, expiry));
}

static void hang_up(struct client_connection *connection)
{
    struct guest_session *session = connection->session;
    connection_free(connection);
    if (session)
        timer_start(&session->expiry, session->linger_ms, on_expiry);
}

static void on_trim(struct guest_timer *timer)
{
    mux_trim(container_of(timer, struct guest_session, trim)->mux);
}

/* May hang up. */
static void flush(struct client_connection *connection)
{
    bool is_handshake = connection->to_say.len || !connection->session;
    struct span bytes =
        is_handshake ? buf_span(&connection->to_say) : mux_output(connection->session->mux);
    ssize_t wrote = bytes.len ? write(connection->out.fd, bytes.data, bytes.len) : 0;
    if (wrote < 0 && errno != EAGAIN) {
        hang_up(connection);
        return;
    }
    size_t taken = (size_t)MAX(wrote, 0);
    if (is_handshake)
        buf_drop(&connection->to_say, taken);
    else
        mux_wrote(connection->session->mux, taken);
    bool has_more = taken < bytes.len || (is_handshake && connection->session);
    watch_set(&connection->out, has_more ? EPOLLOUT : 0);
    if (connection->session && !connection->session->trim.fire)
        timer_start(&connection->session->trim, TRIM_MS, on_trim);
}

static void on_flush(struct guest_timer *timer)
{
    struct guest_session *session = container_of(timer, struct guest_session, flush);
    if (session->connection && !session->connection->out.events)
        flush(session->connection);
}

static void on_writable(struct guest_watch *watch, uint32_t events)
{
    flush(container_of(watch, struct client_connection, out));
}

static void wake(struct mux *mux)
{
    struct guest_session *session = mux_owner(mux);
    if (!session->flush.fire)
        timer_start(&session->flush, 0, on_flush);
}

static struct guest_session *session_new(uint64_t client, uint64_t id)
{
    static const struct mux_ops ops = { .accept = serve_channel, .wake = wake };
    struct guest_session *session = NEW(struct guest_session);
    session->client = client;
    session->id = id;
    session->offer = -1;
    session->mux = mux_new(&ops, session);
    DL_APPEND(sessions, session);
    return session;
}

/* A stalled link can deliver a hello that its client gave up on, after a newer one. */
static bool is_overtaken(const struct guest_session *session, uint64_t client_clock)
{
    return session->connection && client_clock < session->client_clock &&
           monotonic_ms() - session->heard_at < session->linger_ms;
}

static bool attach(struct client_connection *connection, struct reader *hello)
{
    uint64_t client = get_u64(hello), id = get_u64(hello), received = get_u64(hello);
    uint32_t linger_ms = get_u32(hello), flight = get_u32(hello);
    uint64_t client_clock = get_u64(hello);
    struct guest_session *session;
    DL_SEARCH_SCALAR(sessions, session, client, client);
    if (hello->bad || (session && is_overtaken(session, client_clock)))
        return false;

    bool resumes = session && session->id == id && mux_resume(session->mux, received);
    if (session && !resumes)
        session_end(session);
    if (!resumes)
        session = session_new(client, id);
    if (session->connection)
        connection_free(session->connection);
    session->connection = connection;
    session->client_clock = client_clock;
    session->linger_ms = linger_ms;
    session->heard_at = monotonic_ms();
    connection->session = session;
    mux_limit_flight(session->mux, flight);
    timer_stop(&session->expiry);
    timer_stop(&connection->deadline);

    size_t mark = message_begin(&connection->to_say, HANDSHAKE_WELCOME);
    put_u8(&connection->to_say, resumes);
    put_u64(&connection->to_say, mux_received(session->mux));
    message_end(&connection->to_say, mark);
    return true;
}

static void hear_hello(struct client_connection *connection, struct span bytes)
{
    struct message hello;
    int found = message_collect(&connection->heard, &bytes, HANDSHAKE_MAX, &hello);
    if (found == 0)
        return;
    if (found < 0 || bytes.len || hello.type != HANDSHAKE_HELLO || !attach(connection, &hello.body))
        hang_up(connection);
    else
        flush(connection);
}

/* Only a session's bytes can bring an offer, and only over a socket. */
static ssize_t receive(struct client_connection *connection, char *bytes, size_t len)
{
    int fds[DESCRIPTORS_MAX];
    if (!connection->session || !connection->is_socket)
        return read(connection->in.fd, bytes, len);
    ssize_t got = receive_with_descriptors(connection->in.fd, bytes, len, fds);
    close_at(&fds[1]);
    if (fds[0] >= 0) {
        close_at(&connection->session->offer);
        connection->session->offer = fds[0];
    }
    return got;
}

int take_offered_socket(const struct channel *channel)
{
    struct guest_session *session = mux_owner(channel->mux);
    uint32_t id;
    if (session->offer < 0 ||
        recv(session->offer, &id, sizeof id, MSG_PEEK | MSG_DONTWAIT) != sizeof id ||
        le32toh(id) != channel->id)
        return -1;
    recv(session->offer, &id, sizeof id, 0);
    send(session->offer, "", 1, MSG_NOSIGNAL);
    return steal_fd(&session->offer);
}

static void on_readable(struct guest_watch *watch, uint32_t events)
{
    static char input[MUX_CHUNK];
    struct client_connection *connection = container_of(watch, struct client_connection, in);
    struct guest_session *session = connection->session;
    struct error err;
    ssize_t got = receive(connection, input, sizeof input);
    struct span bytes = { input, (size_t)got };
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0)
        hang_up(connection);
    else if (!session)
        hear_hello(connection, bytes);
    else if (mux_feed(session->mux, bytes, &err) < 0)
        session_end(session);
    else
        session->heard_at = monotonic_ms();
}

static void on_relay_gone(struct guest_watch *watch, uint32_t events)
{
    hang_up(container_of(watch, struct client_connection, relay));
}

/* Room for a whole frame, whether this is a pipe or a socket; best effort. */
static void widen(int fd)
{
    if (fcntl(fd, F_SETPIPE_SZ, (int)MIB) < 0)
        widen_socket(fd);
}

/* The first byte brings the two ends of a stream with it; without them the socket is the stream. */
static void on_first_byte(struct guest_watch *watch, uint32_t events)
{
    struct client_connection *connection = container_of(watch, struct client_connection, relay);
    int ends[DESCRIPTORS_MAX];
    if (receive_with_descriptors(watch->fd, &(char){ 0 }, 1, ends) != 1) {
        hang_up(connection);
        return;
    }
    if (ends[1] >= 0) {
        watch->ready = on_relay_gone;
    } else {
        close_at(&ends[0]);
        watch_set(watch, 0);
        ends[0] = steal_fd(&watch->fd);
        ends[1] = fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
    }
    struct stat st;
    connection->is_socket = fstat(ends[0], &st) == 0 && S_ISSOCK(st.st_mode);
    connection->in.fd = ends[0];
    connection->out.fd = ends[1];
    for_each_row (end, ends) {
        set_nonblocking(*end);
        widen(*end);
    }
    watch_set(&connection->in, EPOLLIN);
    buf_puts(&connection->to_say, GUEST_GREETING);
    flush(connection);
}

static void on_no_hello(struct guest_timer *timer)
{
    hang_up(container_of(timer, struct client_connection, deadline));
}

bool is_anyone_connected(void)
{
    struct guest_session *session;
    DL_FOREACH (sessions, session)
        if (session->connection)
            return true;
    return false;
}

void connection_start(int socket)
{
    struct client_connection *connection = NEW(struct client_connection);
    connection->relay = (struct guest_watch){ .fd = socket, .ready = on_first_byte };
    connection->in = (struct guest_watch){ .fd = -1, .ready = on_readable };
    connection->out = (struct guest_watch){ .fd = -1, .ready = on_writable };
    watch_set(&connection->relay, EPOLLIN);
    timer_start(&connection->deadline, HELLO_MS, on_no_hello);
}
