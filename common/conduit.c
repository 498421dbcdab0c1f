#include "common/conduit.h"

static int write_some(struct conduit *conduit, int fd, struct span *bytes)
{
    ssize_t wrote = bytes->len ? write(fd, bytes->data, bytes->len) : 0;
    int failure = wrote < 0 && errno != EAGAIN ? errno : 0;
    size_t taken = failure ? bytes->len : (size_t)MAX(wrote, 0);
    *bytes = span_after(*bytes, taken);
    if (conduit->channel)
        channel_consumed(conduit->channel, taken);
    errno = failure;
    return failure ? -1 : 0;
}

int conduit_deliver(struct conduit *conduit, int fd, struct span bytes)
{
    if (!conduit->inbound.len) {
        int result = write_some(conduit, fd, &bytes);
        buf_add_span(&conduit->inbound, bytes);
        return result;
    }
    if (bytes.len) { /* the socket was full, and will say when it is not */
        buf_add_span(&conduit->inbound, bytes);
        return 0;
    }
    struct span left = buf_span(&conduit->inbound);
    int result = write_some(conduit, fd, &left);
    buf_drop(&conduit->inbound, conduit->inbound.len - left.len);
    if (result == 0 && !left.len)
        buf_trim(&conduit->inbound);
    return result;
}

int conduit_collect(struct conduit *conduit, int fd)
{
    size_t room = channel_room(conduit->channel);
    if (room == 0) {
        conduit->awaits_room = true;
        channel_want_room(conduit->channel);
        return 0;
    }
    ssize_t got = read(fd, channel_reserve(conduit->channel, room), room);
    if (got < 0)
        return errno == EAGAIN ? 0 : -1;
    channel_commit(conduit->channel, (size_t)got);
    conduit->socket_ended = got == 0;
    if (got == 0 && !conduit->withholds_eof)
        channel_send_eof(conduit->channel);
    return 0;
}
