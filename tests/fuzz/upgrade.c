/* The answer to an HTTP upgrade: one verdict however it is cut, and no byte of the stream lost. */
#include "providers/net/call.h"
#include "tests/fuzz/feed.h"

static struct fuzz_feed feed;
static struct buf unread;
static struct error broken;

static CURLUcode get_no_part(CURLU *url, CURLUPart what, char **part, unsigned flags)
{
    return CURLUE_OK;
}

struct libcurl curl = { .url_get = get_no_part, .free = free };

struct stream *tunnel_open(struct pump *pump, CURL *easy)
{
    return &feed.stream;
}

void tunnel_unread(struct stream *tunnel, struct span bytes)
{
    buf_add_span(&unread, bytes);
}

void attempt_over(struct http_call *call, const struct error *failure)
{
    check(!call->is_over);
    call->is_over = true;
    if (failure)
        broken = *failure;
}

void attempt_broke(struct http_call *call, int code, const char *why)
{
    attempt_over(call, ERROR(code, "%s", why));
}

static void read_answer(struct pieces *pieces, struct buf *outcome)
{
    struct endpoint endpoint = { .name = "it" };
    struct http_call call = { &endpoint, { { .upgrade = UPGRADE_RAW }, "POST" } };
    struct http_reply *reply = &call.reply;
    feed = FEED;
    broken = (struct error){ 0 };
    begin_upgrade(&call);
    while (!call.is_over && feed_next(&feed, pieces))
        continue;
    check(call.is_over && !reply->stream == (reply->status != 101 || !call.has_head));

    if (!broken.code)
        judge_reply(&call);
    if (!reply->stream)
        check_error(broken.code ? &broken : &reply->error);
    buf_printf(outcome, "%d %s\n", reply->status, broken.text);
    buf_add_span(outcome, buf_span(&reply->head));
    if (reply->stream) {
        buf_add_span(outcome, buf_span(&unread));
        buf_add_span(outcome, pieces->rest);
    } else if (reply->status >= 300) {
        buf_puts(outcome, reply->error.text);
    }
    json_decref(reply->json);
    buf_free(&reply->head);
    buf_free(&reply->body);
    buf_free(&call.unsent);
    buf_free(&unread);
}

void fuzz(struct span input)
{
    check_any_cut(input, read_answer);
}

void sow(void)
{
    SEED("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\n\1\0\0\0\n");
    SEED("HTTP/1.1 409 Conflict\r\ncontent-length: 18\r\n\r\n{\"message\":\"busy\"}");
    SEED("HTTP/1.1 502 Bad\r\nTransfer-Encoding: chunked\r\n\r\na\r\n<title>no<\r\n0\r\n\r\n");
    SEED("HTTP/1.0 403 Forbidden\n\n{\"error\":{\"code\":\"quota_exceeded\",\"retryable\":true}}");
    SEED("HTTP/1.1 200 OK\r\n\r\n{}");
    /* More than the stated length. */
    SEED("HTTP/1.1 400 Bad\r\nContent-Length: 2\r\n\r\nno, and what follows is not the body");
}
