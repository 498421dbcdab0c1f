#include "providers/guest/runs/awake.h"

enum {
    TICK_MIN_MS = 50,
    TICK_MAX_MS = 1000,
    /* A helper that is merely short of processor time is not this late. */
    LATENESS_OF_PAUSE_MS = 250,
};

static struct guest_timer tick;
static uint64_t tick_ms, tick_expected_at, paused_ms;
static size_t timer_count;

static void on_tick(struct guest_timer *timer);

/* Each reading counts as a tick, since after a pause another timer may fire before the tick does.
 */
static uint64_t read_clock(void)
{
    uint64_t now = monotonic_ms();
    if (timer_count && now > tick_expected_at + LATENESS_OF_PAUSE_MS)
        paused_ms += now - tick_expected_at;
    tick_expected_at = now + tick_ms;
    timer_start(&tick, tick_ms, on_tick);
    return now - paused_ms;
}

static void on_tick(struct guest_timer *timer)
{
    read_clock();
}

static void on_due(struct guest_timer *inner)
{
    struct awake_timer *timer = container_of(inner, struct awake_timer, timer);
    void (*fire)(struct awake_timer *) = timer->fire;
    uint64_t now = read_clock();
    if (now < timer->due) {
        timer_start(inner, timer->due - now, on_due);
        return;
    }
    awake_timer_stop(timer);
    fire(timer);
}

void awake_timer_start(struct awake_timer *timer, uint64_t ms, void (*fire)(struct awake_timer *))
{
    awake_timer_stop(timer);
    uint64_t longest_tick_ms = timer_count ? tick_ms : TICK_MAX_MS;
    tick_ms = MIN(longest_tick_ms, MAX(ms / 20, TICK_MIN_MS));
    timer->due = read_clock() + ms;
    timer->fire = fire;
    timer_count++;
    timer_start(&timer->timer, ms, on_due);
}

void awake_timer_stop(struct awake_timer *timer)
{
    if (!timer->fire)
        return;
    timer->fire = NULL;
    timer_stop(&timer->timer);
    if (--timer_count == 0)
        timer_stop(&tick);
}
