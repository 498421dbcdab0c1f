/* A mux whose peer sends anything: the same outcome however it is cut, within window and memory. */
#include "common/mux.h"
#include "tests/fuzz/fuzz.h"

enum {
    WINDOW = 64
};

/* Data is passed on as it comes, so part of a frame that is then refused may have been seen. */
struct mux_listener {
    struct buf *outcome;
    struct buf data;
    size_t open;
};

static struct mux_listener *listener_of(struct channel *channel)
{
    return mux_owner(channel->mux);
}

static void note(struct channel *channel, char event, struct span detail)
{
    struct mux_listener *listener = listener_of(channel);
    buf_printf(listener->outcome, "%c%u", event, channel->id);
    put_bytes(listener->outcome, buf_span(&listener->data));
    put_bytes(listener->outcome, detail);
    buf_clear(&listener->data);
}

static void on_data(struct channel *channel, struct span bytes)
{
    size_t *received = channel->owner;
    check(bytes.len > 0 && (*received += bytes.len) <= WINDOW);
    buf_add_span(&listener_of(channel)->data, bytes);
}

static void let_go(struct channel *channel)
{
    listener_of(channel)->open--;
    free(channel->owner);
}

static void on_eof(struct channel *channel)
{
    note(channel, 'e', NO_BYTES);
    channel_write(channel, span_of("more than a little credit allows"));
    let_go(channel);
    channel_close(channel, NULL, span_of("done"));
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    if (err)
        check_error(err);
    note(channel, 'c', err ? span_of(err->text) : result);
    let_go(channel);
}

static const struct channel_ops channel_ops = { WINDOW, on_data, on_eof, NULL, on_closed };

static void on_accept(struct channel *channel, const char *service, struct reader *args)
{
    note(channel, 'o', args->rest);
    if (*service == 'x') {
        channel_close(channel, ERROR(ENOENT, "no such service"), NO_BYTES);
        return;
    }
    listener_of(channel)->open++;
    channel_accept(channel, &channel_ops, NEW(size_t));
}

static void on_wake(struct mux *mux)
{
}

static void listen_to(struct pieces *pieces, struct buf *outcome)
{
    static const struct mux_ops ops = { on_accept, on_wake };
    struct mux_listener listener = { outcome, .open = 1 };
    struct mux *mux = mux_new(&ops, &listener);
    mux_open(mux, "first", NO_BYTES, &channel_ops, NEW(size_t));
    mux_wrote(mux, mux_output(mux).len);

    struct error err = { 0 };
    size_t len = pieces->rest.len;
    for (struct span piece; !err.code && next_piece(pieces, &piece);)
        if (mux_feed(mux, piece, &err) < 0)
            check_error(&err);
    check(heap_growth() < 64 * KIB + 100 * len);
    buf_puts(outcome, err.text);
    if (err.code) {
        buf_clear(&listener.data);
    } else {
        check(mux_received(mux) == len);
        mux_wrote(mux, mux_output(mux).len);
    }
    mux_free(mux, ERROR(EPIPE, "the end"));
    check(listener.open == 0);
    buf_free(&listener.data);
}

void fuzz(struct span input)
{
    check_any_cut(input, listen_to);
}

/* A frame is a length, a type and a channel. */
#define OPEN(id, letter) "\7\0\0\0\1" id "\0\0\0\2\0\0\0" letter "\0!"
#define DATA(id) "\3\0\0\0\2" id "\0\0\0abc"
#define CREDIT(id) "\10\0\0\0\3" id "\0\0\0\20\0\0\0\0\0\0\0"
#define END(id) "\0\0\0\0\4" id "\0\0\0"
#define CLOSE(id, code) "\13\0\0\0\5" id "\0\0\0" code "\0\0\0\2\0\0\0?\0r"

void sow(void)
{
    SEED(CREDIT("\1") DATA("\1") DATA("\1") CLOSE("\1", "\0"));
    SEED(OPEN("\2", "a") DATA("\2") CREDIT("\2") END("\2") CREDIT("\2") CLOSE("\2", "\5"));
    SEED(OPEN("\3", "x") DATA("\3") END("\1"));
    SEED("\0\0\0\0\6\0\0\0\0"
         "\10\0\0\0\7\0\0\0\0\11\0\0\0\0\0\0\0");
}
