/* Other programs. */
#pragma once

#include "common/error.h"

bool program_exists(const char *name);
/* Runs it to its end. If it fails, the sentence is what it wrote on standard error. */
int program_run(const char *const *argv, struct error *err);
