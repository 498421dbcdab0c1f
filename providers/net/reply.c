/* The one place where a status and a body become an errno and a sentence. */
#include "providers/net/call.h"

#include <strings.h>

enum {
    SECRET_LEAST = 4, /* hiding anything shorter would garble sentences, and so give it away */
    MESSAGE_MAX = 64 * KIB,
};

static const struct status_rule {
    int status, code;
    bool is_transient;
} meanings[] = {
    { 401, EACCES },          { 402, EDQUOT },          { 403, EACCES },
    { 408, ETIMEDOUT, true }, { 429, EDQUOT, true },    { 501, EOPNOTSUPP },
    { 502, EREMOTEIO, true }, { 503, EREMOTEIO, true }, { 504, ETIMEDOUT, true },
};

/* Where providers put their words, and their own name for the failure; the best first. */
static const char *const message_paths[] = {
    "error.message",    "message", "message.0", "error_description",
    "errors.0.message", "detail",  "error",
};
static const char *const code_paths[] = { "error.code", "code", "error" };

bool take_head_line(struct http_reply *reply, struct span line)
{
    const char *space = memchr(line.data, ' ', line.len);
    if (line.len > 5 && memcmp(line.data, "HTTP/", 5) == 0 && space) {
        buf_clear(&reply->head);
        buf_add_span(&reply->head, line);
        long status = strtol(buf_string(&reply->head) + (space - line.data), NULL, 10);
        reply->status = status >= 100 && status < 1000 ? (int)status : 0;
        return false;
    }
    buf_add_span(&reply->head, line);
    return text_trim(line).len == 0 && (reply->status >= 200 || reply->status == 101);
}

char *http_header(const struct http_reply *reply, const char *name)
{
    size_t len = strlen(name);
    for (struct span rest = buf_span(&reply->head), line; text_next_line(&rest, &line);) {
        if (line.len > len && line.data[len] == ':' && strncasecmp(line.data, name, len) == 0) {
            struct span value = text_trim(span_after(line, len + 1));
            return xstrndup(value.data, value.len);
        }
    }
    return NULL;
}

void hide_secrets(struct buf *text, const struct words *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        const char *secret = secrets->word[i], *rest = buf_string(text);
        struct buf hidden = { 0 };
        if (strlen(secret) < SECRET_LEAST)
            continue;
        for (const char *at; (at = strstr(rest, secret)); rest = at + strlen(secret))
            buf_printf(&hidden, "%.*s***", (int)(at - rest), rest);
        buf_puts(&hidden, rest);
        buf_free(text);
        *text = hidden;
    }
}

static const char *first_text(const json_t *json, const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (*dig_text(json, paths[i]))
            return dig_text(json, paths[i]);
    return "";
}

static void find_words(const struct http_reply *reply, struct buf *words)
{
    struct span body = text_trim(buf_span(&reply->body));
    const char *message = first_text(reply->json, message_paths, ARRAY_LEN(message_paths));
    const char *code = first_text(reply->json, code_paths, ARRAY_LEN(code_paths));
    if (*message || *code) {
        buf_puts(words, *message ? message : code);
        if (*message && *code && !strcasestr(message, code))
            buf_printf(words, " (%s)", code);
    } else if (reply->status / 100 == 3) {
        buf_puts(words, "a redirect, which is never followed; check the URL");
    } else if (body.len && body.data[0] == '<') {
        const char *title = memmem(body.data, body.len, "<title>", 7);
        struct span rest = title ? span_after(body, (size_t)(title - body.data) + 7) : NO_BYTES;
        const char *end = memchr(rest.data, '<', rest.len);
        buf_puts(words, end ? "a web page: " : "a web page");
        buf_add(words, rest.data, end ? (size_t)(end - rest.data) : 0);
    } else {
        buf_add_span(words, body.len ? body : span_of("no reason was given"));
    }
    words->len = MIN(words->len, MESSAGE_MAX);
}

static const struct http_rule *find_rule(const struct http_call *call)
{
    const struct http_reply *reply = &call->reply;
    /* A proxy's 404, or a gateway's while a sandbox wakes, says nothing of what exists. */
    bool is_own = json_is_object(reply->json) || streq(call->request.method, "HEAD");
    if (reply->status == 404 && (!is_own || reply->is_transient))
        return NULL;
    for_each_row (rule, call->request.options.rules)
        if (rule->status == reply->status)
            return rule;
    return NULL;
}

static void judge_refusal(struct http_call *call)
{
    struct http_reply *reply = &call->reply;
    cleanup_buf struct buf words = { 0 };
    find_words(reply, &words);
    hide_secrets(&words, &call->endpoint->secrets);
    hide_secrets(&words, &call->request.secrets);

    int code = EREMOTEIO;
    for_each_row (meaning, meanings) {
        if (meaning->status == reply->status) {
            code = meaning->code;
            reply->is_transient = meaning->is_transient;
        }
    }
    cleanup_free char *retry_after = http_header(reply, "Retry-After");
    reply->is_transient |= dig_flag(reply->json, "error.retryable");
    reply->is_transient |= reply->status == 500 && retry_after;
    reply->may_have_acted = reply->status / 100 != 4 || reply->status == 408;
    const struct http_rule *rule = find_rule(call);
    bool is_quota = reply->status / 100 == 4 && (strcasestr(buf_string(&words), "exceeded quota") ||
                                                 strcasestr(words.data, "quota exceeded") ||
                                                 strcasestr(words.data, "quota_exceeded"));
    if (is_quota || rule) {
        code = is_quota ? EDQUOT : rule->code;
        reply->is_transient = false;
    }
    error_format(&reply->message, code, "%s", buf_string(&words));
    if (code)
        error_format(&reply->error, code, "%s answered %d: %s", call->endpoint->name, reply->status,
                     reply->message.text);
}

void judge_reply(struct http_call *call)
{
    struct http_reply *reply = &call->reply;
    const struct prepared *request = &call->request;
    if (reply->stream || call->is_open)
        return;
    if (reply->body.len)
        reply->json = json_loadb(reply->body.data, reply->body.len, JSON_ALLOW_NUL, NULL);
    if (reply->status / 100 != 2) {
        judge_refusal(call);
        return;
    }
    bool may_be_empty =
        streq(request->method, "HEAD") || (reply->status == 204 && !streq(request->method, "GET"));
    if (request->options.upgrade) {
        error_format(&reply->error, EREMOTEIO,
                     "%s answered %d and did not upgrade the connection; a proxy may be in the way",
                     call->endpoint->name, reply->status);
    } else if (!reply->json && !may_be_empty && !request->options.takes_any_body) {
        reply->is_transient = true;
        error_format(&reply->error, EREMOTEIO, "%s answered %d with %s", call->endpoint->name,
                     reply->status, reply->body.len ? "JSON that is cut or broken" : "nothing");
    }
}
