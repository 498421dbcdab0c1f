/* Operations that can be applied to any directory, and that report all they observe. */
#pragma once

#include "common/buf.h"

enum {
    HELD_FILES = 4,
    PATH_LEN = 256,
};

struct side {
    int dir;
    int held[HELD_FILES]; /* open from one step to another */
};

struct model_step {
    unsigned operation; /* a row of `operations` */
    char path[PATH_LEN], other[PATH_LEN];
    uint64_t offset, len, seed;
};

enum operation_trait {
    MAKES_PATH = 1 << 0, /* `path` had better not exist yet */
    NEEDS_DIR = 1 << 1,  /* `path` had better be a directory, not a file */
    TAKES_ANY = 1 << 2,  /* either will do */
    USES_HELD = 1 << 3,  /* works on a held file, so only outside the sandbox */
};

struct model_operation {
    const char *name;
    unsigned weight, traits;
    /* Adds what it saw to `seen`. Gives -1 with errno set if it failed. */
    int (*apply)(struct side *side, const struct model_step *step, struct buf *seen);
};

/* The first row describes the whole tree. An empty row ends it. */
extern const struct model_operation operations[];
