/* JSON whose shape cannot be trusted. A path is keys and indexes, such as "items.0.name". */
#pragma once

#include "common/buf.h"

#include <jansson.h>

static inline void json_decref_at(json_t **value)
{
    json_decref(*value);
}

#define cleanup_json __attribute__((cleanup(json_decref_at)))

/* NULL if anything on the way is missing, `json` included. The path "" is `json` itself. */
json_t *dig(const json_t *json, const char *path);
/* "" unless it is a string. */
const char *dig_text(const json_t *json, const char *path);
const char *dig_text_or(const json_t *json, const char *path, const char *otherwise);
/* `otherwise` unless it is a whole number. */
int64_t dig_number(const json_t *json, const char *path, int64_t otherwise);
bool dig_flag(const json_t *json, const char *path);

/* One line, or indented for people. */
void buf_add_json(struct buf *out, const json_t *value, bool is_indented);

/* Any bytes as a JSON string, and back: '%', NUL and what is not UTF-8 become %XX. */
json_t *json_from_bytes(struct span bytes);
void json_to_bytes(const json_t *string, struct buf *out);
/* For reading only: what is not UTF-8 becomes U+FFFD. */
json_t *json_from_text(struct span text);
/* RFC 3339, from nanoseconds since 1970; null for 0. */
json_t *json_time(int64_t ns);
