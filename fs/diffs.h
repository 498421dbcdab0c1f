/* diffs/NAME: each open makes the patch afresh, and reads are served from a file on the host. */
#pragma once

#include "fs/tree.h"

/* For a row whose `prepare` calls diff_open. */
extern const struct file_type diff_file;

const struct entry *find_diff(struct place *place, const char *name);
