/* A call's life: its deadline, its attempts, and what its owner is told. */
#include "providers/net/call.h"

#include "common/log.h"

enum {
    DEFAULT_TIMEOUT_MS = 30000,
    FIRST_PAUSE_MS = 100,
    ATTEMPTS = 4,
    ATTEMPTS_IF_LIMITED = 7, /* when the provider says that it is only a matter of time */
};

static uint64_t timeout_of(const struct http_call *call)
{
    uint64_t ms = call->request.options.timeout_ms;
    return ms ? ms : call->endpoint->timeout_ms ? call->endpoint->timeout_ms : DEFAULT_TIMEOUT_MS;
}

void http_cancel(struct http_call *call)
{
    call->is_cancelled = true;
    if (call->is_calling_back)
        return;
    if (call->awaits_renewal)
        op_leave(&call->endpoint->awaiting_renewal, &call->renewal);
    attempt_drop(call);
    timer_stop(&call->deadline);
    timer_stop(&call->pause);
    soon_stop(&call->news);
    prepared_free(&call->request);
    free(call);
}

static void on_renewal(struct op *op, const struct error *err)
{
    struct http_call *call = container_of(op, struct http_call, renewal);
    call->awaits_renewal = false;
    call->renewals_seen = call->endpoint->renewals;
    if (err) /* never sent, so its own outcome is not in doubt */
        attempt_over(call,
                     ERROR(err->code == ETIMEDOUT ? EHOSTUNREACH : err->code, "%s", err->text));
    else
        attempt_begin(call);
}

static bool can_renew(const struct http_call *call)
{
    return call->endpoint->renew && !call->request.options.is_anonymous;
}

static void try_now(struct timer *timer)
{
    struct http_call *call = container_of(timer, struct http_call, pause);
    struct endpoint *endpoint = call->endpoint;
    call->attempts++;
    call->renewal.done = on_renewal;
    if (!can_renew(call) || (!endpoint->is_renewing && monotonic_ms() < endpoint->renew_at)) {
        on_renewal(&call->renewal, NULL);
        return;
    }
    call->awaits_renewal = true;
    op_wait(&endpoint->awaiting_renewal, &call->renewal);
    if (!endpoint->is_renewing) {
        endpoint->is_renewing = true;
        endpoint->renew(endpoint);
    }
}

/* In milliseconds, from a number of seconds or a date; 0 if the reply does not say. */
static uint64_t retry_after(const struct http_reply *reply)
{
    cleanup_free char *text = http_header(reply, "Retry-After");
    uint64_t seconds;
    if (!text)
        return 0;
    if (parse_count(text, &seconds, &(struct error){ 0 }) < 0)
        seconds = (uint64_t)MAX(curl.getdate(text, NULL) - time(NULL), 0);
    return MIN(seconds, UINT32_MAX) * 1000;
}

/* How long to wait before another attempt, or -1 for none. */
static int64_t plan_retry(struct http_call *call)
{
    const struct http_reply *reply = &call->reply;
    if (!reply->error.code || call->is_open)
        return -1;
    if (reply->status == 401 && can_renew(call) && !call->has_renewed) {
        call->has_renewed = true;
        if (call->renewals_seen == call->endpoint->renewals)
            call->endpoint->renew_at = 0;
        return 0;
    }
    bool was_turned_away = reply->status / 100 == 4 && !reply->may_have_acted;
    if (!reply->is_transient || !(was_turned_away || call->request.options.is_repeatable) ||
        call->attempts >= (was_turned_away ? ATTEMPTS_IF_LIMITED : ATTEMPTS))
        return -1;
    uint64_t backoff = (uint64_t)FIRST_PAUSE_MS << (call->attempts - 1);
    uint64_t pause = backoff / 2 + random_id() % (backoff / 2), asked = retry_after(reply);
    pause = MAX(pause, asked);
    return monotonic_ms() - call->began + pause < timeout_of(call) ? (int64_t)pause : -1;
}

static void on_deadline(struct timer *timer)
{
    struct http_call *call = container_of(timer, struct http_call, deadline);
    uint64_t ms = call->is_open ? call->request.options.silence_ms : timeout_of(call);
    call->attempts = ATTEMPTS_IF_LIMITED;
    call->has_renewed = true;
    timer_stop(&call->pause);
    attempt_broke(call, ETIMEDOUT,
                  ERROR(ETIMEDOUT, "nothing came in %g s", (double)ms / 1000)->text);
}

