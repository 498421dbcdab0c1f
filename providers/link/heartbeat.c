/* Watches a link that is up, for idleness and for silence. */
#include "common/log.h"
#include "providers/link/internal.h"

enum {
    HEARTBEATS_PER_TIMEOUT = 4,
    HEARTBEATS_TO_SILENCE = 3, /* a ping goes after the first */
};

static bool is_idle(struct link *link)
{
    const struct sandbox *sandbox = link->sandbox;
    uint64_t limit = sandbox->provider->idle_link_ms;
    if (mux_activity(link->session->mux) != link->activity || link->calls || sandbox->users ||
        sandbox_has_live_runs(sandbox))
        link->active_at = monotonic_ms();
    link->activity = mux_activity(link->session->mux);
    return limit && monotonic_ms() - link->active_at >= limit;
}

/* Counts heartbeats, not time, so that a daemon that was itself held up blames nobody. */
static void on_heartbeat(struct timer *timer)
{
    struct link *link = container_of(timer, struct link, heartbeat);
    struct sandbox *sandbox = link->sandbox;
    mux_trim(link->session->mux);
    if (is_idle(link)) {
        link_close(sandbox, ERROR(EHOSTUNREACH, "the link to %s was idle", sandbox->path));
    } else if (link->quiet_heartbeats == HEARTBEATS_TO_SILENCE) {
        error_format(&link->trouble, EHOSTUNREACH, "the link has gone silent");
        log_action("%s: link down: it has gone silent", sandbox->path);
        link_broke(link, link_timeout_ms / 2);
        sandbox_inspect(sandbox, NULL);
        sandbox_announce(sandbox);
    } else if (link->quiet_heartbeats || link->calls ||
               !sandbox->provider->driver->is_on_this_host) {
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
