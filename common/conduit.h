/* A channel joined to a non-blocking socket, under credit both ways. Its owner does the waiting. */
#pragma once

#include "common/mux.h"

struct conduit {
    struct channel *channel; /* NULL once the peer has closed it */
    struct buf inbound;      /* for the socket; the channel's window bounds this */
    bool channel_ended, socket_ended, awaits_room;
    bool withholds_eof; /* the socket's end is not passed on */
};

/* These two give -1, with errno, if the socket has failed. */

/* Writes what is waiting, and then `bytes`. It keeps what has to wait, and drops what cannot go. */
int conduit_deliver(struct conduit *conduit, int fd, struct span bytes);
/* Reads once, or sets awaits_room until the channel's `writable` clears it. */
int conduit_collect(struct conduit *conduit, int fd);

static inline bool conduit_reads(const struct conduit *conduit)
{
    return conduit->channel && !conduit->socket_ended && !conduit->awaits_room;
}

static inline bool conduit_has_sent_all(const struct conduit *conduit)
{
    return conduit->channel_ended && !conduit->inbound.len;
}
