#include "providers/guest/websocket/websocket.h"

#include "common/protocol.h"
#include "common/sha1.h"
#include "common/text.h"

#include <strings.h>

enum {
    REQUEST_MAX = 64 * KIB,
    MASK_LEN = 4,

    /* The first byte of a frame. */
    FINAL = 0x80,
    RESERVED = 0x70,
    OPCODE = 0x0f,
    CONTINUATION = 0,
    BINARY = 2,
    CONTROL = 8,
    CLOSE = 8,
    PING = 9,
    PONG = 10,

    /* The second. */
    MASKED = 0x80,
    LENGTH = 0x7f,
    SHORT_MAX = 125,
    TWO_BYTES = 126,
    EIGHT_BYTES = 127,
};

#define CLOSED_NORMALLY ((struct span){ "\x03\xe8", 2 })
#define CLOSED_FOR_PROTOCOL ((struct span){ "\x03\xea", 2 })

/* The handshake. */

static struct span find_header(struct span request, const char *name)
{
    size_t len = strlen(name);
    for (struct span line; text_next_line(&request, &line);)
        if (line.len > len && line.data[len] == ':' && strncasecmp(line.data, name, len) == 0)
            return text_trim(span_after(line, len + 1));
    return NO_BYTES;
}

static bool header_is(struct span request, const char *name, const char *value)
{
    struct span found = find_header(request, name);
    return found.len == strlen(value) && strncasecmp(found.data, value, found.len) == 0;
}

/* In a time that does not tell how much of it was right. */
static bool is_key(struct span offered, const char *key)
{
    if (!offered.len || offered.len != strlen(key))
        return false;
    volatile char difference = 0;
    for (size_t i = 0; i < offered.len; i++)
        difference = (char)(difference | (offered.data[i] ^ key[i]));
    return !difference;
}

static bool refuse(struct websocket_server *server, const char *status, const char *reason)
{
    buf_printf(&server->to_client,
               "HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s", status,
               strlen(reason), reason);
    return false;
}

static bool answer_request(struct websocket_server *server, struct span request)
{
    struct span nonce = find_header(request, "Sec-WebSocket-Key");
    if (!is_key(find_header(request, GUEST_KEY_HEADER), server->key))
        return refuse(server, "403 Forbidden", "the sbxfs helper was not given its key");
    if (memcmp(request.data, "GET ", 4) != 0 || !header_is(request, "Upgrade", "websocket") ||
        !header_is(request, "Sec-WebSocket-Version", "13") || !nonce.len)
        return refuse(server, "400 Bad Request", "the sbxfs helper speaks only WebSocket");
    buf_puts(&server->to_client, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                                 "Connection: Upgrade\r\nSec-WebSocket-Accept: ");
    websocket_accept(&server->to_client, nonce);
    buf_puts(&server->to_client, "\r\n\r\n");
    return server->is_open = true;
}

static bool hear_request(struct websocket_server *server, struct span *bytes)
{
    struct buf *request = &server->gathered;
    buf_putc(request, *bytes->data);
    *bytes = span_after(*bytes, 1);
    if (request->len > REQUEST_MAX)
        return refuse(server, "431 Request Header Fields Too Large", "the request is too long");
    if (request->len < 4 || memcmp(request->data + request->len - 4, "\r\n\r\n", 4) != 0)
        return true;
    bool is_accepted = answer_request(server, buf_span(request));
    buf_free(request);
    return is_accepted;
}

/* Frames. */

static size_t length_bytes(int length_field)
{
    return length_field == EIGHT_BYTES ? 8 : length_field == TWO_BYTES ? 2 : 0;
}

static void put_frame(struct buf *out, int opcode, struct span payload)
{
    int length_field = payload.len > UINT16_MAX  ? EIGHT_BYTES
                       : payload.len > SHORT_MAX ? TWO_BYTES
                                                 : (int)payload.len;
    buf_putc(out, (char)(FINAL | opcode));
    buf_putc(out, (char)length_field);
    for (size_t i = length_bytes(length_field); i-- > 0;)
        buf_putc(out, (char)((uint64_t)payload.len >> 8 * i));
    buf_add_span(out, payload);
}

static bool close_with(struct websocket_server *server, struct span status)
{
    put_frame(&server->to_client, CLOSE, status);
    return false;
}

static bool has_whole_head(const struct websocket_server *server)
{
    return server->head_len == 2 + length_bytes(server->head[1] & LENGTH) + MASK_LEN;
}

/* Judges by the first two bytes. Text is refused, since the stream is not. */
static bool is_in_order(const struct websocket_server *server)
{
    int opcode = server->head[0] & OPCODE;
    if ((server->head[0] & RESERVED) || !(server->head[1] & MASKED))
        return false;
    if (opcode & CONTROL)
        return opcode <= PONG && (server->head[0] & FINAL) &&
               (server->head[1] & LENGTH) <= SHORT_MAX;
    return opcode == (server->is_in_message ? CONTINUATION : BINARY);
}

static bool hear_head(struct websocket_server *server, struct span *bytes)
{
    server->head[server->head_len++] = (uint8_t)*bytes->data;
    *bytes = span_after(*bytes, 1);
    if (server->head_len == 2 && !is_in_order(server))
        return close_with(server, CLOSED_FOR_PROTOCOL);
    if (!has_whole_head(server))
        return true;
    size_t count = length_bytes(server->head[1] & LENGTH);
    server->payload_seen = 0;
    server->payload_len = count ? 0 : server->head[1] & LENGTH;
    for (size_t i = 0; i < count; i++)
        server->payload_len = server->payload_len << 8 | server->head[2 + i];
    return true;
}

static void hear_payload(struct websocket_server *server, struct span *bytes)
{
    struct buf *out = server->head[0] & CONTROL ? &server->gathered : &server->stream;
    size_t len = (size_t)MIN(bytes->len, server->payload_len - server->payload_seen);
    char *room = buf_room(out, len), mask[MASK_LEN];
    for (size_t i = 0; i < MASK_LEN; i++)
        mask[i] =
            (char)server->head[server->head_len - MASK_LEN + (server->payload_seen + i) % MASK_LEN];
    for (size_t i = 0; i < len; i++)
        room[i] = (char)(bytes->data[i] ^ mask[i % MASK_LEN]);
    out->len += len;
    server->payload_seen += len;
    *bytes = span_after(*bytes, len);
}

static bool end_frame(struct websocket_server *server)
{
    int opcode = server->head[0] & OPCODE;
    if (opcode == PING)
        put_frame(&server->to_client, PONG, buf_span(&server->gathered));
    if (!(opcode & CONTROL))
        server->is_in_message = !(server->head[0] & FINAL);
    buf_clear(&server->gathered);
    server->head_len = 0;
    return opcode != CLOSE || close_with(server, CLOSED_NORMALLY);
}

static bool hear_frame(struct websocket_server *server, struct span *bytes)
{
    if (has_whole_head(server))
        hear_payload(server, bytes);
    else if (!hear_head(server, bytes))
        return false;
    return !has_whole_head(server) || server->payload_seen < server->payload_len ||
           end_frame(server);
}

bool websocket_server_hear(struct websocket_server *server, struct span bytes)
{
    while (bytes.len)
        if (!(server->is_open ? hear_frame : hear_request)(server, &bytes))
            return false;
    return true;
}

void websocket_server_say(struct websocket_server *server, struct span bytes)
{
    put_frame(&server->to_client, BINARY, bytes);
}

void websocket_server_free(struct websocket_server *server)
{
    buf_free(&server->stream);
    buf_free(&server->to_client);
    buf_free(&server->gathered);
}
