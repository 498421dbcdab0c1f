/*
 * A sandbox's home is the server and account that have it. Any other one would say "not found", and
 * a destroy would then succeed while the sandbox runs on.
 */
#pragma once

#include "providers/sandbox/sandbox.h"

/* Its provider has just made it, or has shown that it has it. A home that is known stays. */
void home_adopt(struct sandbox *sandbox);
/* EHOSTUNREACH if a call about it would now go somewhere other than its home. */
int home_check(const struct sandbox *sandbox, struct error *err);
/* Whether it may be inspected away from its home, since finding it would prove that it has moved.
 */
bool home_can_be_probed(const struct sandbox *sandbox);
/* Whether to believe that it is in this state. If it has been found at another home, that is its
 * own now. */
bool home_confirms(struct sandbox *sandbox, enum sandbox_state state);
/* Whether a listing, which gives that id to a sandbox of its name, comes from its home. */
bool home_is_listed(struct sandbox *sandbox, const char *id);
