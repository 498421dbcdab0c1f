/* Bringing sandboxes, by name, to a wanted state. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* Takes the options. */
void sandbox_ensure(struct provider *provider, const char *name, struct options *wanted,
                    bool replaces, struct op *op);
/* Each word is PROVIDER/NAME or label.KEY=VALUE. */
void sandboxes_destroy(const struct words *targets, struct op *op);
