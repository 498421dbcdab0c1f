/* The paths that `sbxfs apply` never writes, whatever the sandbox or the user asks. */
#pragma once

#include "tools/apply/work_tree.h"

/* Whether a resolved path is a git directory, under any name, or lies in one. */
bool is_in_git_directory(const char *path);

/* Whether some file system would take one of its names for .git, or it is apply's own. */
bool has_forbidden_name(const char *path);

/* Names each forbidden path among the changes on standard error, and gives their number. */
size_t say_forbidden(const struct work_tree *tree, const struct change_list *changes);
