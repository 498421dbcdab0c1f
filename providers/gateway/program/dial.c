/* Judges a destination, resolves it once, and connects to an address that has been judged too. */
#include "common/netlink.h"
#include "providers/gateway/program/connection.h"

#include <netinet/tcp.h>

#include <linux/rtnetlink.h>

enum {
    ADDRESSES_MAX = 16,
    RESOLVE_MS = 30000,
    ATTEMPT_MS = 3000, /* while there are other addresses to try */
    LAST_ATTEMPT_MS = 30000,
};

struct dial {
    struct connection *connection; /* NULL once it is cancelled */
    phase_fn *next;
    uv_getaddrinfo_t lookup;
    bool is_resolving;
    struct address addresses[ADDRESSES_MAX];
    size_t count, tried;
    int socket;
    struct watch watch;
    struct timer deadline;
    struct error failure; /* of the last address that was dialled, or else of the first */
};

/* The kernel's routes know every address of this host, however and whenever it was added. */
static int check_if_own(struct address address, bool *is_own, struct error *err)
{
    static int kernel = -1;
    struct span bytes = address_bytes(&address);
    struct rtmsg route = { .rtm_family = address_is_ipv4(address) ? AF_INET : AF_INET6,
                           .rtm_dst_len = (unsigned char)(8 * bytes.len) };
    cleanup_buf struct buf request = { 0 };
    buf_add_span(&request, BYTES_OF(route));
    netlink_add_attribute(&request, RTA_DST, bytes);
    if (kernel < 0)
        kernel = netlink_open(NETLINK_ROUTE);
    if (netlink_ask(kernel, RTM_GETROUTE, 0, buf_span(&request), &route, sizeof route) < 0)
        return error_set(err, EHOSTUNREACH, "the host has no route to %s: %s",
                         address_text(address, (char[INET6_ADDRSTRLEN]){ 0 }), strerror(errno));
    *is_own = route.rtm_type == RTN_LOCAL;
    return 0;
}

/* These two give the text of the rule that allows it, or NULL. A reach is a rule of its own. */

static const char *judge_destination(const struct connection *connection, struct error *err)
{
    const struct destination *destination = &connection->visit.destination;
    if (connection->arrival != ARRIVAL_REACH) {
        const struct network_rule *rule =
            policy_judge_destination(&settings.policy, destination, err);
        return rule ? rule->text : NULL;
    }
    const struct reach *reach = policy_find_reach(&settings.policy, connection->arrival_port);
    if (reach && reach->target.port == destination->port &&
        streq(reach->target.host, destination->host))
        return "reach";
    error_format(err, EACCES, "port %u no longer leads there", connection->arrival_port);
    return NULL;
}

static const char *judge_address(const struct connection *connection, struct address address,
                                 struct error *err)
{
    static const struct address_range own = { "", SCOPE_SENSITIVE, "the host's own address" };
    if (connection->arrival == ARRIVAL_REACH)
        return judge_destination(connection, err);
    const struct destination *destination = &connection->visit.destination;
    const struct network_rule *rule = policy_judge_address(&settings.policy, destination, address,
                                                           address_classify(address), err);
    bool is_own = false;
    if (rule && rule->kind != RULE_BLOCK && check_if_own(address, &is_own, err) < 0)
        return NULL;
    if (is_own)
        rule = policy_judge_address(&settings.policy, destination, address, &own, err);
    return rule ? rule->text : NULL;
}

int dial_check_again(const struct connection *connection, struct error *err)
{
    const struct visit *visit = &connection->visit;
    const char *rule = visit->has_address ? judge_address(connection, visit->address, err)
                                          : judge_destination(connection, err);
    return rule ? 0 : -1;
}

static void end_attempt(struct dial *dial)
{
    timer_stop(&dial->deadline);
    watch_stop(&dial->watch);
    close_at(&dial->socket);
}

void dial_cancel(struct connection *connection)
{
    struct dial *dial = steal(&connection->dial);
    if (!dial)
        return;
    end_attempt(dial);
    dial->connection = NULL;
    if (dial->is_resolving)
        uv_cancel((uv_req_t *)&dial->lookup); /* its callback frees it */
    else
        free(dial);
}

static void succeed(struct dial *dial)
{
    struct connection *connection = dial->connection;
    watch_stop(&dial->watch);
    connection_take_socket(connection, steal_fd(&dial->socket));
    connection->phase = dial->next;
    dial_cancel(connection);
    visit_report(connection);
}

