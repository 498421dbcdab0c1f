/* Providers' login files, which are YAML or JSON. */
#pragma once

#include "common/error.h"

#include <jansson.h>

/*
 * The first document, or null if there is none. Unquoted true, false and null are those; every
 * other scalar is a string, numbers too. Aliases and "<<" work. An error quotes none of the text.
 */
json_t *yaml_to_json(struct span text, struct error *err);
/* The code is ENOENT if there is no such file. */
json_t *yaml_read_file(const char *path, struct error *err);
