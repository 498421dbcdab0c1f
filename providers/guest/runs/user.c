#include "providers/guest/runs/user.h"

#include "common/text.h"

#include <grp.h>
#include <pwd.h>

static bool is_id(const char *text, uint64_t *id)
{
    return parse_count(text, id, &(struct error){ 0 }) == 0 && *id < UINT32_MAX;
}

int user_find(const char *text, struct run_user *user, struct error *err)
{
    const char *colon = strchr(text, ':');
    cleanup_free char *name = xstrndup(text, strcspn(text, ":"));
    uint64_t id;
    bool is_number = is_id(name, &id);
    const struct passwd *entry = is_number ? getpwuid((uid_t)id) : getpwnam(name);
    if (entry)
        *user = (struct run_user){ entry->pw_uid, entry->pw_gid, entry->pw_name, entry->pw_dir };
    else if (is_number) /* the group with its own number, so that it does not keep the helper's */
        *user = (struct run_user){ (uid_t)id, (gid_t)id, NULL, "/" };
    else
        return error_set(err, EINVAL, "the sandbox has no user '%.80s'", name);
    if (!colon)
        return 0;
    const struct group *group = is_id(colon + 1, &id) ? NULL : getgrnam(colon + 1);
    if (!group && !is_id(colon + 1, &id))
        return error_set(err, EINVAL, "the sandbox has no group '%.80s'", colon + 1);
    user->gid = group ? group->gr_gid : (gid_t)id;
    return 0;
}

int user_become(const struct run_user *user, struct error *err)
{
    uid_t helper = geteuid();
    if (user->uid == helper && user->gid == getegid())
        return 0;
    if ((user->name ? initgroups(user->name, user->gid) : setgroups(0, NULL)) == 0 &&
        setgid(user->gid) == 0 && setuid(user->uid) == 0)
        return 0;
    return error_set(err, EOPNOTSUPP,
                     "this sandbox cannot run as user %u: its helper is user %u, and may not "
                     "change to that one (%s)",
                     (unsigned)user->uid, (unsigned)helper, strerror(errno));
}
