/*
 * A WebSocket client, over the stream of a call made with UPGRADE_WEBSOCKET, which it takes. Offer
 * subprotocols in a Sec-WebSocket-Protocol header, and read the choice with http_header. It
 * answers pings and sends its own, and ends when the server stays silent through three of them.
 */
#pragma once

#include "providers/io/stream.h"

#define WEBSOCKET_MESSAGE_MAX (4 * MIB)

struct websocket {
    /* Set before the loop turns again. Each may close it. */
    void *user;
    void (*on_message)(struct websocket *socket, bool is_text, struct span message);
    void (*on_drain)(struct websocket *socket); /* it was full, and has room; may be NULL */
    void (*on_end)(struct websocket *socket, const struct error *why);
};

/* `ping_ms` is 0 for 15 s. */
struct websocket *websocket_open(struct stream *upgraded, uint64_t ping_ms);
/* Queues one message, `prefix` and then `bytes`, whether or not the socket is full. */
void websocket_send(struct websocket *socket, bool is_text, struct span prefix, struct span bytes);
bool websocket_is_full(const struct websocket *socket);
/* Frees it, dropping what has not been sent; needed after on_end too. */
void websocket_close(struct websocket *socket);

/* How an exec API wraps a process's bytes. All zeros: binary messages are the stream itself. */
struct websocket_dialect {
    struct span input_prefix; /* in front of each message sent */
    /* The first byte of a binary message is 1 for the stream, or 2 for standard error, whose last
     * words are added to the reason for the end. */
    bool has_channels;
    /*
     * Gets text messages and other channels, whole. Gives -1 and a reason to end the stream, 1 if
     * the message says that the process is ready for input, and otherwise 0.
     */
    int (*on_other)(bool is_text, struct span message, struct error *why);
    struct span farewell; /* a message to send at close, if there is room: an end of input */
    bool is_farewell_text;
    uint64_t ping_ms;

    /* For an API that gives a terminal. */
    const char *opening; /* a text message to send before any other */
    bool awaits_ready;   /* input is held back until on_other gives 1 */
    size_t message_max;  /* of input in one message; 0 for 64 KiB */
    size_t flight_limit; /* as in struct stream */
};

/* `dialect` must be static; NULL is all zeros. */
struct stream *websocket_stream(struct stream *upgraded, const struct websocket_dialect *dialect);
