/* The two forms in which changes are written out. Each blocks, so it is for a worker process. */
#pragma once

#include "providers/projects/changes.h"

/* Git's patch format. The reader's `take` and `context` are filled in here. */
int write_patch(struct change_reader reader, int output, struct error *err);

/*
 * For `sbxfs apply`, in the encoding of common/pack.h: for each file, string path, u32 old mode,
 * bytes old contents, u32 new mode, bytes new contents.
 */
int write_versions(struct change_reader reader, int output, struct error *err);
