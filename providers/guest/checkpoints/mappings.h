/* The files of the workspace that some process has mapped and shares. */
#pragma once

#include "common/file.h"

/* It looks once, at the first call, so a file that has changed since then counts as mapped. */
bool may_be_mapped(const struct stat *st, int64_t tick_ns);
