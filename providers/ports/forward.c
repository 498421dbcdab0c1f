/* Ports on the host's loopback that lead to ports on a sandbox's. */
#include "providers/ports/forward.h"
#include "common/conduit.h"
#include "common/socket_owner.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/records.h"

#include <netinet/tcp.h>
#include <utlist.h>

enum {
    CONNECTIONS_MAX = 1024,
    ACCEPT_PAUSE_MS = 100
};

struct forward {
    struct sandbox *sandbox;
    uint16_t local, port;
    int listener; /* -1 if the port was taken at this mount; the forward is about to be dropped */
    struct watch watch;
    struct timer pause, drop;
    struct forwarded_connection *connections;
    size_t connection_count;
    struct forward *prev, *next;
};

struct forwarded_connection {
    struct forward *forward;
    struct conduit conduit;
    int fd;
    struct watch watch;
    struct forwarded_connection *prev, *next;
};

/* A failure must not look like an orderly end, so the client gets a reset. */
static void reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
}

static void hang_up(struct forwarded_connection *connection, const struct error *why)
{
    struct forward *forward = connection->forward;
    if (connection->conduit.channel)
        channel_close(connection->conduit.channel, why, NO_BYTES);
    if (why)
        reset_on_close(connection->fd);
    watch_stop(&connection->watch);
    close(connection->fd);
    buf_free(&connection->conduit.inbound);
    DL_DELETE(forward->connections, connection);
    forward->connection_count--;
    sandbox_unuse(forward->sandbox);
    free(connection);
}

/* Decides what to wait for next, given how the socket did. May free the connection. */
static void settle(struct forwarded_connection *connection, int result)
{
    const struct conduit *conduit = &connection->conduit;
    if (result < 0) {
        struct error err;
        error_format_errno(&err, "the client has gone");
        hang_up(connection, &err);
        return;
    }
    watch_set(&connection->watch, (conduit_reads(conduit) ? UV_READABLE : 0) |
                                      (conduit->inbound.len ? UV_WRITABLE : 0));
    if (conduit_has_sent_all(conduit))
        shutdown(connection->fd, SHUT_WR);
    if (!conduit->channel && !conduit->inbound.len)
        hang_up(connection, NULL);
}

static void on_socket(struct watch *watch, int events)
{
    struct forwarded_connection *connection =
        container_of(watch, struct forwarded_connection, watch);
    int result = conduit_deliver(&connection->conduit, connection->fd, NO_BYTES);
    if (result == 0 && (events & watch->events & UV_READABLE))
        result = conduit_collect(&connection->conduit, connection->fd);
    settle(connection, result);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct forwarded_connection *connection = channel->owner;
    settle(connection, conduit_deliver(&connection->conduit, connection->fd, bytes));
}

static void on_eof(struct channel *channel)
{
    struct forwarded_connection *connection = channel->owner;
    connection->conduit.channel_ended = true;
    settle(connection, 0);
}

static void on_room(struct channel *channel)
{
    struct forwarded_connection *connection = channel->owner;
    connection->conduit.awaits_room = false;
    settle(connection, 0);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct forwarded_connection *connection = channel->owner;
    connection->conduit.channel = NULL;
    if (err) {
        sandbox_set_error(connection->forward->sandbox, err);
        hang_up(connection, err);
    } else {
        settle(connection, 0);
    }
}

static void resume_accepting(struct timer *timer)
{
    watch_set(&container_of(timer, struct forward, pause)->watch, UV_READABLE);
}

static void on_client(struct watch *watch, int events)
{
    static const struct channel_ops ops = { 2 * MIB, on_data, on_eof, on_room, on_closed };
    struct forward *forward = container_of(watch, struct forward, watch);
    int fd = forward->connection_count < CONNECTIONS_MAX
                 ? accept4(forward->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)
                 : -1;
    if (fd < 0) { /* the client waits in the backlog */
        watch_set(watch, 0);
        timer_start(&forward->pause, ACCEPT_PAUSE_MS, resume_accepting);
        return;
    }
    struct error err;
    if (check_client_is_ours(fd, &err) < 0) {
        error_format_prefix(&err, "the forwarded port %u", forward->local);
        sandbox_set_error(forward->sandbox, &err);
        reset_on_close(fd);
        close(fd);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    struct forwarded_connection *connection = NEW(struct forwarded_connection);
    connection->forward = forward;
    connection->fd = fd;
    DL_APPEND(forward->connections, connection);
    forward->connection_count++;
    sandbox_use(forward->sandbox);
    watch_start(&connection->watch, fd, UV_READABLE, on_socket);

    cleanup_buf struct buf args = { 0 };
    put_u32(&args, forward->port);
    connection->conduit.channel =
        link_open(forward->sandbox->link, SERVICE_DIAL, buf_span(&args), &ops, connection, &err);
    if (!connection->conduit.channel) {
        sandbox_set_error(forward->sandbox, &err);
        hang_up(connection, &err);
    }
}

static int listen_on(struct forward *forward, struct error *err)
{
    struct sockaddr_in address = { AF_INET, htons(forward->local), { htonl(INADDR_LOOPBACK) } };
    cleanup_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof address }) < 0)
        return error_errno(err, "cannot listen on 127.0.0.1:%u (0:%u picks a free port)",
                           forward->local, forward->port);
    forward->local = ntohs(address.sin_port);
    forward->listener = steal_fd(&fd);
    watch_start(&forward->watch, forward->listener, UV_READABLE, on_client);
    return 0;
}

