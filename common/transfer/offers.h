/* What a sender remembers of the regular files in its survey, as arrays of struct offer. */
#pragma once

#include "common/buf.h"

/* The tree may change between two walks, so a file is known by a key and not by its position. */
struct offer {
    uint64_t key;   /* a hash of its path, size, mode and time */
    uint64_t bytes; /* 0 for a second name of a file */
};

size_t count_offers(const struct buf *offers);
/* Puts the offers whose bits are set into `chosen`, sorted, and gives the bytes in them. */
uint64_t choose_offers(const struct buf *all, struct span bits, struct buf *chosen);
/* For offers that have been chosen. */
bool is_among(const struct buf *offers, uint64_t key);
