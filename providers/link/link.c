/* Keeps a session with the helper going over whatever streams the driver can give. */
#include "common/log.h"
#include "providers/link/internal.h"

enum {
    BACKOFF_FIRST_MS = 20,
    BACKOFF_NEAR_MS = 1000, /* the most, until the link has been down for a minute */
    BACKOFF_FAR_MS = 15000,
    DOWN_LONG_MS = 60000,
};

struct link_stats link_stats;
uint64_t link_timeout_ms;

struct link *link_new(const struct link_spec *spec)
{
    struct link *link = NEW(struct link);
    *link = (struct link){ spec->sandbox, spec->events, spec->name, spec->idle_ms,
                           spec->is_never_silent };
    return link;
}

bool link_is_up(const struct link *link)
{
    return link->phase == UP;
}

uint64_t link_mark(const struct link *link)
{
    return link->times_up - link_is_up(link);
}

bool link_was_up_since(const struct link *link, uint64_t mark)
{
    return link->times_up != mark;
}

static bool is_passing(const struct error *err)
{
    return err->code == EHOSTUNREACH || err->code == ETIMEDOUT;
}

const struct error *link_trouble(const struct link *link)
{
    bool is_trying = link->phase != IDLE || link->retry.handle;
    return is_trying && link->trouble.code ? &link->trouble : NULL;
}

/* Sessions. */

static void wake(struct mux *mux)
{
    struct session *session = mux_owner(mux);
    if (session->link->session == session)
        link_flush_soon(session->link);
}

static const struct mux_ops session_ops = { .wake = wake };

static struct session *session_new(struct link *link, uint64_t id)
{
    struct session *session = NEW(struct session);
    *session = (struct session){ link, .id = id, .offer = -1 };
    return session;
}

void session_begin(struct link *link, uint64_t id)
{
    link->session = session_new(link, id);
    link->session->mux = mux_new(&session_ops, link->session);
    link->events->can_open_channels(link->sandbox);
}

static struct mux *waiting_mux(struct link *link)
{
    if (!link->waiting) {
        link->waiting = session_new(link, 0);
        link->waiting->mux = mux_new_waiting(&session_ops, link->waiting);
    }
    return link->waiting->mux;
}

void link_end_waiting(struct link *link)
{
    if (link->waiting && !link->session)
        session_begin(link, random_id());
    cleanup_free struct session *waiting = steal(&link->waiting);
    if (!waiting)
        return;
    close_at(&link->session->offer);
    link->session->offer = waiting->offer;
    mux_absorb(link->session->mux, waiting->mux);
}

static void free_session(struct soon *soon)
{
    cleanup_free struct session *session = container_of(soon, struct session, ending);
    struct link *link = session->link;
    close_at(&session->offer);
    mux_free(session->mux, &session->why_ended);
    if (link->session) /* whatever held a channel of the old session can open one in the new */
        link->events->can_open_channels(link->sandbox);
    link->events->unref(link->sandbox);
}

/* Its channels close later in this turn, since this may be called from one of them. */
static void free_soon(struct session *session, const struct error *why)
{
    session->why_ended = *why;
    session->link->events->ref(session->link->sandbox);
    soon_start(&session->ending, free_session);
}

void session_end(struct link *link, const struct error *why)
{
    timer_stop(&link->patience);
    if (!link->session)
        return;
    log_action("%s: link session ended: %s", link->name, why->text);
    free_soon(steal(&link->session), why);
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
    link->events->gave_up(link->sandbox, why);
}

static void on_impatience(struct timer *timer)
{
    struct link *link = container_of(timer, struct link, patience);
    bool is_in_doubt = link->session->is_known;
    if (!link->trouble.code)
        error_format(&link->trouble, EHOSTUNREACH, "it has not answered in %g s",
                     (double)link_timeout_ms / 1000);
    give_up(link, ERROR(is_in_doubt ? ETIMEDOUT : EHOSTUNREACH, "%s cannot be reached: %s",
                        link->name, link->trouble.text));
    if (link->phase == AWAITING_WELCOME) { /* the hello named that session */
        link_hang_up(link);
        retry_later(link);
    }
    link->events->trouble_changed(link->sandbox);
}

