/* Copies the host's directory into a new sandbox. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* op->result gets a JSON object that describes the project, for the record and for `info`. */
void project_copy(struct sandbox *sandbox, struct op *op);
