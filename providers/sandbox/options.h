/* Options on their way to a sandbox. */
#pragma once

#include "providers/sandbox/part.h"

enum {
    OPTION_TABLES_MAX = PARTS_MAX + 4
};

/* Fills in a list for options_set, with every option that this provider's sandboxes take. */
void sandbox_option_tables(const struct provider *provider, const struct option_def **tables);
/* KEY=VALUE words for one of this provider's sandboxes. */
int sandbox_options_parse(const struct provider *provider, char *const *words,
                          struct options *options, struct error *err);
/* Refuses what the provider cannot enforce. */
int sandbox_options_check(struct provider *provider, const char *name, struct options *options,
                          struct error *err);
int sandbox_options_check_changes(const struct sandbox *sandbox, struct options *changes,
                                  struct error *err);
/* Those of `wanted` that the sandbox lacks; EEXIST if `set` could not change one. */
int sandbox_options_compare(const struct sandbox *sandbox, const struct options *wanted,
                            struct options *changes, struct error *err);
/* An object of the options that are not secret, or of those with `prefix` and without it. */
json_t *sandbox_options_json(const struct options *options, const char *prefix);
/* Drops the values that only the sandbox, or a part of it, may keep. */
void sandbox_forget_secrets(struct sandbox *sandbox);
