/* Ports on the host's loopback that lead into a sandbox. */
#pragma once

#include "providers/sandbox/part.h"

extern const struct sandbox_part ports_part;

/* *local may be 0, and is then the port that was picked. */
int forward_add(struct sandbox *sandbox, uint16_t *local, uint16_t port, struct error *err);
int forward_remove(struct sandbox *sandbox, uint16_t local, struct error *err);
void forwards_render(const struct sandbox *sandbox, struct buf *out);
