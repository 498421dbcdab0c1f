/* The phases of a connection whose bytes are passed on as they are, and the choice of another. */
#include "common/text.h"
#include "providers/gateway/program/connection.h"
#include "providers/gateway/program/tls.h"

static void pass_to_client(struct connection *connection)
{
    send_to_client(connection, buf_span(&connection->server.input));
    buf_clear(&connection->server.input);
    if (connection->server.has_ended)
        end_output(connection, &connection->client);
}

void pass_bytes(struct connection *connection)
{
    pass_to_client(connection);
    send_to_server(connection, buf_span(&connection->client.input));
    buf_clear(&connection->client.input);
    if (connection->client.has_ended)
        end_output(connection, &connection->server);
}

static void inspect_hello(struct connection *connection)
{
    const struct destination *destination = &connection->visit.destination;
    struct client_hello hello;
    struct error err;
    int found = hello_parse(buf_span(&connection->client.input), &hello);
    if (found == 0 && !connection->client.has_ended)
        return;
    if (found <= 0)
        refuse(connection, ERROR(EACCES, "the client's TLS hello is malformed"));
    else if (*hello.name && check_inner_name(connection, span_of(hello.name), &err) < 0)
        refuse(connection, &err);
    else if (policy_has_secret_for(&settings.policy, destination, true))
        tls_intercept(connection, &hello);
    else
        connection->phase = pass_bytes;
}

/*
 * Many sites can share an address, and the name inside a connection chooses among them. So the name
 * is checked where it can be seen: in a TLS hello, and in HTTP on its usual port.
 */
void inspect_opening(struct connection *connection)
{
    const struct destination *destination = &connection->visit.destination;
    struct span input = buf_span(&connection->client.input);
    bool is_named = !destination->is_address && connection->arrival != ARRIVAL_REACH;
    bool has_tls_secret = connection->arrival != ARRIVAL_REACH &&
                          policy_has_secret_for(&settings.policy, destination, true);
    pass_to_client(connection); /* in some protocols the server speaks first */
    if (!input.len && !connection->client.has_ended)
        return;
    if (looks_like_tls(input) && (is_named || has_tls_secret))
        inspect_hello(connection);
    else if (!looks_like_tls(input) &&
             ((is_named && destination->port == PORT_HTTP) || connection_has_secrets(connection)))
        connection->phase = relay_http1;
    else
        connection->phase = pass_bytes;
}

static int read_destination(struct connection *connection, const char *name,
                            struct destination *destination, struct error *err)
{
    if (connection->arrival == ARRIVAL_NAME)
        return destination_parse(span_of(name), connection->arrival_port, destination, err);
    const struct reach *reach = policy_find_reach(&settings.policy, connection->arrival_port);
    if (!reach)
        return error_set(err, EACCES, "there is no reach on port %u", connection->arrival_port);
    *destination = reach->target;
    return 0;
}

void read_arrival(struct connection *connection)
{
    struct buf *input = &connection->client.input;
    struct span rest = buf_span(input);
    struct message message = { 0 };
    int found = message_next(&rest, ARRIVAL_MAX, &message);
    if (found == 0 && !connection->client.has_ended)
        return;
    cleanup_free char *name = xstrdup(get_string(&message.body));
    uint32_t port = get_u32(&message.body);
    const char *run = get_string(&message.body);
    struct destination destination;
    struct error err;
    if (found <= 0 || message.body.bad || port == 0 || port > UINT16_MAX ||
        message.type < ARRIVAL_PROXY || message.type > ARRIVAL_REACH) {
        connection->arrival = ARRIVAL_REACH; /* so that it is reset at once */
        refuse(connection, ERROR(EACCES, "the helper's account of the connection is malformed"));
        return;
    }
    connection->arrival = message.type;
    connection->arrival_port = (uint16_t)port;
    connection->run = check_name("run", run, &err) == 0 ? xstrdup(run) : NULL;
    buf_drop(input, input->len - rest.len);
    if (connection->arrival == ARRIVAL_PROXY)
        connection->phase = relay_http1;
    else if (read_destination(connection, name, &destination, &err) < 0)
        refuse(connection, ERROR(EACCES, "%s", err.text));
    else
        dial(connection, &destination, inspect_opening);
}
