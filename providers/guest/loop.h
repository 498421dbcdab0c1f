/* The supervisor's event loop. One event is handled at a time, so a callback may free anything. */
#pragma once

#include "common/error.h"

#include <sys/epoll.h>
#include <sys/resource.h>

struct guest_watch {
    int fd;
    void (*ready)(struct guest_watch *watch, uint32_t events);
    uint32_t events;
};

/* Level-triggered EPOLLIN and EPOLLOUT. With none, hang-ups are not reported either. */
void watch_set(struct guest_watch *watch, uint32_t events);
/* Stops watching and closes the descriptor, if there is one. */
void watch_close(struct guest_watch *watch);

struct guest_timer {
    void (*fire)(struct guest_timer *timer); /* NULL while it is stopped */
    uint64_t due;
    struct guest_timer *prev, *next;
};

void timer_start(struct guest_timer *timer, uint64_t ms, void (*fire)(struct guest_timer *));
void timer_stop(struct guest_timer *timer);

/* The loop reaps every child and orphan, and tells of those that are watched. */
struct guest_child {
    pid_t pid; /* 0 once it is reaped */
    void (*ended)(struct guest_child *child, int status, const struct rusage *usage);
    struct guest_child *prev, *next;
};

void child_watch(struct guest_child *child);
void child_unwatch(struct guest_child *child);

/* fork, with default signal handling in the child and no descriptor above 2 but those in `keep`. */
pid_t fork_clean(const int *keep, size_t count);

int loop_init(void (*on_terminate)(void), struct error *err);
_Noreturn void loop_run(void);
