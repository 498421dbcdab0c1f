#include "providers/drivers/local/changes.h"

#include "common/change_time.h"
#include "providers/drivers/local/bases.h"
#include "providers/drivers/local/large.h"

#include <sys/xattr.h>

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

static int entry_begin(struct split_entry *entry, struct split_entry *parent, int dir,
                       const char *name)
{
    *entry = (struct split_entry){ parent,
                                   name,
                                   parent->path_len + 1 + strlen(name),
                                   path_hash_below(parent->path_hash, span_of(name)),
                                   parent->depth + 1,
                                   .upper = -1,
                                   .base = -1 };
    return fstatat(dir, name, &entry->st, AT_SYMLINK_NOFOLLOW);
}

static void entry_end(struct split_entry *entry)
{
    close_at(&entry->upper);
    close_at(&entry->base);
}

#define cleanup_entry __attribute__((cleanup(entry_end)))

static bool has_stamp(const struct split *split, const struct split_entry *entry)
{
    return stamps_have(split->stamps, entry_stamp(entry->path_hash, &entry->st));
}

static void add_path(struct buf *path, const struct split_entry *entry)
{
    if (!entry->parent)
        return;
    add_path(path, entry->parent);
    buf_printf(path, "/%s", entry->name);
}

static void note_entry(struct split *split, const struct split_entry *entry, bool is_stamped)
{
    cleanup_buf struct buf path = { 0 };
    add_path(&path, entry);
    stamps_add(split->stamps, buf_string(&path),
               is_stamped ? entry_stamp(entry->path_hash, &entry->st) : 0);
}

