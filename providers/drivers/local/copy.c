/*
 * The tree is untrusted, so each name is opened within its directory and no link is followed. The
 * work is done in a process of its own, since it changes its user or its namespace.
 */
#include "providers/drivers/local/copy.h"

#include "providers/drivers/local/process.h"

#include <limits.h>
#include <linux/fs.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

/* Each file with several names has one more here while the copy lasts, made of its inode's number.
 */
#define HARD_LINKS "links~"

enum {
    DEEPEST = 4096
};

struct tree_copy {
    const struct box *from;
    const char *const *paths;
    int hard_links;
    struct error *err;
};

/* Where the file system cannot share the blocks, only those that hold data are written. */
static int copy_contents(int from, int to, off_t size)
{
    if (size == 0 || ioctl(to, FICLONE, from) == 0)
        return 0;
    off_t at = 0;
    while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0)
            return -1;
        for (ssize_t sent = 1; at < end && sent > 0;)
            if ((sent = sendfile(to, from, &at, (size_t)(end - at))) < 0)
                return -1;
    }
    return errno == ENXIO ? ftruncate(to, size) : -1;
}

/* Security labels are for the host to give, and file capabilities must not be handed on. */
static int copy_attributes(int from, int to)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t len = flistxattr(from, names, sizeof names);
    for (const char *name = names; name < names + MAX(len, 0); name += strlen(name) + 1) {
        if (after_prefix(name, "security."))
            continue;
        ssize_t size = fgetxattr(from, name, value, sizeof value);
        if (size < 0 || fsetxattr(to, name, value, (size_t)size, 0) < 0)
            return -1;
    }
    return len < 0 && errno != EOPNOTSUPP ? -1 : 0;
}

static int copy_entry(struct tree_copy *copy, int from, int to, const char *name, int depth);

static int copy_entries(struct tree_copy *copy, int from, int to, int depth)
{
    cleanup_dir DIR *entries = fdopendir(fcntl(from, F_DUPFD_CLOEXEC, 0));
    if (!entries)
        return -1;
    for (struct dirent *entry; errno = 0, (entry = next_entry(entries));)
        if (copy_entry(copy, from, to, entry->d_name, depth + 1) < 0)
            return -1;
    return errno ? -1 : 0;
}

static int copy_file_or_directory(struct tree_copy *copy, int from, int to, const char *name,
                                  const struct stat *st, int depth)
{
    bool is_dir = S_ISDIR(st->st_mode);
    cleanup_close int source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source < 0 || (is_dir && mkdirat(to, name, 0700) < 0))
        return -1;
    cleanup_close int made =
        openat(to, name, O_CLOEXEC | (is_dir ? O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL), 0600);
    if (made < 0 || (is_dir ? copy_entries(copy, source, made, depth)
                            : copy_contents(source, made, st->st_size)) < 0)
        return -1;
    return copy_attributes(source, made) < 0 ? -1 : fchmod(made, st->st_mode & ALLPERMS);
}

static int copy_link(int from, int to, const char *name)
{
    static char target[PATH_MAX + 1];
    ssize_t len = readlinkat(from, name, target, PATH_MAX);
    target[MAX(len, 0)] = '\0';
    return len < 0 ? -1 : symlinkat(target, to, name);
}

