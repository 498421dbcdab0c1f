/*
 * Carries connections between the helper and the gateway's program. A sandbox cannot open a
 * channel, so the daemon keeps a few open for the helper to use, and thereby sets the pace. It
 * reads no byte.
 */
#include "providers/gateway/internal.h"
#include "providers/sandbox/journal.h"

#include <utlist.h>

enum {
    OFFERS = 8,
    CONNECTIONS_MAX = 512,
    MS_PER_CONNECTION = 1,
    BURST_MS = 10000, /* how far a burst may run ahead of that rate */
};

struct carried_end {
    struct channel *channel; /* NULL until it is opened, and once it is closed */
    size_t uncredited;       /* what it has sent that the other end has yet to take */
    bool has_ended;
};

struct carried {
    struct sandbox_gateway *gateway;
    struct carried_end helper, program;
    bool is_taken; /* until then, it is an offer */
    struct carried *prev, *next;
};

static struct carried_end *end_of(struct channel *channel)
{
    struct carried *carried = channel->owner;
    return channel == carried->helper.channel ? &carried->helper : &carried->program;
}

static struct carried_end *other_end(struct channel *channel)
{
    struct carried *carried = channel->owner;
    return channel == carried->helper.channel ? &carried->program : &carried->helper;
}

/* `why` may be NULL only if both channels are closed. */
static void carried_free(struct carried *carried, const struct error *why)
{
    struct sandbox_gateway *gateway = carried->gateway;
    bool was_taken = carried->is_taken;
    if (carried->helper.channel)
        channel_close(carried->helper.channel, why, NO_BYTES);
    if (carried->program.channel)
        channel_close(carried->program.channel, why, NO_BYTES);
    DL_DELETE(gateway->carried, carried);
    free(carried);
    gateway->offer_count -= !was_taken;
    gateway->connection_count -= was_taken;
    if (was_taken)
        sandbox_unuse(gateway->sandbox);
}

static const struct channel_ops channel_ops;

static int open_program_end(struct carried *carried, struct error *err)
{
    struct sandbox_gateway *gateway = carried->gateway;
    if (!journal_room(gateway->sandbox, err)) /* no connection may go unrecorded */
        return -1;
    if (gateway->connection_count > CONNECTIONS_MAX)
        error_format(err, EDQUOT, "%s has %d connections open through the gateway",
                     gateway->sandbox->path, CONNECTIONS_MAX);
    else if ((carried->program.channel =
                  process_open_connection(gateway, &channel_ops, carried, err)))
        return 0;
    network_journal_refuse(gateway, err->code == EDQUOT ? VERDICT_REFUSED : VERDICT_FAILED, err);
    return -1;
}

/* The helper has used an offer. False if the connection has been refused, and freed. */
static bool take(struct carried *carried)
{
    struct sandbox_gateway *gateway = carried->gateway;
    struct error err;
    carried->is_taken = true;
    gateway->offer_count--;
    gateway->connection_count++;
    sandbox_use(gateway->sandbox);
    carry_offer_channels(gateway);
    if (open_program_end(carried, &err) == 0)
        return true;
    sandbox_set_error(gateway->sandbox, &err);
    carried_free(carried, &err);
    return false;
}

/* Gives credit for what the other end has taken. */
static void pass_credit(struct carried_end *from, struct carried_end *to)
{
    if (channel_queued(to->channel)) {
        channel_want_room(to->channel);
    } else if (from->channel) {
        channel_consumed(from->channel, from->uncredited);
        from->uncredited = 0;
    }
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct carried *carried = channel->owner;
    if (!carried->is_taken && !take(carried))
        return;
    struct carried_end *from = end_of(channel), *to = other_end(channel);
    if (!to->channel) {
        carried_free(carried, ERROR(EPIPE, "the other end has closed the connection"));
        return;
    }
    channel_write(to->channel, bytes);
    from->uncredited += bytes.len;
    pass_credit(from, to);
}

static void on_room(struct channel *channel)
{
    pass_credit(other_end(channel), end_of(channel));
}

static void on_eof(struct channel *channel)
{
    struct carried_end *to = other_end(channel);
    if (!end_of(channel)->has_ended && to->channel)
        channel_send_eof(to->channel);
    end_of(channel)->has_ended = true;
}

/* After an orderly close, the other end still has bytes to deliver, and then closes too. */
static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct carried_end *end = end_of(channel), *other = other_end(channel);
    end->channel = NULL;
    if (!err && !end->has_ended)
        carried_free(channel->owner, ERROR(EPROTO, "the connection was closed before its end"));
    else if (err || !other->channel)
        carried_free(channel->owner, err);
}

static const struct channel_ops channel_ops = { CONNECTION_WINDOW, on_data, on_eof, on_room,
                                                on_closed };

static void on_throttle(struct timer *timer)
{
    carry_offer_channels(container_of(timer, struct sandbox_gateway, throttle));
}

/* An offer that the helper closes unused is made again only when the link next comes up. */
void carry_offer_channels(struct sandbox_gateway *gateway)
{
    while (gateway->offer_count < OFFERS && !gateway->is_closed) {
        uint64_t now = monotonic_ms();
        if (gateway->next_due_ms > now + BURST_MS) {
            timer_start(&gateway->throttle, MS_PER_CONNECTION * OFFERS, on_throttle);
            return;
        }
        gateway->next_due_ms = MAX(gateway->next_due_ms, now) + MS_PER_CONNECTION;
        struct carried *carried = NEW(struct carried);
        struct error err;
        carried->gateway = gateway;
        DL_APPEND(gateway->carried, carried);
        gateway->offer_count++;
        carried->helper.channel = link_open(gateway->sandbox->link, SERVICE_ACCEPT, NO_BYTES,
                                            &channel_ops, carried, &err);
        if (!carried->helper.channel) {
            carried_free(carried, &err);
            return;
        }
    }
}

void carry_stop(struct sandbox_gateway *gateway, const struct error *why)
{
    timer_stop(&gateway->throttle);
    struct carried *carried, *next;
    DL_FOREACH_SAFE (gateway->carried, carried, next)
        carried_free(carried, why);
}
