/* The index of the repository that a sandbox gets. */
#pragma once

#include "providers/projects/selection.h"

/* Lists the files of which the index has a filter's work, such as a pointer of git-lfs. */
int list_filtered(const struct selection *selection, const struct checkout *checkout,
                  struct buf *filtered, struct error *err);
/* `repository` says how to run git in the new repository, whose refs must be there already. */
int make_index(const struct selection *selection, const struct checkout *checkout,
               struct git_call repository, struct span filtered, struct error *err);
