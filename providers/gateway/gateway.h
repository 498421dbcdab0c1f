/*
 * The gateway: the one way out of a sandbox that sbxfs makes. The helper accepts connections
 * inside, the daemon carries their bytes without reading them, and the program in program/ decides
 * and dials.
 */
#pragma once

#include "providers/sandbox/part.h"

extern const struct sandbox_part gateway_part;

/* Where the files of secrets are: beside that configuration file, which may be NULL. */
void gateway_find_secrets(const char *config_file);

/* A line for each: PORT HOST:PORT. */
void reaches_render(const struct sandbox *sandbox, struct buf *out);
