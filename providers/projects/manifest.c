#include "providers/projects/manifest.h"

#include <sys/random.h>

int manifest_begin(struct manifest *manifest, struct error *err)
{
    *manifest = (struct manifest){ 0 };
    if (getrandom(manifest->key, sizeof manifest->key, 0) != sizeof manifest->key)
        return error_errno(err, "cannot get random bytes");
    return 0;
}

static uint64_t hash_path(const struct manifest *manifest, const char *path)
{
    return XXH3_64bits_withSecret(path, strlen(path), manifest->key, sizeof manifest->key);
}

void manifest_add(struct manifest *manifest, const char *path, uint64_t contents)
{
    struct manifest_entry entry = { hash_path(manifest, path), contents };
    buf_add(&manifest->entries, &entry, sizeof entry);
}

static size_t entry_count(const struct manifest *manifest)
{
    return manifest->entries.len / sizeof(struct manifest_entry);
}

static int compare_entries(const void *left, const void *right)
{
    const struct manifest_entry *a = left, *b = right;
    return (a->path > b->path) - (a->path < b->path);
}

int manifest_save(struct manifest *manifest, const char *dir, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/" MANIFEST_FILE, dir);
    cleanup_buf struct buf bytes = { 0 };
    if (manifest->entries.len)
        qsort(manifest->entries.data, entry_count(manifest), sizeof(struct manifest_entry),
              compare_entries);
    buf_add(&bytes, manifest->key, sizeof manifest->key);
    buf_add_span(&bytes, buf_span(&manifest->entries));
    if (replace_file(AT_FDCWD, path, buf_span(&bytes), 0600) < 0)
        return error_errno(err, "cannot write %s", path);
    return 0;
}

int manifest_load(struct manifest *manifest, const char *dir, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/" MANIFEST_FILE, dir);
    struct buf *bytes = &manifest->entries;
    *manifest = (struct manifest){ 0 };
    if (read_file(AT_FDCWD, path, 4 * GIB, bytes) < 0)
        return error_set(err, EIO, "cannot read %s: %s", path, strerror(errno));
    if (bytes->len < sizeof manifest->key)
        return error_set(err, EUCLEAN, "%s is damaged", path);
    memcpy(manifest->key, bytes->data, sizeof manifest->key);
    buf_drop(bytes, sizeof manifest->key);
    return 0;
}

const struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path)
{
    const struct manifest_entry wanted = { hash_path(manifest, path) };
    return bsearch(&wanted, buf_span(&manifest->entries).data, entry_count(manifest), sizeof wanted,
                   compare_entries);
}

void manifest_start_hash(const struct manifest *manifest, mode_t mode, XXH3_state_t *state)
{
    XXH3_64bits_reset_withSecret(state, manifest->key, sizeof manifest->key);
    hash_add(state, &mode, sizeof mode);
}

uint64_t manifest_hash(const struct manifest *manifest, mode_t mode, struct span contents)
{
    XXH3_state_t state;
    manifest_start_hash(manifest, mode, &state);
    hash_add(&state, contents.data, contents.len);
    return XXH3_64bits_digest(&state);
}
