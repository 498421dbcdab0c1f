/* Makes a git bundle of what is new in a repository whose objects have come from a sandbox. */
#pragma once

#include "providers/projects/refs.h"

struct bundle_spec {
    const char *git_dir; /* has the objects, and no refs yet */
    const struct sandbox_refs *refs;
    const struct words *base; /* the ids that the repository started with */
    /* The host has the base, so the bundle leaves it out. Otherwise the bundle stands alone. */
    bool is_thin;
    const char *path;
};

/* Whether a ref may lead to something made inside. What was fetched from a remote was not. */
bool is_own_ref(const char *name);

/* 1, or 0 if there is no new commit, or -1. */
int make_bundle(const struct bundle_spec *spec, struct error *err);
