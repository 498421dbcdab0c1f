/* A frame is its kind, three zeros, a big-endian length, and that many bytes. */
#include "providers/drivers/docker/docker.h"

enum {
    LAST_WORDS = 400
};

int frames_next(struct frames *frames, struct span *input, struct span *piece)
{
    const unsigned char *header = frames->header;
    while (frames->left == 0 && input->len) {
        frames->header[frames->header_len++] = (unsigned char)input->data[0];
        *input = span_after(*input, 1);
        if (frames->header_len < sizeof frames->header)
            continue;
        frames->header_len = 0;
        if (header[0] < FRAME_STDOUT || header[0] > FRAME_TROUBLE ||
            header[1] | header[2] | header[3])
            return -1;
        for (size_t i = 4; i < sizeof frames->header; i++)
            frames->left = frames->left << 8 | header[i];
    }
    *piece = (struct span){ input->data, MIN(input->len, frames->left) };
    *input = span_after(*input, piece->len);
    frames->left -= piece->len;
    return piece->len ? header[0] : 0;
}

struct exec {
    struct stream stream;
    struct stream *wire;
    struct frames frames;
    struct buf last_words;
    bool is_calling_back, is_closed, has_ended;
};

static size_t exec_write(struct stream *stream, struct span bytes)
{
    struct stream *wire = container_of(stream, struct exec, stream)->wire;
    return wire->write(wire, bytes);
}

static void exec_close(struct stream *stream)
{
    struct exec *self = container_of(stream, struct exec, stream);
    self->is_closed = true;
    if (self->is_calling_back)
        return;
    self->wire->close(self->wire);
    buf_free(&self->last_words);
    free(self);
}

static void on_end(struct stream *wire, const struct error *why)
{
    struct exec *self = wire->user;
    if (self->has_ended)
        return;
    self->has_ended = true;
    const char *words = buf_string(&self->last_words);
    self->stream.on_end(&self->stream, ERROR(why->code, "%s", *words ? words : why->text));
}

static void on_data(struct stream *wire, struct span input)
{
    struct exec *self = wire->user;
    struct span piece;
    int kind = 0;
    self->is_calling_back = true;
    while (!self->is_closed && !self->has_ended &&
           (kind = frames_next(&self->frames, &input, &piece)) > 0) {
        if (kind == FRAME_STDOUT)
            self->stream.on_data(&self->stream, piece);
        else
            buf_add_span(&self->last_words, piece);
        buf_drop(&self->last_words, self->last_words.len - MIN(self->last_words.len, LAST_WORDS));
    }
    self->is_calling_back = false;
    if (self->is_closed)
        exec_close(&self->stream);
    else if (kind < 0)
        on_end(wire,
               ERROR(EHOSTUNREACH, "the engine sent something other than a process's output"));
}

static void on_drain(struct stream *wire)
{
    struct exec *self = wire->user;
    if (!self->has_ended)
        self->stream.on_drain(&self->stream);
}

struct stream *exec_stream(struct stream *upgraded)
{
    struct exec *self = NEW(struct exec);
    *self = (struct exec){ { .write = exec_write, .close = exec_close }, upgraded };
    upgraded->user = self;
    upgraded->on_data = on_data;
    upgraded->on_drain = on_drain;
    upgraded->on_end = on_end;
    return &self->stream;
}
