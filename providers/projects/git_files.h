/* The host's side of SERVICE_READ_FILES: the refs and objects of a repository in the workspace. */
#pragma once

#include "common/transfer/wire.h"
#include "providers/projects/refs.h"

/* `directory` is git's own, such as "lib/.git". A repository that is not there has no refs. */
int fetch_refs(struct wire *wire, const char *directory, struct sandbox_refs *refs,
               struct error *err);
/* Adds them to the repository `git_dir`, less the pack with the hash `known_pack`, unless "". */
int fetch_objects(struct wire *wire, const char *directory, const char *known_pack,
                  const char *git_dir, struct error *err);
