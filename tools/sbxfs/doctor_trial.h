#pragma once

#include "common/error.h"

/* Runs a command in a new local sandbox of that mount, or of a temporary one if it is NULL. */
int try_sandbox(const char *mount, struct error *err);
