/* Saves what was committed or stashed in a project, without git in the sandbox. */
#pragma once

#include "providers/sandbox/sandbox.h"

/*
 * Writes the bundle `commits` in `dir`, below the state directory, and `commits.PLACE` for each
 * submodule that has new commits. Where nothing is new, an earlier bundle is left as it is.
 */
void commits_save(struct sandbox *sandbox, const char *dir, struct op *op);
