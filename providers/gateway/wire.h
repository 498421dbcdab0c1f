/*
 * What the daemon and the program sbxfs-gateway say to each other, over a mux on the program's
 * standard input and output. The notation is that of common/protocol.h.
 */
#pragma once

#include "common/gateway.h"

#define GATEWAY_PROGRAM "sbxfs-gateway"
/* Its command. The number changes with this file, since an upgrade can replace the program under a
 * running daemon. */
#define GATEWAY_SERVE "serve-1"
/* This command prints a new authority in PEM: its key, and then its certificate. */
#define GATEWAY_MAKE_AUTHORITY "authority"

/*
 * u8 gateway_flags, string the directory of secrets, string the authority, bytes list of keys and
 * values in turn: the sandbox's options. It answers once what is no longer allowed has been closed.
 */
#define SERVICE_POLICY "policy"
/* The channel carries a `visit_record` message whenever there is news of a connection. */
#define SERVICE_VISITS "visits"
/* The channel carries what SERVICE_ACCEPT's does, unread by the daemon. */
#define SERVICE_CONNECTION "connection"

/* How far each end may run ahead on one connection. */
#define CONNECTION_WINDOW (256 * KIB)

/*
 * The body of each is u64 id, string host or "", u32 port, string verdict, string rule or "",
 * string reason or "", bytes list of secrets' names, string run or "", u64 sent, u64 received.
 */
enum visit_record {
    VISIT_OPEN = 1,
    VISIT_CLOSED,
};

enum {
    VISIT_RECORD_MAX = 16 * KIB
};

#define VERDICT_ALLOWED "allowed"
#define VERDICT_REFUSED "refused"
#define VERDICT_FAILED "failed"
