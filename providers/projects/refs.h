/* The refs of a repository in the sandbox, read from its files. They are data, and may be anything.
 */
#pragma once

#include "common/text.h"
#include "common/transfer/map.h"

/* The files of a .git directory that refs_take_file wants, in the order in which it wants them. */
#define REF_FILES                                                                                  \
    "refs", "packed-refs", "HEAD", "logs/HEAD", "logs/refs/stash", "shallow", "reftable",          \
        "worktrees/*/HEAD", "worktrees/*/logs/HEAD"

struct sandbox_refs {
    size_t id_len;        /* in hexadecimal digits; if it is 0, the first id decides */
    struct map *ids;      /* of each name */
    struct words names;   /* of branches, tags and so on, and refs/stashes/N */
    struct words visited; /* the ids that any worktree's HEAD has had, which no branch may have */
    char *head;           /* an id, or NULL */
    struct buf shallow;   /* the ids whose parents it lacks, a line each */
    uint64_t reftable;    /* a hash of the files in that format, which are not read; 0 for none */
};

void refs_take_file(struct sandbox_refs *refs, const char *path, struct span text);
/* NULL if there is no such ref. */
const char *refs_find(const struct sandbox_refs *refs, const char *name);
void refs_free(struct sandbox_refs *refs);
