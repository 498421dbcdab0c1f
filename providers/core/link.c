/* Keeps a session with the guest going over whatever streams the driver can give. */
#include "journal/log.h"
#include "journal/state.h"
#include "providers/core/core.h"
#include "providers/core/lifecycle.h"
#include "providers/runs/run.h"

enum {
    BACKOFF_FIRST_MS = 20,
    BACKOFF_NEAR_MS = 1000, /* the most, until the link has been down for a minute */
    BACKOFF_FAR_MS = 15000,
    DOWN_LONG_MS = 60000,
    ATTEMPT_MS = 30000,
    FIRST_ATTEMPT_MS = 120000,
    PULSES_PER_TIMEOUT = 4,
    PULSES_TO_SILENCE = 3, /* a ping goes after the first */
    NOISE_MAX = 1 << 20,
    NOISE_KEPT = 400,
};

struct session {
    struct link *link;
    struct sandbox *sandbox; /* a reference, from when it is ended until it is freed */
    struct mux *mux;
    uint64_t id;
    bool is_known; /* to the guest */
    struct error why_ended;
    struct soon ending;
};

struct link {
    struct sandbox *sandbox;
    struct session *session;

    enum {
        IDLE,
        DIALING,
        AWAITING_GREETING,
        AWAITING_WELCOME,
        UP
    } phase;
    struct job *dialing;
    struct stream *stream;
    struct buf heard;
    size_t noise;
    bool is_stream_full;
    struct soon flush;

    struct error trouble; /* of the last attempt; cleared when one succeeds */
    bool is_down;         /* patience has run out, and calls fail at once */
    uint64_t broke_at, attempted_at, backoff_ms;
    uint64_t times_up;
    struct timer attempt, retry, patience;

    struct timer pulse;
    int quiet_pulses, calls;
    uint64_t activity, active_at;
};

struct link_stats link_stats;

static void dial(struct link *link);
static void on_pulse(struct timer *timer);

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

static void keep_pulse(struct link *link)
{
    if (!link->pulse.handle)
        timer_start(&link->pulse, MAX(link_timeout_ms / PULSES_PER_TIMEOUT, 1), on_pulse);
}

static void flush(struct soon *soon)
{
    struct link *link = container_of(soon, struct link, flush);
    if (link->phase != UP || link->is_stream_full)
        return;
    struct mux *mux = link->session->mux;
    struct span bytes = mux_output(mux);
    if (link->phase != UP || !bytes.len)
        return;
    size_t taken = link->stream->write(link->stream, bytes);
    link->is_stream_full = taken < bytes.len;
    link_stats.bytes_out += taken;
    mux_wrote(mux, taken);
    keep_pulse(link);
}

static void wake(struct mux *mux)
{
    struct session *session = mux_owner(mux);
    if (session->link->session == session)
        soon_start(&session->link->flush, flush);
}

static void begin_session(struct link *link, uint64_t id)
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
static void end_session(struct link *link, const struct error *why)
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

/* Streams. */

static void hang_up(struct link *link)
{
    link_stats.links -= link->phase == UP;
    link->phase = IDLE;
    link->is_stream_full = false;
    link->noise = 0;
    job_cancel(&link->dialing);
    if (link->stream)
        link->stream->close(link->stream);
    link->stream = NULL;
    buf_free(&link->heard);
    soon_stop(&link->flush);
    timer_stop(&link->attempt);
    timer_stop(&link->retry);
    timer_stop(&link->pulse);
}

static void on_retry(struct timer *timer)
{
    dial(container_of(timer, struct link, retry));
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
    end_session(link, why);
    sandbox_blame(link->sandbox, why);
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
        hang_up(link);
        retry_later(link);
    }
    sandbox_announce(link->sandbox);
}

static void be_patient(struct link *link, uint64_t ms)
{
    if (link->session && !link->patience.handle && link->sandbox->state != SB_CREATING)
        timer_start(&link->patience, ms, on_impatience);
}

static bool is_wanted(const struct sandbox *sandbox)
{
    return (sandbox->link && sandbox->link->session) || roster_has_unfinished(sandbox) ||
           sandbox->provider->driver->stays_linked;
}

