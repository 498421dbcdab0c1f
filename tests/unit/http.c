#include "tests/unit/http_server.h"

#include <criterion/criterion.h>

TestSuite(http, .timeout = 60);

Test(http, sends_text_as_text)
{
    serve(REPLY(201, "{\"id\":\"a\"}"));
    struct http_request request = {
        .query = PAIRS("q", "a&b=c d", "absent", NULL, "q", "é"),
        .headers = PAIRS("X-One", "1", "X-Absent", NULL),
        .json = json_pack("{s:i}", "n", 1),
    };
    http_start(&server.endpoint, &request, keep_reply, NULL, "POST /boxes/%s/%s?t=%d",
               "a/b?c#d\r\n", "..", 5);
    run_until(got.is_done);
    const char *sent = server.requests.word[0];
    assert_has(sent, "POST /v0/boxes/a%2Fb%3Fc%23d%0D%0A/%2E%2E?t=5&q=a%26b%3Dc%20d&q=%C3%A9 HTTP");
    assert_has(sent, "\r\nX-One: 1\r\nContent-Type: application/json\r\n");
    assert_has(sent, "\r\n\r\n{\"n\":1}");
    cr_assert_null(strstr(sent, "Absent"));
    cr_assert_str_eq(dig_text(got.json, "id"), "a");
}

Test(http, refuses_headers_that_would_inject)
{
    serve(REPLY(200, "{}"));
    struct http_request request = { .headers = PAIRS("X-Name", "a\r\nX-Evil: 1") };
    cr_assert_eq(call(&request, "GET"), EINVAL);
    cr_assert_eq(server.requests.count, 0);
    struct error err;
    cr_assert_lt(endpoint_set_credential(&server.endpoint, "Key", "", "top\nsecret", &err), 0);
    cr_assert_null(strstr(err.text, "secret"));
    cr_assert_lt(endpoint_set_url(&server.endpoint, "https://me:secret@localhost", &err), 0);
    cr_assert_null(strstr(err.text, "secret"));
    cr_assert_lt(endpoint_set_url(&server.endpoint, "file:///etc/passwd", &err), 0);
}

Test(http, every_failure_has_its_errno_and_sentence)
{
    static const struct {
        const char *reply;
        int code;
        const char *text;
    } cases[] = {
        { REPLY(500, "{\"message\":\"no space\"}"), EREMOTEIO, "Acme answered 500: no space" },
        { REPLY(401, ""), EACCES, "401: no reason was given" },
        { REPLY(403, "{\"error\":\"FORBIDDEN\",\"code\":403,\"message\":\"not yours\"}"), EACCES,
          "403: not yours (FORBIDDEN)" },
        { REPLY(403, "{\"message\":\"pods is forbidden: exceeded quota\"}"), EDQUOT, "quota" },
        { REPLY(429, "{\"code\":\"QUOTA_EXCEEDED\",\"message\":\"ten\"}"), EDQUOT, "ten (QUOTA" },
        { REPLY(402, "{\"error\":\"pay\"}"), EDQUOT, "402: pay" },
        { REPLY(404, "{\"error\":{\"message\":\"no box\",\"code\":\"not_found\"}}"), ENODEV,
          "404: no box (not_found)" },
        { REPLY(404, "404 page not found"), EREMOTEIO, "404: 404 page not found" },
        { REPLY(409, "{\"message\":[\"taken\"]}"), EEXIST, "409: taken" },
        { REPLY(504, "<html><title>Gateway</title>"), ETIMEDOUT, "504: a web page: Gateway" },
        { REPLY(500, "two\nlines\x1b[2J"), EREMOTEIO, "two lines?[2J" },
        { REPLY(200, ""), EREMOTEIO, "200 with nothing" },
        { REPLY(200, "{\"a\":"), EREMOTEIO, "cut or broken" },
        { "HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\n{}", EREMOTEIO, "only part of an answer" },
        { "HTTP/1.1 307 X\r\nLocation: /else\r\n\r\n", EREMOTEIO, "never followed" },
        { "HTTP/1.1 429 X\r\nRetry-After: 9999\r\n\r\nslow", EDQUOT, "429: slow" },
        { "SSH-2.0\r\n", EREMOTEIO, "no answer" },
        { HANG_UP, EREMOTEIO, "no answer" },
    };
    struct http_request request = { .rules = { { 404, ENODEV }, { 409, EEXIST } } };
    for_each_row (row, cases) {
        serve(row->reply);
        cr_assert_eq(call(&request, "POST"), row->code, "%s", got.error.text);
        assert_has(got.error.text, row->text);
        cr_assert_eq(server.requests.count, 1, "%s was repeated", row->reply);
        cr_assert_eq(got.may_have_acted, got.status / 100 != 4, "%s", row->reply);
    }
}

