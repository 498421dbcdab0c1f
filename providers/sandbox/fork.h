/* ctl/fork: one or more copies of a sandbox, made all or none. */
#pragma once

#include "providers/sandbox/lifecycle.h"

/* Refuses what is wrong with the names or the changed options, before the source is touched. */
int fork_check(struct sandbox *source, const struct words *names, const struct options *changes,
               struct error *err);
/* Makes the copies one after another. If one fails, it destroys those that it has made. */
void fork_copies(struct sandbox *source, const struct words *names, const struct options *changes,
                 struct op *op);
