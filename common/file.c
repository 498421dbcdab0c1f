#include "common/file.h"

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

enum {
    EXT4_MAGIC = 0xef53
};

int write_all(int fd, struct span bytes)
{
    while (bytes.len) {
        ssize_t wrote = write(fd, bytes.data, bytes.len);
        if (wrote < 0 && errno != EINTR)
            return -1;
        bytes = span_after(bytes, (size_t)MAX(wrote, 0));
    }
    return 0;
}

/* ext4 accounts for new blocks one by one, unless it is asked for them together: a fifth of the
 * cost of a large write. Other file systems gain nothing, and btrfs would stop compressing. */
static void claim_blocks(int fd, uint64_t offset, size_t len)
{
    struct statfs disk;
    if (len >= 192 * KIB && fstatfs(fd, &disk) == 0 && disk.f_type == EXT4_MAGIC)
        fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)len);
}

int pwrite_all(int fd, struct span bytes, uint64_t offset)
{
    claim_blocks(fd, offset, bytes.len);
    for (size_t done = 0; done < bytes.len;) {
        ssize_t wrote = pwrite(fd, bytes.data + done, bytes.len - done, (off_t)(offset + done));
        if (wrote < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(wrote, 0);
    }
    return 0;
}

int read_all(int fd, size_t limit, struct buf *out)
{
    for (size_t total = 0; total <= limit;) {
        size_t room = MAX(4 * KIB, total);
        ssize_t got = read(fd, buf_room(out, room), room);
        if (got == 0 || (got < 0 && errno != EINTR))
            return (int)got;
        out->len += (size_t)MAX(got, 0);
        total += (size_t)MAX(got, 0);
    }
    errno = EFBIG;
    return -1;
}

int read_file(int dir, const char *path, size_t limit, struct buf *out)
{
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -1 : read_all(fd, limit, out);
}

static int exchange(int dir, const char *draft, int same_dir, const char *path)
{
    const unsigned rename_exchange = 1 << 1;
    if (syscall(SYS_renameat2, dir, draft, dir, path, rename_exchange) < 0)
        return renameat(dir, draft, dir, path);
    unlinkat(dir, draft, 0);
    return 0;
}

static int put_file(int dir, const char *path, struct span bytes, mode_t mode,
                    int (*move)(int, const char *, int, const char *))
{
    cleanup_free char *draft = xasprintf("%s~%d", path, getpid());
    int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, mode);
    if (fd < 0)
        return -1;
    int wrote = write_all(fd, bytes);
    if (close(fd) == 0 && wrote == 0 && move(dir, draft, dir, path) == 0)
        return 0;
    int cause = errno;
    unlinkat(dir, draft, 0);
    errno = cause;
    return -1;
}

int replace_file(int dir, const char *path, struct span bytes, mode_t mode)
{
    return put_file(dir, path, bytes, mode, renameat);
}

int swap_file(int dir, const char *path, struct span bytes, mode_t mode)
{
    return put_file(dir, path, bytes, mode, exchange);
}

int make_dirs(int dir, const char *path, mode_t mode)
{
    if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
        return 0;
    const char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return -1;
    cleanup_free char *parent = xstrndup(path, (size_t)(slash - path));
    if (make_dirs(dir, parent, mode) < 0)
        return -1;
    return mkdirat(dir, path, mode) == 0 || errno == EEXIST ? 0 : -1;
}

DIR *open_dir(int dir, const char *path)
{
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        close_at(&fd);
    return stream;
}

struct dirent *next_entry(DIR *dir)
{
    struct dirent *entry;
    do
        entry = readdir(dir);
    while (entry && (streq(entry->d_name, ".") || streq(entry->d_name, "..")));
    return entry;
}

/* Makes a directory of ours writable, by a route that cannot follow a link put in its place. */
static void unlock_dir(int dir, const char *path)
{
    cleanup_close int fd = openat(dir, path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    if (fd >= 0 && fstat(fd, &st) == 0 && (st.st_mode & S_IRWXU) != S_IRWXU)
        chmod(self, S_IRWXU);
}

/* What lies deeper than this is moved up to the top, so descriptors and stack stay bounded. */
enum {
    REMOVE_DEPTH = 64
};

static int remove_below(int top, int dir, const char *path, int depth)
{
    if (unlinkat(dir, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    unlock_dir(dir, path);
    if (depth == REMOVE_DEPTH) {
        cleanup_free char *spare = xasprintf("%llx", (unsigned long long)random_id());
        return renameat(dir, path, top, spare);
    }
    cleanup_dir DIR *entries = open_dir(dir, path);
    if (!entries)
        return -1;
    for (;;) {
        bool found = false;
        for (struct dirent *entry; (entry = next_entry(entries)); found = true)
            if (remove_below(depth ? top : dirfd(entries), dirfd(entries), entry->d_name,
                             depth + 1) < 0)
                return -1;
        if (unlinkat(dir, path, AT_REMOVEDIR) == 0 || errno == ENOENT)
            return 0;
        if (errno != ENOTEMPTY || !found)
            return -1;
        rewinddir(entries);
    }
}

int remove_tree(int dir, const char *path)
{
    return remove_below(-1, dir, path, 0);
}

int set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}

static void close_between(int first, int last)
{
    if (first > last || syscall(SYS_close_range, first, last, 0) == 0)
        return;
    struct rlimit open_files;
    if (getrlimit(RLIMIT_NOFILE, &open_files) == 0)
        last = (int)MIN((rlim_t)last, MIN(open_files.rlim_cur, 65536));
    for (int fd = first; fd <= last; fd++)
        close(fd);
}

void close_others(const int *keep, size_t count)
{
    for (int from = STDERR_FILENO + 1;;) {
        int next_kept = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= from)
                next_kept = MIN(next_kept, keep[i]);
        close_between(from, next_kept - 1);
        if (next_kept == INT_MAX)
            return;
        from = next_kept + 1;
    }
}
