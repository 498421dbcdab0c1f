/* Learning whether a stream leads to the helper, and then handing it on as if it were unread. */
#include "providers/kit/task.h"

#include "common/protocol.h"

enum {
    NOISE_MAX = 64 * KIB
};

struct greeting_wait {
    struct stream stream;
    struct stream *inner;
    struct task *task; /* until the greeting */
    outcome_fn *otherwise;
    struct buf heard;
    struct error end;
    struct timer replay;
};

static size_t pass_write(struct stream *stream, struct span bytes)
{
    struct stream *inner = container_of(stream, struct greeting_wait, stream)->inner;
    return inner->write(inner, bytes);
}

static void drop_listener(void *what)
{
    struct greeting_wait *self = what;
    self->inner->close(self->inner);
    timer_stop(&self->replay);
    buf_free(&self->heard);
    free(self);
}

static void pass_close(struct stream *stream)
{
    drop_listener(container_of(stream, struct greeting_wait, stream));
}

/* One callback a turn, since any of them may close the stream. */
static void on_replay(struct timer *timer)
{
    struct greeting_wait *self = container_of(timer, struct greeting_wait, replay);
    if (!self->stream.on_data) {
        timer_start(timer, 1, on_replay);
    } else if (self->heard.len) {
        cleanup_buf struct buf heard = self->heard;
        self->heard = (struct buf){ 0 };
        if (self->end.code)
            timer_start(timer, 1, on_replay);
        self->stream.on_data(&self->stream, buf_span(&heard));
    } else {
        self->stream.on_end(&self->stream, ERROR(self->end.code, "%s", self->end.text));
    }
}

static void give_up(struct greeting_wait *self, const struct error *why)
{
    struct span noise = text_trim(buf_span(&self->heard));
    struct task *task = self->task;
    outcome_fn *otherwise = self->otherwise;
    struct error err = *why;
    if (noise.len)
        error_format(&err, why->code, "%.*s", (int)noise.len, noise.data);
    drop_listener(self);
    task_resume(task, otherwise, &err);
}

static void on_data(struct stream *inner, struct span bytes)
{
    struct greeting_wait *self = inner->user;
    if (!self->task && !self->heard.len) {
        self->stream.on_data(&self->stream, bytes);
        return;
    }
    buf_add_span(&self->heard, bytes);
    if (!self->task)
        return;
    if (memmem(self->heard.data, self->heard.len, GUEST_GREETING, strlen(GUEST_GREETING))) {
        self->task->job->stream = &self->stream;
        timer_start(&self->replay, 1, on_replay);
        task_resume(steal(&self->task), task_end, NULL);
    } else if (self->heard.len > NOISE_MAX) {
        give_up(self, ERROR(EREMOTEIO, "something other than the helper answered"));
    }
}

static void on_drain(struct stream *inner)
{
    struct greeting_wait *self = inner->user;
    if (self->stream.on_drain)
        self->stream.on_drain(&self->stream);
}

static void on_end(struct stream *inner, const struct error *why)
{
    struct greeting_wait *self = inner->user;
    self->end = *why;
    if (self->task)
        give_up(self, why);
    else
        timer_start(&self->replay, 1, on_replay);
}

void task_await_greeting(struct task *task, struct stream *stream, outcome_fn *otherwise)
{
    struct greeting_wait *self = NEW(struct greeting_wait);
    *self = (struct greeting_wait){
        { pass_write, pass_close, stream->flight_limit }, stream, task, otherwise
    };
    stream->user = self;
    stream->on_data = on_data;
    stream->on_drain = on_drain;
    stream->on_end = on_end;
    task_wait(task, drop_listener, self);
}
