/* Just enough tar to upload a few files. */
#pragma once

#include "common/buf.h"

struct tar_entry {
    const char *name; /* relative; a directory's ends in '/' */
    unsigned mode, uid, gid;
    struct span contents;
};

void tar_add(struct buf *archive, const struct tar_entry *entry);
void tar_end(struct buf *archive);
