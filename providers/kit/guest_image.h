/* The helpers that are put into sandboxes, one for each architecture. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* The static helper for a machine as `uname -m` names it. */
struct guest_image {
    struct span bytes;
    const char *file_name; /* starts with GUEST_PREFIX, and differs whenever the bytes do */
};

const struct guest_image *guest_image(const char *machine, struct error *err);
