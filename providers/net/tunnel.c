/* A connection that libcurl has made, through any proxy and TLS, as a stream. */
#include "providers/net/call.h"

#define PIECE (256 * KIB)

struct tunnel {
    struct stream stream;
    struct pump *pump;
    CURL *easy;
    struct watch watch;
    struct timer again; /* there may be input that the socket no longer shows */
    struct buf unread;
    struct buf unsent; /* TLS must be offered the same bytes at the same address until it is done */
    bool owes_drain;
    CURLcode failure;
    bool has_ended;
};

/* A failed write is reported by the reading side, after whatever the peer said last. */
static void flush(struct tunnel *self)
{
    while (self->unsent.len) {
        size_t sent = 0;
        CURLcode result = curl.easy_send(self->easy, self->unsent.data, self->unsent.len, &sent);
        if (result == CURLE_AGAIN)
            break;
        buf_drop(&self->unsent, result == CURLE_OK ? sent : self->unsent.len);
    }
}

static size_t tunnel_write(struct stream *stream, struct span bytes)
{
    struct tunnel *self = container_of(stream, struct tunnel, stream);
    size_t taken = 0;
    while (taken < bytes.len && !self->unsent.len) {
        size_t len = MIN(bytes.len - taken, PIECE);
        buf_add(&self->unsent, bytes.data + taken, len);
        taken += len;
        flush(self);
    }
    self->owes_drain |= taken < bytes.len;
    if (self->unsent.len)
        watch_set(&self->watch, UV_READABLE | UV_WRITABLE);
    return taken;
}

static void tunnel_close(struct stream *stream)
{
    struct tunnel *self = container_of(stream, struct tunnel, stream);
    watch_stop(&self->watch);
    timer_stop(&self->again);
    pump_remove(self->pump, self->easy);
    pump_free(self->pump);
    buf_free(&self->unread);
    buf_free(&self->unsent);
    free(self);
}

static void on_again(struct timer *timer);

/* One callback a turn, since any of them may close the stream. */
static void receive(struct tunnel *self)
{
    static char input[2 * PIECE];
    size_t len = MIN(self->unread.len, sizeof input);
    if (!self->stream.on_data) {
        timer_start(&self->again, 1, on_again);
        return;
    }
    memcpy(input, buf_span(&self->unread).data, len);
    buf_drop(&self->unread, len);
    while (len < sizeof input && !self->has_ended) {
        size_t got = 0;
        self->failure = curl.easy_recv(self->easy, input + len, sizeof input - len, &got);
        if (self->failure == CURLE_AGAIN)
            break;
        self->has_ended = self->failure != CURLE_OK || got == 0;
        len += got;
    }
    if (len && (len == sizeof input || self->has_ended))
        timer_start(&self->again, 1, on_again);
    if (len) {
        self->stream.on_data(&self->stream, (struct span){ input, len });
    } else if (self->has_ended) {
        watch_stop(&self->watch);
        timer_stop(&self->again);
        self->stream.on_end(&self->stream, ERROR(EHOSTUNREACH, "the connection was %s",
                                                 self->failure ? "broken" : "closed"));
    }
}

static void on_again(struct timer *timer)
{
    receive(container_of(timer, struct tunnel, again));
}

static void on_ready(struct watch *watch, int events)
{
    struct tunnel *self = container_of(watch, struct tunnel, watch);
    if (events & UV_WRITABLE)
        flush(self);
    if (!self->unsent.len)
        watch_set(watch, UV_READABLE);
    if (!self->unsent.len && self->owes_drain && self->stream.on_drain) {
        self->owes_drain = false;
        self->stream.on_drain(&self->stream);
    } else if (events & UV_READABLE) {
        receive(self);
    }
}

void tunnel_unread(struct stream *tunnel, struct span bytes)
{
    struct tunnel *self = container_of(tunnel, struct tunnel, stream);
    buf_add_span(&self->unread, bytes);
    if (bytes.len)
        timer_start(&self->again, 1, on_again);
}

struct stream *tunnel_open(struct pump *pump, CURL *easy)
{
    curl_socket_t fd = CURL_SOCKET_BAD;
    if (curl.easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &fd) != CURLE_OK || fd == CURL_SOCKET_BAD)
        return NULL;
    struct tunnel *self = NEW(struct tunnel);
    *self = (struct tunnel){ { .write = tunnel_write, .close = tunnel_close }, pump, easy };
    /* These point into the call, which ends first. */
    curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, NULL);
    curl.easy_setopt(easy, CURLOPT_CURLU, NULL);
    curl.easy_setopt(easy, CURLOPT_CONNECT_TO, NULL);
    watch_start(&self->watch, fd, UV_READABLE, on_ready);
    return &self->stream;
}
