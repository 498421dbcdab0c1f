#include "providers/io/loop.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <utlist.h>

enum {
    SPARE_DESCRIPTORS = 160 /* for the journals that are kept open, and what is open in passing */
};

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void timer_stop(struct timer *timer)
{
    if (timer->handle)
        uv_close((uv_handle_t *)steal(&timer->handle), free_handle);
}

static void on_timer(uv_timer_t *handle)
{
    struct timer *timer = handle->data;
    timer_stop(timer);
    timer->fire(timer);
}

void timer_start(struct timer *timer, uint64_t ms, void (*fire)(struct timer *))
{
    if (!timer->handle) {
        timer->handle = NEW(uv_timer_t);
        uv_timer_init(uv_default_loop(), timer->handle);
        timer->handle->data = timer;
    }
    timer->fire = fire;
    uv_timer_start(timer->handle, on_timer, ms, 0);
}

/* The check handle runs the queue after the poll; the idle one keeps the poll from sleeping. */
static struct soon *queue;
static uv_check_t after_poll;
static uv_idle_t no_sleep;

void soon_stop(struct soon *soon)
{
    if (soon->run)
        DL_DELETE(queue, soon);
    soon->run = NULL;
}

static void stay_awake(uv_idle_t *handle)
{
}

static void run_queue(uv_check_t *handle)
{
    /* Bounded, so that work which asks for more cannot starve the poll. */
    for (int budget = 256; queue && budget > 0; budget--) {
        struct soon *soon = queue;
        void (*run)(struct soon *) = soon->run;
        soon_stop(soon);
        run(soon);
    }
    if (!queue)
        uv_idle_stop(&no_sleep);
}

void soon_start(struct soon *soon, void (*run)(struct soon *))
{
    if (!after_poll.loop) {
        uv_check_init(uv_default_loop(), &after_poll);
        uv_check_start(&after_poll, run_queue);
        uv_unref((uv_handle_t *)&after_poll);
        uv_idle_init(uv_default_loop(), &no_sleep);
    }
    if (!soon->run)
        DL_APPEND(queue, soon);
    soon->run = run;
    uv_idle_start(&no_sleep, stay_awake);
}

static void on_poll(uv_poll_t *handle, int status, int events)
{
    struct watch *watch = handle->data;
    if (status < 0) { /* libuv has stopped polling */
        events = UV_READABLE | UV_WRITABLE;
        uv_poll_start(handle, watch->events, on_poll);
    }
    watch->ready(watch, events);
}

void watch_set(struct watch *watch, int events)
{
    if (watch->handle && events != watch->events)
        uv_poll_start(watch->handle, events, on_poll);
    watch->events = events;
}

void watch_start(struct watch *watch, int fd, int events, void (*ready)(struct watch *, int))
{
    *watch = (struct watch){ .handle = NEW(uv_poll_t), .ready = ready };
    if (uv_poll_init(uv_default_loop(), watch->handle, fd) < 0)
        abort(); /* not a descriptor that can be polled: the caller's mistake */
    watch->handle->data = watch;
    watch_set(watch, events);
}

void watch_stop(struct watch *watch)
{
    if (watch->handle)
        uv_close((uv_handle_t *)steal(&watch->handle), free_handle);
}

int check_spare_descriptors(struct error *err)
{
    int taken[SPARE_DESCRIPTORS], count = 0;
    while (count < SPARE_DESCRIPTORS &&
           (taken[count] = fcntl(uv_backend_fd(uv_default_loop()), F_DUPFD_CLOEXEC, 0)) >= 0)
        count++;
    for (int i = 0; i < count; i++)
        close(taken[i]);
    struct rlimit files;
    if (count == SPARE_DESCRIPTORS || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return 0;
    return error_set(
        err, EDQUOT,
        "the daemon has too few of its %ju descriptors left for another sandbox: destroy "
        "some, or mount with a higher ulimit -Hn (systemd's LimitNOFILE)",
        (uintmax_t)files.rlim_cur);
}

void op_wait(struct op **waiters, struct op *op)
{
    DL_APPEND(*waiters, op);
}

void op_leave(struct op **waiters, struct op *op)
{
    DL_DELETE(*waiters, op);
}

void op_finish_all(struct op **waiters, const struct error *err)
{
    /* The first to finish may free whatever holds the list or the error. */
    const struct error copy = err ? *err : (struct error){ 0 };
    struct op *waiting = steal(waiters), *op, *next;
    DL_FOREACH_SAFE (waiting, op, next)
        op->done(op, copy.code ? &copy : NULL);
}

struct heap_op {
    struct op op;
    then_fn *then;
    void *context;
};

static void step_done(struct op *op, const struct error *err)
{
    struct heap_op *step = container_of(op, struct heap_op, op);
    if (step->then)
        step->then(step->context, err, buf_span(&op->result));
    buf_free(&op->result);
    free(step);
}

struct op *op_then(then_fn *then, void *context)
{
    struct heap_op *step = NEW(struct heap_op);
    *step = (struct heap_op){ { .done = step_done }, then, context };
    return &step->op;
}

struct gather {
    struct op *op;
    size_t pending;
    struct error first;
};

struct gather *gather_begin(struct op *op)
{
    struct gather *gather = NEW(struct gather);
    gather->op = op;
    gather->pending = 1;
    return gather;
}

void gather_end(struct gather *gather)
{
    if (--gather->pending > 0)
        return;
    gather->op->done(gather->op, gather->first.code ? &gather->first : NULL);
    free(gather);
}

static void part_done(void *context, const struct error *err, struct span result)
{
    struct gather *gather = context;
    if (err && !gather->first.code)
        gather->first = *err;
    gather_end(gather);
}

struct op *gather_part(struct gather *gather)
{
    gather->pending++;
    return op_then(part_done, gather);
}
