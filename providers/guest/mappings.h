/*
 * The files of the workspace that some process has mapped and shares. An overlay takes such a file
 * for closed as soon as its descriptor is, so only /proc shows that it may still be written.
 */
#pragma once

#include "common/file.h"

/* These two look at every process, unless they have done so since the last look was forgotten. */
bool is_mapped(const struct stat *st);
/* A file that has changed since that look counts too. */
bool may_be_mapped(const struct stat *st, int64_t tick_ns);

void mappings_forget(void);
/* The same, unless looking again so soon would take over a tenth of the time. */
void mappings_forget_if_old(void);
