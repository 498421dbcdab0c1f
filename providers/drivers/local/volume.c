/* Host paths that a user asks to show, and the ones that must never be shown. */
#include "providers/drivers/local/view.h"

#include <mntent.h>
#include <stdio.h>
#include <strings.h>
#include <sys/mount.h>

void volume_free(struct volume *volume)
{
    free(volume->source);
    free(volume->inside);
}

char *trim_slashes(const char *path)
{
    size_t len = strlen(path);
    while (len > 1 && path[len - 1] == '/')
        len--;
    return xstrndup(path, len);
}

static bool take_suffix(char *text, const char *suffix)
{
    char *colon = strrchr(text, ':');
    if (!colon || strcasecmp(colon, suffix) != 0)
        return false;
    *colon = '\0';
    return true;
}

int volume_parse(const char *text, struct volume *volume, struct error *err)
{
    cleanup_free char *copy = xstrdup(text);
    volume->is_read_only = !take_suffix(copy, ":rw") && take_suffix(copy, ":ro");
    char *colon = strrchr(copy, ':');
    const char *home = after_prefix(copy, "~/") ? getenv("HOME") : NULL;
    if ((colon && colon[1] != '/') || (copy[0] != '/' && !home))
        return error_set(err, EINVAL,
                         "write PATH or SOURCE:PATH, with absolute paths, and :ro for read-only");
    cleanup_free char *base = trim_slashes(home ? home : "");
    cleanup_free char *same = xasprintf("%s%s", streq(base, "/") ? "" : base, copy + !!home);
    volume->inside = trim_slashes(colon ? colon + 1 : same);
    volume->source = xstrndup(copy, colon ? (size_t)(colon - copy) : strlen(copy));
    return 0;
}

int check_copy(const struct options *options, const char *workspace, bool is_fork,
               struct error *err)
{
    cleanup_free char *mounted = trim_slashes(view_workspace(options));
    workspace = workspace ? workspace : mounted;
    for_each_option (option, options) {
        cleanup_volume struct volume volume = { 0 };
        if (!streq(option->key, "volume") || volume_parse(option->text, &volume, err) < 0)
            continue;
        /* The workspace's own directory is mounted over a volume that is further up. */
        if (is_within(workspace, mounted) && is_within(mounted, volume.inside) &&
            !streq(mounted, volume.inside))
            continue;
        struct sandbox_mount mount = { volume.inside, "volume", volume.is_read_only, true };
        if (check_mount_for_copy(&mount, workspace, is_fork, err) < 0)
            return -1;
    }
    /* A relative `workspace` can lead out of that directory, through ".." or a link. */
    if (!is_within(workspace, mounted) && !is_within(workspace, INSIDE_HOME))
        return error_set(err, EOPNOTSUPP,
                         "the workspace is at %.200s, which a snapshot or fork would leave out",
                         workspace);
    return 0;
}

int check_mount_point(const char *inside, struct error *err)
{
    static const char *const taken[] = { "/proc", "/dev", INSIDE_OURS };
    cleanup_free char *closed = xasprintf("%s/", inside);
    if (strstr(closed, "/../") || strstr(closed, "/./") || strstr(inside, "//"))
        return error_set(err, EINVAL, "write %.200s without '.', '..' or '//'", inside);
    bool is_taken = streq(inside, "/");
    for_each_row (dir, taken)
        is_taken |= is_within(inside, *dir);
    if (is_taken)
        return error_set(err, EINVAL, "%.200s is the sandbox's own: choose another path", inside);
    return 0;
}

/* The longest go first, since nothing can be mounted below one that is hidden. */
static int by_length(const void *a, const void *b)
{
    return (int)strlen(*(char *const *)b) - (int)strlen(*(char *const *)a);
}

/*
 * The state directory, and every mount of sbxfs: whoever can write there controls a daemon. Read
 * once, so that it still has the mounts that unmount_ours has taken away.
 */
static const struct words *our_places(void)
{
    static struct words ours;
    if (ours.count)
        return &ours;
    words_add(&ours, mount_state_path());
    cleanup_free char *secrets = realpath(mount_secrets_path(), NULL);
    if (secrets)
        words_add(&ours, secrets);
    FILE *table = setmntent("/proc/self/mounts", "re");
    for (struct mntent *mount; table && (mount = getmntent(table));)
        if (streq(mount->mnt_type, "fuse.sbxfs"))
            words_add(&ours, mount->mnt_dir);
    if (table)
        endmntent(table);
    qsort(ours.word, ours.count, sizeof *ours.word, by_length);
    return &ours;
}

bool is_ours(const char *real)
{
    for (char **place = our_places()->word; *place; place++)
        if (is_within(real, *place))
            return true;
    return false;
}

bool holds_ours(const char *real)
{
    for (char **place = our_places()->word; *place; place++)
        if (is_within(*place, real))
            return true;
    return false;
}

static int check_source(const char *real, bool may_hold_ours, struct error *err)
{
    for (char **place = our_places()->word; *place; place++) {
        if (is_within(real, *place))
            return error_set(err, EINVAL, "%.200s is in %.200s, which no sandbox may see", real,
                             *place);
        if (!may_hold_ours && is_within(*place, real))
            return error_set(err, EINVAL,
                             "%.200s holds %.200s, which no sandbox may change: choose a directory "
                             "beside it, or a read-only volume",
                             real, *place);
    }
    return 0;
}

char *resolve_source(const char *path, bool may_hold_ours, struct error *err)
{
    const char *home = after_prefix(path, "~/") ? getenv("HOME") : NULL;
    cleanup_free char *whole = home ? xasprintf("%s%s", home, path + 1) : xstrdup(path);
    cleanup_free char *real = realpath(whole, NULL);
    if (!real)
        error_format(err, EINVAL, "cannot use %.300s: %s", whole, strerror(errno));
    return real && check_source(real, may_hold_ours, err) == 0 ? steal(&real) : NULL;
}

char *resolve_again(const char *real, bool may_hold_ours, struct error *err)
{
    cleanup_free char *now = resolve_source(real, may_hold_ours, err);
    if (!now || streq(now, real))
        return steal(&now);
    error_format(err, EINVAL, "%.200s has become a link to %.200s: put it back", real, now);
    return NULL;
}

void unmount_ours(const char *source)
{
    for (char **place = our_places()->word; *place; place++)
        if (geteuid() == 0 && is_within(*place, source) && !streq(*place, mount_state_path()))
            umount2(*place, MNT_DETACH | UMOUNT_NOFOLLOW);
}

void hide(struct jail *jail, const char *path, const char *source, const char *inside)
{
    if (!is_within(path, source) || streq(path, source))
        return;
    const char *rest = path + (streq(source, "/") ? 0 : strlen(source));
    cleanup_free char *shown = xasprintf("%s%s", inside, rest);
    jail_add(jail, "--tmpfs", shown, "--remount-ro", shown);
}

void hide_ours(struct jail *jail, const char *source, const char *inside)
{
    for (char **place = our_places()->word; *place; place++)
        hide(jail, *place, source, inside);
}
