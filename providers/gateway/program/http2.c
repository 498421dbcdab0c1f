/*
 * Relays HTTP/2 frame by frame. Only header blocks are taken apart, with nghttp2's HPACK coder, and
 * written afresh. Streams, flow control and trailers remain a matter between client and server, so
 * gRPC works as it would with no gateway.
 */
#include "providers/gateway/program/connection.h"

#include <nghttp2/nghttp2.h>

enum {
    FRAME_HEADER = 9,
    FRAME_MAX = 16 * KIB, /* which every peer takes */
    SETTING_SIZE = 6,
    PRIORITY_SIZE = 5,
    STREAM_ID_SIZE = 4,
    FIELD_OVERHEAD = 32, /* as HPACK counts */
};

struct frame_header {
    size_t len;
    uint8_t type, flags;
    uint32_t stream;
};

struct http2_direction {
    bool is_to_server, is_in_block;
    size_t to_pass;             /* what is left of a frame that is passed on as it comes */
    struct frame_header opener; /* the frame that began the header block */
    struct buf prefix, block;   /* its priority or promised stream, and the block so far */
    nghttp2_hd_inflater *inflater;
    nghttp2_hd_deflater *deflater;
};

struct http2 {
    struct http2_direction requests, responses;
};

static void direction_init(struct http2_direction *direction)
{
    /* With no table, the sizes of later headers say nothing of a secret in an earlier one. */
    if (nghttp2_hd_inflate_new(&direction->inflater) ||
        nghttp2_hd_deflate_new(&direction->deflater, 0))
        abort();
}

static void direction_free(struct http2_direction *direction)
{
    nghttp2_hd_inflate_del(direction->inflater);
    nghttp2_hd_deflate_del(direction->deflater);
    buf_free(&direction->prefix);
    buf_free(&direction->block);
}

void http2_free(struct connection *connection)
{
    struct http2 *http = steal(&connection->http2);
    if (!http)
        return;
    direction_free(&http->requests);
    direction_free(&http->responses);
    free(http);
}

