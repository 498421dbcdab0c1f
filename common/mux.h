/*
 * Channels over one byte stream, the same at both ends. The daemon opens a channel by naming a
 * service of the guest; bytes flow both ways under credit; either end closes it with a result or
 * an error. A call is a channel that carries no bytes.
 *
 * A mux does no I/O. It keeps what it sent until the peer acknowledges it, so a session goes on
 * over a new stream from the exact byte. A channel therefore delivers everything, once, or is
 * closed with an error.
 */
#pragma once

#include "common/pack.h"

#include <uthash.h>

#define MUX_CHUNK (256 * KIB)  /* the most data in one frame */
#define MUX_ARGS_MAX (4 * MIB) /* arguments and results */
/* Unacknowledged bytes, on the fastest link. A guest has but one daemon or two, and keeps more. */
#define MUX_FLIGHT_MAX (24 * MIB)
#define MUX_GUEST_FLIGHT_MAX (48 * MIB)

struct mux;
struct channel;

/* Callbacks come only from mux_feed, mux_output and mux_free. Any but `closed` may be NULL. */
struct channel_ops {
    /* How many bytes the peer may send ahead of channel_consumed. 0: it may send none. */
    size_t window;
    void (*data)(struct channel *channel, struct span bytes);
    void (*eof)(struct channel *channel);
    /* After channel_want_room, once: there is room, and it is this channel's turn. */
    void (*writable)(struct channel *channel);
    /* The peer closed it, or the session ended. `err` is NULL for success. Then it is freed. */
    void (*closed)(struct channel *channel, const struct error *err, struct span result);
};

struct channel {
    void *owner;
    struct mux *mux;

    /* The rest is the mux's own. */
    const struct channel_ops *ops; /* NULL once the owner has let go */
    uint32_t id;
    struct buf queued;  /* written, and waiting for credit or its turn */
    struct buf closing; /* the CLOSE that follows `queued` */
    uint64_t credit;    /* bytes that we may send */
    size_t advance;     /* credit taken before it was given */
    size_t allowed;     /* bytes that the peer may send */
    size_t consumed;    /* credit that we have yet to return */
    bool eof_queued, wants_room, in_line;
    struct channel *prev, *next;
    UT_hash_handle hh;
};

struct mux_ops {
    /* The peer opened a channel: channel_accept or channel_close it. NULL: it may not. */
    void (*accept)(struct channel *channel, const char *service, struct reader *args);
    /* There is something to send: call mux_output soon, though not from here. */
    void (*wake)(struct mux *mux);
};

struct mux *mux_new(const struct mux_ops *ops, void *owner);
void *mux_owner(const struct mux *mux);
/* Closes every channel with `why`. Not from inside one of this mux's callbacks. */
void mux_free(struct mux *mux, const struct error *why);
/* For transports with no back-pressure of their own. */
void mux_limit_flight(struct mux *mux, size_t bytes);

/* Bytes from the stream. After an error, the peer has broken the protocol: free the mux. */
int mux_feed(struct mux *mux, struct span bytes, struct error *err);
/* The next bytes for the stream; tell mux_wrote how many it took. */
struct span mux_output(struct mux *mux);
void mux_wrote(struct mux *mux, size_t len);

/* To go on over a new stream, each end gives its mux_received to the other's mux_resume. */
uint64_t mux_received(const struct mux *mux);
bool mux_resume(struct mux *mux, uint64_t peer_received);

/* Makes the peer say something. */
void mux_ping(struct mux *mux);
/* Gives back the memory of a burst. Not from inside one of this mux's callbacks. */
void mux_trim(struct mux *mux);
/* Grows whenever a channel is opened or data is sent. */
uint64_t mux_activity(const struct mux *mux);
size_t mux_channel_count(const struct mux *mux);

struct channel *mux_open(struct mux *mux, const char *service, struct span args,
                         const struct channel_ops *ops, void *owner);
/* The same, but ahead of everything opened so far. Only before the first mux_output. */
struct channel *mux_open_first(struct mux *mux, const char *service, struct span args,
                               const struct channel_ops *ops, void *owner);
/* A mux that gets no stream. What is opened in it waits until mux_absorb frees it, and has its
 * channels go on in `mux`, which must not have opened 2^31 of its own. */
struct mux *mux_new_waiting(const struct mux_ops *ops, void *owner);
void mux_absorb(struct mux *mux, struct mux *waiting);
void channel_accept(struct channel *channel, const struct channel_ops *ops, void *owner);

/* Right after mux_open: saves a round trip, where the service's window is known to be `len` or
 * more. */
void channel_advance_credit(struct channel *channel, size_t len);

/* Takes all of it, and queues what cannot go yet: a bulk sender minds channel_room. */
void channel_write(struct channel *channel, struct span bytes);
/* How much could be sent at once, up to MUX_CHUNK. */
size_t channel_room(const struct channel *channel);
size_t channel_queued(const struct channel *channel);
void channel_want_room(struct channel *channel);
/* To read straight into the frame: reserve up to channel_room, then commit what was used. */
char *channel_reserve(struct channel *channel, size_t len);
void channel_commit(struct channel *channel, size_t len);

/* The owner is done with `len` bytes that `data` gave it, and the peer may send as many more. */
void channel_consumed(struct channel *channel, size_t len);
void channel_send_eof(struct channel *channel);
/* Lets go: no callback follows. What is queued is delivered first, unless there is an error. */
void channel_close(struct channel *channel, const struct error *err, struct span result);
