/* Output made fit for people: every line has a prefix, colour passes, other controls are shown. */
#pragma once

#include "common/buf.h"

/* `is_mid_line` says whether the last line of `out` is unfinished, before and after. */
void render_lines(struct buf *out, struct span prefix, struct span bytes, bool *is_mid_line);
/* How much can be rendered now without cutting a character, a colour or a CRLF in two. */
size_t render_safe_length(struct span bytes);
