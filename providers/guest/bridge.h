/* A conduit on the supervisor's loop. */
#pragma once

#include "common/conduit.h"
#include "providers/guest/loop.h"

struct bridge {
    struct conduit conduit;
    struct guest_watch socket;
    bool is_open; /* until then, what the channel brings is kept */
    const struct bridge_ops *ops;
};

struct bridge_ops {
    /* The socket has ended, with an errno or 0. Called again at each later event. */
    void (*socket_ended)(struct bridge *bridge, int failure);
    /* Frees what the bridge is part of. */
    void (*free)(struct bridge *bridge);
};

/* What a bridge's channel does, given how many bytes it takes ahead. */
#define BRIDGE_CHANNEL(window)                                                                     \
    {                                                                                              \
        window, bridge_data, bridge_eof, bridge_room, bridge_closed                                \
    }
void bridge_data(struct channel *channel, struct span bytes);
void bridge_eof(struct channel *channel);
void bridge_room(struct channel *channel);
void bridge_closed(struct channel *channel, const struct error *err, struct span result);

void bridge_accept(struct bridge *bridge, const struct bridge_ops *ops, struct channel *channel,
                   const struct channel_ops *channel_ops);
/* Takes the socket, and lets bytes flow. May free the bridge. */
void bridge_open(struct bridge *bridge, int socket);
/* The same, for a socket that is likely to have bytes waiting. */
void bridge_open_and_read(struct bridge *bridge, int socket);
/* Closes the channel, and frees the bridge. */
void bridge_finish(struct bridge *bridge, const struct error *err, struct span result);
