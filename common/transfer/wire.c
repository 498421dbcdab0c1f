#include "common/transfer/wire.h"

#define WRITE_BATCH (128 * KIB)
#define READ_BATCH (512 * KIB)

void wire_free(struct wire *wire)
{
    buf_free(&wire->in);
    buf_free(&wire->out);
}

static int check_stopped(const struct wire *wire, struct error *err)
{
    return wire->stopped ? error_set(err, EINTR, "interrupted") : 0;
}

static int broken(struct wire *wire, struct error *err)
{
    wire->is_broken = true;
    return error_errno(err, "the transfer was cut");
}

int wire_flush(struct wire *wire, struct error *err)
{
    while (wire->out.len) {
        if (check_stopped(wire, err) < 0)
            return -1;
        ssize_t wrote = write(wire->fd, wire->out.data, wire->out.len);
        if (wrote < 0 && errno != EINTR)
            return broken(wire, err);
        buf_drop(&wire->out, (size_t)MAX(wrote, 0));
    }
    return 0;
}

int wire_pace(struct wire *wire, struct error *err)
{
    return wire->out.len < WRITE_BATCH ? check_stopped(wire, err) : wire_flush(wire, err);
}

/* 1, 0 at the end, or -1. */
static int fill(struct wire *wire, struct error *err)
{
    while (check_stopped(wire, err) == 0) {
        ssize_t got = read(wire->fd, buf_room(&wire->in, READ_BATCH), READ_BATCH);
        if (got >= 0) {
            wire->in.len += (size_t)got;
            return got > 0;
        }
        if (errno != EINTR)
            return broken(wire, err);
    }
    return -1;
}

int wire_next(struct wire *wire, struct message *message, struct error *err)
{
    for (;;) {
        struct span rest = buf_span(&wire->in);
        int found = message_next(&rest, TRANSFER_MESSAGE_MAX, message);
        if (found < 0)
            return wire_nonsense(err);
        if (found) {
            buf_drop(&wire->in, wire->in.len - rest.len);
            return check_stopped(wire, err);
        }
        int filled = fill(wire, err);
        if (filled <= 0)
            return filled < 0 ? -1 : error_set(err, EPIPE, "the transfer was cut short");
    }
}

int wire_await_end(struct wire *wire, struct error *err)
{
    int more = wire->in.len ? 1 : fill(wire, err);
    return more > 0 ? wire_nonsense(err) : more;
}

void wire_count(struct wire *wire, uint64_t bytes)
{
    wire->tally.bytes += bytes;
    if (wire->progressed)
        wire->progressed(wire);
}
