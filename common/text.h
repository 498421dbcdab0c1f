/* Text as people type it: words, names, sizes and times. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

enum {
    NAME_LIMIT = 63
};

/* Without a byte-order mark, and without spaces or line ends at either side. */
struct span text_trim(struct span text);
/* Takes a line off `text`, without its LF or CRLF. */
bool text_next_line(struct span *text, struct span *line);

struct words {
    char **word; /* ends in NULL, once anything is added */
    size_t count;
};

/* Shell quoting, and no expansion. */
int words_split(struct span text, struct words *words, struct error *err);
void words_add(struct words *words, const char *word);
void words_free(struct words *words);
#define cleanup_words __attribute__((cleanup(words_free)))

/* Adds `word` so that a shell, or words_split, reads it back as one word. */
void buf_quote(struct buf *out, const char *word);

/* For sandboxes, runs, shells and checkpoints; `what` says which. */
int check_name(const char *what, const char *name, struct error *err);

int parse_count(const char *text, uint64_t *count, struct error *err);
int parse_size(const char *text, uint64_t *bytes, struct error *err);
int parse_duration(const char *text, uint64_t *ms, struct error *err);
/* RFC 3339, or a date alone, as nanoseconds since 1970. A time with no zone is in UTC. */
int parse_timestamp(const char *text, int64_t *ns, struct error *err);
/* A number with a fraction, in thousandths. */
int parse_millis(const char *text, uint64_t *thousandths, struct error *err);
int parse_flag(const char *text, bool *flag, struct error *err);
int parse_signal(const char *text, int *signal, struct error *err);
/* The index of `text` among `choices`, written "a|b|c", or -1. */
int parse_choice(const char *text, const char *choices, struct error *err);

/* Offer it every known word, and `best` is the one most like `typed`. */
struct nearest {
    const char *typed;
    const char *best;
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *known);

/* Makes a saved file UTF-8 with LF line ends, from UTF-16 with a byte-order mark, or lone CRs. */
int text_from_editor(struct buf *text, struct error *err);

/* Where `word` is among `words`, or -1. */
int word_index(const char *word, const char *const *words, size_t count);
