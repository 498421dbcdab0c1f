/* The command exits with 1 whatever went wrong, so only its words tell one failure from another. */
#include "providers/drivers/openshell/openshell.h"

#include <ctype.h>

enum {
    QUOTE_LIMIT = 380,
    BAD_USAGE = 2
};

/* The first that fits wins: an outage must never read as "not found". */
static const struct sign {
    const char *words;
    int code;
    bool did_nothing;
} signs[] = {
    { "failed to connect to gateway", EHOSTUNREACH, true },
    { "no active gateway", EHOSTUNREACH, true },
    { "unknown gateway", EHOSTUNREACH, true },
    { "tcp connect error", EHOSTUNREACH },
    { "connection refused", EHOSTUNREACH },
    { "os error 111", EHOSTUNREACH },
    { "error trying to connect", EHOSTUNREACH },
    { "failed to connect to", EHOSTUNREACH },

    /* The request may have arrived. */
    { "transport error", ETIMEDOUT },
    { "connection reset", ETIMEDOUT },
    { "connection timed out", ETIMEDOUT },
    { "deadline has elapsed", ETIMEDOUT },
    { "status: unavailable", ETIMEDOUT },
    { "service is currently unavailable", ETIMEDOUT },
    { "response with status: 50", ETIMEDOUT }, /* a proxy's page, read as gRPC */
    { "waiting for sandbox to reach", ETIMEDOUT },
    { "watch ended before reaching", ETIMEDOUT },

    { "failed to read tls", EACCES, true },
    { "is required for https endpoints", EACCES, true },
    { "openshell gateway login", EACCES, true },
    { "unauthenticated", EACCES, true },
    { "valid authentication credentials", EACCES, true },
    { "permissiondenied", EACCES, true },
    { "does not have permission", EACCES, true },

    { "sandbox not found", ENODEV },
    { "already exists", EEXIST, true },

    { "sandbox is not ready", EHOSTUNREACH },
    { "supervisor session not connected", EHOSTUNREACH },
    { "supervisor relay failed", EHOSTUNREACH },
    { "connection limit reached", EHOSTUNREACH },
    { "relay open timed out", EHOSTUNREACH },

    { "rate limit exceeded", EAGAIN, true },
    { "resourceexhausted", EDQUOT, true },
    { "resource has been exhausted", EDQUOT, true },
    { "invalidargument", EINVAL, true },
    { "invalid argument", EINVAL, true },
};

/* The length of the colour code or the mark at `text`, or 0. */
static size_t decoration(const char *text)
{
    static const char *const marks[] = { "×", "│", "├", "╰", "─", "▶" };
    if (after_prefix(text, "\033[")) {
        size_t len = 2 + strspn(text + 2, "0123456789;");
        return len + (text[len] != '\0');
    }
    for_each_row (mark, marks)
        if (after_prefix(text, *mark))
            return strlen(*mark);
    return 0;
}

/* Its messages are drawn in boxes and wrapped. */
static void unwrap(struct buf *out, const char *text)
{
    while (*text) {
        size_t skip = decoration(text);
        if (!skip && !isspace((unsigned char)*text))
            buf_putc(out, *text);
        else if (!skip && out->len && out->data[out->len - 1] != ' ')
            buf_putc(out, ' ');
        text += skip ? skip : 1;
    }
}

bool openshell_explain(const struct child_result *result, struct error *why)
{
    if (result->error.code == ENOEXEC) {
        error_format(why, EHOSTUNREACH, "%s; install it, or put it on PATH", result->error.text);
        return true;
    }
    if (result->status < 0) {
        why->code = why->code == EFBIG ? EREMOTEIO : why->code;
        return false;
    }
    cleanup_buf struct buf said = { 0 };
    unwrap(&said, result->said);
    struct sign found = { "", EREMOTEIO, result->status == BAD_USAGE };
    for_each_row (sign, signs)
        if (!*found.words && result->status != BAD_USAGE &&
            strcasestr(buf_string(&said), sign->words))
            found = *sign;
    struct span quote = text_trim(buf_span(&said));
    quote = span_after(quote, quote.len - MIN(quote.len, QUOTE_LIMIT));
    error_format(why, found.code, "%s exited with status %d%s%.*s", result->name, result->status,
                 quote.len ? ": " : "", (int)quote.len, quote.data);
    return found.did_nothing && !strstr(result->output.data, "Created sandbox");
}

json_t *openshell_parse(struct span output, struct error *err)
{
    json_error_t why;
    json_t *value = json_loadb(output.data, output.len, 0, &why);
    if (!value && text_trim(output).len == 0)
        error_format(err, EREMOTEIO, "openshell answered with nothing");
    else if (!value)
        error_format(err, EREMOTEIO, "openshell answered with something that is not JSON: %s",
                     why.text);
    return value;
}
