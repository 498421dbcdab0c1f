/* What the parts of the mux share. */
#pragma once

#include "common/mux.h"
#include "common/mux/backlog.h"

/* A frame is a length, a type and a channel, then that many bytes. */
enum frame_type {
    FRAME_OPEN = 1, /* service, arguments */
    FRAME_DATA,
    FRAME_CREDIT, /* a count of bytes */
    FRAME_EOF,
    FRAME_CLOSE, /* error, result */
    FRAME_PING,
    FRAME_ACK, /* bytes received in this session */
    FRAME_TYPES,
};

#define FRAME_HEADER ((size_t)9)

struct mux {
    const struct mux_ops *ops;
    void *owner;
    struct channel *channels;
    struct channel *line; /* those with something to send, in turn */
    uint32_t last_id;
    uint64_t activity;

    struct backlog log; /* what is sent and not acknowledged */
    uint64_t written, pinged;
    size_t flight, flight_max;
    struct {
        uint64_t offset, sent_ms, fastest_ms;
        bool filled; /* data had to wait for the flight limit */
    } probe;

    uint64_t received;
    struct buf frame; /* the header, and the body unless it is data, which goes on as it comes */
    size_t body_left;
    bool ack_due;
};

/* mux.c */
/* Gives the buffer to add the body to. */
struct buf *frame_begin(struct mux *mux, enum frame_type type, uint32_t id, size_t len);
void send_frame(struct mux *mux, enum frame_type type, uint32_t id, struct span body);
void send_count(struct mux *mux, enum frame_type type, uint32_t id, uint64_t count);
/* For data. It enters the log only just ahead of the stream, so that other frames can overtake it.
 */
size_t mux_room(const struct mux *mux);
bool take_acknowledgement(struct mux *mux, uint64_t offset);

/* channel.c */
struct channel *find_channel(struct mux *mux, uint32_t id);
struct channel *add_channel(struct mux *mux, uint32_t id);
void end_channel(struct channel *channel, const struct error *err, struct span result);
void join_line(struct channel *channel);
void take_turn(struct channel *channel);
