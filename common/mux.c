#include "common/mux.h"

#include <utlist.h>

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
#define FRAME_MAX (MUX_ARGS_MAX + 4 * KIB)
#define FLIGHT_MIN (512 * KIB)
#define PING_EVERY (16 * KIB)
#define UNACKED_MAX (4 * MUX_FLIGHT_MAX)

/* Data may queue in the link for this long; what is sent after it, a kill say, waits as long. */
enum {
    QUEUE_SHORT_MS = 40,
    QUEUE_LONG_MS = 200
};

struct mux {
    const struct mux_ops *ops;
    void *owner;
    struct channel *channels;
    struct channel *line; /* those with something to send, in turn */
    uint32_t last_id;
    uint64_t activity;

    struct buf log; /* everything sent, from offset `acked` */
    uint64_t acked, written, pinged;
    size_t flight, flight_max;
    struct {
        uint64_t offset, sent_ms, fastest_ms;
        bool filled; /* data had to wait for the flight limit */
    } probe;

    uint64_t received;
    struct buf
        frame; /* the header, and the body unless it is data, which is passed on as it comes */
    size_t body_left;
    bool ack_due;
};

static uint64_t log_end(const struct mux *mux)
{
    return mux->acked + mux->log.len;
}

static void put_header(struct mux *mux, enum frame_type type, uint32_t id, size_t len)
{
    put_u32(&mux->log, (uint32_t)len);
    put_u8(&mux->log, type);
    put_u32(&mux->log, id);
    mux->activity += type == FRAME_OPEN || type == FRAME_DATA;
    mux->ops->wake(mux);
}

static void send_frame(struct mux *mux, enum frame_type type, uint32_t id, struct span body)
{
    put_header(mux, type, id, body.len);
    buf_add_span(&mux->log, body);
}

static void send_count(struct mux *mux, enum frame_type type, uint32_t id, uint64_t count)
{
    put_header(mux, type, id, sizeof count);
    put_u64(&mux->log, count);
}

void mux_ping(struct mux *mux)
{
    send_frame(mux, FRAME_PING, 0, NO_BYTES);
    mux->pinged = log_end(mux);
    if (!mux->probe.offset) {
        mux->probe.offset = mux->pinged;
        mux->probe.sent_ms = monotonic_ms();
    }
}

/* Data enters the log only just ahead of the stream, so that other frames can overtake it. */
static size_t mux_room(const struct mux *mux)
{
    if (mux->log.len >= mux->flight || log_end(mux) - mux->written >= MUX_CHUNK)
        return 0;
    return MIN(MUX_CHUNK, mux->flight / 2);
}

static struct channel *find_channel(struct mux *mux, uint32_t id)
{
    struct channel *channel;
    HASH_FIND(hh, mux->channels, &id, sizeof id, channel);
    return channel;
}

static struct channel *add_channel(struct mux *mux, uint32_t id)
{
    struct channel *channel = NEW(struct channel);
    channel->mux = mux;
    channel->id = id;
    HASH_ADD(hh, mux->channels, id, sizeof id, channel);
    return channel;
}

static void leave_line(struct channel *channel)
{
    if (channel->in_line)
        DL_DELETE(channel->mux->line, channel);
    channel->in_line = false;
}

static void join_line(struct channel *channel)
{
    if (channel->in_line || !channel->credit || !(channel->queued.len || channel->wants_room))
        return;
    DL_APPEND(channel->mux->line, channel);
    channel->in_line = true;
    channel->mux->ops->wake(channel->mux);
}

static void free_channel(struct channel *channel)
{
    leave_line(channel);
    HASH_DEL(channel->mux->channels, channel);
    buf_free(&channel->queued);
    buf_free(&channel->closing);
    free(channel);
}

static void end_channel(struct channel *channel, const struct error *err, struct span result)
{
    const struct channel_ops *ops = steal(&channel->ops);
    if (ops)
        ops->closed(channel, err, result);
    free_channel(channel);
}

/* Sends the EOF and the CLOSE that were waiting behind data. May free the channel. */
static void send_endings(struct channel *channel)
{
    if (channel->queued.len)
        return;
    if (channel->eof_queued)
        send_frame(channel->mux, FRAME_EOF, channel->id, NO_BYTES);
    channel->eof_queued = false;
    if (channel->closing.len) {
        send_frame(channel->mux, FRAME_CLOSE, channel->id, buf_span(&channel->closing));
        free_channel(channel);
    }
}

static size_t send_data(struct channel *channel, struct span bytes)
{
    bytes.len = MIN(bytes.len, MIN(channel->credit, mux_room(channel->mux)));
    if (bytes.len)
        send_frame(channel->mux, FRAME_DATA, channel->id, bytes);
    channel->credit -= bytes.len;
    return bytes.len;
}

