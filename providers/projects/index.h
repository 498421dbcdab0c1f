/* The index of the repository that a sandbox gets. */
#pragma once

#include "providers/projects/selection.h"

/* `repository` says how to run git in the new repository, whose refs must be there already. */
int make_index(const struct selection *selection, const struct checkout *checkout,
               struct git_call repository, bool has_filters, struct error *err);
