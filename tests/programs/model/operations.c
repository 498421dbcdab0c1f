#include "tests/programs/model/model.h"

#include "common/file.h"
#include "common/hash.h"
#include "tests/support/dice.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/xattr.h>

enum {
    LONG_AGO = 1000000000 /* set_times stays below this, and the clock above */
};

static int open_path(const struct side *side, const struct model_step *step, int flags)
{
    return openat(side->dir, step->path, flags | O_CLOEXEC, 0644);
}

static int *held(struct side *side, const struct model_step *step)
{
    return &side->held[step->seed % HELD_FILES];
}

/* An error from close is an error of the operation. */
static int finish(int fd, int result)
{
    if (result < 0) {
        close_at(&fd);
        return -1;
    }
    return close(fd);
}

static void note_bytes(struct buf *seen, struct span bytes)
{
    buf_printf(seen, " %zu bytes %016" PRIx64, bytes.len, XXH3_64bits(bytes.data, bytes.len));
}

/* Leaves out what rightly differs between two directories. */
static void note_attributes(struct buf *seen, const struct stat *st)
{
    buf_printf(seen, " mode %o", st->st_mode);
    if (!S_ISDIR(st->st_mode))
        buf_printf(seen, " size %jd links %ju", (intmax_t)st->st_size, (uintmax_t)st->st_nlink);
    if (st->st_mtime < LONG_AGO)
        buf_printf(seen, " modified %jd.%09ld", (intmax_t)st->st_mtime, st->st_mtim.tv_nsec);
}

static int note_file(int dir, const char *path, struct buf *seen)
{
    cleanup_buf struct buf bytes = { 0 };
    if (read_file(dir, path, 64 * MIB, &bytes) < 0)
        return -1;
    note_bytes(seen, buf_span(&bytes));
    return 0;
}

static int note_link(int dir, const char *path, struct buf *seen)
{
    char target[PATH_LEN];
    ssize_t len = readlinkat(dir, path, target, sizeof target);
    if (len >= 0)
        buf_printf(seen, " -> %.*s", (int)len, target);
    return len < 0 ? -1 : 0;
}

static int note_range(int fd, const struct model_step *step, struct buf *seen)
{
    cleanup_free char *bytes = xcalloc(1, step->len);
    ssize_t got = pread(fd, bytes, step->len, (off_t)step->offset);
    if (got >= 0)
        note_bytes(seen, (struct span){ bytes, (size_t)got });
    return got < 0 ? -1 : 0;
}

static int is_not_dots(const struct dirent *entry)
{
    return !streq(entry->d_name, ".") && !streq(entry->d_name, "..");
}

typedef void entry_fn(int dir, const struct dirent *entry, struct buf *seen);

static int note_entries(int parent, const char *path, entry_fn *note, struct buf *seen)
{
    cleanup_close int dir = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_free struct dirent **entries = NULL;
    int count = dir < 0 ? -1 : scandirat(dir, ".", &entries, is_not_dots, alphasort);
    for (int i = 0; i < count; i++) {
        note(dir, entries[i], seen);
        free(entries[i]);
    }
    return count < 0 ? -1 : 0;
}

static void note_name(int dir, const struct dirent *entry, struct buf *seen)
{
    buf_printf(seen, " %s:%d", entry->d_name, entry->d_type);
}

static void note_subtree(int dir, const struct dirent *entry, struct buf *seen)
{
    const char *name = entry->d_name;
    struct stat st;
    buf_printf(seen, "\n  %s", name);
    int result = fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW);
    if (result == 0) {
        note_attributes(seen, &st);
        buf_puts(seen, st.st_ino == entry->d_ino ? "" : " listed under another inode number");
        result = S_ISDIR(st.st_mode)   ? note_entries(dir, name, note_subtree, seen)
                 : S_ISLNK(st.st_mode) ? note_link(dir, name, seen)
                                       : note_file(dir, name, seen);
    }
    buf_printf(seen, " %s;", result < 0 ? strerror(errno) : "");
}

