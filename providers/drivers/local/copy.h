/* An exact copy of part of a sandbox's files, at any depth. */
#pragma once

#include "providers/drivers/local/box.h"

/*
 * Copies each of `paths` that exists, a list that ends in NULL, from BOX_FILES of one box to that
 * of the other. It keeps modes, times, extended attributes, holes, hard links and special files.
 */
int copy_paths(const struct box *from, const struct box *to, const char *const *paths,
               struct error *err);
