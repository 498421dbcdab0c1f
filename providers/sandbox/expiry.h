/* `ttl` and `idle`. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* When its ttl runs out, in nanoseconds since 1970; 0 for never. */
int64_t sandbox_expires_at(const struct sandbox *sandbox);
/* Acts on `ttl` and `idle`, now and when they are next due. */
void sandbox_check_expiry(struct sandbox *sandbox);
/* Turns ttl=+TIME into a ttl from its creation, and refuses one that has run out already. */
int expiry_check_change(const struct sandbox *sandbox, struct options *changes, struct error *err);