static void attempt_failed(struct link *link, const struct error *why)
{
    struct sandbox *sandbox = link->sandbox;
    log_action("%s: link attempt failed: %s", sandbox->path, why->text);
    link->trouble = *why;
    hang_up(link);
    if (sandbox->state == SB_CREATING) {
        end_session(link, &link->trouble);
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
static void broke(struct link *link, uint64_t patience_ms)
{
    hang_up(link);
    link->broke_at = monotonic_ms();
    if (link->broke_at - link->attempted_at > BACKOFF_NEAR_MS)
        link->backoff_ms = 0;
    be_patient(link, patience_ms);
    retry_later(link);
}

void link_distrust(struct sandbox *sandbox, const struct error *why)
{
    struct link *link = link_of(sandbox);
    error_format(&link->trouble, EREMOTEIO, "the helper in %s broke the protocol: %s",
                 sandbox->path, why->text);
    give_up(link, &link->trouble);
    hang_up(link);
    link->backoff_ms = BACKOFF_NEAR_MS;
    timer_start(&link->retry, BACKOFF_NEAR_MS, on_retry);
    sandbox_announce(sandbox);
}

static bool is_idle(struct link *link)
{
    const struct sandbox *sandbox = link->sandbox;
    uint64_t limit = sandbox->provider->driver->idle_link_ms;
    if (mux_activity(link->session->mux) != link->activity || link->calls || sandbox->users ||
        roster_has_unfinished(sandbox))
        link->active_at = monotonic_ms();
    link->activity = mux_activity(link->session->mux);
    return limit && monotonic_ms() - link->active_at >= limit;
}

/* Counts pulses, not time, so that a daemon that was itself held up blames nobody. */
static void on_pulse(struct timer *timer)
{
    struct link *link = container_of(timer, struct link, pulse);
    struct sandbox *sandbox = link->sandbox;
    mux_trim(link->session->mux);
    if (is_idle(link)) {
        link_close(sandbox, ERROR(EHOSTUNREACH, "the link to %s was idle", sandbox->path));
    } else if (link->quiet_pulses == PULSES_TO_SILENCE) {
        error_format(&link->trouble, EHOSTUNREACH, "the link has gone silent");
        log_action("%s: link down: it has gone silent", sandbox->path);
        broke(link, link_timeout_ms / 2);
        sandbox_inspect(sandbox, NULL);
        sandbox_announce(sandbox);
    } else if (link->quiet_pulses || link->calls || !sandbox->provider->driver->is_on_this_host) {
        if (link->quiet_pulses++ == 1)
            mux_ping(link->session->mux);
        keep_pulse(link);
    }
}

static void say_hello(struct link *link)
{
    if (!link->session)
        begin_session(link, random_id());
    be_patient(link, link_timeout_ms);
    size_t flight = link->stream->flight_limit ? link->stream->flight_limit : MUX_FLIGHT_MAX;
    mux_limit_flight(link->session->mux, flight);
    cleanup_buf struct buf hello = { 0 };
    size_t mark = message_begin(&hello, HANDSHAKE_HELLO);
    put_u64(&hello, state_client());
    put_u64(&hello, link->session->id);
    put_u64(&hello, mux_received(link->session->mux));
    put_u32(&hello, (uint32_t)MIN(2 * link_timeout_ms + 5000, UINT32_MAX));
    put_u32(&hello, (uint32_t)flight);
    put_u64(&hello, (uint64_t)realtime_ns());
    message_end(&hello, mark);
    link->phase = AWAITING_WELCOME;
    buf_clear(&link->heard);
    if (link->stream->write(link->stream, buf_span(&hello)) < hello.len)
        attempt_failed(link, ERROR(EHOSTUNREACH, "the stream takes no input"));
}

static void hear_greeting(struct link *link, struct span bytes)
{
    buf_add_span(&link->heard, bytes);
    link->noise += bytes.len;
    if (memmem(link->heard.data, link->heard.len, GUEST_GREETING, strlen(GUEST_GREETING)))
        say_hello(link);
    else if (link->noise > NOISE_MAX)
        attempt_failed(link,
                       ERROR(EREMOTEIO, "the stream is full of text that is not the helper's"));
    else
        buf_drop(&link->heard, link->heard.len - MIN(link->heard.len, NOISE_KEPT));
}

static void come_up(struct link *link)
{
    struct session *session = link->session;
    log_action("%s: link %s", link->sandbox->path, session->is_known ? "resumed" : "up");
    link->phase = UP;
    link->times_up++;
    free(steal(&link->sandbox->unseen));
    link->trouble.code = 0;
    link->is_down = false;
    link->quiet_pulses = 0;
    link_stats.links++;
    timer_stop(&link->attempt);
    timer_stop(&link->patience);
    if (!session->is_known)
        setup_open(link->sandbox, session->mux);
    session->is_known = true;
    soon_start(&link->flush, flush);
    roster_attach(link->sandbox);
    if (link->sandbox->state == SB_STANDBY)
        sandbox_observe(link->sandbox, SB_RUNNING, NULL);
    sandbox_announce(link->sandbox);
}

/* Gives the bytes that follow the welcome. */
static struct span hear_welcome(struct link *link, struct span bytes)
{
    struct message welcome;
    int found = message_collect(&link->heard, &bytes, HANDSHAKE_MAX, &welcome);
    if (found == 0)
        return NO_BYTES;
    bool goes_on = found > 0 && get_u8(&welcome.body);
    uint64_t received = found > 0 ? get_u64(&welcome.body) : 0;
    struct session *session = link->session;
    if (found < 0 || welcome.type != HANDSHAKE_WELCOME || welcome.body.bad ||
        (goes_on && session->is_known && !mux_resume(session->mux, received))) {
        link_distrust(link->sandbox, ERROR(EPROTO, "its welcome makes no sense"));
        return NO_BYTES;
    }
    if (session->is_known && !goes_on) {
        end_session(link, ERROR(ETIMEDOUT,
                                "the helper in %s lost the session, so the outcome is "
                                "unknown",
                                link->sandbox->path));
        begin_session(link, session->id);
    }
    come_up(link);
    return bytes;
}

static void on_data(struct stream *stream, struct span bytes)
{
    struct link *link = stream->user;
    struct sandbox *sandbox = sandbox_ref(link->sandbox);
    struct error err;
    link_stats.bytes_in += bytes.len;
    link->quiet_pulses = 0;
    if (link->phase == AWAITING_GREETING)
        hear_greeting(link, bytes);
    else if (link->phase == AWAITING_WELCOME)
        bytes = hear_welcome(link, bytes);
    if (link->phase == UP && mux_feed(link->session->mux, bytes, &err) < 0)
        link_distrust(sandbox, &err);
    sandbox_unref(sandbox);
}

static void on_drain(struct stream *stream)
{
    struct link *link = stream->user;
    link->is_stream_full = false;
    soon_start(&link->flush, flush);
}

/* Whatever came in place of the greeting is the best account of what went wrong. */
static void fail_with_noise(struct link *link, const struct error *why)
{
    struct span said =
        link->phase == AWAITING_GREETING ? text_trim(buf_span(&link->heard)) : NO_BYTES;
    attempt_failed(link, ERROR(why->code, "%s%s%.*s", why->text, said.len ? "; it said: " : "",
                               (int)said.len, said.data));
}

static void on_end(struct stream *stream, const struct error *why)
{
    struct link *link = stream->user;
    log_action("%s: link down: %s", link->sandbox->path, why->text);
    if (link->phase == UP)
        broke(link, link_timeout_ms);
    else
        fail_with_noise(link, why);
}

static void on_dialled(void *context, struct job *job, const struct error *err)
{
    struct link *link = context;
    link->dialing = NULL;
    if (err) {
        attempt_failed(link, err);
        return;
    }
    link->phase = AWAITING_GREETING;
    link->stream = job->stream;
    link->stream->user = link;
    link->stream->on_data = on_data;
    link->stream->on_drain = on_drain;
    link->stream->on_end = on_end;
}

static void on_attempt_deadline(struct timer *timer)
{
    fail_with_noise(container_of(timer, struct link, attempt),
                    ERROR(EHOSTUNREACH, "the helper did not greet"));
}

static void dial(struct link *link)
{
    struct sandbox *sandbox = link->sandbox;
    timer_stop(&link->retry);
    link->phase = DIALING;
    link->attempted_at = monotonic_ms();
    link_stats.connects++;
    timer_start(&link->attempt,
                sandbox->state == SB_CREATING ? FIRST_ATTEMPT_MS : MAX(ATTEMPT_MS, link_timeout_ms),
                on_attempt_deadline);
    link->dialing = job_new(sandbox->provider, sandbox, on_dialled, link);
    job_run(link->dialing, sandbox->provider->driver->connect, "connection", 0);
}

static void connect_if_idle(struct link *link)
{
    bool is_resting = link->retry.handle && monotonic_ms() - link->attempted_at < BACKOFF_NEAR_MS;
    if (link->phase != UP)
        be_patient(link, link_timeout_ms);
    if (link->phase != IDLE || is_resting)
        return;
    if (!link->retry.handle)
        link->broke_at = monotonic_ms();
    dial(link);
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
        begin_session(link, random_id());
    log_request("%s: asks the helper for %s", sandbox->path, service);
    struct channel *channel = mux_open(link->session->mux, service, args, ops, owner);
    if (reach > 0)
        connect_if_idle(link);
    return channel;
}

void link_count_call(struct sandbox *sandbox, int change)
{
    sandbox->link->calls += change;
}

void link_close(struct sandbox *sandbox, const struct error *why)
{
    struct link *link = sandbox->link;
    if (!link)
        return;
    end_session(link, why);
    hang_up(link);
    link->is_down = false;
    link->trouble.code = 0;
    link->backoff_ms = 0;
}

void link_free(struct sandbox *sandbox)
{
    free(sandbox->link); /* it was closed when the sandbox left the listing */
}
