/* Saved states of a sandbox's workspace. */
#pragma once

#include "providers/sandbox/part.h"

extern const struct sandbox_part checkpoints_part;

void checkpoint_take(struct sandbox *sandbox, const char *name, struct op *op);
void checkpoint_restore(struct sandbox *sandbox, const char *name, struct op *op);
void checkpoint_drop(struct sandbox *sandbox, const char *name, struct op *op);
void checkpoint_changes(struct sandbox *sandbox, const char *name, struct op *op);
/* Brings sandbox->checkpoints up to date, since another mount may have changed them. */
void checkpoints_refresh(struct sandbox *sandbox, struct op *op);
bool checkpoint_exists(const struct sandbox *sandbox, const char *name);
