/* Records: small JSON files that carry a format version and are replaced whole. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/* Paths are below the state directory. */
json_t *record_read(const char *path, struct error *err);
/* Adds the replacement to the current step. Takes the reference. */
void record_write(const char *path, json_t *record);
/* Moves a record that cannot be used to damaged/, and adds where to `why`. */
void record_set_aside(const char *path, struct error *why);
