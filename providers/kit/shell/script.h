/* What a bootstrap types at the shell. */
#pragma once

#include "providers/kit/guest_image.h"
#include "providers/kit/shell/bootstrap.h"

/* One command that replaces the shell. It expects `image` to suit `machine`, and asks if not. */
void script_write(struct buf *out, const struct bootstrap_spec *spec, const char *mark,
                  const char *machine, const struct guest_image *image);
/* The answer to that question. */
void script_name_image(struct buf *out, const struct guest_image *image);
