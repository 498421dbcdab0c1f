/*
 * The encoding of everything on the wire: little-endian integers, counted bytes, and messages
 * (a 32-bit length, a type byte and a body). Fields are only ever added at the end of a body, and
 * readers ignore what they do not know, so that versions can meet.
 */
#pragma once

#include "common/buf.h"
#include "common/error.h"

void put_u8(struct buf *out, uint8_t value);
void put_u32(struct buf *out, uint32_t value);
void put_u64(struct buf *out, uint64_t value);
void put_bytes(struct buf *out, struct span bytes);
void put_string(struct buf *out, const char *text); /* NULL travels as "" */

/* A read past the end gives zeros and sets `bad`, so a decoder checks once, at its end. */
struct reader {
    struct span rest;
    bool bad;
};

uint8_t get_u8(struct reader *in);
uint32_t get_u32(struct reader *in);
uint64_t get_u64(struct reader *in);
struct span get_bytes(struct reader *in);
const char *get_string(struct reader *in); /* points into the input */

void put_error(struct buf *out, const struct error *err); /* NULL for success */
bool get_error(struct reader *in, struct error *err);     /* whether it holds one */

enum {
    MESSAGE_HEADER = 5
};

struct message {
    uint8_t type;
    struct reader body;
};

/* Pass what message_begin returns to message_end, and drop nothing from `out` in between. */
size_t message_begin(struct buf *out, uint8_t type);
void message_end(struct buf *out, size_t mark);

/* Takes a message off `input`: 1, or 0 if it is not all there yet, or -1 if it is over `limit`. */
int message_next(struct span *input, size_t limit, struct message *message);

/*
 * The same for bytes that arrive in pieces. `partial` keeps an unfinished message between calls,
 * and whole ones are not copied. A message is valid until the next call.
 */
int message_collect(struct buf *partial, struct span *input, size_t limit, struct message *message);