Test(http, an_empty_reply_is_fine_only_where_expected)
{
    serve(REPLY(204, ""), REPLY(304, ""), REPLY(200, "OK"), REPLY(204, ""));
    cr_assert_eq(call(NULL, "DELETE"), 0);
    cr_assert_eq(call(&(struct http_request){ .rules = { { 304 } } }, "POST"), 0);
    cr_assert_eq(call(&(struct http_request){ .takes_any_body = true }, "GET"), 0);
    cr_assert_eq(call(NULL, "GET"), EREMOTEIO);
}

Test(http, repeats_only_what_is_safe)
{
    serve(REPLY(503, ""), HANG_UP, REPLY(200, "{"), REPLY(200, "{}"));
    cr_assert_eq(call(NULL, "GET"), 0);
    cr_assert_eq(server.requests.count, 4);

    serve(REPLY(404, "{\"error\":{\"message\":\"waking\",\"retryable\":true}}"), REPLY(200, "{}"));
    cr_assert_eq(call(&(struct http_request){ .rules = { { 404, ENODEV } } }, "POST"), 0);

    serve("HTTP/1.1 429 X\r\nRetry-After: 1\r\n\r\n", REPLY(200, "{}"));
    uint64_t began = monotonic_ms();
    cr_assert_eq(call(NULL, "POST"), 0);
    cr_assert_geq(monotonic_ms() - began, 900);

    serve("HTTP/1.1 200 X\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\n{}", HANG_UP);
    cr_assert_eq(call(NULL, "GET"), 0);
    cr_assert_eq(call(NULL, "POST"), EREMOTEIO);
    cr_assert_eq(server.requests.count, 2, "a kept connection that died repeated a POST");
}

Test(http, silence_and_absence_differ)
{
    serve(SILENCE);
    struct http_request request = { .timeout_ms = 1500 };
    cr_assert_eq(call(&request, "POST"), ETIMEDOUT);
    cr_assert(got.may_have_acted);
    stop_serving();
    cr_assert_eq(call(NULL, "POST"), EHOSTUNREACH);
    cr_assert_not(got.may_have_acted);
    server.endpoint.socket = xstrdup("/nonexistent/socket");
    cr_assert_eq(call(NULL, "GET"), EHOSTUNREACH);
    assert_has(got.error.text, "cannot reach Acme at /nonexistent/socket: No such file");
}

Test(http, bounds_replies)
{
    serve(REPLY(200, "[1,2,3,4,5,6,7,8,9]"));
    cr_assert_eq(call(&(struct http_request){ .limit = 10 }, "GET"), EREMOTEIO);
    assert_has(got.error.text, "larger than 10 bytes");
}

Test(http, hides_secrets)
{
    serve(REPLY(401, "{\"message\":\"sk-12345 is bad, as is hunter2\"}"));
    endpoint_set_credential(&server.endpoint, "Authorization", "Bearer", "sk-12345\r\n", NULL);
    cr_assert_eq(call(&(struct http_request){ .secrets = PAIRS("hunter2") }, "GET"), EACCES);
    cr_assert_str_eq(got.error.text, "Acme answered 401: *** is bad, as is ***");
    assert_has(server.requests.word[0], "Authorization: Bearer sk-12345\r\n");

    call(&(struct http_request){ .is_anonymous = true }, "GET");
    cr_assert_null(strstr(server.requests.word[1], "sk-"));

    cleanup_free char *plain = steal(&server.endpoint.url);
    server.endpoint.url = xstrdup("https://127.0.0.1");
    cr_assert_eq(call(&(struct http_request){ .base = plain }, "GET"), EREMOTEIO);
    cr_assert_eq(server.requests.count, 2);
}

static void on_token(void *owner, struct http_reply *reply)
{
    struct endpoint *endpoint = owner;
    endpoint_set_credential(endpoint, "Key", "", dig_text(reply->json, "token"), NULL);
    endpoint->renew_at = reply->error.code ? 0 : UINT64_MAX;
    endpoint_renewed(endpoint, reply->error.code ? &reply->error : NULL);
}

