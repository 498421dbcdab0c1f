/*
 * The server's half of a WebSocket that carries one byte stream, with no input or output of its
 * own. Frames are unwrapped as they arrive, so no length that a client names is ever allocated.
 */
#pragma once

#include "common/buf.h"

enum {
    FRAME_HEAD_MAX = 14
};

/* All zeros but for the key. */
struct websocket_server {
    const char *key; /* what the client must send as GUEST_KEY_HEADER */
    bool is_open;    /* the handshake has succeeded */
    struct buf stream, to_client;

    /* The rest is private. */
    struct buf gathered; /* the request, and later a control frame's payload */
    uint8_t head[FRAME_HEAD_MAX];
    size_t head_len;
    uint64_t payload_len, payload_seen;
    bool is_in_message;
};

/*
 * Adds what the client's bytes carry to server->stream, and their answers to server->to_client.
 * After false, send those answers and hang up.
 */
bool websocket_server_hear(struct websocket_server *server, struct span bytes);
/* Adds a message to server->to_client. */
void websocket_server_say(struct websocket_server *server, struct span bytes);
void websocket_server_free(struct websocket_server *server);
