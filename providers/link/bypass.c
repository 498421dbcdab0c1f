/* A socket is offered with each opening, as common/protocol.h describes. */
#include "providers/link/bypass.h"

#include "common/descriptors.h"
#include "providers/link/internal.h"

#include <sys/socket.h>

struct bypass {
    struct link *link;
    const struct bypass_ops *ops;
    void *owner;
    struct channel *channel; /* NULL once it is closed */
    enum {
        UNDECIDED,
        BY_CHANNEL,
        BY_SOCKET
    } way;
    struct buf queued;
    int socket;
    struct watch watch;
    struct timer rest;
    bool is_delivering; /* the owner has been called, so it may not be freed yet */
};

static void drop_socket(struct bypass *bypass)
{
    watch_stop(&bypass->watch);
    timer_stop(&bypass->rest);
    close_at(&bypass->socket);
}

static void bypass_free(struct bypass *bypass)
{
    drop_socket(bypass);
    buf_free(&bypass->queued);
    bypass->channel = NULL;
    if (!bypass->is_delivering)
        free(bypass);
}

static void update_watch(struct bypass *bypass)
{
    bool has_output = bypass->way == BY_SOCKET && bypass->queued.len;
    watch_set(&bypass->watch,
              (bypass->rest.handle ? 0 : UV_READABLE) | (has_output ? UV_WRITABLE : 0));
}

/* Gives how much it took. If the worker has gone that is all of it, and the channel will say why.
 */
static size_t send_some(struct bypass *bypass, struct span bytes)
{
    ssize_t sent = bytes.len ? send(bypass->socket, bytes.data, bytes.len, MSG_NOSIGNAL) : 0;
    if (sent < 0)
        return errno == EAGAIN ? 0 : bytes.len;
    link_stats.bytes_out += (size_t)sent;
    return (size_t)sent;
}

static void on_rested(struct timer *timer)
{
    update_watch(container_of(timer, struct bypass, rest));
}

static void deliver(struct bypass *bypass, struct span bytes)
{
    uint64_t began_ms = link_cpu_ms();
    link_stats.bytes_in += bytes.len;
    bypass->is_delivering = true;
    bypass->ops->data(bypass->owner, bytes);
    bypass->is_delivering = false;
    if (!bypass->channel)
        free(bypass);
    else if (link_rest_if_costly(&bypass->rest, began_ms, on_rested))
        update_watch(bypass);
}

static void on_socket(struct watch *watch, int events)
{
    static char input[2 * MUX_CHUNK];
    struct bypass *bypass = container_of(watch, struct bypass, watch);
    struct span bytes = { input, 0 };
    if (events & UV_READABLE) {
        ssize_t got = read(bypass->socket, input, sizeof input);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            drop_socket(bypass);
        if (got <= 0)
            return;
        bytes.len = (size_t)got;
    }
    if (bypass->way == UNDECIDED) /* the first byte says only that the offer is accepted */
        bytes = span_after(bytes, 1);
    bypass->way = BY_SOCKET;
    buf_drop(&bypass->queued, send_some(bypass, buf_span(&bypass->queued)));
    update_watch(bypass);
    if (bytes.len)
        deliver(bypass, bytes);
}

static void on_channel_data(struct channel *channel, struct span bytes)
{
    struct bypass *bypass = channel->owner;
    channel_consumed(channel, bytes.len);
    bypass->ops->data(bypass->owner, bytes);
}

static void on_credit(struct channel *channel)
{
    struct bypass *bypass = channel->owner;
    bypass->way = BY_CHANNEL;
    drop_socket(bypass);
    channel_write(channel, buf_span(&bypass->queued));
    buf_free(&bypass->queued);
}

static void on_channel_closed(struct channel *channel, const struct error *err, struct span result)
{
    const struct bypass ended = *(struct bypass *)channel->owner;
    bypass_free(channel->owner);
    ended.ops->closed(ended.owner, err);
}

/* Without a socket the channel serves, so a failure here is no error. */
static void offer_socket(struct bypass *bypass)
{
    struct session *session = mux_owner(bypass->channel->mux);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    for_each_row (end, ends)
        widen_socket(*end);
    bypass->socket = ends[0];
    send(bypass->socket, &(uint32_t){ htole32(bypass->channel->id) }, sizeof(uint32_t), 0);
    watch_start(&bypass->watch, bypass->socket, UV_READABLE, on_socket);
    close_at(&session->offer);
    session->offer = ends[1];
}

struct bypass *bypass_open(struct link *link, const char *service, struct span args,
                           const struct bypass_ops *ops, void *owner, struct error *err)
{
    static const struct channel_ops channel_ops = { MUX_FLIGHT_MAX, on_channel_data,
                                                    .writable = on_credit,
                                                    .closed = on_channel_closed };
    struct channel *channel = link_open(link, service, args, &channel_ops, NULL, err);
    if (!channel)
        return NULL;
    struct bypass *bypass = channel->owner = NEW(struct bypass);
    *bypass = (struct bypass){ link, ops, owner, channel, .socket = -1 };
    channel_want_room(channel);
    offer_socket(bypass);
    return bypass;
}

void bypass_write(struct bypass *bypass, struct span bytes)
{
    if (bypass->way == BY_CHANNEL) {
        channel_write(bypass->channel, bytes);
        return;
    }
    if (bypass->way == BY_SOCKET && !bypass->queued.len)
        bytes = span_after(bytes, send_some(bypass, bytes));
    buf_add_span(&bypass->queued, bytes);
    bypass->link->active_at = monotonic_ms();
    update_watch(bypass);
}

size_t bypass_queued(const struct bypass *bypass)
{
    return bypass->queued.len + channel_queued(bypass->channel);
}

void bypass_close(struct bypass *bypass, const struct error *why)
{
    channel_close(bypass->channel, why, NO_BYTES);
    bypass_free(bypass);
}
