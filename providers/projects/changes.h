/* The host's side of SERVICE_COMPARE. It believes nothing that the helper says without a check. */
#pragma once

#include "common/transfer/wire.h"
#include "providers/projects/manifest.h"

/* The contents of the changed files, before and after, that one diff can hold. */
#define DIFF_BYTES_MAX (512 * MIB)

struct changed_file {
    const char *path;
    struct file_side {
        mode_t mode; /* from git_mode; 0 if it is absent */
        struct buf contents;
    } old, new;
};

struct change_reader {
    struct wire *wire;
    /* Of a project, or NULL. With it, ignore rules cover whatever was not copied in. */
    const struct manifest *manifest;
    bool is_from_base; /* and so every old side is checked against the manifest */
    int (*take)(void *context, const struct changed_file *file, struct error *err);
    void *context;
    /* If the helper was asked for them: gets the repositories that are not ignored, before `take`.
     * Each is two words, as PROJECT_REPOSITORY has them. */
    int (*take_repositories)(const char *kept, const struct words *found, struct error *err);
    const char *kept;
};

/* Calls `take` for each file that has changed and is not ignored. */
int read_changes(const struct change_reader *reader, struct error *err);
