/* A sandbox's record in the state directory. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* Below the state directory. The caller frees it. */
char *sandbox_record_dir(const struct provider *provider, const char *name);
void sandboxes_load(struct provider *provider);
/* sandbox_save, with a failure going to the `error` file. */
void sandbox_keep(struct sandbox *sandbox);
void report_damaged_record(const char *path, struct error *why);
