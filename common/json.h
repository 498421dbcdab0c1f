/* Reading replies whose shape cannot be trusted. A path is keys and indexes: "items.0.name". */
#pragma once

#include "common/base.h"

#include <jansson.h>

/* NULL if anything on the way is missing, `json` included. The path "" is `json` itself. */
json_t *dig(const json_t *json, const char *path);
/* "" unless it is a string. */
const char *dig_text(const json_t *json, const char *path);
/* `otherwise` unless it is a whole number. */
int64_t dig_number(const json_t *json, const char *path, int64_t otherwise);
bool dig_flag(const json_t *json, const char *path);
