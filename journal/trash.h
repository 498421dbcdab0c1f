/* The folder of the state directory in which files wait to be deleted. */
#pragma once

#include "common/error.h"

/*
 * Puts `path` of `dir` out of reach at once. `state` is the state directory. It gives 0, or -1 with
 * errno set.
 */
int trash_put(int state, int dir, const char *path);
/* Blocks, so it is for another thread. */
int trash_empty(struct error *err);
