/*
 * A byte stream as lines of text, for an exec API that decodes output as UTF-8 and drops what its
 * reader is too slow for. Both ends are built with this, and it does no I/O.
 *
 * A line is base64 of: u32 lines received, the bytes, and a u64 hash of both that is seeded with
 * the line's number. So a line that is lost, changed, repeated or put in ends the stream, before
 * any byte that follows it is given out; the session then goes on over a new one.
 */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* What the helper prints, bare, in front of its first line. */
#define ARMOR_GREETING "\nsbxfs-guest speaks in lines\n"

enum {
    /* BoxLite reads output 1 KiB at a time, and queues 256 such pieces however small they are.
     * A line makes at most one piece, so the helper keeps fewer than that unacknowledged. */
    ARMOR_LINE = 1024,
    ARMOR_WINDOW = 224,
    ARMOR_PAYLOAD = (ARMOR_LINE - 1) / 4 * 3 - sizeof(uint32_t) - sizeof(uint64_t),
};

/* All zeros is the start of a stream. */
struct armor {
    uint64_t sent, received;
    uint64_t reported;  /* `received`, as the last line sent had it */
    uint32_t confirmed; /* the low bits of the peer's `received` */
    struct buf partial;
};

/* Adds lines to `text`: one for each ARMOR_PAYLOAD of `bytes`, and one for none. */
void armor_wrap(struct armor *armor, struct span bytes, struct buf *text);
/* Adds to `bytes` what the lines hold, up to the first that is wrong. Then the stream is over. */
int armor_unwrap(struct armor *armor, struct span text, struct buf *bytes, struct error *err);
/* How many more bytes the window allows. */
size_t armor_room(const struct armor *armor);
/* Whether the peer's window is closing for want of a line from this end. */
bool armor_owes_line(const struct armor *armor);
void armor_free(struct armor *armor);
