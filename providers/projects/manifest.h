/*
 * What the host remembers of the files that it copied into a project: a hash of each path, and of
 * its mode and contents. The sandbox never sees the key, so it cannot forge a file that matches.
 */
#pragma once

#include "common/error.h"
#include "common/file.h"
#include "common/hash.h"

#define MANIFEST_FILE "manifest"

/* On disk it is the key, and then the entries in order. */
struct manifest {
    unsigned char key[XXH3_SECRET_DEFAULT_SIZE];
    struct buf entries; /* an array of struct manifest_entry */
};

struct manifest_entry {
    uint64_t path, contents;
};

int manifest_begin(struct manifest *manifest, struct error *err);
void manifest_add(struct manifest *manifest, const char *path, uint64_t contents);
int manifest_save(struct manifest *manifest, const char *dir, struct error *err);
int manifest_load(struct manifest *manifest, const char *dir, struct error *err);
/* NULL for a path that was not copied. */
const struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path);

/* Starts the hash of a file with that git_mode. Add the contents, and take XXH3_64bits_digest. */
void manifest_start_hash(const struct manifest *manifest, mode_t mode, XXH3_state_t *state);
uint64_t manifest_hash(const struct manifest *manifest, mode_t mode, struct span contents);
