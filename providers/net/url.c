#include "providers/net/url.h"

#include <ctype.h>

void url_escape(struct buf *out, const char *text)
{
    bool climbs = streq(text, ".") || streq(text, "..");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (!climbs && *at < 0x80 && (isalnum(*at) || strchr("-._~", *at)))
            buf_putc(out, (char)*at);
        else
            buf_printf(out, "%%%02X", *at);
    }
}

void url_vformat(struct buf *out, const char *format, va_list args)
{
    for (; *format; format++) {
        if (*format != '%' || *++format == '%')
            buf_putc(out, *format);
        else if (*format == 's')
            url_escape(out, va_arg(args, const char *));
        else if (*format == 'd')
            buf_printf(out, "%d", va_arg(args, int));
        else
            abort(); /* the caller's mistake */
    }
}

void url_format(struct buf *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    url_vformat(out, format, args);
    va_end(args);
}

void url_add_query(struct buf *url, const char *name, const char *value)
{
    url_format(url, strchr(buf_string(url), '?') ? "&%s=%s" : "?%s=%s", name, value);
}
