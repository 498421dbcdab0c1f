/* Channels: their credit, and their turns at the stream. */
#include "common/mux/parts.h"

#include <utlist.h>

struct channel *find_channel(struct mux *mux, uint32_t id)
{
    struct channel *channel;
    HASH_FIND(hh, mux->channels, &id, sizeof id, channel);
    return channel;
}

struct channel *add_channel(struct mux *mux, uint32_t id)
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
        DL_DELETE(channel->mux->line, channel); /* NOLINT(*.NullDereference): it is in line */
    channel->in_line = false;
}

void join_line(struct channel *channel)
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

void end_channel(struct channel *channel, const struct error *err, struct span result)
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

void take_turn(struct channel *channel)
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

static void move_to_log(struct mux *mux, struct backlog *frames)
{
    for (struct span bytes; (bytes = backlog_from(frames, frames->start)).len;) {
        buf_add_span(backlog_tail(&mux->log, bytes.len), bytes);
        backlog_drop_to(frames, frames->start + bytes.len);
    }
}

struct channel *mux_open_first(struct mux *mux, const char *service, struct span args,
                               const struct channel_ops *ops, void *owner)
{
    struct backlog later = mux->log;
    mux->log = (struct backlog){ 0 };
    struct channel *channel = mux_open(mux, service, args, ops, owner);
    move_to_log(mux, &later);
    backlog_free(&later);
    return channel;
}

struct mux *mux_new_waiting(const struct mux_ops *ops, void *owner)
{
    struct mux *mux = mux_new(ops, owner);
    mux->last_id = INT32_MAX; /* so that its ids are free in the mux that absorbs it */
    return mux;
}

void mux_absorb(struct mux *mux, struct mux *waiting)
{
    struct channel *channel, *next;
    move_to_log(mux, &waiting->log);
    HASH_ITER (hh, waiting->channels, channel, next) {
        leave_line(channel);
        HASH_DEL(waiting->channels, channel);
        channel->mux = mux;
        HASH_ADD(hh, mux->channels, id, sizeof channel->id, channel);
        join_line(channel);
    }
    mux_free(waiting, NULL);
    mux->ops->wake(mux);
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
    return buf_room(backlog_tail(&channel->mux->log, FRAME_HEADER + len), 0) + FRAME_HEADER;
}

void channel_commit(struct channel *channel, size_t len)
{
    if (len == 0)
        return;
    frame_begin(channel->mux, FRAME_DATA, channel->id, len)->len += len;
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
