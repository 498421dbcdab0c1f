/* The daemon has one loop, libuv's default. These make its handles easy to own. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

#include <uv.h>

/* All zeros is a stopped timer. Its owner may be freed as soon as it is stopped or has fired. */
struct timer {
    uv_timer_t *handle; /* NULL while it is stopped */
    void (*fire)(struct timer *timer);
};

void timer_start(struct timer *timer, uint64_t ms, void (*fire)(struct timer *));
void timer_stop(struct timer *timer);

/* Work for later in this turn of the loop, once however often it is asked for. */
struct soon {
    void (*run)(struct soon *soon); /* NULL unless it is waiting */
    struct soon *prev, *next;
};

void soon_start(struct soon *soon, void (*run)(struct soon *));
void soon_stop(struct soon *soon);

/* Readiness of a descriptor, as UV_READABLE and UV_WRITABLE. An error shows as both. */
struct watch {
    uv_poll_t *handle;
    int events;
    void (*ready)(struct watch *watch, int events);
};

/* Makes `fd` non-blocking. It stays the caller's, to close after watch_stop. */
void watch_start(struct watch *watch, int fd, int events, void (*ready)(struct watch *, int));
void watch_set(struct watch *watch, int events);
void watch_stop(struct watch *watch);

/* Before one more sandbox takes its own: EDQUOT unless enough stay free for those that there are.
 */
int check_spare_descriptors(struct error *err);

/*
 * Someone waiting for an outcome. The caller embeds it and keeps it alive; `done` is called
 * exactly once, with NULL for success, and perhaps before the call that took it returns.
 */
struct op {
    void (*done)(struct op *op, const struct error *err);
    struct buf result; /* the caller frees it */
    struct op *prev, *next;
};

static inline void op_finish(struct op *op, const struct error *err)
{
    op->done(op, err);
}

void op_wait(struct op **waiters, struct op *op);
void op_leave(struct op **waiters, struct op *op);
/* Finishes those that are waiting now; any that join meanwhile stay. */
void op_finish_all(struct op **waiters, const struct error *err);

/* An op on the heap, for one step of a longer task. It is freed after `then`, which may be NULL. */
typedef void then_fn(void *context, const struct error *err, struct span result);
struct op *op_then(then_fn *then, void *context);

/* Finishes `op` when every part has, with the first error among them. */
struct gather *gather_begin(struct op *op);
struct op *gather_part(struct gather *gather);
/* After the last part has been asked for. */
void gather_end(struct gather *gather);
