/* Renews the expiry of a sandbox that its provider would otherwise end while it is in use. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* The provider will end it then, in nanoseconds since 1970; 0 for never. */
void lease_note(struct sandbox *sandbox, int64_t expires_at);
/* It has just been put to use, and its expiry may be close. */
void lease_check(struct sandbox *sandbox);
/* At an unmount: nobody will renew it, and a live run must not die of that. */
void lease_wind_down(struct sandbox *sandbox, struct op *op);
void lease_close(struct sandbox *sandbox);
