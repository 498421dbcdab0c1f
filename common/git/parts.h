/* What the files of this folder share. */
#pragma once

#include "common/git/guard.h"

typedef int git_show_fn(const struct git_place *place, struct span text, struct buf *out,
                        struct error *err);
typedef void git_restore_fn(const struct git_place *place, struct span text, struct buf *out);

/* roles.c */
/* The end of `dir`, from the last part that starts a repository; "" if it lies in none. */
const char *innermost_repository(const char *dir);

/* config.c */
git_show_fn show_config;

/* index.c */
git_show_fn show_index;

/* settings.c. `name` is as git has it: "section.key" or "section.subsection.key". */
bool is_harmless_setting(const struct git_place *place, const char *name, const char *value);

/* pointers.c */
git_show_fn show_gitfile, show_gitdir, show_commondir, show_alternates;
git_restore_fn restore_pointers;
/* How many ".." a relative path starts with; -1 if it is absolute or has any more of them. */
int leading_climbs(const char *path, const char **rest);
int count_parts(const char *path);

/* guard.c */
bool is_word(struct span text, const char *word);
bool starts_with(struct span text, const char *prefix);
/* Takes a line off `text`, with its newline if it has one. */
struct span take_line(struct span *text);
/* Whether `word` is one of `list`, in which they are separated by spaces. */
bool is_listed_word(const char *list, struct span word);
