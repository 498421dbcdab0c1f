/* Copies the host's directory into a new sandbox. */
#pragma once

#include "providers/sandbox/sandbox.h"

/*
 * op->result gets a JSON object that describes the project, for the record and for `info`. If the
 * copy could serve as a template, the object also has its "fingerprint".
 */
void project_copy(struct sandbox *sandbox, struct op *op);
/* op->result gets the fingerprint that a copy would have now. The sandbox need not exist yet. */
void project_fingerprint(struct sandbox *sandbox, struct op *op);
/* `about` is that description. */
bool project_is_large(const json_t *about);
