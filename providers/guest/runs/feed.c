/* A feed is one reader's place in a spool. */
#include "providers/guest/runs/spool.h"

#include <utlist.h>

#define LAG_MAX (8 * MIB)

enum {
    RECORDS_A_TURN = 1024,
    STALLED_MS = 250,
};

struct feed {
    struct spool *spool;
    struct channel *channel;
    uint64_t at;
    uint64_t wanted_to;     /* what lies between `at` and here is all to be sent */
    uint64_t held[STREAMS]; /* by the reader; 0 once the feed has passed it */
    uint64_t moved_at;
    bool has_caught_up;
    struct feed *prev, *next;
};

static void feed_free(struct feed *feed)
{
    DL_DELETE(feed->spool->feeds, feed);
    free(feed);
}

static void finish(struct feed *feed, const struct error *err)
{
    channel_close(feed->channel, err, NO_BYTES);
    feed_free(feed);
}

static bool is_skipping(const struct feed *feed)
{
    return feed->held[STDOUT] || feed->held[STDERR];
}

/* Moves `at` over output that the reader holds, and `wanted_to` over what it does not. */
static bool skip_held(struct feed *feed)
{
    struct spool_window window = { 0 };
    struct record_head head;
    uint64_t size = spool_size(feed->spool);
    for (int i = 0; i < RECORDS_A_TURN && is_skipping(feed) && feed->wanted_to < size; i++) {
        if (!spool_peek(feed->spool, &window, feed->wanted_to, &head))
            return false;
        bool is_output = head.type == SPOOL_OUTPUT;
        bool is_held = is_output && head.end <= feed->held[head.stream];
        if (is_held && feed->at < feed->wanted_to)
            return true;
        feed->wanted_to += head.size;
        if (is_held)
            feed->at = feed->wanted_to;
        if (is_output && head.end >= feed->held[head.stream])
            feed->held[head.stream] = 0;
    }
    if (!is_skipping(feed))
        feed->wanted_to = size;
    return true;
}

static int send_some(struct feed *feed, struct error *err)
{
    if (feed->at == feed->wanted_to && !skip_held(feed))
        return error_set(err, EIO, "the sandbox's copy of the output is damaged or missing");
    size_t len = MIN(channel_room(feed->channel), feed->wanted_to - feed->at);
    if (len == 0)
        return 0;
    ssize_t got = spool_read(feed->spool, channel_reserve(feed->channel, len), len, feed->at);
    if (got < 0)
        return error_set(err, EIO, "cannot read the sandbox's copy of the output: %s",
                         strerror(errno));
    channel_commit(feed->channel, (size_t)got);
    feed->at += (size_t)got;
    feed->moved_at = monotonic_ms();
    return 0;
}

/* May free the feed. */
static void carry_on(struct feed *feed)
{
    feed->has_caught_up |= spool_size(feed->spool) - feed->at <= LAG_MAX;
    if (feed->at < spool_size(feed->spool))
        channel_want_room(feed->channel);
    else if (feed->spool->is_done)
        finish(feed, NULL);
}

static void on_room(struct channel *channel)
{
    struct feed *feed = channel->owner;
    struct spool *spool = feed->spool;
    struct error err;
    if (send_some(feed, &err) < 0)
        finish(feed, &err);
    else
        carry_on(feed);
    spool_rest(spool);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct feed *feed = channel->owner;
    struct spool *spool = feed->spool;
    feed_free(feed);
    spool_rest(spool);
}

/* A reader that is keeping up gets the record from memory; any other will read it from the disk. */
void feeds_offer(struct spool *spool, struct span record)
{
    struct feed *feed, *next;
    DL_FOREACH_SAFE (spool->feeds, feed, next) {
        if (feed->at + record.len == spool_size(spool) && !is_skipping(feed) &&
            channel_room(feed->channel)) {
            channel_write(feed->channel, record);
            feed->at = feed->wanted_to = spool_size(spool);
            feed->moved_at = monotonic_ms();
        }
        carry_on(feed);
    }
}

void feeds_close(struct spool *spool, const struct error *why)
{
    struct feed *feed, *next;
    DL_FOREACH_SAFE (spool->feeds, feed, next)
        finish(feed, why);
}

bool feeds_lag(const struct spool *spool)
{
    const struct feed *feed;
    DL_FOREACH (spool->feeds, feed)
        if (feed->has_caught_up && spool_size(spool) - feed->at > LAG_MAX &&
            monotonic_ms() - feed->moved_at < STALLED_MS)
            return true;
    return false;
}

void feed_start(struct spool *spool, struct channel *channel, const uint64_t held[STREAMS])
{
    static const struct channel_ops ops = { .writable = on_room, .closed = on_closed };
    struct feed *feed = NEW(struct feed);
    feed->spool = spool;
    feed->channel = channel;
    memcpy(feed->held, held, sizeof feed->held);
    DL_APPEND(spool->feeds, feed);
    channel_accept(channel, &ops, feed);
    channel_want_room(channel);
}
