#include "providers/guest/checkpoints/verified.h"

#include "common/hash.h"
#include "common/transfer/map.h"

#define VERIFIED_MAX (16 * MIB)

/* The file is an array of keys. A worker serves one request, so it is read at most once. */
static struct map *keys;
static int file = -1;
static bool is_loaded;

static uint64_t key_of(const struct record *saved, const struct stat *live)
{
    return XXH3_64bits_withSeed(saved->packed.data, saved->packed.len, stamp_of(live));
}

static void load(const struct store *store)
{
    cleanup_buf struct buf bytes = { 0 };
    is_loaded = true;
    if (read_file(store->objects.fd, VERIFIED_OBJECT, VERIFIED_MAX, &bytes) < 0 ||
        bytes.len % sizeof(uint64_t)) {
        unlinkat(store->objects.fd, VERIFIED_OBJECT, 0);
        return;
    }
    for (size_t at = 0; at < bytes.len; at += sizeof(uint64_t))
        map_add(&keys, (struct span){ bytes.data + at, sizeof(uint64_t) }, NO_BYTES);
}

bool is_verified(const struct store *store, const struct record *saved, const struct stat *live)
{
    uint64_t key = key_of(saved, live);
    if (!is_loaded)
        load(store);
    return map_find(keys, KEY_OF(key));
}

void note_verified(const struct store *store, const struct record *saved, const struct stat *live)
{
    uint64_t key = key_of(saved, live);
    if (file < 0)
        file = openat(store->objects.fd, VERIFIED_OBJECT, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC,
                      0600);
    write_all(file, KEY_OF(key));
}
