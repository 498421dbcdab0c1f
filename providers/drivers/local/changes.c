#include "providers/drivers/local/changes.h"

#include "common/hash.h"
#include "providers/drivers/local/large.h"

#include <signal.h>
#include <sys/xattr.h>
#include <time.h>

enum {
    /* The kernel's redirect_max. It cannot rename or link an entry of a base with a longer path. */
    BASE_PATH_MAX = 256,
    CLOCK_TICK_NS = 20000000,
    SECOND_NS = 1000000000,
};

/* An entry of the tree, during a walk. */
struct split_entry {
    struct split_entry *parent;
    const char *name;
    size_t path_len;
    uint64_t path_hash;
    int depth;
    struct stat st;
    int upper, base; /* the same directory in those two; -1 until it is needed */
};

static int entry_begin(struct split_entry *place, struct split_entry *parent, int dir,
                       const char *name)
{
    size_t len = strlen(name);
    *place = (struct split_entry){ parent,
                                   name,
                                   parent->path_len + 1 + len,
                                   XXH3_64bits_withSeed(name, len, parent->path_hash),
                                   parent->depth + 1,
                                   .upper = -1,
                                   .base = -1 };
    return fstatat(dir, name, &place->st, AT_SYMLINK_NOFOLLOW);
}

static void entry_end(struct split_entry *place)
{
    close_at(&place->upper);
    close_at(&place->base);
}

#define cleanup_entry __attribute__((cleanup(entry_end)))

static uint64_t stamp_of(const struct split_entry *place)
{
    const uint64_t facts[] = { place->st.st_ino, (uint64_t)place->st.st_ctim.tv_sec,
                               (uint64_t)place->st.st_ctim.tv_nsec };
    return XXH3_64bits_withSeed(facts, sizeof facts, place->path_hash);
}