static int write_range(int fd, const struct model_step *step)
{
    cleanup_free char *bytes = xcalloc(1, step->len);
    roll_bytes(&(struct dice){ step->seed }, bytes, step->len);
    return pwrite_all(fd, (struct span){ bytes, step->len }, step->offset);
}

static int open_and_write(struct side *side, const struct model_step *step, int flags,
                          uint64_t offset)
{
    struct model_step at_offset = *step;
    at_offset.offset = offset;
    int fd = open_path(side, step, O_WRONLY | flags);
    return fd < 0 ? -1 : finish(fd, write_range(fd, &at_offset));
}

static int describe_tree(struct side *side, const struct model_step *step, struct buf *seen)
{
    return note_entries(side->dir, ".", note_subtree, seen);
}

static int create(struct side *side, const struct model_step *step, struct buf *seen)
{
    return open_and_write(side, step, O_CREAT | O_EXCL, 0);
}

static int replace(struct side *side, const struct model_step *step, struct buf *seen)
{
    return open_and_write(side, step, O_CREAT | O_TRUNC, 0);
}

static int overwrite(struct side *side, const struct model_step *step, struct buf *seen)
{
    return open_and_write(side, step, 0, step->offset);
}

/* Linux appends whatever offset pwrite is given. */
static int append(struct side *side, const struct model_step *step, struct buf *seen)
{
    return open_and_write(side, step, O_CREAT | O_APPEND, 0);
}

static int resize(struct side *side, const struct model_step *step, struct buf *seen)
{
    int fd = open_path(side, step, O_WRONLY);
    return fd < 0 ? -1 : finish(fd, ftruncate(fd, (off_t)step->offset));
}

static int write_mapped(struct side *side, const struct model_step *step, struct buf *seen)
{
    int fd = open_path(side, step, O_RDWR);
    if (fd < 0)
        return -1;
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        return finish(fd, -1);
    size_t offset = step->offset % size;
    note_bytes(seen, (struct span){ map, size });
    roll_bytes(&(struct dice){ step->seed }, map + offset, MIN(step->len, size - offset));
    int result = msync(map, size, MS_SYNC);
    munmap(map, size);
    return finish(fd, result);
}

