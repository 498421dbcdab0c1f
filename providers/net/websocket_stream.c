#include "providers/net/websocket.h"

#include "common/text.h"

enum {
    CHANNEL_OUTPUT = 1,
    CHANNEL_ERRORS = 2,
    USUAL_MESSAGE_MAX = 64 * KIB,
    LAST_WORDS = 300,
};

struct adapter {
    struct stream stream;
    struct websocket *socket;
    const struct websocket_dialect *dialect;
    struct buf last_words;
    bool is_ready, has_ended;
};

static size_t adapter_write(struct stream *stream, struct span bytes)
{
    struct adapter *self = container_of(stream, struct adapter, stream);
    size_t taken = 0, most = self->dialect->message_max ?: USUAL_MESSAGE_MAX;
    while (self->is_ready && taken < bytes.len && !websocket_is_full(self->socket)) {
        struct span piece = { bytes.data + taken, MIN(bytes.len - taken, most) };
        websocket_send(self->socket, false, self->dialect->input_prefix, piece);
        taken += piece.len;
    }
    return taken;
}

static void adapter_close(struct stream *stream)
{
    struct adapter *self = container_of(stream, struct adapter, stream);
    const struct websocket_dialect *dialect = self->dialect;
    if (dialect->farewell.len && !self->has_ended)
        websocket_send(self->socket, dialect->is_farewell_text, NO_BYTES, dialect->farewell);
    websocket_close(self->socket);
    buf_free(&self->last_words);
    free(self);
}

static void on_end(struct websocket *socket, const struct error *why)
{
    struct adapter *self = socket->user;
    struct span words = text_trim(buf_span(&self->last_words));
    if (self->has_ended)
        return;
    self->has_ended = true;
    self->stream.on_end(&self->stream, ERROR(why->code, "%s%s%.*s", why->text,
                                             words.len ? ": " : "", (int)words.len, words.data));
}

static void on_drain(struct websocket *socket)
{
    struct adapter *self = socket->user;
    if (!self->has_ended)
        self->stream.on_drain(&self->stream);
}

static void on_notice(struct adapter *self, bool is_text, struct span message)
{
    struct error why;
    int verdict = self->dialect->on_other(is_text, message, &why);
    if (verdict < 0) {
        on_end(self->socket, &why);
    } else if (verdict > 0 && !self->is_ready) {
        self->is_ready = true;
        on_drain(self->socket);
    }
}

static void on_message(struct websocket *socket, bool is_text, struct span message)
{
    struct adapter *self = socket->user;
    const struct websocket_dialect *dialect = self->dialect;
    if (self->has_ended || message.len == 0)
        return;
    int channel = is_text ? -1 : dialect->has_channels ? message.data[0] : CHANNEL_OUTPUT;
    struct span payload = span_after(message, dialect->has_channels);
    if (channel == CHANNEL_OUTPUT) {
        if (payload.len)
            self->stream.on_data(&self->stream, payload);
    } else if (channel == CHANNEL_ERRORS) {
        buf_add_span(&self->last_words, payload);
        buf_drop(&self->last_words, self->last_words.len - MIN(self->last_words.len, LAST_WORDS));
    } else if (dialect->on_other) {
        on_notice(self, is_text, message);
    }
}

struct stream *websocket_stream(struct stream *upgraded, const struct websocket_dialect *dialect)
{
    static const struct websocket_dialect plain;
    struct adapter *self = NEW(struct adapter);
    self->dialect = dialect ? dialect : &plain;
    self->stream = (struct stream){ adapter_write, adapter_close, self->dialect->flight_limit };
    self->is_ready = !self->dialect->awaits_ready;
    self->socket = websocket_open(upgraded, self->dialect->ping_ms);
    *self->socket = (struct websocket){ self, on_message, on_drain, on_end };
    if (self->dialect->opening)
        websocket_send(self->socket, true, NO_BYTES, span_of(self->dialect->opening));
    return &self->stream;
}
