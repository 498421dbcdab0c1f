/* Snapshots and forks copy no mount, so one at the workspace can make a copy that is not one. */
#include "providers/kit/containers/containers.h"

bool is_within(const char *path, const char *dir)
{
    const char *rest = after_prefix(path, dir);
    return rest && (*rest == '\0' || *rest == '/' || streq(dir, "/"));
}

int check_mount_for_copy(const struct sandbox_mount *mount, const char *workspace, bool is_fork,
                         struct error *err)
{
    bool holds_workspace = is_within(workspace, mount->path);
    if (!holds_workspace && !is_within(mount->path, workspace))
        return 0;
    /* A fork can be given the same read-only files, and a snapshot can leave a user's volume out.
     */
    if (mount->is_users && (is_fork ? mount->is_read_only : !holds_workspace))
        return 0;
    return error_set(err, EOPNOTSUPP, "the workspace %s the %s at %.200s, which %s; %s",
                     holds_workspace ? "is on" : "holds", mount->kind, mount->path,
                     is_fork && mount->is_users ? "a fork could only share with the original"
                                                : "a snapshot or fork would leave out",
                     holds_workspace ? "use ctl/checkpoint, or copy the files into a new sandbox"
                                     : "copy the files into a new sandbox");
}
