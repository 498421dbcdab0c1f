/* Pairs each connection that a program makes with one of the channels that the daemon has offered.
 */
#include "providers/guest/bridge.h"
#include "providers/guest/gateway/internal.h"
#include "providers/guest/runs/runs.h"

#include <sys/socket.h>
#include <utlist.h>

enum {
    WAITING_MAX = 1024,
    PATIENCE_MS = 5000, /* after that long with no offer, there is no daemon to wait for */
    RETRY_MS = 20,
};

struct offered_channel {
    struct bridge bridge;
    struct offered_channel *prev, *next; /* until it has a connection */
};

struct waiting_client {
    int fd;
    enum proxy_route route;
    struct buf arrival;
    uint64_t since;
    struct waiting_client *prev, *next;
};

static struct offered_channel *offers;
static struct waiting_client *waiting;
static size_t waiting_count;
static uint64_t offered_at;

void reset_on_close(int fd, bool resets)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ resets, 0 }, sizeof(struct linger));
}

static void on_socket_ended(struct bridge *bridge, int failure)
{
    if (failure) {
        bridge_finish(bridge, ERROR(failure, "the client has gone"), NO_BYTES);
    } else if (conduit_has_sent_all(&bridge->conduit)) {
        reset_on_close(bridge->socket.fd, false);
        bridge_finish(bridge, NULL, NO_BYTES);
    }
}

static void offer_free(struct bridge *bridge)
{
    struct offered_channel *offer = container_of(bridge, struct offered_channel, bridge);
    if (!bridge->is_open)
        DL_DELETE(offers, offer);
    free(offer);
}

static void take_offer(struct waiting_client *client)
{
    struct offered_channel *offer = offers;
    DL_DELETE(offers, offer);
    channel_write(offer->bridge.conduit.channel, buf_span(&client->arrival));
    bridge_open_and_read(&offer->bridge, client->fd);
}

/* Says whether the client has been dealt with. */
static bool dispatch(struct waiting_client *client)
{
    if (client->route == ROUTE_UNKNOWN)
        client->route = choose_route(client->fd);
    uint64_t since =
        client->route == ROUTE_GATEWAY ? MAX(client->since, offered_at) : client->since;
    if (client->route == ROUTE_DIRECT)
        serve_directly(client->fd);
    else if (client->route == ROUTE_GATEWAY && offers && is_anyone_connected())
        take_offer(client);
    else if (waiting_count > WAITING_MAX || monotonic_ms() - since > PATIENCE_MS)
        close(client->fd);
    else
        return false;
    return true;
}

static void dispatch_all(struct guest_timer *unused)
{
    static struct guest_timer retry;
    struct waiting_client *client, *next;
    DL_FOREACH_SAFE (waiting, client, next) {
        if (!dispatch(client))
            continue;
        DL_DELETE(waiting, client);
        waiting_count--;
        buf_free(&client->arrival);
        free(client);
    }
    if (waiting)
        timer_start(&retry, RETRY_MS, dispatch_all);
}

void carry_connection(const struct gateway_port *port, int fd)
{
    bool has_choice = port->kind == ARRIVAL_PROXY && (gateway_flags & GATEWAY_IS_OPTIONAL);
    struct waiting_client *client = NEW(struct waiting_client);
    client->fd = fd;
    client->route = has_choice ? ROUTE_UNKNOWN : ROUTE_GATEWAY;
    client->since = monotonic_ms();
    size_t mark = message_begin(&client->arrival, port->kind);
    put_string(&client->arrival, port->name);
    put_u32(&client->arrival, port->number);
    put_string(&client->arrival, runs_only_busy());
    message_end(&client->arrival, mark);
    DL_APPEND(waiting, client);
    waiting_count++;
    dispatch_all(NULL);
}

void accept_service(struct channel *channel, struct reader *args)
{
    static const struct channel_ops channel_ops = BRIDGE_CHANNEL(2 * MIB);
    static const struct bridge_ops ops = { on_socket_ended, offer_free };
    struct offered_channel *offer = NEW(struct offered_channel);
    bridge_accept(&offer->bridge, &ops, channel, &channel_ops);
    DL_APPEND(offers, offer);
    offered_at = monotonic_ms();
    dispatch_all(NULL);
}
