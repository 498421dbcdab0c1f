/* The directory on the host that project= names. These calls block, so they are for a worker. */
#pragma once

#include "common/text.h"

struct project_source {
    char *path; /* absolute, with no link in it */
    /* The mounts of sbxfs, its state directory and its folder of secrets, where they lie below
     * `path`, as relative paths. Nothing enters them. */
    struct words barred;
};

/* Refuses what is no directory, or is too much to be meant as a project. */
int source_open(struct project_source *source, const char *option, struct error *err);
/* Whether a relative path is in a barred place. */
bool source_bars(const struct project_source *source, const char *path);
