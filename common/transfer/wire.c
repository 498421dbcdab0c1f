#include "common/transfer/wire.h"

#define WRITE_BATCH (128 * KIB)
#define READ_BATCH (512 * KIB)

void wire_free(struct wire *wire)
{
    buf_free(&wire->in);
    buf_free(&wire->out);
    rules_free(&wire->rules);
}

void wire_put(struct wire *wire, enum transfer_message type)
{
    message_end(&wire->out, message_begin(&wire->out, type));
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

/* Reads more input. Gives 1, or 0 at its end, or -1. */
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

static int cut_short(struct error *err)
{
    return error_set(err, EPIPE, "the transfer was cut short");
}

/* Gives 1 for a message, 0 if the other end has finished between two, or -1. */
static int next_or_end(struct wire *wire, struct message *message, struct error *err)
{
    for (;;) {
        struct span rest = buf_span(&wire->in);
        int found = message_next(&rest, TRANSFER_MESSAGE_MAX, message);
        if (found < 0)
            return wire_protocol_error(err);
        if (!found) {
            int filled = fill(wire, err);
            if (filled <= 0)
                return filled == 0 && wire->in.len ? cut_short(err) : filled;
            continue;
        }
        buf_drop(&wire->in, wire->in.len - rest.len);
        if (check_stopped(wire, err) < 0)
            return -1;
        if (message->type != TRANSFER_NOTE || !wire->noted)
            return 1;
        uint8_t note = get_u8(&message->body);
        wire->noted(note, get_string(&message->body));
    }
}

int wire_next(struct wire *wire, struct message *message, struct error *err)
{
    int found = next_or_end(wire, message, err);
    return found == 0 ? cut_short(err) : MIN(found, 0);
}

int wire_await_end(struct wire *wire, struct error *err)
{
    struct message message;
    int found = next_or_end(wire, &message, err);
    return found > 0 ? wire_protocol_error(err) : found;
}

bool wire_filters_paths(const struct wire *wire)
{
    return wire->rules.messages.len || (wire->guard && wire->guard->bars);
}

bool wire_bars(const struct wire *wire, const char *path, bool tells)
{
    const char *why = wire->guard && wire->guard->bars ? wire->guard->bars(path) : NULL;
    if (why && tells)
        wire->left_out(path, why);
    return why;
}

void wire_count(struct wire *wire, uint64_t bytes)
{
    wire->tally.bytes += bytes;
    if (wire->progressed)
        wire->progressed(wire);
}
