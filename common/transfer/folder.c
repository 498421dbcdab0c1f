#include "common/transfer/folder.h"

#include "common/protocol.h"

#include <sys/resource.h>
#include <sys/syscall.h>

enum {
    ERROR_PATH_MAX = 300,
    USUAL_DEPTH = 64,
    STACK_PER_LEVEL = 8192,
    SCAN_BATCH = 32768,
};

static void raise_limit(int resource, rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur < wanted)
        setrlimit(resource, &(struct rlimit){ MIN(wanted, limit.rlim_max), limit.rlim_max });
}

struct folder folder_at(const struct folder *parent, const char *name)
{
    if (parent->depth == USUAL_DEPTH) {
        raise_limit(RLIMIT_STACK, FOLDER_DEPTH_MAX * STACK_PER_LEVEL);
        raise_limit(RLIMIT_NOFILE, FOLDER_DEPTH_MAX * 3); /* making a hard link walks down again */
    }
    return (struct folder){
        .parent = parent,
        .name = name,
        .fd = -1,
        .depth = parent->depth + 1,
        .helper = parent->helper,
    };
}

void folder_restore_mode(struct folder *folder)
{
    if (folder->has_added_rights)
        fchmod(folder->fd, folder->st.st_mode & ALLPERMS);
    folder->has_added_rights = false;
}

void folder_close(struct folder *folder)
{
    folder_restore_mode(folder);
    close_at(&folder->fd);
}

/* Opens a file whose mode forbids that, by adding `rights` to it. The caller restores the mode. */
static int open_with_added_rights(int dir, const char *name, int flags, mode_t rights,
                                  struct stat *st)
{
    if (fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(dir, name, (st->st_mode & ALLPERMS) | rights, AT_SYMLINK_NOFOLLOW) < 0) {
        errno = EACCES;
        return -1;
    }
    int fd = openat(dir, name, flags);
    if (fd < 0) {
        int cause = errno;
        fchmodat(dir, name, st->st_mode & ALLPERMS, AT_SYMLINK_NOFOLLOW);
        errno = cause;
    }
    return fd;
}

int folder_open(struct folder *folder, enum access access, struct error *err)
{
    const int dir = folder->parent->fd, flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    const mode_t rights = (mode_t)access << 6;
    if (folder->depth > FOLDER_DEPTH_MAX) {
        errno = ENAMETOOLONG;
        folder_format_error(folder->parent, folder->name, "open", err);
        return error_prefix(err, "the tree is over %d folders deep", FOLDER_DEPTH_MAX);
    }
    folder->fd = openat(dir, folder->name, flags);
    if (folder->fd < 0 && errno == EACCES && access) {
        folder->fd = open_with_added_rights(dir, folder->name, flags, rights, &folder->st);
        folder->has_added_rights = folder->fd >= 0;
    }
    if (folder->fd < 0 || (!folder->has_added_rights && fstat(folder->fd, &folder->st) < 0))
        return folder_error(folder->parent, folder->name, "open", err);
    if ((folder->st.st_mode & rights) != rights && faccessat(folder->fd, ".", (int)access, 0) < 0)
        folder->has_added_rights =
            fchmod(folder->fd, (folder->st.st_mode & ALLPERMS) | rights) == 0;
    return 0;
}

int folder_make(struct folder *folder, struct error *err)
{
    const int dir = folder->parent->fd;
    if (!folder->parent->is_new) {
        if (folder_open(folder, ACCESS_WRITE, err) == 0)
            return 0;
        bool is_in_the_way = err->code == ENOTDIR || err->code == ELOOP;
        if (is_in_the_way ? unlinkat(dir, folder->name, 0) < 0 : err->code != ENOENT)
            return -1;
    }
    folder->is_new = mkdirat(dir, folder->name, S_IRWXU) == 0;
    if (!folder->is_new && errno != EEXIST)
        return folder_error(folder->parent, folder->name, "make", err);
    return folder_open(folder, ACCESS_WRITE, err);
}

int folder_finish(struct folder *folder, mode_t mode, struct timespec mtime, struct error *err)
{
    struct stat now;
    if (fstat(folder->fd, &now) < 0 ||
        ((now.st_mode ^ mode) & ALLPERMS && fchmod(folder->fd, mode & ALLPERMS) < 0))
        return folder_error(folder->parent, folder->name, "set the mode of", err);
    folder->has_added_rights = false;
    /* Anyone may write in a shared directory, and only its owner may set its time. */
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, mtime };
    if (!same_time(now.st_mtim, mtime) && futimens(folder->fd, times) < 0 && errno != EPERM)
        return folder_error(folder->parent, folder->name, "set the time of", err);
    return 0;
}

