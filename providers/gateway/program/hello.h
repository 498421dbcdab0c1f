/* Reads what the gateway needs of a TLS ClientHello, without taking part in the handshake. */
#pragma once

#include "common/gateway.h"

struct client_hello {
    char name[HOST_NAME_LIMIT + 1];  /* "" if it names no server */
    bool offers_http1, offers_http2; /* by ALPN */
};

static inline bool looks_like_tls(struct span bytes)
{
    return bytes.len && bytes.data[0] == '\x16';
}

/* 1; or 0 if more bytes are needed; or -1 if it is malformed or too long. */
int hello_parse(struct span bytes, struct client_hello *hello);
