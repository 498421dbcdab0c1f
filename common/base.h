/* What every file uses: allocation, scope cleanup, spans and clocks. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define printf_like(text, first) __attribute__((format(printf, text, first)))
#define for_each_row(row, table)                                                                   \
    for (__typeof__ (&(table)[0])(row) = (table); (row) < (table) + ARRAY_LEN(table); (row)++)

/* Bytes that belong to someone else. */
struct span {
    const char *data;
    size_t len;
};

#define NO_BYTES ((struct span){ "", 0 })

static inline struct span span_of(const char *text)
{
    return (struct span){ text, strlen(text) };
}

static inline struct span span_after(struct span span, size_t skip)
{
    return (struct span){ span.data + skip, span.len - skip };
}

static inline bool streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

/* These abort when memory runs out; every size that a peer chooses is bounded before it. */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t len) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) printf_like(1, 2) __attribute__((returns_nonnull));
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

/* Frees *slot and puts a copy of `text`, or NULL, there. */
void set_string(char **slot, const char *text);

uint64_t monotonic_ms(void);
int64_t realtime_ns(void);
uint64_t random_id(void); /* never 0 */
/* For a new child: a handler would act for its parent, and what is ignored outlasts an exec. */
void reset_signals(void);

static inline void free_at(void *slot)
{
    free(*(void **)slot);
}

static inline void close_at(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void closedir_at(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

#define cleanup_free __attribute__((cleanup(free_at)))
#define cleanup_close __attribute__((cleanup(close_at)))
#define cleanup_dir __attribute__((cleanup(closedir_at)))

/* Hand a pointer or a descriptor to a new owner. */
#define steal(slot)                                                                                \
    ({                                                                                             \
        __typeof__(*(slot)) stolen_ = *(slot);                                                     \
        *(slot) = NULL;                                                                            \
        stolen_;                                                                                   \
    })

static inline int steal_fd(int *slot)
{
    int fd = *slot;
    *slot = -1;
    return fd;
}
