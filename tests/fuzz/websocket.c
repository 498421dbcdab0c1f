/* What a provider's server sends on an exec's WebSocket. */
#include "providers/net/websocket.h"
#include "providers/io/loop.h"
#include "tests/fuzz/fuzz.h"

void sow(void)
{
    SEED("\x82\x04\1out\x82\x04\2err\x89\2hi\x81\2{}\x82\0\x88\4\3\xe8no");
    SEED("\x02\2\1z\x8a\0\x80\x7e\0\3bcd\x82\1\3");
    SEED("\x82\x7f\x7f\xff\xff\xff\xff\xff\xff\xff and no end");
}

/* No time passes here. */
void timer_start(struct timer *timer, uint64_t ms, void (*fire)(struct timer *))
{
}

void timer_stop(struct timer *timer)
{
}

static bool has_ended;

static size_t take_all(struct stream *wire, struct span bytes)
{
    return bytes.len;
}

static void do_nothing(struct stream *stream)
{
}

static void on_data(struct stream *stream, struct span bytes)
{
    check(!has_ended && bytes.len <= WEBSOCKET_MESSAGE_MAX);
    buf_add_span(stream->user, bytes);
}

static void on_end(struct stream *stream, const struct error *why)
{
    check(!has_ended);
    check_error(why);
    has_ended = true;
}

static int on_other(bool is_text, struct span message, struct error *why)
{
    return message.data[0] == 3 ? error_set(why, EHOSTUNREACH, "the exec ended") : 0;
}

static void parse(struct pieces *pieces, struct buf *outcome)
{
    static const struct websocket_dialect dialect = { .has_channels = true, on_other };
    struct stream wire = { take_all, do_nothing };
    struct stream *stream = websocket_stream(&wire, &dialect);
    has_ended = false;
    stream->user = outcome;
    stream->on_data = on_data;
    stream->on_drain = do_nothing;
    stream->on_end = on_end;
    for (struct span piece; next_piece(pieces, &piece);)
        wire.on_data(&wire, piece);
    /* How soon a broken frame is noticed may depend on the cut. */
    wire.on_end(&wire, ERROR(EHOSTUNREACH, "the wire ended"));
    check(has_ended);
    stream->close(stream);
}

void fuzz(struct span input)
{
    check_any_cut(input, parse);
}