void link_be_patient(struct link *link, uint64_t ms)
{
    if (link->session && !link->patience.handle && !link->events->is_being_made(link->sandbox))
        timer_start(&link->patience, ms, on_impatience);
}

static bool is_wanted(const struct link *link)
{
    return link->session || link->events->wants_link(link->sandbox);
}

void link_attempt_failed(struct link *link, const struct error *why)
{
    log_action("%s: link attempt failed: %s", link->name, why->text);
    link->trouble = *why;
    link_hang_up(link);
    if (link->events->is_being_made(link->sandbox)) {
        session_end(link, &link->trouble);
        return;
    }
    bool is_final = !is_passing(&link->trouble);
    if (is_final && !(link->session && link->session->is_known))
        give_up(link, &link->trouble);
    if (!is_final || is_wanted(link))
        retry_later(link);
    else
        link->is_down = false; /* the next call tries for itself */
    link->events->attempt_failed(link->sandbox, &link->trouble);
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

void link_distrust(struct link *link, const struct error *why)
{
    if (link->phase == IDLE) /* an earlier message of the same read has ended the link already */
        return;
    error_format(&link->trouble, EREMOTEIO, "the helper in %s broke the protocol: %s", link->name,
                 why->text);
    give_up(link, &link->trouble);
    link_hang_up(link);
    bool is_habit = link->lied_at && monotonic_ms() - link->lied_at < DOWN_LONG_MS;
    link->lied_at = monotonic_ms();
    link->penalty_ms = is_habit ? MIN(2 * link->penalty_ms, BACKOFF_FAR_MS) : BACKOFF_NEAR_MS;
    link->backoff_ms = BACKOFF_NEAR_MS;
    timer_start(&link->retry, link->penalty_ms, on_retry);
    link->events->trouble_changed(link->sandbox);
}

void link_come_up(struct link *link)
{
    struct session *session = link->session;
    log_action("%s: link %s", link->name, session->is_known ? "resumed" : "up");
    link->phase = UP;
    link->times_up++;
    link->trouble.code = 0;
    link->is_down = false;
    link->quiet_heartbeats = 0;
    link_stats.links++;
    timer_stop(&link->attempt);
    timer_stop(&link->patience);
    if (!session->is_known)
        link->events->session_is_new(link->sandbox, session->mux);
    session->is_known = true;
    link_flush_soon(link);
    link->events->can_open_channels(link->sandbox);
    link->events->came_up(link->sandbox);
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

void link_wake(struct link *link)
{
    struct error refusal;
    if (is_wanted(link) && link->events->reach(link->sandbox, &refusal) > 0)
        connect_if_idle(link);
}

struct channel *link_open(struct link *link, const char *service, struct span args,
                          const struct channel_ops *ops, void *owner, struct error *err)
{
    int reach = link->events->reach(link->sandbox, err);
    if (reach < 0)
        return NULL;
    if (args.len > MUX_ARGS_MAX) {
        error_format(err, E2BIG, "the request is over %zu MiB", MUX_ARGS_MAX / MIB);
        return NULL;
    }
    if (link->is_down) {
        bool passes = is_passing(&link->trouble);
        error_format(err, passes ? EHOSTUNREACH : link->trouble.code, "%s cannot be reached: %s",
                     link->name, link->trouble.text);
        connect_if_idle(link);
        return NULL;
    }
    if (!link->session)
        session_begin(link, random_id());
    log_request("%s: asks the helper for %s", link->name, service);
    bool must_wait = link->events->must_wait(link->sandbox, service);
    struct channel *channel =
        mux_open(must_wait ? waiting_mux(link) : link->session->mux, service, args, ops, owner);
    if (reach > 0)
        connect_if_idle(link);
    return channel;
}

int link_count_call(struct link *link, int change)
{
    return link->calls += change;
}

void link_close_session(struct link *link, const struct error *why)
{
    session_end(link, why);
    link_hang_up(link);
    link->is_down = false;
    link->trouble.code = 0;
    link->backoff_ms = 0;
}

void link_close(struct link *link, const struct error *why)
{
    link_close_session(link, why);
    if (link->waiting)
        free_soon(steal(&link->waiting), why);
}