static void take_turn(struct channel *channel)
{
    leave_line(channel);
    if (channel->queued.len) {
        buf_drop(&channel->queued, send_data(channel, buf_span(&channel->queued)));
        join_line(channel);
        send_endings(channel);
    } else if (channel->wants_room && channel->credit) {
        channel->wants_room = false;
        channel->ops->writable(channel);
    }
}

struct span mux_output(struct mux *mux)
{
    /* Bounded, since a sender may use its turn only to ask for another. */
    for (int turns = 0; mux->line && mux_room(mux) && turns < 64; turns++)
        take_turn(mux->line);
    if (mux->line && mux_room(mux))
        mux->ops->wake(mux);
    if (mux->log.len >= mux->flight)
        mux->probe.filled = true;
    if (mux->ack_due)
        send_count(mux, FRAME_ACK, 0, mux->received);
    mux->ack_due = false;
    if (log_end(mux) - mux->pinged >= PING_EVERY)
        mux_ping(mux);
    return span_after(buf_span(&mux->log), mux->written - mux->acked);
}

void mux_wrote(struct mux *mux, size_t len)
{
    mux->written += len;
    if (len && mux->line)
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
    if (offset > mux->acked) {
        buf_drop(&mux->log, offset - mux->acked);
        mux->acked = offset;
    }
    if (mux->line)
        mux->ops->wake(mux);
    return true;
}

bool mux_resume(struct mux *mux, uint64_t peer_received)
{
    if (peer_received < mux->acked || !acknowledge(mux, peer_received))
        return false;
    mux->written = peer_received;
    mux->probe.offset = 0;
    mux->probe.fastest_ms = UINT64_MAX;
    mux_ping(mux);
    return true;
}

/* Each handler gets the channel, if it is still open, and says whether the frame made sense. */

static bool on_open(struct mux *mux, uint32_t id, struct channel *channel, struct reader *body)
{
    const char *service = get_string(body);
    if (channel || body->bad || !mux->ops->accept)
        return false;
    mux->ops->accept(add_channel(mux, id), service, body);
    return true;
}

static bool on_data(struct mux *mux, uint32_t id, struct channel *channel, struct reader *body)
{
    if (!channel || !channel->ops)
        return true;
    if (body->rest.len > channel->allowed)
        return false;
    channel->allowed -= body->rest.len;
    if (body->rest.len)
        channel->ops->data(channel, body->rest);
    return true;
}

static bool on_credit(struct mux *mux, uint32_t id, struct channel *channel, struct reader *body)
{
    uint64_t credit = get_u64(body);
    if (channel) {
        size_t repaid = MIN(credit, channel->advance);
        channel->advance -= repaid;
        channel->credit = MIN(channel->credit + MIN(credit - repaid, GIB), GIB);
        join_line(channel);
    }
    return !body->bad;
}

static bool on_eof(struct mux *mux, uint32_t id, struct channel *channel, struct reader *body)
{
    if (channel && channel->ops && channel->ops->eof)
        channel->ops->eof(channel);
    return true;
}

static bool on_close(struct mux *mux, uint32_t id, struct channel *channel, struct reader *body)
{
    struct error err;
    bool failed = get_error(body, &err);
    if (channel)
        end_channel(channel, failed ? &err : NULL, body->rest);
    return true;
}

static bool on_ping(struct mux *mux, uint32_t id, struct channel *channel, struct reader *body)
{
    mux->ack_due = true;
    mux->ops->wake(mux);
    return true;
}

static bool on_ack(struct mux *mux, uint32_t id, struct channel *channel, struct reader *body)
{
    if (!acknowledge(mux, get_u64(body)) || body->bad)
        return false;
    if (mux->probe.offset && mux->acked >= mux->probe.offset)
        size_flight(mux);
    return true;
}

static bool (*const handlers[FRAME_TYPES])(struct mux *, uint32_t, struct channel *,
                                           struct reader *) = {
    [FRAME_OPEN] = on_open, [FRAME_DATA] = on_data,   [FRAME_CREDIT] = on_credit,
    [FRAME_EOF] = on_eof,   [FRAME_CLOSE] = on_close, [FRAME_PING] = on_ping,
    [FRAME_ACK] = on_ack,
};

static struct span take_input(struct mux *mux, struct span *bytes, size_t most)
{
    struct span taken = { bytes->data, MIN(most, bytes->len) };
    *bytes = span_after(*bytes, taken.len);
    mux->received += taken.len;
    return taken;
}

