/* An error is a value: an errno for the kernel and a sentence for people. */
#pragma once

#include "common/base.h"

#include <stdarg.h>

/* Owns no memory, so it can be copied across callbacks. One line; never quotes a secret. */
struct error {
    int code; /* a positive errno; 0 for none */
    char text[508];
    int64_t time; /* when it was made, in nanoseconds since 1970 */
};

void error_vformat(struct error *err, int code, const char *format, va_list args) printf_like(3, 0);
void error_format(struct error *err, int code, const char *format, ...) printf_like(3, 4);
void error_format_errno(struct error *err, const char *format, ...) printf_like(2, 3);
void error_format_prefix(struct error *err, const char *format, ...) printf_like(2, 3);

/* Replaces each byte that is not printable text. */
void make_one_line(char *text);

static inline int error_returned(void)
{
    return -1;
}

/* Each gives -1, so that an error is made and returned in one statement. */
#define error_set(err, code, ...) (error_format(err, code, __VA_ARGS__), error_returned())
/* Takes the code from errno, and adds ": " and its description. */
#define error_errno(err, ...) (error_format_errno(err, __VA_ARGS__), error_returned())
/* Puts context and ": " in front as the error rises. */
#define error_prefix(err, ...) (error_format_prefix(err, __VA_ARGS__), error_returned())

/* An error that lives to the end of the enclosing block, to pass to a callback. */
#define ERROR(code, ...) error_made(&(struct error){ 0 }, code, __VA_ARGS__)
const struct error *error_made(struct error *err, int code, const char *format, ...)
    printf_like(3, 4);
