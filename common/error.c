#include "common/error.h"

#include "common/utf8.h"

#include <stdio.h>

/* Sentences quote providers and sandboxes, and end up on terminals and in JSON. */
void make_one_line(char *text)
{
    size_t len = strlen(text);
    for (size_t at = 0; at < len;) {
        size_t step = utf8_printable((struct span){ text + at, len - at });
        if (step == 0)
            text[at] = strchr("\n\r\t", text[at]) ? ' ' : '?';
        at += step ? step : 1;
    }
    while (len > 0 && text[len - 1] == ' ')
        text[--len] = '\0';
}

void error_vformat(struct error *err, int code, const char *format, va_list args)
{
    struct error made = { .code = code > 0 ? code : EIO };
    vsnprintf(made.text, sizeof made.text, format, args); /* an argument may be err->text */
    make_one_line(made.text);
    *err = made;
    err->time = realtime_ns();
}

void error_format(struct error *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    error_vformat(err, code, format, args);
    va_end(args);
}

const struct error *error_made(struct error *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    error_vformat(err, code, format, args);
    va_end(args);
    return err;
}

void error_format_errno(struct error *err, const char *format, ...)
{
    int code = errno;
    va_list args;
    va_start(args, format);
    error_vformat(err, code, format, args);
    va_end(args);
    error_format(err, code, "%.400s: %s", err->text, strerror(code));
}

void error_format_prefix(struct error *err, const char *format, ...)
{
    struct error context;
    va_list args;
    va_start(args, format);
    error_vformat(&context, err->code, format, args);
    va_end(args);
    error_format(err, err->code, "%s: %s", context.text, err->text);
}
