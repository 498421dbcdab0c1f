/* The new files of a workspace that its diff leaves out, and that a destroy would therefore lose.
 */
#pragma once

#include "common/text.h"
#include "tools/sbxfs/tree.h"

struct ignored_files {
    struct words tops; /* each one's name at the top of the workspace; "/" ends a directory's */
    bool have_rules_changed; /* so they may be work that the user's own rules would not ignore */
    struct words git_dirs;   /* those that have new objects, such as ".git" or "lib/.git" */
};

int ignored_files_find(const struct mount_place *sandbox, struct ignored_files *ignored,
                       struct error *err);
void ignored_files_say(const struct ignored_files *ignored);
