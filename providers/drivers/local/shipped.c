#include "providers/drivers/local/process.h"
#include "providers/drivers/local/settings.h"

#include <limits.h>
#include <md5.h>
#include <stdio.h>
#include <sys/file.h>

#define PACKAGE_DATABASE "/var/lib/dpkg/status"
#define STAMP ".copied"

static bool is_open_to_all(const char *path)
{
    cleanup_free char *step = xstrdup(path);
    struct stat st;
    for (char *slash; (slash = strrchr(step, '/')); *slash = '\0')
        if (stat(step, &st) < 0 || !(st.st_mode & S_IROTH))
            return false;
    return true;
}

static int copy_if_unchanged(int copy, const char *path, const char *shipped_sum)
{
    struct stat st;
    char sum[MD5_DIGEST_STRING_LENGTH];
    cleanup_buf struct buf bytes = { 0 };
    if (lstat(path, &st) < 0 || !S_ISREG(st.st_mode) || !is_open_to_all(path) ||
        read_file(AT_FDCWD, path, 16 * MIB, &bytes) < 0 ||
        !after_prefix(shipped_sum, MD5Data((const uint8_t *)buf_string(&bytes), bytes.len, sum)))
        return 0;
    const char *name = path + strlen("/etc/"), *slash = strrchr(name, '/');
    cleanup_free char *dir = slash ? xstrndup(name, (size_t)(slash - name)) : NULL;
    if (dir && make_dirs(copy, dir, 0755) < 0)
        return -1;
    return swap_file(copy, name, buf_span(&bytes), st.st_mode & S_IXOTH ? 0755 : 0644);
}

/* Under "Conffiles:", each line of the database is " PATH MD5", and at times a word more. */
static int copy_files(int copy)
{
    cleanup_buf struct buf database = { 0 };
    read_file(AT_FDCWD, PACKAGE_DATABASE, 256 * MIB, &database);
    bool is_in_list = false;
    for (char *rest = buf_string(&database), *line; (line = strsep(&rest, "\n"));) {
        if (*line != ' ')
            is_in_list = streq(line, "Conffiles:");
        if (!is_in_list || !after_prefix(line++, " /etc/"))
            continue;
        const char *path = strsep(&line, " ");
        if (line && copy_if_unchanged(copy, path, line) < 0)
            return -1;
    }
    return 0;
}

/* The copy is mounted at another path, so a relative target is made absolute. */
static void copy_link(int copy, const char *path)
{
    char target[PATH_MAX] = "";
    if (readlink(path, target, sizeof target - 1) > 0 &&
        (*target == '/' || realpath(path, target)) && symlinkat(target, copy, ".link") == 0)
        renameat(copy, ".link", copy, strrchr(path, '/') + 1);
    unlinkat(copy, ".link", 0);
}

/* Packages make their links in scripts, so no database has them. A link shows only a name. */
static void update_names(int parent, const char *name, const char *host)
{
    cleanup_dir DIR *copied = open_dir(parent, name);
    for (struct dirent *entry; copied && (entry = next_entry(copied));) {
        cleanup_free char *path = xasprintf("%s/%s", host, entry->d_name);
        if (lstat(path, &(struct stat){ 0 }) < 0)
            remove_tree(dirfd(copied), entry->d_name);
        else
            update_names(dirfd(copied), entry->d_name, path);
    }
    cleanup_dir DIR *original = copied ? open_dir(AT_FDCWD, host) : NULL;
    for (struct dirent *entry; original && (entry = next_entry(original));) {
        cleanup_free char *path = xasprintf("%s/%s", host, entry->d_name);
        copy_link(dirfd(copied), path);
    }
}

int shipped_settings_copy(const char *copy, struct error *err)
{
    struct stat database = { 0 };
    stat(PACKAGE_DATABASE, &database);
    /* The files are not synced, so they are written again after a restart of the machine. */
    cleanup_free char *stamp =
        xasprintf("%s%jd.%ld\n", boot_id(), (intmax_t)database.st_ctime, database.st_ctim.tv_nsec);
    cleanup_buf struct buf last = { 0 };
    cleanup_dir DIR *dir = make_dirs(AT_FDCWD, copy, 0755) < 0 ? NULL : open_dir(AT_FDCWD, copy);
    if (!dir || flock(dirfd(dir), LOCK_EX) < 0)
        return error_errno(err, "cannot make %s", copy);
    if (read_file(dirfd(dir), STAMP, KIB, &last) == 0 && streq(buf_string(&last), stamp))
        return 0;
    if (copy_files(dirfd(dir)) < 0)
        return error_errno(err, "cannot write in %s", copy);
    update_names(dirfd(dir), ".", "/etc");
    if (swap_file(dirfd(dir), STAMP, span_of(stamp), 0600) < 0)
        return error_errno(err, "cannot write in %s", copy);
    return 0;
}
