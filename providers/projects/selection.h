/* Which files of the host's directory go into the sandbox. */
#pragma once

#include "common/options.h"
#include "providers/projects/checkout.h"
#include "providers/projects/source.h"

struct selection {
    /* Relative, sorted and distinct. One that ends in a slash is a directory, which may be empty.
     */
    struct words paths;
    bool is_checkout;
    char *subdirectory, *head; /* of that checkout */
    /* Those whose history goes too: the project's own, its submodules and nested checkouts. */
    struct checkout *checkouts;
};

/* Obeys the options `include` and `exclude`. */
int select_files(struct selection *selection, const struct project_source *source,
                 const struct options *options, struct error *err);
/* Everything below `dir`, in the form of a selection's paths. */
int select_everything(struct words *paths, const char *dir, struct error *err);
bool selection_has(const struct selection *selection, const char *path);
