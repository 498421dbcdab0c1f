/* A child as a stream. */
#include "common/descriptors.h"
#include "providers/io/process.h"

#include <sys/socket.h>

enum {
    STATUS_WAIT_MS = 2000 /* from the end of its output to its exit */
};

struct child_stream {
    struct stream stream;
    struct stream *sockets; /* NULL once its output has ended */
    struct process *process;
    struct buf preamble;
    bool owes_drain;
    struct timer patience;
    void (*explain)(const struct child_result *result, struct error *why);
};

static bool send_preamble(struct child_stream *self)
{
    if (self->preamble.len)
        buf_drop(&self->preamble, self->sockets->write(self->sockets, buf_span(&self->preamble)));
    return self->preamble.len == 0;
}

static size_t write_to_child(struct stream *stream, struct span bytes)
{
    struct child_stream *self = container_of(stream, struct child_stream, stream);
    if (!self->sockets)
        return bytes.len;
    size_t taken = self->preamble.len ? 0 : self->sockets->write(self->sockets, bytes);
    self->owes_drain |= taken < bytes.len;
    return taken;
}

static void enclose_for_child(struct stream *stream, int fd)
{
    stream_enclose(container_of(stream, struct child_stream, stream)->sockets, fd);
}

static void close_child(struct stream *stream)
{
    struct child_stream *self = container_of(stream, struct child_stream, stream);
    if (self->sockets)
        self->sockets->close(self->sockets);
    process_kill(self->process);
    process_let_go(self->process);
    timer_stop(&self->patience);
    buf_free(&self->preamble);
    free(self);
}

static void report_end(struct timer *timer)
{
    struct child_stream *self = container_of(timer, struct child_stream, patience);
    struct child_result result = process_result(self->process);
    struct error why = result.error;
    if (why.code == 0)
        error_format(&why, EHOSTUNREACH, "%s exited with status 0%s%s", result.name,
                     *result.said ? ": " : "", result.said);
    if (why.code != ENOEXEC)
        why.code = EHOSTUNREACH;
    if (self->explain)
        self->explain(&result, &why);
    self->stream.on_end(&self->stream, &why);
}

static void on_exited(struct process *process)
{
    struct child_stream *self = process->owner;
    if (self->patience.handle)
        timer_start(&self->patience, 0, report_end);
}

static void on_end(struct stream *sockets, const struct error *why)
{
    struct child_stream *self = sockets->user;
    sockets->close(steal(&self->sockets));
    timer_start(&self->patience, self->process->has_exited ? 0 : STATUS_WAIT_MS, report_end);
}

static void on_data(struct stream *sockets, struct span bytes)
{
    struct child_stream *self = sockets->user;
    self->stream.on_data(&self->stream, bytes);
}

static void on_drain(struct stream *sockets)
{
    struct child_stream *self = sockets->user;
    if (send_preamble(self) && self->owes_drain) {
        self->owes_drain = false;
        self->stream.on_drain(&self->stream);
    }
}

/* Sockets, since their buffers can be large without using up the user's allowance for pipes. */
struct stream *child_stream(const struct child_spec *spec)
{
    struct child_stream *self = NEW(struct child_stream);
    self->stream = (struct stream){ .write = write_to_child,
                                    .close = close_child,
                                    .enclose = enclose_for_child };
    self->explain = spec->explain;
    int in[2] = { -1, -1 }, out[2] = { -1, -1 };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, out) == 0)
        widen_socket(out[1]);
    self->process = process_start(spec, in[0], out[1], on_exited, self);
    if (out[0] < 0) {
        close_at(&in[1]);
        timer_start(&self->patience, 0, report_end);
        return &self->stream;
    }
    self->sockets = stream_from_fds(out[0], in[1]);
    self->sockets->user = self;
    self->sockets->on_data = on_data;
    self->sockets->on_drain = on_drain;
    self->sockets->on_end = on_end;
    if (spec->input.len)
        buf_add_span(&self->preamble, spec->input);
    send_preamble(self);
    return &self->stream;
}
