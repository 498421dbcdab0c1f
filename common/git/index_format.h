/* The layout of git's index file, as gitformat-index(5) gives it. */
#pragma once

#include "common/base.h"

enum {
    INDEX_HEADER_BYTES = 12,
    INDEX_MODE_AT = 24, /* in an entry, as is the next */
    INDEX_HASH_AT = 40,
    INDEX_FLAG_EXTENDED = 0x4000,
    INDEX_LENGTH_MASK = 0xfff,
};

/* A big-endian number. Like git, it reads zeros past the end. */
static inline uint32_t index_number_at(struct span text, size_t at, size_t bytes)
{
    uint32_t number = 0;
    for (; bytes; bytes--, at++)
        number = number << 8 | (at < text.len ? (unsigned char)text.data[at] : 0);
    return number;
}

/* Version 4 starts each path with how many bytes to take off the one before it. */
static inline size_t index_take_varint(struct span text, size_t *at)
{
    uint32_t byte = index_number_at(text, (*at)++, 1);
    size_t number = byte & 127;
    while (byte & 128 && number < text.len) {
        byte = index_number_at(text, (*at)++, 1);
        number = (number + 1) << 7 | (byte & 127);
    }
    return number;
}
