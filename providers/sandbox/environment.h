/* The "env." options. Only the helper keeps their values. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* Adds NAME=VALUE to a list for each of them. */
void environment_list(const struct options *options, struct buf *list);
/* Fails if `changes` has any and the helper cannot take them now. */
void environment_check(struct sandbox *sandbox, const struct options *changes, struct op *op);
/* Gives the helper those of `changes`, and leaves its others as they are. */
void environment_change(struct sandbox *sandbox, const struct options *changes, struct op *op);
