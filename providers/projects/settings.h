/* What a sandbox's repository gets of the user's git configuration and ignore rules. */
#pragma once

#include "providers/projects/checkout.h"

struct git_settings {
    struct buf config;  /* the text of .git/config, less the repository's format */
    struct buf exclude; /* the text of .git/info/exclude */
    bool has_filters;   /* such as git-lfs, which change a file on its way into the index */
    bool is_partial;    /* objects may be missing, which a remote has promised */
};

int settings_read(struct git_settings *settings, const struct checkout *checkout,
                  struct error *err);
void settings_free(struct git_settings *settings);
