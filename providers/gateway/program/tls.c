#include "providers/gateway/program/tls.h"

#include "providers/gateway/program/authority.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* Protocols as ALPN lists them. */
#define HTTP1 "\x08http/1.1"
#define HTTP2 "\x02h2"

static SSL *tls_new(SSL_CTX *context)
{
    SSL *tls = context ? SSL_new(context) : NULL;
    BIO *in = BIO_new(BIO_s_mem()), *out = BIO_new(BIO_s_mem());
    if (!tls || !in || !out)
        abort(); /* out of memory */
    SSL_set_bio(tls, in, out);
    SSL_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_set_options(tls, SSL_OP_NO_RENEGOTIATION);
    return tls;
}

void tls_free(struct connection_end *end)
{
    SSL_free(steal(&end->tls));
}

void tls_receive(struct connection_end *end, struct span bytes)
{
    BIO_write(SSL_get_rbio(end->tls), bytes.data, (int)bytes.len);
}

static void transmit_records(struct connection *connection, struct connection_end *end)
{
    char *records;
    long len = BIO_get_mem_data(SSL_get_wbio(end->tls), &records);
    if (len <= 0)
        return;
    transmit(connection, end, (struct span){ records, (size_t)len });
    (void)BIO_reset(SSL_get_wbio(end->tls));
}

static const char *last_failure(const struct connection_end *end)
{
    long verdict = SSL_get_verify_result(end->tls);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                                : reason ?: "it closed the connection";
}

void tls_decrypt(struct connection *connection, struct connection_end *end)
{
    if (!end->tls || !SSL_is_init_finished(end->tls))
        return;
    int got;
    while ((got = SSL_read(end->tls, buf_room(&end->input, SSL3_RT_MAX_PLAIN_LENGTH),
                           SSL3_RT_MAX_PLAIN_LENGTH)) > 0)
        end->input.len += (size_t)got;
    int why = SSL_get_error(end->tls, got);
    transmit_records(connection, end);
    if (why == SSL_ERROR_ZERO_RETURN)
        end->has_ended = true;
    else if (why != SSL_ERROR_WANT_READ)
        connection_reset(connection, ERROR(EPROTO, "TLS with the %s failed: %s",
                                           end == &connection->client ? "client" : "server",
                                           last_failure(end)));
}

void tls_send(struct connection *connection, struct connection_end *end, struct span bytes)
{
    if (bytes.len && SSL_write(end->tls, bytes.data, (int)bytes.len) <= 0)
        ERR_clear_error(); /* that end has been shut, so nobody is there to hear */
    transmit_records(connection, end);
}

/* If the server's bytes were cut short, the client must be able to tell. */
void tls_end_output(struct connection *connection, struct connection_end *end)
{
    const SSL *server = connection->server.tls;
    bool was_cut = end == &connection->client && server && connection->server.has_ended &&
                   !(SSL_get_shutdown(server) & SSL_RECEIVED_SHUTDOWN);
    if (!was_cut && SSL_shutdown(end->tls) < 0)
        ERR_clear_error();
    transmit_records(connection, end);
}

/* 1 when it is done, 0 while it waits, or -1. */
static int shake_hands(struct connection *connection, struct connection_end *end)
{
    int result = SSL_do_handshake(end->tls);
    bool waits = result <= 0 && SSL_get_error(end->tls, result) == SSL_ERROR_WANT_READ;
    transmit_records(connection, end);
    return result > 0 ? 1 : waits && !end->has_ended ? 0 : -1;
}

static bool speaks_http2(const struct connection_end *end)
{
    const unsigned char *name = NULL;
    unsigned len = 0;
    if (end->tls)
        SSL_get0_alpn_selected(end->tls, &name, &len);
    return len == 2 && memcmp(name, "h2", 2) == 0;
}

