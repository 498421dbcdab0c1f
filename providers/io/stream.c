#include "providers/io/stream.h"

#include "common/descriptors.h"
#include "common/mux.h"
#include "providers/io/loop.h"

#include <fcntl.h>
#include <sys/socket.h>

struct fd_stream {
    struct stream stream;
    int in, out;
    int enclosed;                  /* -1 unless a descriptor is waiting to be sent */
    struct watch reading, writing; /* one descriptor needs only the first */
};

void stream_enclose(struct stream *stream, int fd)
{
    if (stream && stream->enclose)
        stream->enclose(stream, fd);
    else
        close(fd);
}

static struct watch *write_watch(struct fd_stream *self)
{
    return self->in == self->out ? &self->reading : &self->writing;
}

static void fd_enclose(struct stream *stream, int fd)
{
    struct fd_stream *self = container_of(stream, struct fd_stream, stream);
    close_at(&self->enclosed);
    self->enclosed = fd;
}

/* If the descriptor is refused, as it is when too many are in transit, the bytes go without it. */
static ssize_t write_out(struct fd_stream *self, struct span bytes)
{
    if (self->enclosed >= 0) {
        ssize_t sent = send_with_descriptors(self->out, bytes, &self->enclosed, 1);
        if (sent < 0 && errno == EAGAIN)
            return -1;
        close_at(&self->enclosed);
        if (sent >= 0)
            return sent;
    }
    return write(self->out, bytes.data, bytes.len);
}

/* A failed write is reported by the reading side, after whatever the peer said last. */
static size_t fd_write(struct stream *stream, struct span bytes)
{
    struct fd_stream *self = container_of(stream, struct fd_stream, stream);
    ssize_t wrote = write_out(self, bytes);
    if (wrote < 0 && errno != EAGAIN && errno != EINTR)
        return bytes.len;
    if (wrote < (ssize_t)bytes.len)
        watch_set(write_watch(self), write_watch(self)->events | UV_WRITABLE);
    return (size_t)MAX(wrote, 0);
}

static void fd_close(struct stream *stream)
{
    struct fd_stream *self = container_of(stream, struct fd_stream, stream);
    watch_stop(&self->reading);
    watch_stop(&self->writing);
    if (self->out != self->in)
        close(self->out);
    close(self->in);
    close_at(&self->enclosed);
    free(self);
}

static void drained(struct fd_stream *self)
{
    watch_set(write_watch(self), write_watch(self)->events & ~UV_WRITABLE);
    self->stream.on_drain(&self->stream);
}

static void on_writing(struct watch *watch, int events)
{
    drained(container_of(watch, struct fd_stream, writing));
}

/* One callback a turn, since any of them may close the stream. */
static void on_reading(struct watch *watch, int events)
{
    static char input[2 * MUX_CHUNK];
    struct fd_stream *self = container_of(watch, struct fd_stream, reading);
    if (events & watch->events & UV_WRITABLE) {
        drained(self);
        return;
    }
    ssize_t got = read(self->in, input, sizeof input);
    if (got > 0) {
        self->stream.on_data(&self->stream, (struct span){ input, (size_t)got });
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        const char *cause = got ? strerror(errno) : "the other end closed the stream";
        watch_stop(&self->reading);
        watch_stop(&self->writing);
        self->stream.on_end(&self->stream, ERROR(EHOSTUNREACH, "%s", cause));
    }
}

struct stream *stream_from_fds(int in, int out)
{
    struct fd_stream *self = NEW(struct fd_stream);
    self->stream = (struct stream){ .write = fd_write, .close = fd_close, .enclose = fd_enclose };
    self->in = in;
    self->out = out;
    self->enclosed = -1;
    widen_socket(out);
    watch_start(&self->reading, in, UV_READABLE, on_reading);
    if (out != in)
        watch_start(&self->writing, out, 0, on_writing);
    return &self->stream;
}
