/* Joins a channel to a socket: a worker process's, or a connection to a port. */
#include "common/file.h"
#include "providers/guest/guest.h"
#include "providers/guest/loop.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>

struct bridge {
    struct channel *channel;
    struct watch socket;
    struct buf inbound; /* from the channel; its window bounds this */
    bool channel_ended, socket_ended, awaits_room;

    struct watch verdict; /* where a worker writes its error and result */
    struct buf said;

    uint16_t port;
    bool is_connecting, tried_ipv6;
};

static void bridge_free(struct bridge *bridge)
{
    watch_close(&bridge->socket);
    watch_close(&bridge->verdict);
    buf_free(&bridge->inbound);
    buf_free(&bridge->said);
    free(bridge);
}

static void finish(struct bridge *bridge, const struct error *err, struct span result)
{
    channel_close(bridge->channel, err, result);
    bridge_free(bridge);
}

/* Decides what to wait for next. May free the bridge. */
static void settle(struct bridge *bridge)
{
    if (bridge->is_connecting) {
        watch_set(&bridge->socket, EPOLLOUT);
        return;
    }
    bool sent_all = bridge->channel_ended && !bridge->inbound.len;
    bool reads = !bridge->socket_ended && !bridge->awaits_room;
    watch_set(&bridge->socket, (reads ? EPOLLIN : 0) | (bridge->inbound.len ? EPOLLOUT : 0));
    if (sent_all)
        shutdown(bridge->socket.fd, SHUT_WR);
    if (bridge->socket_ended && bridge->verdict.fd >= 0)
        watch_set(&bridge->verdict, EPOLLIN);
    else if (bridge->socket_ended && sent_all)
        finish(bridge, NULL, NO_BYTES);
}

/* Gives what is left over. Bytes for a reader that has gone are dropped, as a socket drops them. */
static struct span deliver(struct bridge *bridge, struct span bytes)
{
    ssize_t wrote = write(bridge->socket.fd, bytes.data, bytes.len);
    size_t taken = wrote >= 0 ? (size_t)wrote : errno == EAGAIN ? 0 : bytes.len;
    channel_consumed(bridge->channel, taken);
    return span_after(bytes, taken);
}

static int collect(struct bridge *bridge, struct error *err)
{
    size_t room = channel_room(bridge->channel);
    if (room == 0) {
        bridge->awaits_room = true;
        channel_want_room(bridge->channel);
        return 0;
    }
    ssize_t got = read(bridge->socket.fd, channel_reserve(bridge->channel, room), room);
    if (got > 0) {
        channel_commit(bridge->channel, (size_t)got);
    } else if (got < 0 && errno != EAGAIN && bridge->port) {
        return error_errno(err, "port %u", bridge->port);
    } else if (got == 0 || errno != EAGAIN) {
        bridge->socket_ended = true;
        if (bridge->port)
            channel_send_eof(bridge->channel);
    }
    return 0;
}

static int dial(struct bridge *bridge, int family)
{
    struct sockaddr_in four = { AF_INET, htons(bridge->port), { htonl(INADDR_LOOPBACK) }, { 0 } };
    struct sockaddr_in6 six = { AF_INET6, htons(bridge->port), 0, IN6ADDR_LOOPBACK_INIT, 0 };
    watch_close(&bridge->socket);
    bridge->tried_ipv6 = family == AF_INET6;
    int fd = bridge->socket.fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    int result = family == AF_INET ? connect(fd, (struct sockaddr *)&four, sizeof four)
                                   : connect(fd, (struct sockaddr *)&six, sizeof six);
    return result == 0 || errno == EINPROGRESS ? 0 : -1;
}

/* A server that binds "localhost" may have taken only ::1. */
static int dial_again(struct bridge *bridge, struct error *err)
{
    if (!bridge->tried_ipv6 && dial(bridge, AF_INET6) == 0)
        return 0;
    return error_set(err, ECONNREFUSED, "nothing listens on port %u in the sandbox", bridge->port);
}

static int check_connected(struct bridge *bridge, struct error *err)
{
    int failure = 0;
    getsockopt(bridge->socket.fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure });
    bridge->is_connecting = failure != 0;
    return failure ? dial_again(bridge, err) : 0;
}

static int pump(struct bridge *bridge, uint32_t events, struct error *err)
{
    if (bridge->is_connecting)
        return check_connected(bridge, err);
    if (bridge->inbound.len) {
        struct span left = deliver(bridge, buf_span(&bridge->inbound));
        buf_drop(&bridge->inbound, bridge->inbound.len - left.len);
        if (!left.len)
            buf_trim(&bridge->inbound);
    }
    return (events & ~EPOLLOUT) && (bridge->socket.events & EPOLLIN) ? collect(bridge, err) : 0;
}

