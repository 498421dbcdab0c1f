/* Saves what was committed or stashed in a project, without git in the sandbox. */
#pragma once

#include "providers/sandbox/sandbox.h"

/*
 * Writes the bundle `commits` in `dir`, below the state directory, and `commits.PLACE` for each
 * other repository that the project started with, if it has new commits. Where nothing is new, an
 * earlier bundle is left as it is.
 */
void commits_save(struct sandbox *sandbox, const char *dir, struct op *op);
/* The same for the repositories that were made inside, as diff_write last found them. */
void commits_save_found(struct sandbox *sandbox, const char *dir, struct op *op);
