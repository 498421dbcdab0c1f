/* The sending side: what is in flight, and how much may be. */
#include "common/mux/parts.h"

#define FLIGHT_MIN (512 * KIB)
#define PING_EVERY (16 * KIB)

/* Data may queue in the link for this long; what is sent after it, a kill say, waits as long. */
enum {
    QUEUE_SHORT_MS = 40,
    QUEUE_LONG_MS = 200
};

struct buf *frame_begin(struct mux *mux, enum frame_type type, uint32_t id, size_t len)
{
    struct buf *out = backlog_tail(&mux->log, FRAME_HEADER + len);
    put_u32(out, (uint32_t)len);
    put_u8(out, type);
    put_u32(out, id);
    mux->activity += type == FRAME_OPEN || type == FRAME_DATA;
    mux->ops->wake(mux);
    return out;
}

void send_frame(struct mux *mux, enum frame_type type, uint32_t id, struct span body)
{
    buf_add_span(frame_begin(mux, type, id, body.len), body);
}

void send_count(struct mux *mux, enum frame_type type, uint32_t id, uint64_t count)
{
    put_u64(frame_begin(mux, type, id, sizeof count), count);
}

void mux_ping(struct mux *mux)
{
    send_frame(mux, FRAME_PING, 0, NO_BYTES);
    mux->pinged = backlog_end(&mux->log);
    if (!mux->probe.offset) {
        mux->probe.offset = mux->pinged;
        mux->probe.sent_ms = monotonic_ms();
    }
}

size_t mux_room(const struct mux *mux)
{
    if (backlog_size(&mux->log) >= mux->flight ||
        backlog_end(&mux->log) - mux->written >= MUX_CHUNK)
        return 0;
    return MIN(MUX_CHUNK, mux->flight / 2);
}

struct span mux_output(struct mux *mux)
{
    /* Bounded, since a sender may use its turn only to ask for another. */
    for (int turns = 0; mux->line && mux_room(mux) && turns < 64; turns++)
        take_turn(mux->line);
    if (mux->line && mux_room(mux))
        mux->ops->wake(mux);
    if (backlog_size(&mux->log) >= mux->flight)
        mux->probe.filled = true;
    if (mux->ack_due)
        send_count(mux, FRAME_ACK, 0, mux->received);
    mux->ack_due = false;
    if (backlog_end(&mux->log) - mux->pinged >= PING_EVERY)
        mux_ping(mux);
    return backlog_from(&mux->log, mux->written);
}

void mux_wrote(struct mux *mux, size_t len)
{
    mux->written += len;
    if (len && (mux->line || mux->written < backlog_end(&mux->log)))
        mux->ops->wake(mux);
}

/* Keeps enough in flight to fill the link, and no more. */
static void size_flight(struct mux *mux)
{
    uint64_t took = monotonic_ms() - mux->probe.sent_ms;
    mux->probe.fastest_ms = MIN(mux->probe.fastest_ms, took);
    uint64_t queued_ms = took - mux->probe.fastest_ms;
    bool is_distant = mux->probe.fastest_ms >= 2;
    size_t most = is_distant ? mux->flight_max : MIN(mux->flight_max, 4 * FLIGHT_MIN);
    if (queued_ms > QUEUE_LONG_MS)
        mux->flight = MAX(mux->flight / 2, MIN(FLIGHT_MIN, most));
    else if (queued_ms < QUEUE_SHORT_MS && mux->probe.filled)
        mux->flight = MIN(mux->flight * 4, most);
    mux->probe.offset = 0;
    mux->probe.filled = false;
}

static bool acknowledge(struct mux *mux, uint64_t offset)
{
    if (offset > mux->written)
        return false;
    backlog_drop_to(&mux->log, offset);
    if (mux->line)
        mux->ops->wake(mux);
    return true;
}

bool mux_resume(struct mux *mux, uint64_t peer_received)
{
    if (peer_received < mux->log.start || !acknowledge(mux, peer_received))
        return false;
    mux->written = peer_received;
    mux->probe.offset = 0;
    mux->probe.fastest_ms = UINT64_MAX;
    mux_ping(mux);
    return true;
}

bool take_acknowledgement(struct mux *mux, uint64_t offset)
{
    if (!acknowledge(mux, offset))
        return false;
    if (mux->probe.offset && offset >= mux->probe.offset)
        size_flight(mux);
    return true;
}

struct mux *mux_new(const struct mux_ops *ops, void *owner)
{
    struct mux *mux = NEW(struct mux);
    mux->ops = ops;
    mux->owner = owner;
    mux->flight = 2 * FLIGHT_MIN;
    mux->flight_max = MUX_FLIGHT_MAX;
    mux->probe.fastest_ms = UINT64_MAX;
    return mux;
}

void mux_free(struct mux *mux, const struct error *why)
{
    while (mux->channels)
        end_channel(mux->channels, why, NO_BYTES);
    backlog_free(&mux->log);
    buf_free(&mux->frame);
    free(mux);
}

void mux_limit_flight(struct mux *mux, size_t bytes)
{
    mux->flight_max = MIN(MAX(bytes, 4 * PING_EVERY), MUX_GUEST_FLIGHT_MAX);
    mux->flight = MIN(mux->flight, mux->flight_max);
}

void mux_trim(struct mux *mux)
{
    backlog_trim(&mux->log);
    buf_trim(&mux->frame);
    for (struct channel *channel = mux->channels; channel; channel = channel->hh.next)
        buf_trim(&channel->queued);
}

void *mux_owner(const struct mux *mux)
{
    return mux->owner;
}

uint64_t mux_received(const struct mux *mux)
{
    return mux->received;
}

uint64_t mux_activity(const struct mux *mux)
{
    return mux->activity;
}

size_t mux_channel_count(const struct mux *mux)
{
    return HASH_COUNT(mux->channels);
}
