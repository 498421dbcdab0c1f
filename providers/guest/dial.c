/* Joins a channel to a port on the sandbox's loopback. */
#include "providers/guest/bridge.h"
#include "providers/guest/guest.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

struct dialled {
    struct bridge bridge;
    uint16_t port;
    struct guest_watch attempt;
    size_t tries;
};

/* A server that binds "localhost" may have taken only ::1. */
static const int families[] = { AF_INET, AF_INET6 };

static int begin_attempt(struct dialled *dialled, int family)
{
    struct sockaddr_in four = { AF_INET, htons(dialled->port), { htonl(INADDR_LOOPBACK) }, { 0 } };
    struct sockaddr_in6 six = { AF_INET6, htons(dialled->port), 0, IN6ADDR_LOOPBACK_INIT, 0 };
    watch_close(&dialled->attempt);
    int fd = dialled->attempt.fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    int result = family == AF_INET ? connect(fd, (struct sockaddr *)&four, sizeof four)
                                   : connect(fd, (struct sockaddr *)&six, sizeof six);
    return result == 0 || errno == EINPROGRESS ? 0 : -1;
}

static void try_next(struct dialled *dialled)
{
    while (dialled->tries < ARRAY_LEN(families)) {
        if (begin_attempt(dialled, families[dialled->tries++]) == 0) {
            watch_set(&dialled->attempt, EPOLLOUT);
            return;
        }
    }
    bridge_finish(&dialled->bridge,
                  ERROR(ECONNREFUSED, "nothing listens on port %u in the sandbox", dialled->port),
                  NO_BYTES);
}

static void on_attempt(struct guest_watch *watch, uint32_t events)
{
    struct dialled *dialled = container_of(watch, struct dialled, attempt);
    int failure = 0;
    getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure });
    watch_set(watch, 0);
    if (failure)
        try_next(dialled);
    else
        bridge_open(&dialled->bridge, steal_fd(&watch->fd));
}

static void on_socket_ended(struct bridge *bridge, int failure)
{
    const struct dialled *dialled = container_of(bridge, struct dialled, bridge);
    if (failure)
        bridge_finish(bridge, ERROR(failure, "port %u: %s", dialled->port, strerror(failure)),
                      NO_BYTES);
    else if (conduit_has_sent_all(&bridge->conduit))
        bridge_finish(bridge, NULL, NO_BYTES);
}

static void dialled_free(struct bridge *bridge)
{
    struct dialled *dialled = container_of(bridge, struct dialled, bridge);
    watch_close(&dialled->attempt);
    free(dialled);
}

void dial_service(struct channel *channel, struct reader *args)
{
    static const struct channel_ops channel_ops = BRIDGE_CHANNEL(2 * MIB);
    static const struct bridge_ops ops = { on_socket_ended, dialled_free };
    uint32_t port = get_u32(args);
    args->bad |= port == 0 || port > UINT16_MAX;
    if (refuse_bad_args(channel, args))
        return;
    struct dialled *dialled = NEW(struct dialled);
    dialled->port = (uint16_t)port;
    dialled->attempt = (struct guest_watch){ .fd = -1, .ready = on_attempt };
    bridge_accept(&dialled->bridge, &ops, channel, &channel_ops);
    try_next(dialled);
}
