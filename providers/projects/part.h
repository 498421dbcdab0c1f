/* Sandboxes that start as a copy of a directory on the host, and what outlives any sandbox. */
#pragma once

#include "providers/sandbox/part.h"

extern const struct sandbox_part projects_part;

/* Refuses to drop the checkpoint that a project's work is measured from. */
int project_check_drop(const struct sandbox *sandbox, const char *checkpoint, struct error *err);
