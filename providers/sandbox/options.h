/* Options on their way to a sandbox. */
#pragma once

#include "providers/sandbox/part.h"

/* The standard options that are the core's own work. */
extern const struct option_def core_options[];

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
/* Refuses an option that ctl/set can never change in this sandbox, whatever its value. */
int sandbox_option_check_changeable(const struct sandbox *sandbox,
                                    const struct option_value *option, struct error *err);
/* Refuses what ctl/set cannot do, and resolves what is relative to the present. */
int sandbox_options_check_changes(const struct sandbox *sandbox, struct options *changes,
                                  struct error *err);
/* An object of the options that are not secret, or of those with `prefix` and without it. */
json_t *sandbox_options_json(const struct options *options, const char *prefix);
/* Drops the values that only the sandbox, or a part of it, may keep. */
void sandbox_forget_secrets(struct sandbox *sandbox);