static struct forward *forward_new(struct sandbox *sandbox, uint16_t local, uint16_t port)
{
    struct forward *forward = NEW(struct forward);
    *forward = (struct forward){ sandbox, local, port, .listener = -1 };
    DL_APPEND(sandbox->forwards, forward);
    return forward;
}

static void forward_free(struct forward *forward)
{
    struct forwarded_connection *connection, *next;
    DL_FOREACH_SAFE (forward->connections, connection, next)
        hang_up(connection, ERROR(ECONNABORTED, "the forward was closed"));
    timer_stop(&forward->pause);
    timer_stop(&forward->drop);
    watch_stop(&forward->watch);
    close_at(&forward->listener);
    DL_DELETE(forward->sandbox->forwards, forward);
    free(forward);
}

int forward_add(struct sandbox *sandbox, uint16_t *local, uint16_t port, struct error *err)
{
    struct forward *forward;
    DL_SEARCH_SCALAR(sandbox->forwards, forward, local, *local);
    if (forward && forward->listener >= 0 && forward->port == port)
        return 0;
    if (forward && forward->listener < 0)
        forward_free(forward);
    forward = forward_new(sandbox, *local, port);
    if (listen_on(forward, err) < 0 || sandbox_save(sandbox, err) < 0) {
        forward_free(forward);
        return -1;
    }
    *local = forward->local;
    return 0;
}

int forward_remove(struct sandbox *sandbox, uint16_t local, struct error *err)
{
    struct forward *forward;
    DL_SEARCH_SCALAR(sandbox->forwards, forward, local, local);
    if (!forward)
        return error_set(err, EINVAL, "port %u is not forwarded; `forwards` lists those that are",
                         local);
    forward_free(forward);
    return sandbox_save(sandbox, err);
}

void forwards_render(const struct sandbox *sandbox, struct buf *out)
{
    struct forward *forward;
    DL_FOREACH (sandbox->forwards, forward)
        if (forward->listener >= 0)
            buf_printf(out, "%u %u\n", forward->local, forward->port);
}

static void save(const struct sandbox *sandbox, json_t *record)
{
    json_t *list = json_array();
    struct forward *forward;
    DL_FOREACH (sandbox->forwards, forward)
        if (forward->listener >= 0)
            json_array_append_new(
                list, json_pack("{s:i, s:i}", "local", forward->local, "port", forward->port));
    json_object_set_new(record, "forwards", list);
}

/* Left on record, it would one day take the port back from whoever has it now. */
static void drop_from_record(struct timer *timer)
{
    struct forward *forward = container_of(timer, struct forward, drop);
    struct sandbox *sandbox = forward->sandbox;
    forward_free(forward);
    sandbox_keep(sandbox);
}

static void load(struct sandbox *sandbox, const json_t *record)
{
    size_t i;
    json_t *each;
    json_array_foreach (dig(record, "forwards"), i, each) {
        struct error err;
        struct forward *forward = forward_new(sandbox, (uint16_t)dig_number(each, "local", 0),
                                              (uint16_t)dig_number(each, "port", 0));
        if (listen_on(forward, &err) == 0)
            continue;
        error_format_prefix(&err, "the forward to port %u is closed", forward->port);
        sandbox_set_error(sandbox, &err);
        sandbox_event(sandbox, "forward.closed",
                      json_pack("{s:i, s:i, s:s}", "local", forward->local, "port", forward->port,
                                "reason", err.text));
        /* The record cannot be saved until the rest of it has been loaded. */
        timer_start(&forward->drop, 0, drop_from_record);
    }
}

static void close_all(struct sandbox *sandbox)
{
    struct forward *forward, *next;
    DL_FOREACH_SAFE (sandbox->forwards, forward, next)
        forward_free(forward);
}

const struct sandbox_part ports_part = { .load = load, .save = save, .close = close_all };
