#include "providers/guest/bridge.h"

#include <sys/socket.h>

static void bridge_free(struct bridge *bridge)
{
    watch_close(&bridge->socket);
    buf_free(&bridge->conduit.inbound);
    bridge->ops->free(bridge);
}

void bridge_finish(struct bridge *bridge, const struct error *err, struct span result)
{
    channel_close(bridge->conduit.channel, err, result);
    bridge_free(bridge);
}

/* Decides what to wait for next. May free the bridge. */
static void settle(struct bridge *bridge, int failure)
{
    struct conduit *conduit = &bridge->conduit;
    if (!bridge->is_open)
        return;
    conduit->socket_ended |= failure != 0;
    watch_set(&bridge->socket,
              (conduit_reads(conduit) ? EPOLLIN : 0) | (conduit->inbound.len ? EPOLLOUT : 0));
    if (conduit_has_sent_all(conduit))
        shutdown(bridge->socket.fd, SHUT_WR);
    if (conduit->socket_ended)
        bridge->ops->socket_ended(bridge, failure);
}

/*
 * Bytes for a reader that has gone are dropped, as a socket drops them, and the next read tells
 * why. When there is no next read, this gives the errno, or an endless download would never be
 * stopped.
 */
static int deliver(struct bridge *bridge, struct span bytes)
{
    struct conduit *conduit = &bridge->conduit;
    return conduit_deliver(conduit, bridge->socket.fd, bytes) < 0 && conduit->socket_ended ? errno
                                                                                           : 0;
}

static void on_socket(struct guest_watch *watch, uint32_t events)
{
    struct bridge *bridge = container_of(watch, struct bridge, socket);
    int failure = deliver(bridge, NO_BYTES);
    bool is_readable = (events & ~EPOLLOUT) && (watch->events & EPOLLIN);
    settle(bridge,
           is_readable && conduit_collect(&bridge->conduit, watch->fd) < 0 ? errno : failure);
}

void bridge_data(struct channel *channel, struct span bytes)
{
    struct bridge *bridge = channel->owner;
    if (bridge->is_open)
        settle(bridge, deliver(bridge, bytes));
    else
        buf_add_span(&bridge->conduit.inbound, bytes);
}

void bridge_eof(struct channel *channel)
{
    struct bridge *bridge = channel->owner;
    bridge->conduit.channel_ended = true;
    settle(bridge, 0);
}

void bridge_room(struct channel *channel)
{
    struct bridge *bridge = channel->owner;
    bridge->conduit.awaits_room = false;
    settle(bridge, 0);
}

void bridge_closed(struct channel *channel, const struct error *err, struct span result)
{
    bridge_free(channel->owner);
}

void bridge_accept(struct bridge *bridge, const struct bridge_ops *ops, struct channel *channel,
                   const struct channel_ops *channel_ops)
{
    bridge->ops = ops;
    bridge->conduit.channel = channel;
    bridge->socket = (struct guest_watch){ .fd = -1, .ready = on_socket };
    channel_accept(channel, channel_ops, bridge);
}

void bridge_open(struct bridge *bridge, int socket)
{
    bridge->socket.fd = socket;
    bridge->is_open = true;
    settle(bridge, 0);
}

void bridge_open_and_read(struct bridge *bridge, int socket)
{
    bridge->socket.fd = socket;
    bridge->is_open = true;
    settle(bridge, conduit_collect(&bridge->conduit, socket) < 0 ? errno : 0);
}
