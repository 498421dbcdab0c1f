/*
 * One connection from the sandbox, inside the program sbxfs-gateway. The client is at the far end
 * of a channel, and the server at the far end of a socket. Whenever either has news, the
 * connection's phase is run: it takes what it can of the input, and may name the next phase.
 */
#pragma once

#include "common/mux.h"
#include "common/options.h"
#include "providers/gateway/policy.h"
#include "providers/gateway/wire.h"
#include "providers/io/loop.h"

#include <openssl/types.h>

enum {
    HEAD_MAX = 64 * KIB, /* the headers of one request or response */
    OPENING_MS = 60000,  /* for a client to say where it is going, and for a TLS handshake */
};

struct connection_end {
    struct buf input; /* in the clear */
    SSL *tls;
    bool has_ended; /* it will send no more */
    bool was_told_of_end;
    bool was_reset; /* a write has found that out, so a read will see only an end */
};

/* A connection to one server, made or not: a line of journal/network. */
struct visit {
    uint64_t id; /* 0 while there is none */
    struct destination destination;
    struct address address; /* once it has been dialled */
    bool has_address;
    char *rule;
    struct words secrets;
    uint64_t sent, received;
};

struct connection;
typedef void phase_fn(struct connection *connection);

struct connection {
    phase_fn *phase; /* NULL once it is over */
    enum arrival arrival;
    uint16_t arrival_port;
    char *run;
    bool speaks_http; /* the client is waiting for an HTTP/1 response */
    struct connection_end client, server;
    struct visit visit;
    struct error trouble;
    struct timer deadline;

    struct channel *channel; /* NULL once the daemon has closed it */
    size_t uncredited;
    int socket; /* -1 unless it is connected */
    struct watch watch;
    struct buf unsent; /* for the socket */

    /* Each of these belongs to the file of that name. */
    struct dial *dial;
    struct http1 *http1;
    struct http2 *http2;
    struct words secret_values; /* headers.c: those that have been sent to the server */
    struct connection *prev, *next;
};

/* main.c */

extern struct gateway_settings {
    unsigned flags;
    char *secrets_dir, *authority;
    struct policy policy;
    struct options values; /* of the secrets that have no file, by name */
} settings;

/* connection.c */

extern struct connection *connections;
void connection_accept(struct channel *channel);
/* Runs the phase, and passes on what it wrote. May free the connection. */
void connection_advance(struct connection *connection);
void connection_take_socket(struct connection *connection, int socket);
/* Ends the visit, and drops the server with whatever it had sent. */
void connection_leave_server(struct connection *connection);
/* Ends the connection so that the client sees a failure. */
void connection_reset(struct connection *connection, const struct error *why);
void send_to_client(struct connection *connection, struct span bytes);
void send_to_server(struct connection *connection, struct span bytes);
/* The same, for bytes that TLS has made. */
void transmit(struct connection *connection, struct connection_end *end, struct span bytes);
void end_output(struct connection *connection, struct connection_end *end);
/* A phase that can make much output from little input stops while this is false. */
bool server_has_room(const struct connection *connection);
/* Resets the connection unless connection->deadline is stopped in time. */
void connection_set_deadline(struct connection *connection, uint64_t ms);

/* visit.c */

void visits_accept(struct channel *channel);
void visit_begin(struct connection *connection, const struct destination *destination);
/* Tells the daemon how the visit stands. */
void visit_report(struct connection *connection);
/* `reason` may be NULL. It does nothing if there is no visit. */
void visit_end(struct connection *connection, const char *verdict, const char *reason);

/* dial.c */

/* Judges the destination, resolves it and connects; then `next` is the phase. Or it refuses. */
void dial(struct connection *connection, const struct destination *destination, phase_fn *next);
void dial_cancel(struct connection *connection);
/* Whether the present policy would let the visit be made. */
int dial_check_again(const struct connection *connection, struct error *err);

/* tunnel.c */

phase_fn read_arrival, inspect_opening, pass_bytes;

/* refusal.c */

/* Ends the visit, as refused for EACCES and as failed otherwise, and tells the client why. */
void refuse(struct connection *connection, const struct error *why);
phase_fn discard_input;

/* http1.c and http2.c */

phase_fn relay_http1, relay_http2;
void http1_free(struct connection *connection);
void http2_free(struct connection *connection);

/* headers.c */

/* Whether a server's name that the client gave inside the connection may go to this server. */
int check_inner_name(const struct connection *connection, struct span name, struct error *err);
/* Whether any secret may be sent over the connection as it is now. */
bool connection_has_secrets(const struct connection *connection);
/* Adds a request header's value to `out`, with secrets in place of their placeholders. */
int swap_secrets(struct connection *connection, struct span name, struct span value,
                 struct buf *out, struct error *err);
/* Overwrites the secrets that a server has echoed in a response's headers. */
void mask_secrets(const struct connection *connection, char *text, size_t len);
