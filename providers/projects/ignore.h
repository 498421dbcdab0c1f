/* Asks git which paths a set of ignore rules covers. The rules are laid out in an empty tree. */
#pragma once

#include "common/error.h"
#include "common/file.h"

struct ignore_rules {
    const char *tree; /* a directory of its own, in the current one; made with the first rules */
    bool has_any;
};

/* The rules of the .gitignore in `directory`, which ends in a slash or is empty. */
int ignore_add(struct ignore_rules *rules, const char *directory, struct span text,
               struct error *err);
/* Says that `path` is a directory, for rules that end in a slash. */
int ignore_note_directory(const struct ignore_rules *rules, const char *path, struct error *err);
/* Sets is_ignored[N] for each of the paths that the rules cover. */
int ignore_check(const struct ignore_rules *rules, char *const *paths, size_t count,
                 bool *is_ignored, struct error *err);
