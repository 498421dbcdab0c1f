/* Whether a sandbox is the one that ctl/ensure asks for. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* Whether it has that option with that value, as given to it or as its provider reports. */
bool sandbox_has_option(const struct sandbox *sandbox, const struct option_value *wanted);
/* Adds those of `wanted` that it lacks to `changes`; EEXIST if ctl/set could not change one. */
int sandbox_compare(const struct sandbox *sandbox, const struct options *wanted,
                    struct options *changes, struct error *err);
