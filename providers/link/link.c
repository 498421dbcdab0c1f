/* Keeps a session with the guest going over whatever streams the driver can give. */
#include "common/log.h"
#include "providers/link/internal.h"
#include "providers/runs/run.h"
#include "providers/sandbox/lifecycle.h"

enum {
    BACKOFF_FIRST_MS = 20,
    BACKOFF_NEAR_MS = 1000, /* the most, until the link has been down for a minute */
    BACKOFF_FAR_MS = 15000,
    DOWN_LONG_MS = 60000,
};

struct link_stats link_stats;

static struct link *link_of(struct sandbox *sandbox)
{
    if (!sandbox->link) {
        sandbox->link = NEW(struct link);
        sandbox->link->sandbox = sandbox;
    }
    return sandbox->link;
}

bool link_is_up(const struct sandbox *sandbox)
{
    return sandbox->link && sandbox->link->phase == UP;
}

uint64_t link_mark(const struct sandbox *sandbox)
{
    return sandbox->link ? sandbox->link->times_up - link_is_up(sandbox) : 0;
}

bool link_was_up_since(const struct sandbox *sandbox, uint64_t mark)
{
    return sandbox->link && sandbox->link->times_up != mark;
}

static bool is_passing(const struct error *err)
{
    return err->code == EHOSTUNREACH || err->code == ETIMEDOUT;
}

const struct error *link_trouble(const struct sandbox *sandbox)
{
    const struct link *link = sandbox->link;
    bool is_trying = link && (link->phase != IDLE || link->retry.handle);
    return is_trying && link->trouble.code ? &link->trouble : NULL;
}

/* Sessions. */

static void wake(struct mux *mux)
{
    struct session *session = mux_owner(mux);
    if (session->link->session == session)
        link_flush_soon(session->link);
}

void session_begin(struct link *link, uint64_t id)
{
    static const struct mux_ops ops = { .wake = wake };
    struct session *session = link->session = NEW(struct session);
    session->link = link;
    session->id = id;
    session->mux = mux_new(&ops, session);
    roster_attach(link->sandbox);
}

static void free_session(struct soon *soon)
{
    cleanup_free struct session *session = container_of(soon, struct session, ending);
    mux_free(session->mux, &session->why_ended);
    if (session->link->session)
        roster_attach(session->sandbox); /* what held a channel of this one is free again */
    sandbox_unref(session->sandbox);
}

/* Its channels close later in this turn, since this may be called from one of them. */
void session_end(struct link *link, const struct error *why)
{
    struct session *session = steal(&link->session);
    timer_stop(&link->patience);
    if (!session)
        return;
    log_action("%s: link session ended: %s", link->sandbox->path, why->text);
    session->why_ended = *why;
    session->sandbox = sandbox_ref(link->sandbox);
    soon_start(&session->ending, free_session);
}

/* When to try again, and when to give up. */

static void on_retry(struct timer *timer)
{
    link_dial(container_of(timer, struct link, retry));
}

static void retry_later(struct link *link)
{
    bool is_long = monotonic_ms() - link->broke_at > DOWN_LONG_MS;
    timer_start(&link->retry, link->backoff_ms, on_retry);
    link->backoff_ms = MIN(MAX(2 * link->backoff_ms, BACKOFF_FIRST_MS),
                           is_long ? BACKOFF_FAR_MS : BACKOFF_NEAR_MS);
}

static void give_up(struct link *link, const struct error *why)
{
    link->is_down = true;
    session_end(link, why);
    sandbox_set_error(link->sandbox, why);
}

static void on_impatience(struct timer *timer)
{
    struct link *link = container_of(timer, struct link, patience);
    bool is_in_doubt = link->session->is_known;
    if (!link->trouble.code)
        error_format(&link->trouble, EHOSTUNREACH, "it has not answered in %g s",
                     (double)link_timeout_ms / 1000);
    give_up(link, ERROR(is_in_doubt ? ETIMEDOUT : EHOSTUNREACH, "%s cannot be reached: %s",
                        link->sandbox->path, link->trouble.text));
    if (link->phase == AWAITING_WELCOME) { /* the hello named that session */
        link_hang_up(link);
        retry_later(link);
    }
    sandbox_announce(link->sandbox);
}

void link_be_patient(struct link *link, uint64_t ms)
{
    if (link->session && !link->patience.handle && link->sandbox->state != SB_CREATING)
        timer_start(&link->patience, ms, on_impatience);
}

static bool is_wanted(const struct sandbox *sandbox)
{
    return (sandbox->link && sandbox->link->session) || sandbox_has_live_runs(sandbox) ||
           sandbox->provider->driver->stays_linked;
}

