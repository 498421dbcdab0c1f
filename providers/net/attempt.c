/* One try at a call. libcurl's callbacks only gather; call.c acts on it from the loop. */
#include "providers/net/call.h"

#include <fcntl.h>

enum {
    CONNECT_MS = 10000
};

static size_t on_header(char *data, size_t size, size_t count, void *context)
{
    struct http_call *call = context;
    if (!call->has_head)
        call->has_head = take_head_line(&call->reply, (struct span){ data, count });
    attempt_progressed(call);
    return call->reply.head.len > HEAD_MAX ? 0 : count;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    struct http_call *call = context;
    size_t limit = call->request.options.limit;
    if (!is_streaming(call) && count > limit - call->reply.body.len) {
        attempt_over(call, ERROR(EREMOTEIO, "%s's reply is larger than %zu bytes",
                                 call->endpoint->name, limit));
        return 0;
    }
    buf_add(&call->reply.body, data, count);
    attempt_progressed(call);
    return count;
}

/* The daemon starts other programs, which must not hold its connections open. */
static int on_socket(void *context, curl_socket_t fd, curlsocktype purpose)
{
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

static bool was_sent(const struct http_call *call)
{
    long bytes = 0;
    if (call->easy && !call->request.options.upgrade)
        curl.easy_getinfo(call->easy, CURLINFO_REQUEST_SIZE, &bytes);
    return bytes > 0 || call->tunnel;
}

void attempt_broke(struct http_call *call, int code, const char *why)
{
    const struct endpoint *endpoint = call->endpoint;
    const char *place = endpoint->socket     ? endpoint->socket
                        : call->request.base ? call->request.base
                                             : endpoint->url;
    if (call->is_over)
        return;
    call->reply.may_have_acted = was_sent(call);
    call->reply.is_transient = call->reply.may_have_acted && code != EHOSTUNREACH;
    if (!call->reply.is_transient)
        attempt_over(
            call, ERROR(EHOSTUNREACH, "cannot reach %s at %.200s: %s", endpoint->name, place, why));
    else
        attempt_over(call, ERROR(code, "%s gave %s answer: %s", endpoint->name,
                                 call->reply.status ? "only part of an" : "no", why));
}

static void on_finished(struct http_transfer *transfer, CURLcode result)
{
    struct http_call *call = container_of(transfer, struct http_call, transfer);
    long cause = 0;
    curl.easy_getinfo(call->easy, CURLINFO_OS_ERRNO, &cause);
    const char *why = *call->detail ? call->detail : curl.easy_strerror(result);
    if (result == CURLE_COULDNT_CONNECT && call->endpoint->socket)
        why = cause                                         ? strerror((int)cause)
              : access(call->endpoint->socket, R_OK | W_OK) ? strerror(errno)
                                                            : "nothing listens there";
    /* A proxy's CONNECT counts as bytes sent, but these failures come before the request. */
    bool is_early = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CONNECT_ERROR;
    if (result != CURLE_OK)
        attempt_broke(call, is_early ? EHOSTUNREACH : EREMOTEIO, why);
    else if (call->request.options.upgrade)
        begin_upgrade(call);
    else if (!call->has_head)
        attempt_broke(call, EREMOTEIO, "the connection was closed");
    else
        attempt_over(call, NULL);
}

static struct span body_of(const struct prepared *request)
{
    return request->options.lent_body.len ? request->options.lent_body : buf_span(&request->body);
}

static size_t give_body(char *data, size_t size, size_t count, void *context)
{
    struct http_call *call = context;
    struct span rest = span_after(body_of(&call->request), call->body_sent);
    size_t len = MIN(rest.len, count);
    memcpy(data, rest.data, len);
    call->body_sent += len;
    return len;
}

/* libcurl cannot rewind a body that comes from a function, so it cannot send that twice. */
static void set_body(struct http_call *call)
{
    const struct prepared *request = &call->request;
    curl.easy_setopt(call->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body_of(request).len);
    if (request->options.keeps_connection) {
        curl.easy_setopt(call->easy, CURLOPT_POST, 1L);
        curl.easy_setopt(call->easy, CURLOPT_READFUNCTION, give_body);
        curl.easy_setopt(call->easy, CURLOPT_READDATA, call);
    } else {
        curl.easy_setopt(call->easy, CURLOPT_POSTFIELDS, body_of(request).data);
    }
}

static void set_message(struct http_call *call)
{
    struct prepared *request = &call->request;
    CURL *easy = call->easy;
    if (streq(request->method, "HEAD"))
        curl.easy_setopt(easy, CURLOPT_NOBODY, 1L);
    else if (request->body.len || request->method[0] == 'P') /* POST, PUT and PATCH */
        set_body(call);
    /* These take away headers that libcurl would add. */
    call->headers = curl.slist_append(call->headers, "Expect:");
    if (!body_of(request).len)
        call->headers = curl.slist_append(call->headers, "Content-Type:");
    curl.easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl.easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl.easy_setopt(easy, CURLOPT_HEADERDATA, call);
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl.easy_setopt(easy, CURLOPT_WRITEDATA, call);
    /* libcurl sends a request again by itself when a kept connection dies under it. */
    bool may_reuse = request->options.is_repeatable || request->options.keeps_connection;
    curl.easy_setopt(easy, CURLOPT_FRESH_CONNECT, may_reuse ? 0L : 1L);
}

static void set_transport(struct http_call *call)
{
    static const struct {
        CURLoption option;
        long value;
    } settings[] = {
        { CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1 },
        { CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS },
        { CURLOPT_SUPPRESS_CONNECT_HEADERS, 1 },
        { CURLOPT_PATH_AS_IS, 1 },
        { CURLOPT_NOSIGNAL, 1 },
        { CURLOPT_TCP_KEEPALIVE, 1 },
#if CURL_AT_LEAST_VERSION(7, 87, 0)
        { CURLOPT_QUICK_EXIT, 1 }, /* cancelling must not wait for the resolver's thread */
#endif
    };
    for_each_row (row, settings)
        curl.easy_setopt(call->easy, row->option, row->value);
    call->transfer.finished = on_finished;
    curl.easy_setopt(call->easy, CURLOPT_PRIVATE, &call->transfer);
    curl.easy_setopt(call->easy, CURLOPT_ERRORBUFFER, call->detail);
    curl.easy_setopt(call->easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
}

void attempt_begin(struct http_call *call)
{
    struct error err;
    if (load_libcurl(&err) < 0) {
        attempt_over(call, &err);
        return;
    }
    /* A pump would close an upgraded connection as an idle one, if it had others to look after. */
    call->pump = call->request.options.upgrade ? pump_new() : shared_pump();
    call->easy = curl.easy_init();
    if (aim_call(call, &err) < 0) {
        attempt_over(call, &err);
        return;
    }
    set_transport(call);
    if (call->request.options.upgrade) {
        curl.easy_setopt(call->easy, CURLOPT_CONNECT_ONLY, 1L);
        curl.easy_setopt(call->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    } else {
        set_message(call);
    }
    pump_add(call->pump, call->easy);
}

void attempt_drop(struct http_call *call)
{
    if (call->tunnel)
        call->tunnel->close(call->tunnel);
    if (call->reply.stream)
        call->reply.stream->close(call->reply.stream);
    if (call->easy)
        pump_remove(call->pump, call->easy);
    if (call->pump && call->request.options.upgrade)
        pump_free(call->pump);
    if (call->url) {
        curl.url_cleanup(call->url);
        curl.slist_free_all(call->headers);
        curl.slist_free_all(call->connect_to);
    }
    buf_free(&call->unsent);
    buf_free(&call->accept);
    buf_free(&call->reply.head);
    buf_free(&call->reply.body);
    json_decref(call->reply.json);
    memset(&call->reply, 0, sizeof *call - offsetof(struct http_call, reply));
}