static void note_failure(struct dial *dial, int code)
{
    cleanup_free char *asked = destination_text(&dial->connection->visit.destination);
    error_format(&dial->failure, EHOSTUNREACH, "cannot connect to %s: %s", asked, strerror(code));
    end_attempt(dial);
}

static void try_next(struct dial *dial);

static void settle_attempt(struct dial *dial, int code)
{
    struct connection *connection = dial->connection;
    if (code) {
        note_failure(dial, code);
        try_next(dial);
    } else {
        succeed(dial);
    }
    connection_advance(connection);
}

static void on_attempt(struct watch *watch, int events)
{
    struct dial *dial = container_of(watch, struct dial, watch);
    int code = 0;
    getsockopt(dial->socket, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
    settle_attempt(dial, code);
}

static void on_slow_attempt(struct timer *timer)
{
    settle_attempt(container_of(timer, struct dial, deadline), ETIMEDOUT);
}

static int begin_attempt(struct dial *dial, struct address address)
{
    union socket_address name;
    socklen_t len = address_to_socket(address, dial->connection->visit.destination.port, &name);
    dial->socket = socket(name.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (dial->socket < 0 || (connect(dial->socket, &name.any, len) < 0 && errno != EINPROGRESS))
        return -1;
    setsockopt(dial->socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(dial->socket, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    /* A server on this machine has answered already. */
    if (getpeername(dial->socket, &name.any, &len) == 0) {
        succeed(dial);
        return 0;
    }
    watch_start(&dial->watch, dial->socket, UV_WRITABLE, on_attempt);
    timer_start(&dial->deadline, dial->tried < dial->count ? ATTEMPT_MS : LAST_ATTEMPT_MS,
                on_slow_attempt);
    return 0;
}

static void try_next(struct dial *dial)
{
    struct connection *connection = dial->connection;
    while (dial->tried < dial->count) {
        struct address address = dial->addresses[dial->tried++];
        struct error refusal;
        const char *rule = judge_address(connection, address, &refusal);
        if (!rule) {
            if (!dial->failure.code)
                dial->failure = refusal;
            continue;
        }
        connection->visit.address = address;
        connection->visit.has_address = true;
        set_string(&connection->visit.rule, rule);
        if (begin_attempt(dial, address) == 0)
            return;
        note_failure(dial, errno);
    }
    refuse(connection, &dial->failure);
}

static void end_resolving(struct dial *dial, const char *trouble)
{
    struct connection *connection = dial->connection;
    timer_stop(&dial->deadline);
    if (dial->count)
        try_next(dial);
    else
        refuse(connection, ERROR(EHOSTUNREACH, "cannot resolve %s: %s",
                                 connection->visit.destination.host, trouble));
    connection_advance(connection);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *found)
{
    struct dial *dial = container_of(lookup, struct dial, lookup);
    dial->is_resolving = false;
    for (struct addrinfo *each = found; each && dial->count < ADDRESSES_MAX; each = each->ai_next)
        dial->addresses[dial->count++] = address_of_socket(each->ai_addr);
    uv_freeaddrinfo(found);
    if (dial->connection)
        end_resolving(dial, status ? uv_strerror(status) : "it has no address");
    else
        free(dial);
}

static void on_slow_resolver(struct timer *timer)
{
    end_resolving(container_of(timer, struct dial, deadline), "the resolver does not answer");
}

static void await_server(struct connection *connection)
{
}

void dial(struct connection *connection, const struct destination *destination, phase_fn *next)
{
    static const struct addrinfo streams = { .ai_socktype = SOCK_STREAM };
    struct error err;
    timer_stop(&connection->deadline);
    visit_begin(connection, destination);
    if (!judge_destination(connection, &err)) {
        refuse(connection, &err);
        return;
    }
    struct dial *dial = connection->dial = NEW(struct dial);
    *dial = (struct dial){ connection, next, .socket = -1 };
    connection->phase = await_server;
    if (destination->is_address) {
        dial->addresses[dial->count++] = destination->address;
        try_next(dial);
        return;
    }
    int status = uv_getaddrinfo(uv_default_loop(), &dial->lookup, on_resolved, destination->host,
                                NULL, &streams);
    dial->is_resolving = status == 0;
    if (dial->is_resolving)
        timer_start(&dial->deadline, RESOLVE_MS, on_slow_resolver);
    else
        refuse(connection, ERROR(EHOSTUNREACH, "cannot resolve %s: %s", destination->host,
                                 uv_strerror(status)));
}
