/* Runs as a part of a sandbox. */
#pragma once

#include "providers/sandbox/part.h"

extern const struct sandbox_part runs_part;
