/* A transfer's progress, as one line of standard error. Nothing shows unless that is a terminal. */
#pragma once

#include "common/transfer/wire.h"

void progress_begin(void);
/* May be called as often as there is news. */
void progress_show(const struct wire *wire);
/* Clears the line, for something else to be said. */
void progress_hide(void);
/* Leaves a summary in its place. */
void progress_end(const struct tally *tally);
