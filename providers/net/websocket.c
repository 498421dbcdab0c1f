#include "providers/net/websocket.h"

#include "providers/io/loop.h"

#include <sys/random.h>
#include <wslay/wslay.h>

enum {
    PING_MS = 15000,
    PINGS_UNANSWERED = 3,
    FULL = 256 * KIB,
};

struct client {
    struct websocket socket;
    struct stream *wire;
    wslay_event_context_ptr frames;
    struct span input;
    struct buf output;
    struct timer ping;
    uint64_t ping_ms;
    unsigned silences;
    struct error end;
    bool is_calling_back, is_closed, has_ended, was_full;
};

static struct client *client_of(const struct websocket *socket)
{
    return container_of(socket, struct client, socket);
}

static ssize_t give_input(wslay_event_context_ptr frames, uint8_t *room, size_t len, int flags,
                          void *context)
{
    struct client *self = context;
    len = self->is_closed ? 0 : MIN(len, self->input.len);
    if (len == 0) {
        wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(room, self->input.data, len);
    self->input = span_after(self->input, len);
    return (ssize_t)len;
}

/* wslay writes in small pieces; they are gathered, to go out together. */
static ssize_t take_output(wslay_event_context_ptr frames, const uint8_t *data, size_t len,
                           int flags, void *context)
{
    buf_add(&((struct client *)context)->output, data, len);
    return (ssize_t)len;
}

static int make_mask(wslay_event_context_ptr frames, uint8_t *mask, size_t len, void *context)
{
    return getrandom(mask, len, 0) == (ssize_t)len ? 0 : -1;
}

static void on_message(wslay_event_context_ptr frames,
                       const struct wslay_event_on_msg_recv_arg *message, void *context)
{
    struct client *self = context;
    struct span bytes = { message->msg ? (const char *)message->msg : "", message->msg_length };
    if (message->opcode == WSLAY_CONNECTION_CLOSE) {
        bytes = span_after(bytes, MIN(bytes.len, sizeof message->status_code));
        error_format(&self->end, EHOSTUNREACH, "the server closed the WebSocket (%u%s%.*s)",
                     message->status_code, bytes.len ? ": " : "", (int)bytes.len, bytes.data);
    } else if (!wslay_is_ctrl_frame(message->opcode) && !self->is_closed) {
        self->socket.on_message(&self->socket, message->opcode == WSLAY_TEXT_FRAME, bytes);
    }
}

static void flush(struct client *self)
{
    if (!self->is_calling_back)
        wslay_event_send(self->frames);
    if (self->output.len)
        buf_drop(&self->output, self->wire->write(self->wire, buf_span(&self->output)));
    self->was_full |= websocket_is_full(&self->socket);
}

static void end(struct client *self, const struct error *why)
{
    if (self->has_ended)
        return;
    self->has_ended = true;
    timer_stop(&self->ping);
    self->socket.on_end(&self->socket, ERROR(why->code, "%s", why->text));
}

static void on_drain(struct stream *wire)
{
    struct client *self = wire->user;
    flush(self);
    if (self->was_full && !websocket_is_full(&self->socket) && !self->has_ended) {
        self->was_full = false;
        if (self->socket.on_drain)
            self->socket.on_drain(&self->socket);
    }
}

static void on_data(struct stream *wire, struct span bytes)
{
    struct client *self = wire->user;
    if (self->has_ended)
        return;
    self->input = bytes;
    self->silences = 0;
    self->is_calling_back = true;
    int result = wslay_event_recv(self->frames);
    self->is_calling_back = false;
    if (self->is_closed)
        websocket_close(&self->socket);
    else if (self->end.code)
        end(self, &self->end);
    else if (result < 0 || !wslay_event_want_read(self->frames))
        end(self, ERROR(EHOSTUNREACH, "the server sent a broken or oversized WebSocket message"));
    else if (self->output.len > 64 * MIB)
        end(self, ERROR(EHOSTUNREACH, "the server does not read its WebSocket"));
    else
        on_drain(wire);
}

static void on_end(struct stream *wire, const struct error *why)
{
    end(wire->user, why);
}

static void on_ping_time(struct timer *timer)
{
    struct client *self = container_of(timer, struct client, ping);
    if (self->silences++ == PINGS_UNANSWERED) {
        end(self, ERROR(EHOSTUNREACH, "the server has stopped answering WebSocket pings"));
        return;
    }
    timer_start(timer, self->ping_ms, on_ping_time);
    wslay_event_queue_msg(self->frames, &(struct wslay_event_msg){ .opcode = WSLAY_PING });
    on_drain(self->wire);
}

struct websocket *websocket_open(struct stream *upgraded, uint64_t ping_ms)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = give_input,
        .send_callback = take_output,
        .genmask_callback = make_mask,
        .on_msg_recv_callback = on_message,
    };
    struct client *self = NEW(struct client);
    *self = (struct client){ .wire = upgraded, .ping_ms = ping_ms ? ping_ms : PING_MS };
    if (wslay_event_context_client_init(&self->frames, &callbacks, self) != 0)
        abort(); /* out of memory */
    wslay_event_config_set_max_recv_msg_length(self->frames, WEBSOCKET_MESSAGE_MAX);
    upgraded->user = self;
    upgraded->on_data = on_data;
    upgraded->on_drain = on_drain;
    upgraded->on_end = on_end;
    timer_start(&self->ping, self->ping_ms, on_ping_time);
    return &self->socket;
}

void websocket_send(struct websocket *socket, bool is_text, struct span prefix, struct span bytes)
{
    struct client *self = client_of(socket);
    cleanup_buf struct buf joined = { 0 };
    if (prefix.len) {
        buf_add_span(&joined, prefix);
        buf_add_span(&joined, bytes);
        bytes = buf_span(&joined);
    }
    struct wslay_event_msg message = { is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME,
                                       (const uint8_t *)bytes.data, bytes.len };
    wslay_event_queue_msg(self->frames, &message);
    flush(self);
}

bool websocket_is_full(const struct websocket *socket)
{
    const struct client *self = client_of(socket);
    return self->output.len + wslay_event_get_queued_msg_length(self->frames) >= FULL;
}

void websocket_close(struct websocket *socket)
{
    struct client *self = client_of(socket);
    self->is_closed = true;
    if (self->is_calling_back)
        return;
    flush(self); /* first, since wslay lets a close overtake messages */
    wslay_event_queue_close(self->frames, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
    flush(self);
    self->wire->close(self->wire);
    wslay_event_context_free(self->frames);
    timer_stop(&self->ping);
    buf_free(&self->output);
    free(self);
}