void link_attempt_failed(struct link *link, const struct error *why)
{
    struct sandbox *sandbox = link->sandbox;
    log_action("%s: link attempt failed: %s", sandbox->path, why->text);
    link->trouble = *why;
    link_hang_up(link);
    if (sandbox->state == SB_CREATING) {
        session_end(link, &link->trouble);
        return;
    }
    bool is_final = !is_passing(&link->trouble);
    if (is_final && !(link->session && link->session->is_known))
        give_up(link, &link->trouble);
    if (!is_final || is_wanted(sandbox))
        retry_later(link);
    else
        link->is_down = false; /* the next call tries for itself */
    sandbox_inspect(sandbox, NULL);
    if (!sandbox->provider->driver->is_on_this_host && link->trouble.code != ENODEV &&
        link->trouble.code != EHOSTDOWN) /* or the inspection will say it better */
        sandbox_announce(sandbox);
}

/* The first try at a new stream is at once, unless the last one hardly lived. */
void link_broke(struct link *link, uint64_t patience_ms)
{
    link_hang_up(link);
    link->broke_at = monotonic_ms();
    if (link->broke_at - link->attempted_at > BACKOFF_NEAR_MS)
        link->backoff_ms = 0;
    link_be_patient(link, patience_ms);
    retry_later(link);
}

void link_distrust(struct sandbox *sandbox, const struct error *why)
{
    struct link *link = link_of(sandbox);
    if (link->phase == IDLE) /* what it said with the same breath has ended the link already */
        return;
    error_format(&link->trouble, EREMOTEIO, "the helper in %s broke the protocol: %s",
                 sandbox->path, why->text);
    give_up(link, &link->trouble);
    link_hang_up(link);
    bool is_habit = link->lied_at && monotonic_ms() - link->lied_at < DOWN_LONG_MS;
    link->lied_at = monotonic_ms();
    link->penalty_ms = is_habit ? MIN(2 * link->penalty_ms, BACKOFF_FAR_MS) : BACKOFF_NEAR_MS;
    link->backoff_ms = BACKOFF_NEAR_MS;
    timer_start(&link->retry, link->penalty_ms, on_retry);
    sandbox_announce(sandbox);
}

void link_come_up(struct link *link)
{
    struct session *session = link->session;
    log_action("%s: link %s", link->sandbox->path, session->is_known ? "resumed" : "up");
    link->phase = UP;
    link->times_up++;
    free(steal(&link->sandbox->unseen));
    link->trouble.code = 0;
    link->is_down = false;
    link->quiet_heartbeats = 0;
    link_stats.links++;
    timer_stop(&link->attempt);
    timer_stop(&link->patience);
    if (!session->is_known)
        setup_open(link->sandbox, session->mux);
    session->is_known = true;
    link_flush_soon(link);
    roster_attach(link->sandbox);
    if (link->sandbox->state == SB_STANDBY)
        sandbox_observe(link->sandbox, SB_RUNNING, NULL);
    sandbox_announce(link->sandbox);
}

static void connect_if_idle(struct link *link)
{
    bool is_resting = link->retry.handle && monotonic_ms() - link->attempted_at < BACKOFF_NEAR_MS;
    if (link->phase != UP)
        link_be_patient(link, link_timeout_ms);
    if (link->phase != IDLE || is_resting)
        return;
    if (!link->retry.handle)
        link->broke_at = monotonic_ms();
    link_dial(link);
}

void link_wake(struct sandbox *sandbox)
{
    struct error refusal;
    if (sandbox->provider->is_open && is_wanted(sandbox) && lifecycle_reach(sandbox, &refusal) > 0)
        connect_if_idle(link_of(sandbox));
}

struct channel *link_open(struct sandbox *sandbox, const char *service, struct span args,
                          const struct channel_ops *ops, void *owner, struct error *err)
{
    int reach = lifecycle_reach(sandbox, err);
    if (reach < 0)
        return NULL;
    struct link *link = link_of(sandbox);
    if (args.len > MUX_ARGS_MAX) {
        error_format(err, E2BIG, "the request is over %zu MiB", MUX_ARGS_MAX / MIB);
        return NULL;
    }
    if (link->is_down) {
        bool passes = is_passing(&link->trouble);
        error_format(err, passes ? EHOSTUNREACH : link->trouble.code, "%s cannot be reached: %s",
                     sandbox->path, link->trouble.text);
        connect_if_idle(link);
        return NULL;
    }
    if (!link->session)
        session_begin(link, random_id());
    log_request("%s: asks the helper for %s", sandbox->path, service);
    struct channel *channel = mux_open(link->session->mux, service, args, ops, owner);
    if (reach > 0)
        connect_if_idle(link);
    return channel;
}

int link_count_call(struct sandbox *sandbox, int change)
{
    return sandbox->link->calls += change;
}

void link_close(struct sandbox *sandbox, const struct error *why)
{
    struct link *link = sandbox->link;
    if (!link)
        return;
    session_end(link, why);
    link_hang_up(link);
    link->is_down = false;
    link->trouble.code = 0;
    link->backoff_ms = 0;
}

void link_free(struct sandbox *sandbox)
{
    free(sandbox->link); /* it was closed when the sandbox left the listing */
}
