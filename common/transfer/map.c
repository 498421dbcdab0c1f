#include "common/transfer/map.h"

#include <uthash.h>

struct map {
    UT_hash_handle hh;
    struct span value;
    char bytes[]; /* the key, then the value */
};

const struct span *map_find(struct map *map, struct span key)
{
    struct map *found;
    HASH_FIND(hh, map, key.data, key.len, found);
    return found ? &found->value : NULL;
}

void map_add(struct map **map, struct span key, struct span value)
{
    struct map *entry = xcalloc(1, sizeof *entry + key.len + value.len + 1);
    memcpy(entry->bytes, key.data, key.len);
    entry->value =
        (struct span){ memcpy(entry->bytes + key.len, value.data, value.len), value.len };
    HASH_ADD_KEYPTR(hh, *map, entry->bytes, key.len, entry);
}

void map_free(struct map **map)
{
    struct map *entry = *map;
    HASH_CLEAR(hh, *map);
    while (entry) {
        struct map *next = entry->hh.next;
        free(entry);
        entry = next;
    }
}