static int copy_inode(struct tree_copy *copy, int from, int to, const char *name,
                      const struct stat *st, int depth)
{
    bool has_names = !S_ISDIR(st->st_mode) && st->st_nlink > 1;
    cleanup_free char *inode = xasprintf("%ju", (uintmax_t)st->st_ino);
    if (has_names && linkat(copy->hard_links, inode, to, name, 0) == 0)
        return 0;
    int made = S_ISDIR(st->st_mode) || S_ISREG(st->st_mode)
                   ? copy_file_or_directory(copy, from, to, name, st, depth)
               : S_ISLNK(st->st_mode) ? copy_link(from, to, name)
                                      : mknodat(to, name, st->st_mode, st->st_rdev);
    const struct timespec times[] = { st->st_atim, st->st_mtim };
    if (made < 0 || utimensat(to, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    /* At the file system's limit of names, the next ones go to this new file. */
    if (has_names)
        unlinkat(copy->hard_links, inode, 0);
    return has_names ? linkat(to, name, copy->hard_links, inode, 0) : 0;
}

static int copy_entry(struct tree_copy *copy, int from, int to, const char *name, int depth)
{
    struct stat st;
    if (depth > DEEPEST)
        return error_set(copy->err, EINVAL, "its directories are nested more than %d deep",
                         DEEPEST);
    if (fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        copy_inode(copy, from, to, name, &st, depth) == 0)
        return 0;
    return copy->err->code ? -1 : error_errno(copy->err, "%.255s", name);
}

/* A path is a name, or a name in a directory that the sandbox cannot replace. */
static int copy_path(struct tree_copy *copy, int from, int to, const char *path)
{
    const char *slash = strchr(path, '/'), *name = slash ? slash + 1 : path;
    cleanup_free char *parent = slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");
    cleanup_dir DIR *source = open_dir(from, parent);
    if (!source || fstatat(dirfd(source), name, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_errno(copy->err, "%s", path);
    mkdirat(to, parent, 0700);
    cleanup_dir DIR *made = open_dir(to, parent);
    return made ? copy_entry(copy, dirfd(source), dirfd(made), name, 0)
                : error_errno(copy->err, "%s", path);
}

static int write_text(const char *file, const char *text)
{
    cleanup_close int fd = open(file, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : write_all(fd, span_of(text));
}

/* Root makes files as the sandbox's user, and keeps its right to read them whatever their modes. */
static int act_as_owner(int files)
{
    struct stat st;
    if (fstat(files, &st) < 0 || prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return -1;
    setfsgid(st.st_gid);
    setfsuid(st.st_uid);
    errno = EPERM;
    return (uid_t)setfsuid((uid_t)-1) == st.st_uid ? 0 : -1;
}

/* An ordinary user has that right over its own files in a user namespace. */
static int enter_own_namespace(void)
{
    cleanup_free char *users = xasprintf("0 %u 1\n", geteuid());
    cleanup_free char *groups = xasprintf("0 %u 1\n", getegid());
    if (unshare(CLONE_NEWUSER) < 0 || write_text("/proc/self/setgroups", "deny") < 0 ||
        write_text("/proc/self/uid_map", users) < 0)
        return -1;
    return write_text("/proc/self/gid_map", groups);
}

static int become_copier(const struct box *box, void *context, struct error *err)
{
    struct tree_copy *copy = context;
    struct rlimit open_files;
    if (getrlimit(RLIMIT_NOFILE, &open_files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ open_files.rlim_max, open_files.rlim_max });
    umask(0);
    *err = (struct error){ 0 };
    int from = openat(copy->from->dir, BOX_FILES, O_DIRECTORY | O_CLOEXEC);
    int to = openat(box->dir, BOX_FILES, O_DIRECTORY | O_CLOEXEC);
    if (from < 0 || to < 0 || (geteuid() == 0 ? act_as_owner(to) : enter_own_namespace()) < 0 ||
        mkdirat(to, HARD_LINKS, 0700) < 0 ||
        (copy->hard_links = openat(to, HARD_LINKS, O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot begin");
    for (const char *const *path = copy->paths; *path; path++)
        if (copy_path(copy, from, to, *path) < 0)
            return -1;
    if (remove_tree(to, HARD_LINKS) < 0)
        return error_errno(err, "cannot remove " HARD_LINKS);
    _exit(0);
}

int copy_paths(const struct box *from, const struct box *to, const char *const *paths,
               struct error *err)
{
    return run_to_end(to, become_copier, &(struct tree_copy){ from, paths, .err = err }, err);
}
