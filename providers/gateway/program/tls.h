/* TLS at either end of a connection. OpenSSL reads and writes memory, and never a socket. */
#pragma once

#include "providers/gateway/program/connection.h"
#include "providers/gateway/program/hello.h"

/*
 * Stands between the client and the server, whose socket is connected. The server is verified
 * first, and the client is then given the version of HTTP that the server chose.
 */
void tls_intercept(struct connection *connection, const struct client_hello *hello);
/* Speaks TLS to the server alone, and then relays HTTP/1. */
phase_fn tls_originate;

void tls_receive(struct connection_end *end, struct span bytes);
/* Moves all that it can to end->input. It does nothing for an end with no TLS. */
void tls_decrypt(struct connection *connection, struct connection_end *end);
void tls_send(struct connection *connection, struct connection_end *end, struct span bytes);
void tls_end_output(struct connection *connection, struct connection_end *end);
void tls_free(struct connection_end *end);
