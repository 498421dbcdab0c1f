#include "providers/projects/source.h"

#include "journal/state.h"
#include "providers/sandbox/provider.h"

#include <mntent.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

/* The way from `dir` down to `path`: "" if they are the same, and NULL if it is not below. */
static const char *path_from(const char *dir, const char *path)
{
    const char *rest = after_prefix(path, streq(dir, "/") ? "" : dir);
    return !rest || !*rest ? rest : *rest == '/' ? rest + 1 : NULL;
}

static int check_holds_no_home(const char *path, const char *home, struct error *err)
{
    cleanup_free char *real = home ? realpath(home, NULL) : NULL;
    const char *rest = real ? path_from(path, real) : NULL;
    if (!rest)
        return 0;
    return error_set(err, EINVAL,
                     "%s %s your home directory, with your keys and credentials: name one project",
                     path, *rest ? "holds" : "is");
}

static int bar(struct project_source *source, const char *place, struct error *err)
{
    if (path_from(place, source->path))
        return error_set(err, EINVAL,
                         "%s is in %s, which belongs to sbxfs and goes into no sandbox",
                         source->path, place);
    if (path_from(source->path, place))
        words_add(&source->barred, path_from(source->path, place));
    return 0;
}

static int bar_our_places(struct project_source *source, struct error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return error_errno(err, "cannot read /proc/self/mounts");
    cleanup_free char *secrets = secrets_dir ? realpath(secrets_dir, NULL) : NULL;
    int result = bar(source, state_path(), err);
    if (result == 0 && secrets)
        result = bar(source, secrets, err);
    for (struct mntent *mount; result == 0 && (mount = getmntent(table));)
        if (streq(mount->mnt_type, "fuse.sbxfs"))
            result = bar(source, mount->mnt_dir, err);
    endmntent(table);
    return result;
}

int source_open(struct project_source *source, const char *option, struct error *err)
{
    const struct passwd *user = getpwuid(getuid());
    const char *listed_home = user ? user->pw_dir : NULL;
    const char *home = getenv("HOME") ? getenv("HOME") : listed_home;
    cleanup_free char *named =
        *option == '~' && home ? xasprintf("%s%s", home, option + 1) : xstrdup(option);
    struct stat st;
    *source = (struct project_source){ realpath(named, NULL) };
    if (!source->path || stat(source->path, &st) < 0)
        return error_errno(err, "cannot copy the project %s", named);
    if (!S_ISDIR(st.st_mode))
        return error_set(err, ENOTDIR, "the project %s is not a directory", named);
    if (streq(source->path, "/"))
        return error_set(err, EINVAL, "/ is the whole machine: name one project");
    if (check_holds_no_home(source->path, home, err) < 0 ||
        check_holds_no_home(source->path, listed_home, err) < 0)
        return -1;
    return bar_our_places(source, err);
}

bool source_bars(const struct project_source *source, const char *path)
{
    for (size_t i = 0; i < source->barred.count; i++)
        if (path_from(source->barred.word[i], path))
            return true;
    return false;
}