static int by_value(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static bool has_stamp(const struct split *split, const struct split_entry *place)
{
    uint64_t stamp = stamp_of(place);
    return split->stamps.len && bsearch(&stamp, split->stamps.data,
                                        split->stamps.len / sizeof stamp, sizeof stamp, by_value);
}

static void add_stamp(struct split *split, const struct split_entry *place)
{
    uint64_t stamp = stamp_of(place);
    buf_add(&split->stamps, &stamp, sizeof stamp);
}

/* A second change within one tick of the file system's clock would leave the stamp as it is. */
static bool is_settled(const struct stat *st)
{
    int64_t changed = st->st_ctim.tv_sec * (int64_t)SECOND_NS + st->st_ctim.tv_nsec;
    return changed + CLOCK_TICK_NS + (st->st_ctim.tv_nsec ? 0 : SECOND_NS) < realtime_ns();
}

/* So would a write through a mapping. The kernel gives no lease on a file that has a writer. */
static bool has_no_writer(int dir, const char *name)
{
    cleanup_close int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fcntl(fd, F_SETLEASE, F_RDLCK) == 0;
}

/* An overlay would part the names of a file that has several, at the first write. */
static bool suits_base(int dir, const struct split_entry *place)
{
    const struct stat *st = &place->st;
    return st->st_nlink == 1 && is_settled(st) &&
           (S_ISLNK(st->st_mode) || (S_ISREG(st->st_mode) && has_no_writer(dir, place->name)));
}

static int fill_directory(struct split *split, int from, struct split_entry *place);

static int fill_entry(struct split *split, int from, struct split_entry *parent, const char *name)
{
    cleanup_entry struct split_entry place;
    if (entry_begin(&place, parent, from, name) < 0)
        return -1;
    if (place.path_len > BASE_PATH_MAX || !(S_ISDIR(place.st.st_mode) || suits_base(from, &place)))
        return 0;
    split->cost += copy_cost(&place.st);
    if (!S_ISDIR(place.st.st_mode)) {
        add_stamp(split, &place);
        return copy_inode(split->copy, from, parent->base, name, &place.st, place.depth);
    }
    if (mkdirat(parent->base, name, 0700) < 0 ||
        (place.base = openat(parent->base, name, O_DIRECTORY | O_CLOEXEC)) < 0)
        return -1;
    return fill_directory(split, from, &place);
}

static int fill_directory(struct split *split, int from, struct split_entry *place)
{
    cleanup_dir DIR *entries = open_dir(from, place->name);
    if (!entries)
        return -1;
    if (is_settled(&place->st))
        add_stamp(split, place);
    for (struct dirent *entry; errno = 0, (entry = next_entry(entries));)
        if (fill_entry(split, dirfd(entries), place, entry->d_name) < 0)
            return copy_failed(split->copy, entry->d_name);
    return errno ? -1 : copy_metadata(dirfd(entries), place->base, &place->st);
}

int split_fill_base(struct split *split)
{
    struct split_entry top = { .name = ".", .base = split->base };
    signal(SIGIO, SIG_IGN);                                          /* which a lease may bring */
    nanosleep(&(struct timespec){ .tv_nsec = CLOCK_TICK_NS }, NULL); /* so that all is settled */
    split->cost = 0;
    if (fstat(split->from, &top.st) < 0 || fill_directory(split, split->from, &top) < 0)
        return copy_failed(split->copy, top.name);
    if (split->stamps.len)
        qsort(split->stamps.data, split->stamps.len / sizeof(uint64_t), sizeof(uint64_t), by_value);
    return 0;
}

static int open_in_base(struct split_entry *place)
{
    if (place->base < 0 && open_in_base(place->parent) >= 0)
        place->base = openat(place->parent->base, place->name, O_DIRECTORY | O_NOFOLLOW);
    return place->base;
}

/* Without this mark, a listing could give a directory another inode number than stat does. */
static int mark_impure(int upper)
{
    return fsetxattr(upper, "trusted.overlay.impure", "y", 1, 0);
}

static int make_in_upper(struct split_entry *place)
{
    if (place->upper >= 0)
        return place->upper;
    int parent = make_in_upper(place->parent);
    if (parent < 0 || mkdirat(parent, place->name, 0700) < 0)
        return -1;
    place->upper = openat(parent, place->name, O_DIRECTORY);
    return place->upper < 0 || mark_impure(place->upper) < 0 ? -1 : place->upper;
}

/* A whiteout in the upper layer hides that name of the base. */
static int hide_removed(struct split *split, int from, struct split_entry *place)
{
    if (make_in_upper(place) < 0)
        return -1;
    if (open_in_base(place) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    cleanup_dir DIR *entries = open_dir(place->base, ".");
    for (struct dirent *entry; entries && (errno = 0, entry = next_entry(entries));) {
        if (fstatat(from, entry->d_name, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) == 0)
            continue;
        if (errno != ENOENT || mknodat(place->upper, entry->d_name, S_IFCHR, 0) < 0)
            return -1;
        split->cost++;
    }
    return errno ? -1 : 0;
}

static int compare_directory(struct split *split, int from, struct split_entry *place);

static int compare_entry(struct split *split, int from, struct split_entry *parent,
                         const char *name)
{
    cleanup_entry struct split_entry place;
    if (entry_begin(&place, parent, from, name) < 0)
        return -1;
    if (S_ISDIR(place.st.st_mode) && place.path_len <= BASE_PATH_MAX)
        return compare_directory(split, from, &place);
    if (has_stamp(split, &place) || (split->cost += copy_cost(&place.st)) > split->most)
        return 0;
    return make_in_upper(parent) < 0
               ? -1
               : copy_inode(split->copy, from, parent->upper, name, &place.st, place.depth);
}

static int compare_directory(struct split *split, int from, struct split_entry *place)
{
    cleanup_dir DIR *entries = open_dir(from, place->name);
    if (!entries || (!has_stamp(split, place) && hide_removed(split, dirfd(entries), place) < 0))
        return -1;
    for (struct dirent *entry;
         errno = 0, split->cost <= split->most && (entry = next_entry(entries));)
        if (compare_entry(split, dirfd(entries), place, entry->d_name) < 0)
            return copy_failed(split->copy, entry->d_name);
    if (errno)
        return -1;
    return place->upper < 0 ? 0 : copy_metadata(dirfd(entries), place->upper, &place->st);
}

int split_write_changes(struct split *split, int upper, int64_t most)
{
    struct split_entry top = { .name = ".", .upper = upper, .base = split->base };
    split->cost = 0;
    split->most = most;
    if (fstat(split->from, &top.st) < 0 || mark_impure(upper) < 0 ||
        compare_directory(split, split->from, &top) < 0)
        return copy_failed(split->copy, top.name);
    return split->cost > most;
}
