/* Random choices that a seed repeats, on any machine. */
#pragma once

#include "common/base.h"

struct dice {
    uint64_t state; /* starts as the seed */
};

/* A number below `sides`, by SplitMix64. */
static inline uint64_t roll(struct dice *dice, uint64_t sides)
{
    uint64_t mixed = dice->state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) % sides;
}

/* Below 2^bits, with small numbers as likely as large ones. */
static inline size_t roll_size(struct dice *dice, unsigned bits)
{
    return roll(dice, UINT64_C(1) << roll(dice, bits + 1));
}

static inline void roll_bytes(struct dice *dice, char *bytes, size_t len)
{
    for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
        uint64_t word = roll(dice, UINT64_MAX);
        memcpy(bytes + at, &word, MIN(sizeof word, len - at));
    }
}
