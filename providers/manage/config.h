/* The configuration file. */
#pragma once

#include "common/error.h"

/* Adds the providers of `file`, which may be NULL, and those that need no section. */
int config_load(const char *file, bool detects, struct error *err);