/* The client's side. */

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned offered_len, void *unused)
{
    const struct connection *connection = SSL_get_app_data(tls);
    const char *ours = speaks_http2(&connection->server) ? HTTP2 : HTTP1;
    int found =
        SSL_select_next_proto((unsigned char **)chosen, chosen_len, (const unsigned char *)ours,
                              (unsigned)strlen(ours), offered, offered_len);
    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* If the server could not be had, connection->trouble says why, and the client hears it in HTTP. */
static void greet_client(struct connection *connection)
{
    int result = shake_hands(connection, &connection->client);
    if (result == 0)
        return;
    timer_stop(&connection->deadline);
    if (result < 0) {
        if (!connection->trouble.code)
            error_format(&connection->trouble, EPROTO,
                         "TLS with the client failed (%s): it must trust the file that "
                         "$SSL_CERT_FILE names",
                         last_failure(&connection->client));
        ERR_clear_error();
        visit_end(connection, VERDICT_FAILED, connection->trouble.text);
        connection_leave_server(connection);
        tls_free(&connection->client);
        connection->phase = discard_input;
    } else if (connection->trouble.code) {
        connection->speaks_http = true;
        refuse(connection, &connection->trouble);
    } else {
        connection->phase = speaks_http2(&connection->server) ? relay_http2 : relay_http1;
    }
}

static void begin_with_client(struct connection *connection)
{
    static SSL_CTX *context;
    if (!context && (context = SSL_CTX_new(TLS_server_method()))) {
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
        /* Every connection is verified afresh, so there is no session to resume. */
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
        SSL_CTX_set_num_tickets(context, 0);
    }
    struct connection_end *client = &connection->client;
    struct error err;
    client->tls = tls_new(context);
    if (authority_certify(settings.authority, &connection->visit.destination, client->tls, &err) <
        0) {
        tls_free(client);
        refuse(connection, &err);
        return;
    }
    SSL_set_app_data(client->tls, connection);
    SSL_set_accept_state(client->tls);
    tls_receive(client, buf_span(&client->input));
    buf_clear(&client->input);
    connection->phase = greet_client;
}

/* The server's side. */

static void greet_server(struct connection *connection)
{
    const char *host = connection->visit.destination.host;
    int result = shake_hands(connection, &connection->server);
    if (result == 0)
        return;
    if (result < 0) {
        error_format(&connection->trouble, EPROTO, "TLS with %s failed: %s", host,
                     last_failure(&connection->server));
        tls_free(&connection->server);
    }
    struct client_hello hello;
    if (!connection->speaks_http) {
        hello_parse(buf_span(&connection->client.input), &hello);
        if (result > 0 && hello.offers_http2 && !hello.offers_http1 &&
            !speaks_http2(&connection->server))
            error_format(&connection->trouble, EPROTO,
                         "the client speaks only HTTP/2, as gRPC does, and %s does not offer it",
                         host);
        begin_with_client(connection);
    } else if (result < 0) {
        refuse(connection, &connection->trouble);
    } else {
        timer_stop(&connection->deadline);
        connection->phase = relay_http1;
    }
}

static void begin_with_server(struct connection *connection, const char *protocols)
{
    static SSL_CTX *context;
    if (!context && (context = SSL_CTX_new(TLS_client_method()))) {
        SSL_CTX_set_default_verify_paths(context); /* which honours SSL_CERT_FILE and _DIR */
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        ERR_clear_error();
    }
    struct destination *destination = &connection->visit.destination;
    SSL *tls = connection->server.tls = tls_new(context);
    SSL_set_connect_state(tls);
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    bool is_named = destination->is_address
                        ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), destination->host)
                        : SSL_set1_host(tls, destination->host) &&
                              SSL_set_tlsext_host_name(tls, destination->host);
    if (!is_named ||
        SSL_set_alpn_protos(tls, (const unsigned char *)protocols, (unsigned)strlen(protocols))) {
        refuse(connection, ERROR(EPROTO, "cannot begin TLS with %s", destination->host));
        return;
    }
    connection_set_deadline(connection, OPENING_MS);
    connection->phase = greet_server;
}

void tls_intercept(struct connection *connection, const struct client_hello *hello)
{
    begin_with_server(connection, hello->offers_http2 ? HTTP2 HTTP1 : HTTP1);
}

void tls_originate(struct connection *connection)
{
    begin_with_server(connection, HTTP1);
}
