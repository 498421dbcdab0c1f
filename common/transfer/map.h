/* A hash table from bytes to bytes, which copies both. A null pointer is an empty map. */
#pragma once

#include "common/base.h"

struct map;

#define KEY_OF(value) ((struct span){ (const char *)&(value), sizeof(value) })

/* The value, with a NUL after it, or NULL. */
const struct span *map_find(struct map *map, struct span key);
void map_add(struct map **map, struct span key, struct span value);
void map_free(struct map **map);
#define cleanup_map __attribute__((cleanup(map_free)))
