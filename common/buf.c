#include "common/buf.h"

#include <stdarg.h>
#include <stdio.h>

char *buf_room(struct buf *buf, size_t len)
{
    size_t dropped = buf->memory ? (size_t)(buf->data - buf->memory) : 0;
    if (buf->memory && len <= buf->capacity - dropped - buf->len)
        return buf->data + buf->len;

    /* Slide only when that frees as much as it copies, so a long queue costs linear time. */
    if (buf->memory && dropped >= buf->len) {
        memmove(buf->memory, buf->data, buf->len);
        dropped = 0;
    }
    if (!buf->memory || len > buf->capacity - dropped - buf->len) {
        buf->capacity = MAX(MAX(dropped + buf->len + len, 2 * buf->capacity), 64);
        buf->memory = xrealloc(buf->memory, buf->capacity);
    }
    buf->data = buf->memory + dropped;
    return buf->data + buf->len;
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
    if (len == 0)
        return;
    memcpy(buf_room(buf, len), data, len);
    buf->len += len;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t len = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(buf_room(buf, len + 1), len + 1, format, args);
    va_end(args);
    buf->len += len;
}

void buf_drop(struct buf *buf, size_t len)
{
    buf->len -= len;
    buf->data = buf->len ? buf->data + len : buf->memory;
}

void buf_trim(struct buf *buf)
{
    if (buf->capacity <= 4 * KIB || buf->len > buf->capacity / 4)
        return;
    struct buf small = { 0 };
    buf_add(&small, buf->data, buf->len);
    buf_free(buf);
    *buf = small;
}

char *buf_string(struct buf *buf)
{
    *buf_room(buf, 1) = '\0';
    return buf->data;
}

void buf_free(struct buf *buf)
{
    free(buf->memory);
    *buf = (struct buf){ 0 };
}
