/* `ttl` and `idle`. */
#include "providers/sandbox/expiry.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/part.h"

#include <inttypes.h>

/* Timers stand still while a laptop sleeps, and a ttl does not. */
enum {
    CLOCK_CHECK_MS = 30000
};

int64_t sandbox_expires_at(const struct sandbox *sandbox)
{
    uint64_t ttl_ms = options_number(&sandbox->options, "ttl", 0);
    return ttl_ms ? sandbox->created_at + (int64_t)ttl_ms * 1000000 : 0;
}

static void expire(struct sandbox *sandbox, const char *option, struct order order)
{
    sandbox_event(sandbox, "sandbox.expired", json_pack("{s:s}", "option", option));
    lifecycle_order(sandbox, &order, op_then(NULL, NULL));
}

static void on_due(struct timer *timer)
{
    struct sandbox *sandbox = container_of(timer, struct sandbox, expiry);
    int64_t expires_at = sandbox_expires_at(sandbox), now = realtime_ns();
    uint64_t idle_ms = options_number(&sandbox->options, "idle", 0);
    bool can_expire = expires_at && sandbox->state != SB_GONE;
    bool can_idle = idle_ms && (sandbox->state == SB_RUNNING || sandbox->state == SB_STANDBY);
    if (!can_expire && !can_idle)
        return;

    bool is_busy = sandbox->transitions || sandbox->users || sandbox_is_busy(sandbox);
    if (is_busy)
        sandbox->used_at = monotonic_ms();
    uint64_t unused_ms = monotonic_ms() - sandbox->used_at, next_ms = CLOCK_CHECK_MS;
    if (can_expire && expires_at > now)
        next_ms = MIN(next_ms, (uint64_t)(expires_at - now) / 1000000 + 1);
    if (can_idle && idle_ms > unused_ms)
        next_ms = MIN(next_ms, idle_ms - unused_ms);
    timer_start(timer, next_ms, on_due);

    if (can_expire && expires_at <= now && sandbox->intent != INTENT_DESTROY)
        expire(sandbox, "ttl", (struct order){ VERB_DESTROY, .persists = true });
    else if (can_idle && unused_ms >= idle_ms)
        expire(sandbox, "idle", (struct order){ VERB_STOP });
}

void sandbox_check_expiry(struct sandbox *sandbox)
{
    if (sandbox->is_listed && sandbox->options.count)
        timer_start(&sandbox->expiry, 1, on_due);
}

int expiry_check_change(const struct sandbox *sandbox, struct options *changes, struct error *err)
{
    const struct option_value *ttl = options_find(changes, "ttl");
    if (!ttl)
        return 0;
    /* Of a sandbox that was made elsewhere, the first change counts as the creation. */
    uint64_t age_ms =
        sandbox->created_at ? (uint64_t)MAX(realtime_ns() - sandbox->created_at, 0) / 1000000 : 0;
    if (ttl->text[0] == '+' && ttl->number == 0)
        return error_set(err, EINVAL,
                         "ttl=+0 would destroy it now: use ctl/destroy, or ttl=0 for no ttl");
    if (ttl->text[0] == '+') {
        cleanup_free char *total = xasprintf("%" PRIu64 "s", (age_ms + ttl->number + 999) / 1000);
        return options_set(changes, TABLES(core_options), "ttl", total, err);
    }
    if (ttl->number && ttl->number <= age_ms)
        return error_set(err, EINVAL,
                         "ttl=%s counts from its creation, %" PRIu64
                         " s ago, and would destroy it now: write ttl=+%s to count from now",
                         ttl->text, age_ms / 1000, ttl->text);
    return 0;
}
