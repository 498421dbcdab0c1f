#include "tools/apply/work_tree.h"

#include "tools/apply/forbidden.h"
#include "tools/sbxfs/mount_table.h"
#include "tools/transfer/own_places.h"

#include <inttypes.h>
#include <sys/file.h>

#define FILE_LIMIT (2 * GIB)
#define NO_LINK_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum {
    LOCK_WAIT_MS = 10000,
    LOCK_RETRY_US = 20000,
};

/* An apply that is writing ends soon, but one that is asking its user may not. */
static int lock(const struct work_tree *tree, struct error *err)
{
    uint64_t deadline = monotonic_ms() + LOCK_WAIT_MS;
    while (flock(tree->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        if (monotonic_ms() > deadline)
            return error_set(err, EBUSY, "another apply is at work in %s", tree->path);
        usleep(LOCK_RETRY_US);
    }
    return 0;
}

int work_tree_open(struct work_tree *tree, const char *path, struct error *err)
{
    tree->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (tree->fd < 0 || !(tree->path = resolved_path(path)))
        return error_errno(err, "cannot open %s", path);
    if (is_in_git_directory(tree->path))
        return error_set(err, EINVAL, "%s is in a git directory: name the work tree", path);
    return own_places_find(path, err) < 0 ? -1 : lock(tree, err);
}

void work_tree_close(struct work_tree *tree)
{
    close_at(&tree->fd);
    free(tree->path);
}

char *directory_identity(int fd)
{
    /* An inode's number is soon used again, which is why its time of birth is needed. */
    struct statx found = { 0 };
    if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &found) < 0 ||
        !(found.stx_mask & STATX_BTIME))
        found.stx_btime = (struct statx_timestamp){ 0 };
    return xasprintf("%" PRIu64 " %" PRId64 ".%09" PRIu32, (uint64_t)found.stx_ino,
                     (int64_t)found.stx_btime.tv_sec, found.stx_btime.tv_nsec);
}

int open_parent(int top, const char *path, bool makes, const char **name, unsigned *reached)
{
    cleanup_close int dir = openat(top, ".", NO_LINK_DIRECTORY);
    for (const char *slash; dir >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        cleanup_free char *step = xstrndup(path, (size_t)(slash - path));
        int next = openat(dir, step, NO_LINK_DIRECTORY);
        if (next < 0 && errno == ENOENT && makes && mkdirat(dir, step, 0777) == 0)
            next = openat(dir, step, NO_LINK_DIRECTORY);
        close_at(&dir);
        dir = next;
        if (reached && dir >= 0)
            ++*reached;
    }
    *name = path;
    return steal_fd(&dir);
}

static int read_contents(int dir, const char *name, struct stat *st, struct buf *bytes)
{
    if (S_ISLNK(st->st_mode)) {
        ssize_t len = readlinkat(dir, name, buf_room(bytes, PATH_MAX), PATH_MAX);
        bytes->len = (size_t)MAX(len, 0);
        return len < 0 ? -1 : 0;
    }
    cleanup_close int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -1 : read_all(fd, FILE_LIMIT, bytes);
}

int work_tree_read(const struct work_tree *tree, const char *path, struct present_file *file,
                   struct change_list *owner, struct error *err)
{
    const char *name;
    *file = (struct present_file){ NO_VERSION };
    cleanup_close int dir = open_parent(tree->fd, path, false, &name, &file->parents);
    cleanup_buf struct buf bytes = { 0 };
    if (dir < 0 || fstatat(dir, name, &file->st, AT_SYMLINK_NOFOLLOW) < 0) {
        file->is_blocked = errno == ENOTDIR || errno == ELOOP;
        return errno == ENOENT || file->is_blocked ? 0 : error_errno(err, "cannot read %s", path);
    }
    mode_t mode = file->st.st_mode;
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return 0;
    if (read_contents(dir, name, &file->st, &bytes) < 0)
        return error_errno(err, "cannot read %s", path);
    file->version.mode = S_ISLNK(mode) ? MODE_LINK : mode & S_IXUSR ? MODE_PROGRAM : MODE_FILE;
    file->version.bytes = changes_keep(owner, &bytes);
    return 0;
}

bool holds_only(int parent, const char *name, const char *path, const struct change_list *deleted)
{
    cleanup_close int fd = openat(parent, name, NO_LINK_DIRECTORY);
    cleanup_dir DIR *listing = fd < 0 ? NULL : open_dir(fd, ".");
    if (!listing)
        return false;
    for (struct dirent *entry; (entry = next_entry(listing));) {
        cleanup_free char *below = xasprintf("%s/%s", path, entry->d_name);
        const struct file_change *change = deleted ? changes_find(deleted, below) : NULL;
        bool is_going = change && change->before.mode && !change->after.mode;
        if (!is_going && !holds_only(fd, entry->d_name, below, deleted))
            return false;
    }
    return true;
}
