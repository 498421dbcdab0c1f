/* What a fuzz target is written with. It defines `sow` and `fuzz`, and has a row in meson.build. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* Calls `seed` with a few small, valid inputs, and with each input that once showed a fault. */
void sow(void);
/* Gets one input, and keeps nothing of it for the next. */
void fuzz(struct span input);

void seed(struct span input);
/* Also empties `input`, for the next one. */
void seed_buf(struct buf *input);
#define SEED(literal) seed((struct span){ "" literal, sizeof(literal) - 1 })

_Noreturn void check_failed(const char *file, int line, const char *claim);
#define check(claim) ((claim) ? (void)0 : check_failed(__FILE__, __LINE__, #claim))
#define check_same(...) check(is_same(__VA_ARGS__))
/* Shows both if they differ. */
bool is_same(struct span a, struct span b);
/* It has an errno, and a sentence that is safe to print. */
void check_error(const struct error *err);

/* Bytes allocated since this input began, and not yet freed. */
size_t heap_growth(void);
/* An empty directory of this process's own; the path is the same each time. */
const char *empty_dir(void);

/* A stream in pieces, each in an allocation of its own that lasts until the next. */
struct pieces {
    struct span rest;
    size_t longest;
    uint64_t state;
    char *held;
};

bool next_piece(struct pieces *pieces, struct span *piece);

/*
 * Has `parse` read the input whole, byte by byte and in pieces of mixed sizes. It writes down what
 * it made of them, which must be the same each time.
 */
void check_any_cut(struct span input, void (*parse)(struct pieces *pieces, struct buf *outcome));
