/* Records: small JSON files that carry a format version and are replaced whole. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

#include <jansson.h>

static inline void json_decref_at(json_t **value)
{
    json_decref(*value);
}

#define cleanup_json __attribute__((cleanup(json_decref_at)))

/* Paths are below the state directory. */
json_t *record_read(const char *path, struct error *err);
/* Adds the replacement to the current step. Takes the reference. */
void record_write(const char *path, json_t *record);
/* Moves a record that cannot be used to damaged/, and adds where to `why`. */
void record_set_aside(const char *path, struct error *why);

const char *json_text(const json_t *object, const char *key, const char *otherwise);
int64_t json_number(const json_t *object, const char *key);
/* One line, or indented for people. */
void buf_add_json(struct buf *out, const json_t *value, bool is_indented);

/* Any bytes as a JSON string, and back: '%', NUL and what is not UTF-8 become %XX. */
json_t *json_from_bytes(struct span bytes);
void json_to_bytes(const json_t *string, struct buf *out);
/* For reading only: what is not UTF-8 becomes U+FFFD. */
json_t *json_from_text(struct span text);
/* RFC 3339, from nanoseconds since 1970; null for 0. */
json_t *json_time(int64_t ns);
