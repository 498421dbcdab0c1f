/* KEY=VALUE options, and the tables that say which are known. */
#pragma once

#include "common/text.h"

enum option_type {
    OPTION_TEXT,
    OPTION_FLAG, /* a bare key means yes */
    OPTION_COUNT,
    OPTION_SIZE,
    OPTION_DURATION,
    OPTION_MILLIS,
    OPTION_CHOICE,
};

enum option_trait {
    OPTION_FAMILY = 1 << 0,          /* the key is a prefix, such as "env." */
    OPTION_REPEATS = 1 << 1,         /* giving it again adds another */
    OPTION_SECRET = 1 << 2,          /* its value is never stored or shown */
    OPTION_SETTABLE = 1 << 3,        /* ctl/set may change it */
    OPTION_POSITIVE = 1 << 4,        /* zero is refused */
    OPTION_MAY_BE_RELATIVE = 1 << 5, /* its number may follow a '+', which stays in its text */
    OPTION_OF_MAKING = 1 << 6, /* says how to make a sandbox, so ctl/ensure does not compare it */
    OPTION_EXCLUSIVE = 1 << 7, /* names something that two sandboxes may be unable to share */
    OPTION_HELD = 1 << 8,      /* a secret that the daemon keeps in memory, and no provider gets */
    OPTION_HOLDS_PATHS = 1 << 9, /* separated by colons; each can be spelt in several ways */
};

/* A table of these ends with an empty row. */
struct option_def {
    const char *key;
    enum option_type type;
    unsigned traits;
    const char *choices; /* "a|b|c" */
    const char *usual;   /* what holds when it is not given, for ctl/ensure to compare with */
};

struct option_value {
    const struct option_def *def;
    char *key; /* fixed words are in lower case, here and in a choice's value */
    char *text;
    uint64_t number; /* bytes, milliseconds, thousandths, a choice's index, or 0 or 1 */
    bool is_default; /* it comes from the configuration, and was not given for this sandbox */
};

struct options {
    struct option_value *value;
    size_t count;
};

#define for_each_option(option, options)                                                           \
    for (const struct option_value *(option) = (options)->value;                                   \
         (option) && (option) < (options)->value + (options)->count; (option)++)

/* `tables` is a list that ends in NULL; TABLES(a, b) makes one. A NULL `text` is a bare key. */
#define TABLES(...) ((const struct option_def *const[]){ __VA_ARGS__, NULL })
int options_set(struct options *options, const struct option_def *const *tables, const char *key,
                const char *text, struct error *err);
/* One word: KEY=VALUE or KEY. */
int options_set_word(struct options *options, const struct option_def *const *tables,
                     const char *word, struct error *err);

/* A file of KEY=VALUE lines as editors save it: blanks, comments, CRLF, quotes, `export`. */
typedef int assignment_fn(void *context, const char *key, const char *text, struct error *err);
int read_assignments(struct span text, assignment_fn *assign, void *context, struct error *err);
/* One such line, already trimmed. Any of `comments`, after a space, starts a comment. */
int read_assignment(struct span line, const char *comments, assignment_fn *assign, void *context,
                    struct error *err);

const struct option_value *options_find(const struct options *options, const char *key);
const char *options_text(const struct options *options, const char *key, const char *otherwise);
uint64_t options_number(const struct options *options, const char *key, uint64_t otherwise);

void options_put(struct options *options, const struct option_value *value);
/* Each key of `from` replaces that key in `options`. */
void options_merge(struct options *options, const struct options *from);
void options_remove(struct options *options, const char *key);
void options_free(struct options *options);
#define cleanup_options __attribute__((cleanup(options_free)))
