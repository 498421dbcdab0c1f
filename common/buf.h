/* A growable queue of bytes: add at the back, drop from the front. All zeros is an empty one. */
#pragma once

#include "common/base.h"

struct buf {
    char *data; /* the first byte held; NULL until something is added */
    size_t len;
    char *memory;
    size_t capacity;
};

/* Room for `len` more bytes at the back. The caller adds what it used to buf->len. */
char *buf_room(struct buf *buf, size_t len) __attribute__((returns_nonnull));
void buf_add(struct buf *buf, const void *data, size_t len);
void buf_printf(struct buf *buf, const char *format, ...) printf_like(2, 3);
void buf_drop(struct buf *buf, size_t len);
/* Gives back memory that a burst left unused. */
void buf_trim(struct buf *buf);
/* The contents with a NUL after them, valid until the next change. */
char *buf_string(struct buf *buf);
void buf_free(struct buf *buf);

#define cleanup_buf __attribute__((cleanup(buf_free)))

static inline void buf_add_span(struct buf *buf, struct span span)
{
    buf_add(buf, span.data, span.len);
}

static inline void buf_puts(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

static inline void buf_putc(struct buf *buf, char byte)
{
    buf_add(buf, &byte, 1);
}

static inline void buf_clear(struct buf *buf)
{
    buf_drop(buf, buf->len);
}

static inline struct span buf_span(const struct buf *buf)
{
    return (struct span){ buf->data ? buf->data : "", buf->len };
}
