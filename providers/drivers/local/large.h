/* Trees that take a noticeable time to copy or to delete. */
#pragma once

#include "common/file.h"

/* What it costs to copy an entry, in units of an empty file. */
static inline int64_t copy_cost(const struct stat *st)
{
    return 1 + st->st_blocks / 32;
}

/* It stops counting at `enough`. */
int64_t copy_cost_of_tree(int dir, const char *path, int64_t enough);
bool is_slow_to_copy(int dir, const char *path);
/* Removes a tree. One with many entries only goes to the trash, which the daemon then empties. */
int discard_tree(int dir, const char *path);
