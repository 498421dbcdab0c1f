/* One stream to the helper: dialling, the handshake, and the session's bytes in and out. */
#include "common/log.h"
#include "common/text.h"
#include "journal/state.h"
#include "providers/link/internal.h"

enum {
    ATTEMPT_MS = 30000,
    FIRST_ATTEMPT_MS = 120000,
    NOISE_MAX = 1 << 20,
    NOISE_KEPT = 400,
    COSTLY_MS = 20, /* of the daemon's time, for which every other sandbox waits */
};

/* Twice what a helper sends before it waits for an acknowledgement. */
#define BACKLOG_MAX (2 * (MUX_FLIGHT_MAX + MUX_ARGS_MAX))

static void flush(struct soon *soon)
{
    struct link *link = container_of(soon, struct link, flush);
    if (link->phase != UP || link->is_stream_full || link->is_stream_over)
        return;
    struct mux *mux = link->session->mux;
    struct span bytes = mux_output(mux);
    if (link->phase != UP || !bytes.len)
        return;
    if (link->session->offer >= 0)
        stream_enclose(link->stream, steal_fd(&link->session->offer));
    size_t taken = link->stream->write(link->stream, bytes);
    link->is_stream_full = taken < bytes.len;
    link_stats.bytes_out += taken;
    mux_wrote(mux, taken);
    link_start_heartbeat(link);
}

void link_flush_soon(struct link *link)
{
    soon_start(&link->flush, flush);
}

void link_hang_up(struct link *link)
{
    link_stats.links -= link->phase == UP;
    link->phase = IDLE;
    link->is_stream_full = link->is_stream_over = false;
    link->noise = 0;
    link->events->stop_dialling(link->sandbox);
    if (link->stream)
        link->stream->close(link->stream);
    link->stream = NULL;
    buf_free(&link->heard);
    buf_free(&link->backlog);
    soon_stop(&link->flush);
    timer_stop(&link->rest);
    timer_stop(&link->attempt);
    timer_stop(&link->retry);
    timer_stop(&link->heartbeat);
}

static void say_hello(struct link *link)
{
    if (!link->session)
        session_begin(link, random_id());
    link_be_patient(link, link_timeout_ms);
    size_t flight = link->stream->flight_limit ?: MUX_GUEST_FLIGHT_MAX;
    mux_limit_flight(link->session->mux, MIN(flight, MUX_FLIGHT_MAX));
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
        link_attempt_failed(link, ERROR(EHOSTUNREACH, "the stream takes no input"));
}

static void hear_greeting(struct link *link, struct span bytes)
{
    buf_add_span(&link->heard, bytes);
    link->noise += bytes.len;
    if (memmem(link->heard.data, link->heard.len, GUEST_GREETING, strlen(GUEST_GREETING)))
        say_hello(link);
    else if (link->noise > NOISE_MAX)
        link_attempt_failed(
            link, ERROR(EREMOTEIO, "the stream is full of text that is not the helper's"));
    else
        buf_drop(&link->heard, link->heard.len - MIN(link->heard.len, NOISE_KEPT));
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
        link_distrust(link, ERROR(EPROTO, "its welcome makes no sense"));
        return NO_BYTES;
    }
    if (session->is_known && !goes_on) {
        session_end(link, ERROR(ETIMEDOUT,
                                "the helper in %s lost the session, so the outcome is "
                                "unknown",
                                link->name));
        session_begin(link, session->id);
    }
    link_come_up(link);
    return bytes;
}

uint64_t link_cpu_ms(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000 + (uint64_t)used.tv_nsec / 1000000;
}

bool link_rest_if_costly(struct timer *rest, uint64_t began_ms, void (*rested)(struct timer *))
{
    uint64_t took_ms = link_cpu_ms() - began_ms;
    if (took_ms < COSTLY_MS)
        return false;
    uv_update_time(uv_default_loop()); /* or the rest would count from before the work */
    timer_start(rest, took_ms / 2, rested);
    return true;
}

static void on_rested(struct timer *timer);

static void feed(struct link *link, struct span bytes, uint64_t began_ms)
{
    struct error err;
    link->quiet_heartbeats = 0;
    if (mux_feed(link->session->mux, bytes, &err) < 0)
        link_distrust(link, &err);
    if (link->phase == UP)
        link_rest_if_costly(&link->rest, began_ms, on_rested);
}

static void on_rested(struct timer *timer)
{
    struct link *link = container_of(timer, struct link, rest);
    link->events->ref(link->sandbox);
    for (uint64_t began_ms = link_cpu_ms(); link->backlog.len && !link->rest.handle;) {
        cleanup_buf struct buf slice = { 0 }; /* a hang-up frees the backlog */
        buf_add(&slice, link->backlog.data, MIN(link->backlog.len, MUX_CHUNK));
        buf_drop(&link->backlog, slice.len);
        feed(link, buf_span(&slice), began_ms);
    }
    if (!link->backlog.len)
        buf_free(&link->backlog);
    if (!link->backlog.len && link->is_stream_over)
        link_broke(link, link_timeout_ms);
    link->events->unref(link->sandbox);
}

static void hear_session(struct link *link, struct span bytes)
{
    if (!link->rest.handle)
        feed(link, bytes, link_cpu_ms());
    else if (link->backlog.len <= BACKLOG_MAX)
        buf_add_span(&link->backlog, bytes);
    else
        link_distrust(link, ERROR(EPROTO, "it floods the link"));
}

static void on_data(struct stream *stream, struct span bytes)
{
    struct link *link = stream->user;
    link->events->ref(link->sandbox);
    link_stats.bytes_in += bytes.len;
    link->quiet_heartbeats = 0;
    if (link->phase == AWAITING_GREETING)
        hear_greeting(link, bytes);
    else if (link->phase == AWAITING_WELCOME)
        bytes = hear_welcome(link, bytes);
    if (link->phase == UP)
        hear_session(link, bytes);
    link->events->unref(link->sandbox);
}

static void on_drain(struct stream *stream)
{
    struct link *link = stream->user;
    link->is_stream_full = false;
    link_flush_soon(link);
}

/* Whatever came in place of the greeting is the best account of what went wrong. */
static void fail_with_noise(struct link *link, const struct error *why)
{
    struct span said =
        link->phase == AWAITING_GREETING ? text_trim(buf_span(&link->heard)) : NO_BYTES;
    link_attempt_failed(link, ERROR(why->code, "%s%s%.*s", why->text, said.len ? "; it said: " : "",
                                    (int)said.len, said.data));
}

static void on_end(struct stream *stream, const struct error *why)
{
    struct link *link = stream->user;
    log_action("%s: link down: %s", link->name, why->text);
    if (link->backlog.len)
        link->is_stream_over = true;
    else if (link->phase == UP)
        link_broke(link, link_timeout_ms);
    else
        fail_with_noise(link, why);
}

void link_take_stream(struct link *link, struct stream *stream)
{
    link->phase = AWAITING_GREETING;
    link->stream = stream;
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

void link_dial(struct link *link)
{
    timer_stop(&link->retry);
    link->phase = DIALING;
    link->attempted_at = monotonic_ms();
    link_stats.connects++;
    timer_start(&link->attempt,
                link->events->is_being_made(link->sandbox) ? FIRST_ATTEMPT_MS
                                                           : MAX(ATTEMPT_MS, link_timeout_ms),
                on_attempt_deadline);
    link->events->dial(link->sandbox);
}
