/* A private directory for a subcommand's temporary files. */
#pragma once

#include "common/error.h"

/*
 * Gives a new path in it, which the caller frees and may create, or NULL. The directory is removed
 * when the command ends, even if a signal ends it.
 */
char *scratch_path(struct error *err);
