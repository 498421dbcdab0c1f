/* Building URLs in which text stays text. */
#pragma once

#include "common/buf.h"

#include <stdarg.h>

/* Adds `text` as one segment of a path, or one value of a query. */
void url_escape(struct buf *out, const char *text);
/* Knows %s, which it escapes, %d and %%. */
void url_format(struct buf *out, const char *format, ...) printf_like(2, 3);
void url_vformat(struct buf *out, const char *format, va_list args) printf_like(2, 0);
/* Adds NAME=VALUE, after '?' or '&' as `url` needs. */
void url_add_query(struct buf *url, const char *name, const char *value);
