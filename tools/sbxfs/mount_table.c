#include "tools/sbxfs/mount_table.h"

#include "common/file.h"

#include <stdio.h>
#include <sys/sysmacros.h>

char *resolved_path(const char *path)
{
    cleanup_close int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    char self[32], target[PATH_MAX];
    snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(self, target, sizeof target - 1);
    if (len < 0)
        return NULL;
    target[len] = '\0';
    /* Each lookup of a control file displaces the last, and the kernel then marks that one so. */
    static const char mark[] = " (deleted)";
    char *end = target + MAX(len - (ssize_t)strlen(mark), 0);
    if (streq(end, mark) && access(target, F_OK) < 0)
        *end = '\0';
    return xstrdup(target);
}

const char *path_within(const char *path, const char *dir)
{
    const char *rest = after_prefix(path, streq(dir, "/") ? "" : dir);
    return rest && (*rest == '/' || !*rest) ? rest + (*rest == '/') : NULL;
}

/* The table writes spaces, tabs, newlines and backslashes as \ooo. */
static void unescape(const char *field, char out[PATH_MAX])
{
    size_t len = 0;
    for (; *field && len < PATH_MAX - 1; field++) {
        if (*field == '\\' && strspn(field + 1, "01234567") >= 3) {
            out[len++] = (char)((field[1] - '0') << 6 | (field[2] - '0') << 3 | (field[3] - '0'));
            field += 3;
        } else {
            out[len++] = *field;
        }
    }
    out[len] = '\0';
}

/* ID PARENT MAJOR:MINOR ROOT PATH FLAGS [TAG...] - TYPE SOURCE OPTIONS */
static bool parse_mount(char *line, struct mount_line *mount, bool *is_whole)
{
    static const char type[] = " - fuse.sbxfs ";
    char *tail = strstr(line, type), *field[5];
    if (!tail)
        return false;
    tail += strlen(type);
    for_each_row (slot, field)
        *slot = strsep(&line, " ");
    const char *source = strsep(&tail, " ");
    const char *user = tail ? strstr(tail, "user_id=") : NULL;
    if (!field[4] || !user)
        return false;
    *is_whole = streq(field[3], "/"); /* a bind mount of a part is not the tree */

    char *minor;
    unsigned long major = strtoul(field[2], &minor, 10);
    mount->device = makedev(major, strtoul(minor + 1, NULL, 10));
    mount->owner = (uid_t)strtoul(user + strlen("user_id="), NULL, 10);
    unescape(field[4], mount->path);
    unescape(source, mount->state_dir);
    return true;
}

typedef bool mount_test(const struct mount_line *mount, const char *path);

/* Counts the mounts that pass, and gives the last of them, which is the uppermost. */
static int search(mount_test *passes, const char *path, struct mount_line *found)
{
    cleanup_buf struct buf table = { 0 };
    read_file(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &table);
    int count = 0;
    struct mount_line mount;
    for (char *rest = buf_string(&table); rest;) {
        bool is_whole;
        if (parse_mount(strsep(&rest, "\n"), &mount, &is_whole) && is_whole &&
            passes(&mount, path)) {
            count += count == 0 || mount.device != found->device;
            *found = mount;
        }
    }
    return count;
}

void mount_visit_all(mount_visitor *visit, void *context)
{
    cleanup_buf struct buf table = { 0 };
    read_file(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &table);
    struct mount_line mount;
    bool is_whole;
    for (char *rest = buf_string(&table); rest;)
        if (parse_mount(strsep(&rest, "\n"), &mount, &is_whole))
            visit(&mount, is_whole, context);
}

static bool is_at(const struct mount_line *mount, const char *path)
{
    return streq(mount->path, path);
}

static bool is_around(const struct mount_line *mount, const char *path)
{
    return path_within(path, mount->path);
}

static bool is_mine(const struct mount_line *mount, const char *path)
{
    return mount->owner == getuid();
}

bool mount_at(const char *path, struct mount_line *mount)
{
    return search(is_at, path, mount);
}

bool mount_around(const char *path, struct mount_line *mount)
{
    return search(is_around, path, mount);
}

static int mount_named(const char *path, struct mount_line *mount, struct error *err)
{
    cleanup_free char *resolved = resolved_path(path);
    if (!resolved && errno != ENOENT)
        return error_errno(err, "%s", path);
    if (!resolved || !mount_at(resolved, mount))
        return error_set(err, ENOENT, "sbxfs is not mounted at %s", path);
    return 0;
}

int mount_find(const char *path, struct mount_line *mount, struct error *err)
{
    if (path)
        return mount_named(path, mount, err);
    path = getenv("SBXFS_MOUNT");
    if (path && *path)
        return mount_named(path, mount, err) < 0 ? error_prefix(err, "SBXFS_MOUNT") : 0;
    cleanup_free char *here = getcwd(NULL, 0);
    if (here && mount_around(here, mount))
        return 0;

    int count = search(is_mine, NULL, mount);
    if (count == 0)
        return error_set(err, ENOENT, "sbxfs is not mounted: run 'sbxfs mount ~/sbx' first");
    if (count > 1)
        return error_set(err, ENOTUNIQ,
                         "you have %d sbxfs mounts: set SBXFS_MOUNT to one, such as %s", count,
                         mount->path);
    return 0;
}
