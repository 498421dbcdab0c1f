/* Says which names of a transfer's outline git tracks, so that --gitignore copies them. */
#pragma once

#include "common/transfer/wire.h"

/* `top` is the path that is about to be sent. The workspace must be the current directory. */
void outline_note_tracked(struct wire *wire, const char *top);
