/* The one use of SHA-1: the WebSocket handshake, whose other end the helper must do without
 * libraries. It protects nothing. */
#pragma once

#include "common/buf.h"

/* Adds the Sec-WebSocket-Accept that answers a Sec-WebSocket-Key. */
void websocket_accept(struct buf *out, struct span key);
