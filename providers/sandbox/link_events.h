/* Joins a sandbox to its link. */
#pragma once

#include "providers/sandbox/sandbox.h"

struct link *sandbox_new_link(struct sandbox *sandbox);