int folder_open_file(const struct folder *folder, const char *name, enum access access,
                     struct stat *st)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    cleanup_close int fd = openat(folder->fd, name, flags);
    if (fd < 0 && errno == EACCES && access) {
        fd = open_with_added_rights(folder->fd, name, flags, S_IRUSR, st);
        if (fd < 0 || fchmod(fd, st->st_mode & ALLPERMS) < 0)
            return -1;
    } else if (fd < 0 || fstat(fd, st) < 0) {
        errno = errno == ELOOP ? ENOENT : errno;
        return -1;
    }
    errno = ENOENT;
    return S_ISREG(st->st_mode) ? steal_fd(&fd) : -1;
}

bool folder_hides(const struct folder *folder, const char *name)
{
    return folder->helper && same_inode(&folder->st, folder->helper) &&
           after_prefix(name, GUEST_PREFIX);
}

static void add_path(const struct folder *folder, unsigned from_depth, struct buf *out)
{
    if (!folder || folder->depth < from_depth)
        return;
    add_path(folder->parent, from_depth, out);
    size_t len = strlen(folder->name);
    buf_puts(out, folder->name);
    buf_puts(out, len && folder->name[len - 1] != '/' ? "/" : "");
}

void folder_path(const struct folder *folder, const char *name, struct buf *out)
{
    add_path(folder, 2, out);
    buf_puts(out, name);
}

void folder_format_error(const struct folder *folder, const char *name, const char *verb,
                         struct error *err)
{
    int cause = errno;
    cleanup_buf struct buf path = { 0 };
    add_path(folder, 0, &path);
    buf_puts(&path, name);
    size_t cut = path.len > ERROR_PATH_MAX ? path.len - ERROR_PATH_MAX : 0;
    error_format(err, cause, "cannot %s %s%s: %s", verb, cut ? "..." : "", buf_string(&path) + cut,
                 strerror(cause));
}

/* This avoids readdir, which would cost a second descriptor and a buffer at every level. */
static int read_names(struct scan *scan)
{
    static _Alignas(struct dirent) char batch[SCAN_BATCH + sizeof(struct dirent)];
    long got;
    while ((got = syscall(SYS_getdents64, scan->folder->fd, batch, SCAN_BATCH)) > 0) {
        for (long at = 0; at < got;) {
            const struct dirent *entry = (const void *)(batch + at);
            const char *name = entry->d_name;
            at += entry->d_reclen;
            if (streq(name, ".") || streq(name, "..") || folder_hides(scan->folder, name))
                continue;
            list_add(&scan->text, name);
            scan->count++;
        }
    }
    return got < 0 && errno != ENOENT ? -1 : 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int scan_names(struct scan *scan, const struct folder *folder, struct error *err)
{
    *scan = (struct scan){ .folder = folder, .text = spare_take(), .order = spare_take() };
    if (folder->fd < 0 || folder->is_new)
        return 0;
    if (read_names(scan) < 0)
        return folder_error(folder->parent, folder->name, "list", err);
    const char **names = (void *)buf_room(&scan->order, scan->count * sizeof *names);
    struct span text = buf_span(&scan->text);
    for (size_t i = 0; i < scan->count; i++)
        names[i] = list_next(&text);
    qsort(names, scan->count, sizeof *names, compare_names);
    return 0;
}

const char *scan_next_name(struct scan *scan)
{
    const char **names = (void *)scan->order.data;
    return scan->name = scan->next < scan->count ? names[scan->next++] : NULL;
}

int scan_examine(struct scan *scan, struct error *err)
{
    if (fstatat(scan->folder->fd, scan->name, &scan->st, AT_SYMLINK_NOFOLLOW) == 0)
        return 1;
    return errno == ENOENT ? 0 : folder_error(scan->folder, scan->name, "examine", err);
}

int scan_first(struct scan *scan, const struct folder *folder, struct error *err)
{
    return scan_names(scan, folder, err) < 0 ? -1 : scan_next(scan, err);
}

int scan_next(struct scan *scan, struct error *err)
{
    int found = 0;
    while (found == 0 && scan_next_name(scan))
        found = scan_examine(scan, err);
    return MIN(found, 0);
}

void scan_free(struct scan *scan)
{
    spare_return(&scan->order);
    spare_return(&scan->text);
}
