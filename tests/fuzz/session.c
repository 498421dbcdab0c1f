/*
 * Two honest muxes, driven by the input as a list of moves. However the stream is delayed, cut and
 * resumed, each channel delivers every byte once and in order, and then its end.
 */
#include "common/mux.h"
#include "tests/fuzz/fuzz.h"

enum {
    LANES = 4,
    WINDOW = 3000
};

/* A channel from the near end to the far. Its bytes count up from its number. */
static struct lane {
    struct channel *near, *far;
    size_t sent, received, unconsumed;
    bool is_open, is_ending;
} lanes[LANES];

static struct mux *ends[2];
static struct buf in_transit[2]; /* from that end */

static char byte_at(const struct lane *lane, size_t offset)
{
    return (char)((size_t)(lane - lanes) + offset % 251);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct lane *lane = channel->owner;
    for (size_t i = 0; i < bytes.len; i++)
        check(bytes.data[i] == byte_at(lane, lane->received++));
    check((lane->unconsumed += bytes.len) <= WINDOW);
}

static void on_eof(struct channel *channel)
{
    struct lane *lane = channel->owner;
    check(lane->is_ending && lane->received == lane->sent);
    channel_close(steal(&lane->far), NULL, span_of("all"));
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct lane *lane = channel->owner;
    check(!err && lane->is_ending && lane->received == lane->sent);
    check_same(result, span_of("all"));
    *lane = (struct lane){ 0 };
}

static void on_accept(struct channel *channel, const char *service, struct reader *args)
{
    static const struct channel_ops ops = { WINDOW, on_data, on_eof, NULL, on_closed };
    struct lane *lane = &lanes[get_u8(args)];
    check(lane->is_open && !lane->far);
    channel_accept(lane->far = channel, &ops, lane);
}

static void on_wake(struct mux *mux)
{
}

/* The moves. Each takes one byte of the input as its argument. */

static void write_some(uint8_t argument)
{
    static const struct channel_ops ops = { .closed = on_closed };
    const char number = (char)(argument % LANES);
    struct lane *lane = &lanes[(int)number];
    if (!lane->is_open)
        lane->near = mux_open(ends[0], "lane", (struct span){ &number, 1 }, &ops, lane);
    lane->is_open = true;
    if (lane->is_ending)
        return;
    char bytes[UINT8_MAX * 8];
    for (size_t i = 0; i < argument * 8U; i++)
        bytes[i] = byte_at(lane, lane->sent++);
    channel_write(lane->near, (struct span){ bytes, argument * 8U });
}

static void finish(uint8_t argument)
{
    struct lane *lane = &lanes[argument % LANES];
    if (!lane->is_open || lane->is_ending)
        return;
    lane->is_ending = true;
    if (argument & 0x80)
        channel_close(lane->near, NULL, span_of("all"));
    else
        channel_send_eof(lane->near);
}

static void consume(uint8_t argument)
{
    struct lane *lane = &lanes[argument % LANES];
    if (lane->far)
        channel_consumed(lane->far, lane->unconsumed);
    lane->unconsumed = 0;
}

static size_t amount(uint8_t argument)
{
    return (size_t)(argument / 2) * (argument / 2);
}

static void send_some(uint8_t argument)
{
    struct span bytes = mux_output(ends[argument % 2]);
    bytes.len = MIN(bytes.len, amount(argument));
    buf_add_span(&in_transit[argument % 2], bytes);
    mux_wrote(ends[argument % 2], bytes.len);
}

static void deliver(uint8_t argument)
{
    struct buf *bytes = &in_transit[argument % 2];
    struct span some = { buf_span(bytes).data, MIN(bytes->len, amount(argument)) };
    check(mux_feed(ends[1 - argument % 2], some, &(struct error){ 0 }) == 0);
    buf_drop(bytes, some.len);
}

static void cut_and_resume(uint8_t argument)
{
    for (int end = 0; end < 2; end++) {
        buf_free(&in_transit[end]);
        check(mux_resume(ends[end], mux_received(ends[1 - end])));
    }
}

static void trim(uint8_t argument)
{
    mux_trim(ends[argument % 2]);
}

static void settle(void)
{
    for (uint64_t before = 0, now = 1; now != before;) {
        before = mux_received(ends[0]) + mux_received(ends[1]);
        for (int lane = 0; lane < LANES; lane++) {
            finish((uint8_t)lane);
            consume((uint8_t)lane);
        }
        for (int end = 0; end < 2; end++) {
            send_some((uint8_t)(254 + end));
            deliver((uint8_t)(254 + end));
        }
        now = mux_received(ends[0]) + mux_received(ends[1]);
    }
}

void fuzz(struct span input)
{
    static void (*const moves[])(uint8_t) = {
        write_some, finish, consume, send_some, deliver, cut_and_resume, trim,
    };
    static const struct mux_ops ops = { on_accept, on_wake };
    for_each_row (end, ends) {
        *end = mux_new(&ops, NULL);
        mux_limit_flight(*end, 0);
    }
    for (struct reader in = { input }; in.rest.len;) {
        uint8_t move = get_u8(&in);
        moves[move % ARRAY_LEN(moves)](get_u8(&in));
    }
    settle();
    for_each_row (lane, lanes)
        check(!lane->is_open);
    for (int end = 0; end < 2; end++) {
        check(mux_channel_count(ends[end]) == 0);
        mux_free(ends[end], NULL);
        buf_free(&in_transit[end]);
    }
}

void sow(void)
{
    SEED("\0\xf0\0\xf1\0\xf0\3\x40\4\x40\3\x41\4\x41\3\x80\4\x20\5\0\2\0\6\0\1\x81");
}