static int copy(struct side *side, const struct model_step *step, struct buf *seen)
{
    cleanup_close int from = open_path(side, step, O_RDONLY);
    int to = from < 0 ? -1 : openat(side->dir, step->other, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (to < 0)
        return -1;
    ssize_t copied;
    while ((copied = copy_file_range(from, NULL, to, NULL, MIB, 0)) > 0)
        continue;
    return finish(to, (int)copied);
}

static int read_whole(struct side *side, const struct model_step *step, struct buf *seen)
{
    return note_file(side->dir, step->path, seen);
}

static int read_part(struct side *side, const struct model_step *step, struct buf *seen)
{
    cleanup_close int fd = open_path(side, step, O_RDONLY);
    return fd < 0 ? -1 : note_range(fd, step, seen);
}

static int look(struct side *side, const struct model_step *step, struct buf *seen)
{
    struct stat st;
    if (fstatat(side->dir, step->path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    note_attributes(seen, &st);
    return S_ISLNK(st.st_mode) ? note_link(side->dir, step->path, seen) : 0;
}

static int list(struct side *side, const struct model_step *step, struct buf *seen)
{
    return note_entries(side->dir, step->path, note_name, seen);
}

static int make_dir(struct side *side, const struct model_step *step, struct buf *seen)
{
    return mkdirat(side->dir, step->path, 0755);
}

static int remove_dir(struct side *side, const struct model_step *step, struct buf *seen)
{
    return unlinkat(side->dir, step->path, AT_REMOVEDIR);
}

static int remove_file(struct side *side, const struct model_step *step, struct buf *seen)
{
    return unlinkat(side->dir, step->path, 0);
}

static int move(struct side *side, const struct model_step *step, struct buf *seen)
{
    static const unsigned flags[] = { 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE };
    unsigned flag = flags[step->seed % ARRAY_LEN(flags)];
    buf_printf(seen, " flags %u", flag);
    return renameat2(side->dir, step->path, side->dir, step->other, flag);
}

static int hard_link(struct side *side, const struct model_step *step, struct buf *seen)
{
    struct stat old, new;
    if (linkat(side->dir, step->path, side->dir, step->other, 0) < 0 ||
        fstatat(side->dir, step->path, &old, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(side->dir, step->other, &new, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    buf_puts(seen, old.st_ino == new.st_ino ? " one inode" : " two inodes");
    return 0;
}

static int soft_link(struct side *side, const struct model_step *step, struct buf *seen)
{
    return symlinkat(step->other, side->dir, step->path);
}

/* The owner keeps every right, since the sides may run as different users. */
static int set_mode(struct side *side, const struct model_step *step, struct buf *seen)
{
    return fchmodat(side->dir, step->path, 0700 | (step->seed & 077), 0);
}

static int set_times(struct side *side, const struct model_step *step, struct buf *seen)
{
    struct timespec when = { (time_t)(step->seed % LONG_AGO), (long)step->offset };
    return utimensat(side->dir, step->path, (struct timespec[]){ when, when }, AT_SYMLINK_NOFOLLOW);
}

static int swap_attribute(struct side *side, const struct model_step *step, struct buf *seen)
{
    cleanup_close int fd = open_path(side, step, O_RDONLY);
    if (fd < 0)
        return -1;
    char old[PATH_LEN];
    ssize_t len = fgetxattr(fd, "user.model", old, sizeof old);
    buf_printf(seen, " was %.*s", len < 0 ? PATH_LEN : (int)len, len < 0 ? strerror(errno) : old);
    return step->seed % 3 ? fsetxattr(fd, "user.model", step->other, strlen(step->other), 0)
                          : fremovexattr(fd, "user.model");
}

static int hold(struct side *side, const struct model_step *step, struct buf *seen)
{
    int *fd = held(side, step);
    if (*fd >= 0 && close(steal_fd(fd)) < 0)
        return -1;
    *fd = open_path(side, step, O_RDWR | (step->len % 3 ? 0 : O_APPEND));
    return *fd < 0 ? -1 : 0;
}

static int write_held(struct side *side, const struct model_step *step, struct buf *seen)
{
    return write_range(*held(side, step), step);
}

static int read_held(struct side *side, const struct model_step *step, struct buf *seen)
{
    struct stat st;
    if (note_range(*held(side, step), step, seen) < 0 || fstat(*held(side, step), &st) < 0)
        return -1;
    note_attributes(seen, &st);
    return 0;
}

static int resize_held(struct side *side, const struct model_step *step, struct buf *seen)
{
    return ftruncate(*held(side, step), (off_t)step->offset);
}

const struct model_operation operations[] = {
    { "describe", 1, 0, describe_tree },
    { "create", 10, MAKES_PATH, create },
    { "replace", 5, 0, replace },
    { "overwrite", 6, 0, overwrite },
    { "append", 6, 0, append },
    { "resize", 4, 0, resize },
    { "write-mapped", 3, 0, write_mapped },
    { "copy", 2, 0, copy },
    { "read", 12, 0, read_whole },
    { "read-part", 5, 0, read_part },
    { "look", 12, TAKES_ANY, look },
    { "look-for-new", 4, MAKES_PATH, look },
    { "list", 8, NEEDS_DIR, list },
    { "mkdir", 6, MAKES_PATH, make_dir },
    { "rmdir", 3, NEEDS_DIR, remove_dir },
    { "unlink", 9, 0, remove_file },
    { "rename", 10, TAKES_ANY, move },
    { "link", 4, 0, hard_link },
    { "symlink", 2, MAKES_PATH, soft_link },
    { "chmod", 3, TAKES_ANY, set_mode },
    { "set-times", 4, TAKES_ANY, set_times },
    { "xattr", 3, TAKES_ANY, swap_attribute },
    { "hold", 3, USES_HELD, hold },
    { "write-held", 6, USES_HELD, write_held },
    { "read-held", 8, USES_HELD, read_held },
    { "resize-held", 1, USES_HELD, resize_held },
    { 0 },
};