static uint32_t read_number(const char *bytes, size_t width)
{
    uint32_t number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

static void add_number(struct buf *out, uint32_t number, size_t width)
{
    while (width--)
        buf_putc(out, (char)(number >> 8 * width));
}

static void add_frame(struct buf *out, struct frame_header header, const char *payload)
{
    add_number(out, (uint32_t)header.len, 3);
    add_number(out, header.type, 1);
    add_number(out, header.flags, 1);
    add_number(out, header.stream, STREAM_ID_SIZE);
    buf_add(out, payload, header.len);
}

static bool is_word(struct span text, const char *word)
{
    return text.len == strlen(word) && strncasecmp(text.data, word, text.len) == 0;
}

static int add_request_value(struct connection *connection, struct span name, struct span value,
                             struct buf *out, struct error *err)
{
    bool is_host = is_word(name, ":authority") || is_word(name, "host");
    if (is_host && check_inner_name(connection, value, err) < 0)
        return -1;
    if (is_word(name, ":method") && is_word(value, "TRACE"))
        return error_set(err, EACCES, "TRACE would send a secret back");
    if (is_word(name, ":path") && !is_word(value, "*") && (!value.len || *value.data != '/'))
        return error_set(err, EACCES, "a request inside a connection may not name another server");
    if (!is_host && *name.data != ':')
        return swap_secrets(connection, name, value, out, err);
    buf_add_span(out, value);
    return 0;
}

static int recode_field(struct connection *connection, struct http2_direction *direction,
                        nghttp2_nv field, struct buf *out, struct error *err)
{
    struct span name = { (const char *)field.name, field.namelen };
    struct span old = { (const char *)field.value, field.valuelen };
    cleanup_buf struct buf value = { 0 };
    if (!nghttp2_check_header_name(field.name, field.namelen))
        return error_set(err, EINVAL, "a header's name is malformed");
    if (!direction->is_to_server) {
        buf_add_span(&value, old);
        mask_secrets(connection, buf_string(&value), value.len);
    } else if (add_request_value(connection, name, old, &value, err) < 0) {
        return -1;
    }
    field.value = (uint8_t *)buf_string(&value);
    field.valuelen = value.len;
    /* With no table, a block is just its fields, each coded by itself. */
    size_t room = nghttp2_hd_deflate_bound(direction->deflater, &field, 1);
    ssize_t len =
        nghttp2_hd_deflate_hd(direction->deflater, (uint8_t *)buf_room(out, room), room, &field, 1);
    if (len < 0)
        return error_set(err, EINVAL, "a header cannot be coded: %s", nghttp2_strerror((int)len));
    out->len += (size_t)len;
    return 0;
}

static int recode_block(struct connection *connection, struct http2_direction *direction,
                        struct buf *out, struct error *err)
{
    struct span rest = buf_span(&direction->block);
    size_t size = 0;
    for (int found = 0; !(found & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv field;
        ssize_t used = nghttp2_hd_inflate_hd2(direction->inflater, &field, &found,
                                              (const uint8_t *)rest.data, rest.len, true);
        if (used < 0)
            return error_set(err, EINVAL, "a block of headers is malformed");
        rest = span_after(rest, (size_t)used);
        if (!(found & NGHTTP2_HD_INFLATE_EMIT))
            continue;
        size += field.namelen + field.valuelen + FIELD_OVERHEAD;
        if (size > HEAD_MAX || out->len > (size_t)2 * HEAD_MAX)
            return error_set(err, EINVAL, "the headers are over %d bytes", HEAD_MAX);
        if (recode_field(connection, direction, field, out, err) < 0)
            return -1;
    }
    nghttp2_hd_inflate_end_headers(direction->inflater);
    return 0;
}

static int end_block(struct connection *connection, struct http2_direction *direction,
                     struct buf *out, struct error *err)
{
    if (recode_block(connection, direction, &direction->prefix, err) < 0)
        return -1;
    struct frame_header header = direction->opener;
    struct span rest = buf_span(&direction->prefix);
    header.flags &= NGHTTP2_FLAG_END_STREAM | NGHTTP2_FLAG_PRIORITY;
    do {
        header.len = MIN(rest.len, FRAME_MAX);
        header.flags |= header.len == rest.len ? NGHTTP2_FLAG_END_HEADERS : 0;
        add_frame(out, header, rest.data);
        rest = span_after(rest, header.len);
        header = (struct frame_header){ .type = NGHTTP2_CONTINUATION, .stream = header.stream };
    } while (rest.len);
    direction->is_in_block = false;
    buf_clear(&direction->prefix);
    buf_clear(&direction->block);
    return 0;
}

/* Leaves in `payload` just its part of the block. */
static int begin_block(struct http2_direction *direction, struct frame_header header,
                       struct span *payload, struct error *err)
{
    bool is_padded = header.flags & NGHTTP2_FLAG_PADDED;
    size_t padding = is_padded && payload->len ? read_number(payload->data, 1) : 0;
    size_t prefix = header.type == NGHTTP2_PUSH_PROMISE    ? STREAM_ID_SIZE
                    : header.flags & NGHTTP2_FLAG_PRIORITY ? PRIORITY_SIZE
                                                           : 0;
    if (is_padded + prefix + padding > payload->len)
        return error_set(err, EINVAL, "a frame of headers is malformed");
    direction->is_in_block = true;
    direction->opener = header;
    buf_add(&direction->prefix, payload->data + is_padded, prefix);
    *payload = span_after(*payload, is_padded + prefix);
    payload->len -= padding;
    return 0;
}

/* Whoever gets these settings must not code with a larger table than the inflater has. */
static void add_settings(struct buf *out, struct frame_header header, struct span payload)
{
    cleanup_buf struct buf bounded = { 0 };
    for (; payload.len >= SETTING_SIZE; payload = span_after(payload, SETTING_SIZE)) {
        uint32_t key = read_number(payload.data, 2), value = read_number(payload.data + 2, 4);
        if (key == NGHTTP2_SETTINGS_HEADER_TABLE_SIZE)
            value = MIN(value, NGHTTP2_DEFAULT_HEADER_TABLE_SIZE);
        add_number(&bounded, key, 2);
        add_number(&bounded, value, 4);
    }
    buf_add_span(&bounded, payload);
    add_frame(out, header, buf_string(&bounded));
}

/* Gives 1 if it took something from `input`, 0 if more is needed, or -1. */
static int relay_frame(struct connection *connection, struct http2_direction *direction,
                       struct buf *input, struct buf *out, struct error *err)
{
    if (direction->to_pass) {
        size_t len = MIN(direction->to_pass, input->len);
        buf_add(out, input->data, len);
        buf_drop(input, len);
        direction->to_pass -= len;
        return len > 0;
    }
    if (input->len < FRAME_HEADER)
        return 0;
    struct frame_header header = { read_number(input->data, 3), (uint8_t)input->data[3],
                                   (uint8_t)input->data[4], read_number(input->data + 5, 4) };
    bool opens_block = header.type == NGHTTP2_HEADERS || header.type == NGHTTP2_PUSH_PROMISE;
    if (direction->is_in_block != (header.type == NGHTTP2_CONTINUATION))
        return error_set(err, EINVAL, "the frames of a block of headers are out of order");
    if (!opens_block && !direction->is_in_block && header.type != NGHTTP2_SETTINGS) {
        direction->to_pass = FRAME_HEADER + header.len;
        return 1;
    }
    if (direction->block.len + header.len > HEAD_MAX)
        return error_set(err, EINVAL, "the headers are over %d bytes", HEAD_MAX);
    if (input->len < FRAME_HEADER + header.len)
        return 0;
    struct span payload = { input->data + FRAME_HEADER, header.len };
    buf_drop(input, FRAME_HEADER + header.len); /* which leaves the bytes where they are */
    if (header.type == NGHTTP2_SETTINGS) {
        add_settings(out, header, payload);
        return 1;
    }
    if (opens_block && begin_block(direction, header, &payload, err) < 0)
        return -1;
    buf_add_span(&direction->block, payload);
    bool is_whole = header.flags & NGHTTP2_FLAG_END_HEADERS;
    return is_whole && end_block(connection, direction, out, err) < 0 ? -1 : 1;
}

/* Headers can grow a thousandfold, so it stops while the server is behind. */
static int relay_frames(struct connection *connection, struct http2_direction *direction,
                        struct error *err)
{
    struct connection_end *from =
        direction->is_to_server ? &connection->client : &connection->server;
    struct connection_end *to = direction->is_to_server ? &connection->server : &connection->client;
    cleanup_buf struct buf out = { 0 };
    int progress = 1;
    while (progress > 0 && (!direction->is_to_server || server_has_room(connection))) {
        do
            progress = relay_frame(connection, direction, &from->input, &out, err);
        while (progress > 0 && out.len < HEAD_MAX);
        (direction->is_to_server ? send_to_server : send_to_client)(connection, buf_span(&out));
        buf_clear(&out);
    }
    if (progress == 0 && from->has_ended)
        end_output(connection, to);
    return progress < 0 ? -1 : 0;
}

/* The sentence goes in a GOAWAY, unless the client is in the middle of another frame. */
static void give_up(struct connection *connection, const struct error *why)
{
    bool can_explain = !connection->http2->responses.to_pass;
    refuse(connection, why);
    cleanup_buf struct buf payload = { 0 };
    cleanup_buf struct buf frames = { 0 };
    add_number(&payload, INT32_MAX, STREAM_ID_SIZE); /* any request may have been acted on */
    add_number(&payload, NGHTTP2_INTERNAL_ERROR, 4);
    buf_printf(&payload, "sbxfs: %s", why->text);
    add_frame(&frames, (struct frame_header){ 0, NGHTTP2_SETTINGS }, ""); /* it may be the first */
    add_frame(&frames, (struct frame_header){ payload.len, NGHTTP2_GOAWAY }, payload.data);
    if (can_explain)
        send_to_client(connection, buf_span(&frames));
    connection->phase = discard_input;
}

void relay_http2(struct connection *connection)
{
    struct http2 *http = connection->http2;
    if (!http) {
        http = connection->http2 = NEW(struct http2);
        http->requests.is_to_server = true;
        http->requests.to_pass = NGHTTP2_CLIENT_MAGIC_LEN;
        direction_init(&http->requests);
        direction_init(&http->responses);
    }
    struct error err;
    if (relay_frames(connection, &http->responses, &err) < 0)
        give_up(connection, ERROR(EPROTO, "the server's response: %s", err.text));
    else if (relay_frames(connection, &http->requests, &err) < 0)
        give_up(connection, &err);
}