static void renew(struct endpoint *endpoint)
{
    struct http_request request = { .is_anonymous = true };
    http_start(endpoint, &request, on_token, endpoint, "POST /token");
}

Test(http, renews_credentials_first_and_after_a_401)
{
    serve(REPLY(200, "{\"token\":\"first\"}"), REPLY(401, ""), REPLY(200, "{\"token\":\"second\"}"),
          REPLY(200, "{}"));
    server.endpoint.renew = renew;
    cr_assert_eq(call(NULL, "POST"), 0);
    assert_has(server.requests.word[1], "Key: first");
    assert_has(server.requests.word[3], "Key: second");

    serve(REPLY(401, ""), REPLY(200, "{\"token\":\"third\"}"), REPLY(401, ""));
    cr_assert_eq(call(NULL, "POST"), EACCES);
    cr_assert_eq(server.requests.count, 3);

    serve(REPLY(401, ""), REPLY(403, "revoked"));
    cr_assert_eq(call(NULL, "POST"), EACCES);
    assert_has(got.error.text, "revoked");
}

Test(http, honours_proxies_but_not_for_loopback)
{
    serve(REPLY(200, "{}"));
    cleanup_free char *proxy = xstrndup(server.endpoint.url, strlen(server.endpoint.url) - 3);
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    setenv("http_proxy", proxy, 1);
    cr_assert_eq(call(NULL, "GET"), 0);
    assert_has(server.requests.word[0], "GET /v0/a HTTP");
    cr_assert_eq(call(&(struct http_request){ .base = "http://acme.invalid" }, "GET"), 0);
    assert_has(server.requests.word[1], "GET http://acme.invalid/a HTTP");
}

static struct buf lines;
static struct http_call *to_cancel;

static void keep_line(void *owner, json_t *line)
{
    buf_puts(&lines, dig_text(line, "n"));
    if (to_cancel)
        http_cancel(steal(&to_cancel));
}

Test(http, streams_lines)
{
    struct http_request request = { .on_line = keep_line };
    serve(REPLY(200, "{\"n\":\"a\"}\r\n\n{\"n\":") STAY);
    http_start(&server.endpoint, &request, keep_reply, NULL, "GET /events");
    run_until(lines.len == 1);
    server.last->write(server.last, span_of("\"b\"}\n{\"n\":\"cut"));
    stop_serving();
    run_until(got.is_done);
    cr_assert_str_eq(buf_string(&lines), "ab");
    cr_assert_eq(got.error.code, EREMOTEIO);
}

Test(http, a_streamed_reply_is_bounded_and_checked)
{
    struct http_request request = { .on_line = keep_line, .limit = 20, .silence_ms = 100 };
    serve(REPLY(200, "") STAY, REPLY(200, "{\"n\":\"a long line with no end") STAY,
          REPLY(403, "{\"n\":\"x\"}"));
    cr_assert_eq(call(&request, "GET"), ETIMEDOUT);
    request.silence_ms = 0;
    cr_assert_eq(call(&request, "GET"), EREMOTEIO);
    cr_assert_eq(call(&request, "GET"), EACCES);
    cr_assert_eq(lines.len, 0);
}

Test(http, nothing_follows_a_cancel)
{
    serve(REPLY(200, "{\"n\":\"a\"}\n{\"n\":\"b\"}\n") STAY);
    struct http_request request = { .on_line = keep_line };
    http_cancel(http_start(&server.endpoint, &request, keep_reply, NULL, "GET /never"));
    to_cancel = http_start(&server.endpoint, &request, keep_reply, NULL, "GET /events");
    run_until(!to_cancel && !server.last);
    cr_assert_str_eq(buf_string(&lines), "a");
    cr_assert_eq(server.requests.count, 1);
    cr_assert_not(got.is_done);
}

Test(http, a_call_on_a_kept_connection_is_never_sent_twice)
{
    static const char kept[] = "HTTP/1.1 200 X\r\nContent-Length: 2\r\n\r\n{}" STAY;
    const struct http_request request = { .body = span_of("once"), .keeps_connection = true };
    serve(kept, REPLY(200, "{}"));
    cr_assert_eq(call(&request, "POST"), 0);
    got.is_done = false;
    http_start(&server.endpoint, &request, keep_reply, NULL, "POST /a");
    run_until(strstr(buf_string(&server.after), "once"));
    hang_up_last();
    run_until(got.is_done);
    cr_assert(got.error.code && got.may_have_acted);
    cr_assert_eq(server.requests.count, 1);
}
