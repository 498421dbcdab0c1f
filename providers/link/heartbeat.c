/* Watches a link that is up, for idleness and for silence. */
#include "common/log.h"
#include "providers/link/internal.h"

enum {
    HEARTBEATS_PER_TIMEOUT = 4,
    HEARTBEATS_TO_SILENCE = 3, /* a ping goes after the first */
};

static bool is_idle(struct link *link, uint64_t ms)
{
    if (mux_activity(link->session->mux) != link->activity || link->calls ||
        link->events->is_in_use(link->sandbox))
        link->active_at = monotonic_ms();
    link->activity = mux_activity(link->session->mux);
    return ms && monotonic_ms() - link->active_at >= ms;
}

void link_close_if_idle(struct link *link, uint64_t ms)
{
    if (link_is_up(link) && is_idle(link, ms))
        link_close(link, ERROR(EHOSTUNREACH, "the link to %s was idle", link->name));
}

/* It counts heartbeats and not time, so a daemon that was itself held up drops no good link. */
static void on_heartbeat(struct timer *timer)
{
    struct link *link = container_of(timer, struct link, heartbeat);
    mux_trim(link->session->mux);
    if (is_idle(link, link->idle_ms)) {
        link_close(link, ERROR(EHOSTUNREACH, "the link to %s was idle", link->name));
    } else if (link->quiet_heartbeats == HEARTBEATS_TO_SILENCE) {
        error_format(&link->trouble, EHOSTUNREACH, "the link has gone silent");
        log_action("%s: link down: it has gone silent", link->name);
        link_broke(link, link_timeout_ms / 2);
        link->events->went_silent(link->sandbox);
    } else if (link->quiet_heartbeats || link->calls || !link->is_never_silent) {
        if (link->quiet_heartbeats++ == 1)
            mux_ping(link->session->mux);
        link_start_heartbeat(link);
    }
}

void link_start_heartbeat(struct link *link)
{
    if (!link->heartbeat.handle)
        timer_start(&link->heartbeat, MAX(link_timeout_ms / HEARTBEATS_PER_TIMEOUT, 1),
                    on_heartbeat);
}
