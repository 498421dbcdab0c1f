/*
 * Time in which the sandbox was not paused. Nothing tells the helper of a pause, and the clock goes
 * on through one. But the helper is frozen with everything else, so it keeps a slow tick while it
 * has such a timer, and takes a tick that comes far too late for a pause.
 */
#pragma once

#include "providers/guest/loop.h"

struct awake_timer {
    struct guest_timer timer;
    uint64_t due;                            /* on the clock that leaves pauses out */
    void (*fire)(struct awake_timer *timer); /* NULL while it is stopped */
};

/* Of each pause, up to a twentieth of `ms` is counted: at least 50 ms, and at most a second. */
void awake_timer_start(struct awake_timer *timer, uint64_t ms, void (*fire)(struct awake_timer *));
void awake_timer_stop(struct awake_timer *timer);
