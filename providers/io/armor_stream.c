/* The way in has back-pressure of its own, and so no window. */
#include "providers/io/armor_stream.h"

#include "providers/io/loop.h"

/* More would only wait behind the window, and a kill's answer behind it. */
#define FLIGHT (512 * KIB)

struct armored {
    struct stream stream;
    struct stream *text;
    struct armor armor;
    size_t greeting_left;
    struct buf unsent;
    bool was_full;
    struct error end;
    struct soon ending;
};

static void flush(struct armored *self)
{
    if (!self->unsent.len && armor_owes_line(&self->armor))
        armor_wrap(&self->armor, NO_BYTES, &self->unsent);
    if (self->unsent.len)
        buf_drop(&self->unsent, self->text->write(self->text, buf_span(&self->unsent)));
}

static size_t armored_write(struct stream *stream, struct span bytes)
{
    struct armored *self = container_of(stream, struct armored, stream);
    size_t taken = 0;
    while (taken < bytes.len && !self->unsent.len) {
        struct span piece = { bytes.data + taken, MIN(bytes.len - taken, 64 * ARMOR_PAYLOAD) };
        armor_wrap(&self->armor, piece, &self->unsent);
        flush(self);
        taken += piece.len;
    }
    self->was_full = taken < bytes.len;
    return taken;
}

static void armored_close(struct stream *stream)
{
    struct armored *self = container_of(stream, struct armored, stream);
    self->text->close(self->text);
    soon_stop(&self->ending);
    armor_free(&self->armor);
    buf_free(&self->unsent);
    free(self);
}

static void tell_end(struct soon *soon)
{
    struct armored *self = container_of(soon, struct armored, ending);
    self->stream.on_end(&self->stream, ERROR(self->end.code, "%s", self->end.text));
}

/* The user hears of it later, since the bytes before the end come first and may close the stream.
 */
static void on_end(struct stream *text, const struct error *why)
{
    struct armored *self = text->user;
    if (self->end.code)
        return;
    self->end = *why;
    soon_start(&self->ending, tell_end);
}

static void on_data(struct stream *text, struct span lines)
{
    struct armored *self = text->user;
    cleanup_buf struct buf bytes = { 0 };
    struct error err;
    if (self->end.code)
        return;
    size_t skipped = MIN(self->greeting_left, lines.len);
    self->greeting_left -= skipped;
    if (armor_unwrap(&self->armor, span_after(lines, skipped), &bytes, &err) < 0)
        on_end(text, &err);
    else if (!self->unsent.len)
        flush(self);
    if (bytes.len)
        self->stream.on_data(&self->stream, buf_span(&bytes));
}

static void on_drain(struct stream *text)
{
    struct armored *self = text->user;
    flush(self);
    if (!self->unsent.len)
        flush(self); /* an acknowledgement may have been waiting behind that */
    if (self->was_full && !self->unsent.len && !self->end.code) {
        self->was_full = false;
        self->stream.on_drain(&self->stream);
    }
}

struct stream *armor_stream(struct stream *text)
{
    struct armored *self = NEW(struct armored);
    self->stream = (struct stream){ armored_write, armored_close, FLIGHT };
    self->text = text;
    self->greeting_left = strlen(ARMOR_GREETING);
    text->user = self;
    text->on_data = on_data;
    text->on_drain = on_drain;
    text->on_end = on_end;
    return &self->stream;
}
