/* The host's side of SERVICE_PROJECT: sends chosen files, and notes each in the manifest. */
#pragma once

#include "common/text.h"
#include "common/transfer/wire.h"
#include "providers/projects/fingerprint.h"
#include "providers/projects/manifest.h"

struct project_sender {
    struct wire *wire;
    const char *source;        /* the project on the host, whose directories' modes are kept */
    struct manifest *manifest; /* gets every file that a diff could show */
    struct fingerprint *fingerprint; /* gets the same, and the directories */
    uint64_t files, bytes;           /* so far */
    size_t expected_files;
};

/* Paths as a selection has them, from `dir`. Those that no longer exist are passed over. */
int send_paths(struct project_sender *sender, const char *dir, const struct words *paths,
               struct error *err);
int send_tree_end(struct project_sender *sender, struct error *err);
