/* The helper's two services for the gateway. common/protocol.h explains the notation. */
#pragma once

#include "common/protocol.h"

/*
 * u8 gateway_flags, bytes of u32 ports for reaches, bytes list of "PORT PATTERN" for the names that
 * rules allow, bytes list of NAME=PLACEHOLDER, string the authority's certificate or "". It
 * replaces the earlier settings. If a port cannot be had the call fails, but all the rest applies.
 */
#define SERVICE_GATEWAY "gateway"
/*
 * The helper keeps the channel until a program connects to one of its ports. It then sends one
 * `arrival` message, and the connection's bytes follow. It closes the channel when both directions
 * have ended. Closing it with an error resets the connection.
 */
#define SERVICE_ACCEPT "accept"

enum gateway_flag {
    GATEWAY_PROXIES_TLS = 1 << 0,
    GATEWAY_PROXIES_HTTP = 1 << 1,
    /* The sandbox has a network of its own, and uses it for the names that match no pattern. */
    GATEWAY_IS_OPTIONAL = 1 << 2,
    /* Other users share the sandbox's loopback, and must be kept out. */
    GATEWAY_IS_EXPOSED = 1 << 3,
};

/* The body of each is string name, u32 port, string the run or "". */
enum arrival {
    ARRIVAL_PROXY = 1, /* the client speaks to an HTTP proxy */
    ARRIVAL_NAME,      /* it dialled that port of the address that was given out for that name */
    ARRIVAL_REACH,     /* it dialled that port of the sandbox's loopback */
};

enum {
    ARRIVAL_MAX = 512,
    HOST_NAME_LIMIT = 253,
};

/* The files of certificates that programs in the sandbox are told to trust. */
#define GUEST_AUTHORITY GUEST_PREFIX "authority.pem"
#define GUEST_BUNDLE GUEST_PREFIX "bundle.pem" /* the sandbox's own authorities, and that one */
