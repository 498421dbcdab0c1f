/* The receiving side: frames, and the rules that they must keep. */
#include "common/mux/parts.h"

#define FRAME_MAX (MUX_ARGS_MAX + 4 * KIB)
#define UNACKED_MAX (MUX_GUEST_FLIGHT_MAX + MUX_FLIGHT_MAX)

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
    return take_acknowledgement(mux, get_u64(body)) && !body->bad;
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
    if (backlog_size(&mux->log) > UNACKED_MAX)
        return error_set(err, EPROTO, "%zu bytes left unacknowledged", backlog_size(&mux->log));
    return 0;
}
