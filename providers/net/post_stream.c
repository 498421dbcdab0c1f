#include "providers/net/post_stream.h"

enum {
    PIECE_MAX = MIB
};

static void stop_calls(struct post_stream *self)
{
    if (self->output)
        http_cancel(steal(&self->output));
    if (self->input)
        http_cancel(steal(&self->input));
    soon_stop(&self->send);
}

static void end(struct post_stream *self, const struct error *why)
{
    stop_calls(self);
    self->stream.on_end(&self->stream, why);
}

/* A 502 or a silence may only mean that the other end is away for a moment. */
static void end_by_failure(struct post_stream *self, const struct http_reply *reply)
{
    bool may_pass = reply->is_transient && reply->error.code != EDQUOT;
    end(self, ERROR(may_pass ? EHOSTUNREACH : reply->error.code, "%s", reply->error.text));
}

static void send_input(struct soon *soon);

static void on_input_sent(void *owner, struct http_reply *reply)
{
    struct post_stream *self = owner;
    self->input = NULL;
    if (reply->error.code) {
        end_by_failure(self, reply);
        return;
    }
    soon_start(&self->send, send_input);
    self->stream.on_drain(&self->stream);
}

static void send_input(struct soon *soon)
{
    struct post_stream *self = container_of(soon, struct post_stream, send);
    if (!self->output || !self->takes_input || self->input || !self->unsent.len)
        return;
    self->input = self->post(self, buf_span(&self->unsent), on_input_sent);
    buf_clear(&self->unsent);
}

/* It is sent later in this turn of the loop, with whatever else has been written by then. */
static size_t write_input(struct stream *stream, struct span bytes)
{
    struct post_stream *self = container_of(stream, struct post_stream, stream);
    size_t len = MIN(bytes.len, PIECE_MAX - self->unsent.len);
    buf_add(&self->unsent, bytes.data, len);
    soon_start(&self->send, send_input);
    return len;
}

/* The stream's user is called once and last, since it may close the stream. */
void post_stream_on_bytes(void *owner, struct span bytes)
{
    struct post_stream *self = owner;
    cleanup_buf struct buf output = { 0 };
    struct error err;
    buf_add_span(&self->received, bytes);
    soon_start(&self->send, send_input);
    if (self->decode(self, &self->received, &output, &err) < 0)
        end(self, &err);
    else if (output.len)
        self->stream.on_data(&self->stream, buf_span(&output));
}

void post_stream_on_done(void *owner, struct http_reply *reply)
{
    struct post_stream *self = owner;
    self->output = NULL;
    if (self->end.code)
        end(self, ERROR(self->end.code, "%s", self->end.text));
    else if (reply->error.code)
        end_by_failure(self, reply);
    else
        end(self,
            ERROR(EHOSTUNREACH, "the server answered %d, and ended the stream", reply->status));
}

static void close_stream(struct stream *stream)
{
    struct post_stream *self = container_of(stream, struct post_stream, stream);
    stop_calls(self);
    buf_free(&self->received);
    buf_free(&self->unsent);
    self->release(self);
}

struct stream *post_stream_open(struct post_stream *self, struct http_call *output)
{
    self->stream = (struct stream){ .write = write_input, .close = close_stream };
    self->output = output;
    return &self->stream;
}
