/* The same lines, as editors save them. */
#pragma once

#include "common/buf.h"

enum saving {
    SAVED_PLAIN,
    SAVED_CRLF,
    SAVED_WITH_MARK,
    SAVED_SPACED,
    SAVED_UTF16,
    SAVINGS
};

/* Lines of ASCII that end in LF; other text would not mean the same in every saving. */
static inline bool is_plain_text(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] != '\n' && text.data[i] != '\t' &&
            (text.data[i] < ' ' || text.data[i] > '~'))
            return false;
    return true;
}

static inline void save_as(enum saving how, struct span text, struct buf *out)
{
    static const char *const starts[SAVINGS] = { "", "", "\xef\xbb\xbf", "  ", "\xff\xfe" };
    static const char *const ends[SAVINGS] = { "\n", "\r\n", "\n", " \t\n\t ", "\r\n" };
    buf_puts(out, starts[how]);
    for (size_t i = 0; i < text.len; i++) {
        struct span bytes =
            text.data[i] == '\n' ? span_of(ends[how]) : (struct span){ &text.data[i], 1 };
        for (size_t j = 0; j < bytes.len; j++)
            buf_add(out, (char[]){ bytes.data[j], 0 }, how == SAVED_UTF16 ? 2 : 1);
    }
}
