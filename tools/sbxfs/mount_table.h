/* The kernel's table of mounts. Nothing here asks a daemon anything, so a dead one cannot block. */
#pragma once

#include "common/error.h"

#include <limits.h>
#include <sys/types.h>

struct mount_line {
    char path[PATH_MAX];
    char state_dir[PATH_MAX];
    dev_t device;
    uid_t owner;
};

/* Absolute and without links, even for the root of a dead mount; NULL and errno if it is missing.
 */
char *resolved_path(const char *path);
/* What follows `dir` in `path`, which is "" for the directory itself; NULL if it is not within. */
const char *path_within(const char *path, const char *dir);

/* The sbxfs mount at a resolved path, and the one that holds such a path. */
bool mount_at(const char *path, struct mount_line *mount);
bool mount_around(const char *path, struct mount_line *mount);
/* The one at `path`. For NULL: $SBXFS_MOUNT, the current directory's, or else the user's only one.
 */
int mount_find(const char *path, struct mount_line *mount, struct error *err);

/* Every sbxfs mount of any user. `is_whole` is false for a bind mount of a part of one. */
typedef void mount_visitor(const struct mount_line *mount, bool is_whole, void *context);
void mount_visit_all(mount_visitor *visit, void *context);