/* A file that is only in the base below an overlay has never been opened for writing. */
static bool has_no_writer(const struct split *split, const struct split_entry *entry)
{
    cleanup_buf struct buf path = { 0 };
    buf_putc(&path, '.');
    add_path(&path, entry);
    cleanup_close int fd =
        openat(split->written, buf_string(&path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? errno == ENOENT : file_has_writer(fd) == 0;
}

/* An overlay would part the names of a file that has several, at the first write. */
static bool suits_base(const struct split *split, const struct split_entry *entry)
{
    const struct stat *st = &entry->st;
    return st->st_nlink == 1 && change_time_is_settled(st) &&
           (S_ISLNK(st->st_mode) || (S_ISREG(st->st_mode) && has_no_writer(split, entry)));
}

static int fill_directory(struct split *split, int from, struct split_entry *entry);

static int fill_entry(struct split *split, int from, struct split_entry *parent, const char *name)
{
    cleanup_entry struct split_entry entry;
    if (entry_begin(&entry, parent, from, name) < 0)
        return -1;
    bool is_dir = S_ISDIR(entry.st.st_mode);
    bool is_taken = entry.path_len <= BASE_PATH_MAX && (is_dir || suits_base(split, &entry));
    note_entry(split, &entry, is_taken && change_time_is_settled(&entry.st));
    if (!is_taken)
        return 0;
    split->cost += copy_cost(&entry.st);
    if (!is_dir)
        return copy_inode(split->copy, from, parent->base, name, &entry.st, entry.depth);
    if (mkdirat(parent->base, name, 0700) < 0 ||
        (entry.base = openat(parent->base, name, O_DIRECTORY | O_CLOEXEC)) < 0)
        return -1;
    return fill_directory(split, from, &entry);
}

static int fill_directory(struct split *split, int from, struct split_entry *entry)
{
    cleanup_dir DIR *entries = open_dir(from, entry->name);
    if (!entries)
        return -1;
    for (struct dirent *each; errno = 0, (each = next_entry(entries));)
        if (fill_entry(split, dirfd(entries), entry, each->d_name) < 0)
            return copy_failed(split->copy, each->d_name);
    return errno ? -1 : copy_metadata(dirfd(entries), entry->base, &entry->st);
}

int split_fill_base(struct split *split)
{
    struct split_entry top = { .name = ".", .base = split->base };
    change_times_settle();
    split->cost = 0;
    if (fstat(split->from, &top.st) < 0 || fill_directory(split, split->from, &top) < 0)
        return copy_failed(split->copy, top.name);
    stamps_sort(split->stamps);
    return 0;
}

static int open_in_base(struct split_entry *entry)
{
    if (entry->base < 0 && open_in_base(entry->parent) >= 0)
        entry->base = openat(entry->parent->base, entry->name, O_DIRECTORY | O_NOFOLLOW);
    return entry->base;
}

/* Without this mark, a listing could give a directory another inode number than stat does. */
static int mark_impure(int upper)
{
    return fsetxattr(upper, "trusted.overlay.impure", "y", 1, 0);
}

static int make_in_upper(struct split_entry *entry)
{
    if (entry->upper >= 0)
        return entry->upper;
    int parent = make_in_upper(entry->parent);
    if (parent < 0 || mkdirat(parent, entry->name, 0700) < 0)
        return -1;
    entry->upper = openat(parent, entry->name, O_DIRECTORY);
    return entry->upper < 0 || mark_impure(entry->upper) < 0 ? -1 : entry->upper;
}

/* A whiteout in the upper layer hides that name of the base. */
static int hide_removed(struct split *split, int from, struct split_entry *entry)
{
    if (make_in_upper(entry) < 0)
        return -1;
    if (open_in_base(entry) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    cleanup_dir DIR *entries = open_dir(entry->base, ".");
    for (struct dirent *each; entries && (errno = 0, each = next_entry(entries));) {
        if (fstatat(from, each->d_name, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) == 0)
            continue;
        if (errno != ENOENT || mknodat(entry->upper, each->d_name, S_IFCHR, 0) < 0)
            return -1;
        split->cost += copy_cost_of_tree(entry->base, each->d_name, split->most_cost);
    }
    return errno ? -1 : 0;
}

static int compare_directory(struct split *split, int from, struct split_entry *entry);

static int compare_entry(struct split *split, int from, struct split_entry *parent,
                         const char *name)
{
    cleanup_entry struct split_entry entry;
    if (entry_begin(&entry, parent, from, name) < 0)
        return -1;
    if (has_stamp(split, &entry) && !stamps_lead_to_change(split->stamps, entry.path_hash))
        return 0;
    if (S_ISDIR(entry.st.st_mode) && entry.path_len <= BASE_PATH_MAX)
        return compare_directory(split, from, &entry);
    /* What it hides would stay on the disk for as long as the copy does. */
    int64_t hidden =
        open_in_base(parent) < 0 ? 0 : copy_cost_of_tree(parent->base, name, split->most_cost);
    if ((split->cost += MAX(copy_cost(&entry.st), hidden)) > split->most_cost)
        return 0;
    return make_in_upper(parent) < 0
               ? -1
               : copy_inode(split->copy, from, parent->upper, name, &entry.st, entry.depth);
}

static int compare_directory(struct split *split, int from, struct split_entry *entry)
{
    cleanup_dir DIR *entries = open_dir(from, entry->name);
    if (!entries || (!has_stamp(split, entry) && hide_removed(split, dirfd(entries), entry) < 0))
        return -1;
    for (struct dirent *each;
         errno = 0, split->cost <= split->most_cost && (each = next_entry(entries));)
        if (compare_entry(split, dirfd(entries), entry, each->d_name) < 0)
            return copy_failed(split->copy, each->d_name);
    if (errno)
        return -1;
    return entry->upper < 0 ? 0 : copy_metadata(dirfd(entries), entry->upper, &entry->st);
}

int split_write_changes(struct split *split, int upper, int64_t most_cost)
{
    struct split_entry top = { .name = ".", .upper = upper, .base = split->base };
    split->cost = 0;
    split->most_cost = most_cost;
    if (fstat(split->from, &top.st) < 0 || mark_impure(upper) < 0 ||
        compare_directory(split, split->from, &top) < 0)
        return copy_failed(split->copy, top.name);
    return split->cost > most_cost;
}
