/* A stream whose other end is the input, and a user of a stream who writes down what comes. */
#pragma once

#include "providers/io/stream.h"
#include "tests/fuzz/fuzz.h"

struct fuzz_feed {
    struct stream stream;
    bool is_closed;
};

static inline size_t feed_write(struct stream *stream, struct span bytes)
{
    return bytes.len;
}

static inline void feed_close(struct stream *stream)
{
    struct fuzz_feed *feed = container_of(stream, struct fuzz_feed, stream);
    check(!feed->is_closed);
    feed->is_closed = true;
}

#define FEED ((struct fuzz_feed){ { feed_write, feed_close } })

/* Gives false once the stream is closed, or has ended. */
static inline bool feed_next(struct fuzz_feed *feed, struct pieces *pieces)
{
    struct span piece;
    if (feed->is_closed)
        return false;
    if (next_piece(pieces, &piece)) {
        feed->stream.on_data(&feed->stream, piece);
        return true;
    }
    feed->stream.on_end(&feed->stream, ERROR(EHOSTUNREACH, "the input has ended"));
    return false;
}

static inline void note_data(struct stream *stream, struct span bytes)
{
    buf_add_span(stream->user, bytes);
}

static inline void note_end(struct stream *stream, const struct error *why)
{
    check_error(why);
    buf_puts(stream->user, why->text);
    stream->close(stream);
}

static inline void note_stream(struct stream *stream, struct buf *outcome)
{
    stream->user = outcome;
    stream->on_data = note_data;
    stream->on_end = note_end;
}