static int feed_frame(struct mux *mux, struct span *bytes, struct error *err)
{
    bool is_new = mux->frame.len < FRAME_HEADER;
    if (is_new)
        buf_add_span(&mux->frame, take_input(mux, bytes, FRAME_HEADER - mux->frame.len));
    struct reader header = { .rest = buf_span(&mux->frame) };
    size_t len = get_u32(&header);
    uint8_t type = get_u8(&header);
    uint32_t id = get_u32(&header);
    if (header.bad)
        return 0;
    if (len > FRAME_MAX || type >= FRAME_TYPES || !handlers[type])
        return error_set(err, EPROTO, "a frame of type %u and %zu bytes", type, len);
    if (is_new)
        mux->body_left = len;

    struct reader body = { .rest = take_input(mux, bytes, mux->body_left) };
    mux->body_left -= body.rest.len;
    if (type != FRAME_DATA) {
        buf_add_span(&mux->frame, body.rest);
        if (mux->body_left)
            return 0;
        body.rest = span_after(buf_span(&mux->frame), FRAME_HEADER);
    }
    if (!handlers[type](mux, id, find_channel(mux, id), &body))
        return error_set(err, EPROTO, "a frame of type %u that breaks the rules", type);
    if (!mux->body_left)
        buf_clear(&mux->frame);
    return 0;
}

int mux_feed(struct mux *mux, struct span bytes, struct error *err)
{
    while (bytes.len)
        if (feed_frame(mux, &bytes, err) < 0)
            return -1;
    if (mux->log.len > UNACKED_MAX)
        return error_set(err, EPROTO, "%zu bytes left unacknowledged", mux->log.len);
    return 0;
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
    buf_free(&mux->log);
    buf_free(&mux->frame);
    free(mux);
}

void mux_limit_flight(struct mux *mux, size_t bytes)
{
    mux->flight_max = MIN(MAX(bytes, 4 * PING_EVERY), MUX_FLIGHT_MAX);
    mux->flight = MIN(mux->flight, mux->flight_max);
}

void mux_trim(struct mux *mux)
{
    buf_trim(&mux->log);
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

void channel_accept(struct channel *channel, const struct channel_ops *ops, void *owner)
{
    channel->ops = ops;
    channel->owner = owner;
    channel->allowed = ops->window;
    if (ops->window)
        send_count(channel->mux, FRAME_CREDIT, channel->id, ops->window);
}

struct channel *mux_open(struct mux *mux, const char *service, struct span args,
                         const struct channel_ops *ops, void *owner)
{
    do
        mux->last_id++;
    while (find_channel(mux, mux->last_id));
    struct channel *channel = add_channel(mux, mux->last_id);
    cleanup_buf struct buf body = { 0 };
    put_string(&body, service);
    buf_add_span(&body, args);
    send_frame(mux, FRAME_OPEN, channel->id, buf_span(&body));
    channel_accept(channel, ops, owner);
    return channel;
}

struct channel *mux_open_first(struct mux *mux, const char *service, struct span args,
                               const struct channel_ops *ops, void *owner)
{
    cleanup_buf struct buf later = mux->log;
    mux->log = (struct buf){ 0 };
    struct channel *channel = mux_open(mux, service, args, ops, owner);
    buf_add_span(&mux->log, buf_span(&later));
    return channel;
}

void channel_advance_credit(struct channel *channel, size_t len)
{
    channel->credit = channel->advance = len;
}

void channel_write(struct channel *channel, struct span bytes)
{
    if (!channel->queued.len && !channel->mux->line)
        bytes = span_after(bytes, send_data(channel, bytes));
    buf_add_span(&channel->queued, bytes);
    join_line(channel);
}

size_t channel_room(const struct channel *channel)
{
    return channel->queued.len ? 0 : MIN(channel->credit, mux_room(channel->mux));
}

size_t channel_queued(const struct channel *channel)
{
    return channel->queued.len;
}

void channel_want_room(struct channel *channel)
{
    channel->wants_room = true;
    join_line(channel);
}

char *channel_reserve(struct channel *channel, size_t len)
{
    return buf_room(&channel->mux->log, FRAME_HEADER + len) + FRAME_HEADER;
}

void channel_commit(struct channel *channel, size_t len)
{
    if (len == 0)
        return;
    put_header(channel->mux, FRAME_DATA, channel->id, len);
    channel->mux->log.len += len;
    channel->credit -= len;
}

void channel_consumed(struct channel *channel, size_t len)
{
    channel->consumed += len;
    if (channel->consumed < channel->ops->window / 8)
        return;
    send_count(channel->mux, FRAME_CREDIT, channel->id, channel->consumed);
    channel->allowed += channel->consumed;
    channel->consumed = 0;
}

void channel_send_eof(struct channel *channel)
{
    channel->eof_queued = true;
    send_endings(channel);
}

void channel_close(struct channel *channel, const struct error *err, struct span result)
{
    channel->ops = NULL;
    channel->wants_room = false;
    if (err) {
        buf_clear(&channel->queued);
        channel->eof_queued = false;
    }
    put_error(&channel->closing, err);
    buf_add_span(&channel->closing, result);
    send_endings(channel);
}

size_t mux_channel_count(const struct mux *mux)
{
    return HASH_COUNT(mux->channels);
}
