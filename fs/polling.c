#include "fs/polling.h"

#include "providers/io/loop.h"

enum {
    POLLING_NS = 100000,
    SKIPS_MAX = 256,
};

static struct {
    uv_idle_t idle; /* while this is active, the loop does not sleep */
    uint64_t until;
    unsigned misses; /* grows with each wait in vain, and shrinks with each that was not */
    unsigned skips;
} self;

static void on_turn(uv_idle_t *idle)
{
    if (uv_hrtime() < self.until)
        return;
    uv_idle_stop(idle);
    self.skips = self.misses;
    self.misses = MIN(2 * self.misses + 1, SKIPS_MAX);
}

void poll_briefly(void)
{
    if (!self.idle.loop)
        uv_idle_init(uv_default_loop(), &self.idle);
    uint64_t now = uv_hrtime();
    if (uv_is_active((uv_handle_t *)&self.idle))
        self.misses /= 2;
    else if (self.skips && self.skips--)
        return;
    self.until = now + POLLING_NS;
    uv_idle_start(&self.idle, on_turn);
}