static void on_socket(struct watch *watch, uint32_t events)
{
    struct bridge *bridge = container_of(watch, struct bridge, socket);
    struct error err;
    if (pump(bridge, events, &err) < 0)
        finish(bridge, &err, NO_BYTES);
    else
        settle(bridge);
}

static void on_verdict(struct watch *watch, uint32_t events)
{
    struct bridge *bridge = container_of(watch, struct bridge, verdict);
    if (read_all(watch->fd, MUX_ARGS_MAX, &bridge->said) < 0 && errno == EAGAIN)
        return;
    struct reader said = { .rest = buf_span(&bridge->said) };
    struct error err;
    if (said.rest.len == 0)
        finish(bridge, ERROR(EIO, "the helper's worker process was killed"), NO_BYTES);
    else if (get_error(&said, &err))
        finish(bridge, &err, NO_BYTES);
    else
        finish(bridge, NULL, said.rest);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct bridge *bridge = channel->owner;
    bool must_queue = bridge->inbound.len || bridge->is_connecting;
    buf_add_span(&bridge->inbound, must_queue ? bytes : deliver(bridge, bytes));
    settle(bridge);
}

static void on_eof(struct channel *channel)
{
    struct bridge *bridge = channel->owner;
    bridge->channel_ended = true;
    settle(bridge);
}

static void on_room(struct channel *channel)
{
    struct bridge *bridge = channel->owner;
    bridge->awaits_room = false;
    on_socket(&bridge->socket, 0);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    bridge_free(channel->owner);
}

static struct bridge *bridge_new(struct channel *channel, const struct channel_ops *ops)
{
    struct bridge *bridge = NEW(struct bridge);
    bridge->channel = channel;
    bridge->socket = (struct watch){ .fd = -1, .ready = on_socket };
    bridge->verdict = (struct watch){ .fd = -1, .ready = on_verdict };
    channel_accept(channel, ops, bridge);
    return bridge;
}

void dial_service(struct channel *channel, struct reader *args)
{
    static const struct channel_ops ops = { 2 * MIB, on_data, on_eof, on_room, on_closed };
    uint32_t port = get_u32(args);
    args->bad |= port == 0 || port > UINT16_MAX;
    if (refuse_bad_args(channel, args))
        return;
    struct bridge *bridge = bridge_new(channel, &ops);
    struct error err;
    bridge->port = (uint16_t)port;
    bridge->is_connecting = true;
    if (dial(bridge, AF_INET) < 0 && dial_again(bridge, &err) < 0)
        finish(bridge, &err, NO_BYTES);
    else
        settle(bridge);
}

static _Noreturn void run_worker(int fd, int verdict, struct reader *args, worker_fn *work)
{
    struct buf result = { 0 }, said = { 0 };
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    put_error(&said, work(fd, args, &result, &err) < 0 ? &err : NULL);
    buf_add_span(&said, buf_span(&result));
    close(fd);
    _exit(write_all(verdict, buf_span(&said)) < 0);
}

void serve_in_worker(struct channel *channel, struct reader *args, worker_fn *work)
{
    static const struct channel_ops ops = { WORKER_WINDOW, on_data, on_eof, on_room, on_closed };
    struct bridge *bridge = bridge_new(channel, &ops);
    int pair[2] = { -1, -1 }, verdict[2] = { -1, -1 };
    pid_t pid = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0 &&
        pipe2(verdict, O_CLOEXEC) == 0) {
        for_each_row (end, pair)
            setsockopt(*end, SOL_SOCKET, SO_SNDBUF, &(int){ MIB }, sizeof(int));
        pid = fork_clean((int[]){ pair[1], verdict[1], guest.dir }, 3);
    }
    if (pid == 0)
        run_worker(pair[1], verdict[1], args, work);
    close_at(&pair[1]);
    close_at(&verdict[1]);
    bridge->socket.fd = pair[0];
    bridge->verdict.fd = verdict[0];
    if (pid < 0 || set_nonblocking(pair[0]) < 0 || set_nonblocking(verdict[0]) < 0) {
        struct error err;
        error_format_errno(&err, "the helper cannot start a worker process");
        finish(bridge, &err, NO_BYTES);
        return;
    }
    settle(bridge);
}
