/* Telling the helper the sandbox's settings. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* The call that opens a session. */
void setup_open(struct sandbox *sandbox, struct mux *mux);
/* Succeeds once the sandbox takes runs. With `env`, its "env." options replace the sandbox's. */
void setup_call(struct sandbox *sandbox, const struct options *env, struct op *op);