static void pass_line(struct http_call *call, struct span line)
{
    if (text_trim(line).len == 0)
        return;
    json_auto_t *json = json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL);
    if (json)
        call->request.options.on_line(call->owner, json);
    else if (!call->reply.error.code)
        error_format(&call->reply.error, EREMOTEIO, "%s sent a line that is cut, or is not JSON",
                     call->endpoint->name);
    call->is_over |= !json;
    if (!json)
        buf_clear(&call->reply.body);
}

static void pass_lines(struct http_call *call)
{
    struct buf *body = &call->reply.body;
    while (body->len && !call->is_cancelled) {
        const char *end = memchr(body->data + call->searched, '\n', body->len - call->searched);
        if (!end && !call->is_over) {
            call->searched = body->len;
            break;
        }
        struct span line = { body->data, end ? (size_t)(end - body->data) + 1 : body->len };
        call->searched = 0;
        buf_drop(body, line.len);
        pass_line(call, line);
    }
    if (body->len > call->request.options.limit)
        attempt_over(call, ERROR(EREMOTEIO, "%s sent a line of more than %zu bytes",
                                 call->endpoint->name, call->request.options.limit));
}

static void pass_stream(struct http_call *call)
{
    const struct http_request *options = &call->request.options;
    bool is_opening = !call->is_open;
    call->is_open = true;
    if (options->silence_ms)
        timer_start(&call->deadline, options->silence_ms, on_deadline);
    else
        timer_stop(&call->deadline);
    if (is_opening && options->on_open)
        options->on_open(call->owner);
    if (options->on_line) {
        pass_lines(call);
    } else if (call->reply.body.len && !call->is_cancelled) {
        options->on_bytes(call->owner, buf_span(&call->reply.body));
        buf_clear(&call->reply.body);
    }
}

/* Without the query, which may hold a token or a command. */
static void log_attempt(struct http_call *call)
{
    const char *target = buf_string(&call->request.target);
    log_action("%s: %s %.*s: status %d at try %u, after %d ms: %s", call->endpoint->name,
               call->request.method, (int)strcspn(target, "?"), target, call->reply.status,
               call->attempts, (int)(monotonic_ms() - call->began),
               log_outcome(&call->reply.error));
}

static void conclude(struct http_call *call)
{
    if (!call->reply.error.code)
        judge_reply(call);
    log_attempt(call);
    int64_t pause = plan_retry(call);
    call->may_have_acted |= call->reply.may_have_acted;
    if (pause < 0) {
        call->reply.may_have_acted = call->may_have_acted;
        call->done(call->owner, &call->reply);
        call->is_cancelled = true;
        return;
    }
    attempt_drop(call);
    soon_stop(&call->news);
    timer_start(&call->pause, (uint64_t)pause, try_now);
}

static void on_news(struct soon *soon)
{
    struct http_call *call = container_of(soon, struct http_call, news);
    if (call->awaits_renewal)
        op_leave(&call->endpoint->awaiting_renewal, &call->renewal);
    call->awaits_renewal = false;
    call->is_calling_back = true;
    if (is_streaming(call))
        pass_stream(call);
    if (call->is_over && !call->is_cancelled)
        conclude(call);
    call->is_calling_back = false;
    if (call->is_cancelled)
        http_cancel(call);
}

bool is_streaming(const struct http_call *call)
{
    const struct http_request *options = &call->request.options;
    return (options->on_bytes || options->on_line) && call->has_head &&
           call->reply.status / 100 == 2;
}

void attempt_progressed(struct http_call *call)
{
    if (is_streaming(call))
        soon_start(&call->news, on_news);
}

void attempt_over(struct http_call *call, const struct error *failure)
{
    if (call->is_over)
        return;
    call->is_over = true;
    call->reply.may_have_acted |= call->reply.status != 0 && call->reply.status / 100 != 4;
    if (failure)
        call->reply.error = *failure;
    soon_start(&call->news, on_news);
}

struct http_call *call_start(struct endpoint *endpoint, struct prepared *request,
                             http_done_fn *done, void *owner)
{
    struct http_call *call = NEW(struct http_call);
    *call = (struct http_call){ endpoint, *request, done, owner, .began = monotonic_ms() };
    if (call->request.flaw.code) {
        attempt_over(call, &call->request.flaw);
        return call;
    }
    uv_update_time(uv_default_loop());
    if (timeout_of(call) != HTTP_NO_DEADLINE)
        timer_start(&call->deadline, timeout_of(call), on_deadline);
    timer_start(&call->pause, 0, try_now);
    return call;
}

struct http_call *http_start(struct endpoint *endpoint, const struct http_request *request,
                             http_done_fn *done, void *owner, const char *format, ...)
{
    struct prepared prepared;
    va_list args;
    va_start(args, format);
    prepare_request(&prepared, request, format, args);
    va_end(args);
    return call_start(endpoint, &prepared, done, owner);
}
