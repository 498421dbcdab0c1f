/* One stream to the guest: dialling, the handshake, and the session's bytes in and out. */
#include "journal/log.h"
#include "journal/state.h"
#include "providers/core/link_parts.h"

enum {
    ATTEMPT_MS = 30000,
    FIRST_ATTEMPT_MS = 120000,
    NOISE_MAX = 1 << 20,
    NOISE_KEPT = 400,
};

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
    link_keep_pulse(link);
}

void link_flush_soon(struct link *link)
{
    soon_start(&link->flush, flush);
}

void link_hang_up(struct link *link)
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
        link_distrust(link->sandbox, ERROR(EPROTO, "its welcome makes no sense"));
        return NO_BYTES;
    }
    if (session->is_known && !goes_on) {
        session_end(link, ERROR(ETIMEDOUT,
                                "the helper in %s lost the session, so the outcome is "
                                "unknown",
                                link->sandbox->path));
        session_begin(link, session->id);
    }
    link_come_up(link);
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
    log_action("%s: link down: %s", link->sandbox->path, why->text);
    if (link->phase == UP)
        link_broke(link, link_timeout_ms);
    else
        fail_with_noise(link, why);
}

static void on_dialled(void *context, struct job *job, const struct error *err)
{
    struct link *link = context;
    link->dialing = NULL;
    if (err) {
        link_attempt_failed(link, err);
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

void link_dial(struct link *link)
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
