/*
 * Git does not check the paths in an index. One that leads out of the work tree has `git status`
 * run in a "submodule" on the host, under its unguarded configuration, and `git checkout` write
 * there.
 */
#include "common/file.h"
#include "common/git/index_format.h"
#include "common/git/parts.h"

enum {
    KNOWN_EXTENDED_FLAGS = 0x6000,
    STRAY_PATHS_MAX = 64,
    END_MARKER_BYTES = 12, /* of the EOIE extension, without its hash */
};

/* What git would make of the file, if its configuration named a hash of that size. */
struct index_reading {
    bool is_fatal;    /* git gives up on it */
    bool is_complete; /* every entry is whole, so this is how it was meant to be read */
    bool leads_to_host, hides_paths;
    size_t absolute_paths;
};

static bool has_climb(const char *path)
{
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return true;
    return false;
}

/* It lists the root instead of looking the name up, since the name may be our own mount point. */
static bool starts_at_host_root(const char *path)
{
    path += strspn(path, "/");
    struct span first = { path, strcspn(path, "/") };
    cleanup_dir DIR *root = opendir("/");
    for (const struct dirent *entry; root && (entry = readdir(root));)
        if (is_word(first, entry->d_name))
            return true;
    return !root;
}

/* Reading a sound index with the wrong size of hash gives stray paths, and a few may be absolute.
 */
static void judge_entry(struct index_reading *reading, uint32_t mode, const char *path)
{
    reading->hides_paths |= mode == S_IFDIR; /* a sparse index takes them from a tree, unchecked */
    reading->absolute_paths += *path == '/';
    if (!reading->leads_to_host)
        reading->leads_to_host = has_climb(path) || reading->absolute_paths > STRAY_PATHS_MAX ||
                                 (*path == '/' && starts_at_host_root(path));
}

static struct index_reading read_index(struct span text, size_t hash_bytes)
{
    struct index_reading reading = { .is_complete = true };
    bool is_compressed = index_number_at(text, 4, 4) == 4;
    uint32_t count = index_number_at(text, 8, 4), done = 0;
    cleanup_buf struct buf path = { 0 };
    size_t at = INDEX_HEADER_BYTES;
    for (; done < count && at < text.len && !reading.is_fatal; done++) {
        size_t start = at;
        uint32_t flags = index_number_at(text, start + INDEX_HASH_AT + hash_bytes, 2);
        at += INDEX_HASH_AT + hash_bytes + (flags & INDEX_FLAG_EXTENDED ? 4 : 2);
        reading.is_fatal =
            flags & INDEX_FLAG_EXTENDED && index_number_at(text, at - 2, 2) & ~KNOWN_EXTENDED_FLAGS;
        size_t strip = is_compressed ? index_take_varint(text, &at) : path.len;
        reading.is_fatal |= done && strip > path.len;
        path.len -= MIN(strip, path.len);

        struct span rest = span_after(text, MIN(at, text.len));
        size_t until_nul = strnlen(rest.data, rest.len), len = flags & INDEX_LENGTH_MASK;
        size_t added = len == INDEX_LENGTH_MASK ? until_nul : len - MIN(len, path.len);
        reading.is_complete &=
            added == until_nul && until_nul < rest.len && len >= MIN(path.len, INDEX_LENGTH_MASK);
        size_t kept = path.len;
        reading.hides_paths |= is_compressed && kept > PATH_MAX; /* checking would take too long */
        if (reading.hides_paths)
            break;
        buf_add(&path, rest.data, MIN(added + 1, rest.len));
        judge_entry(&reading, index_number_at(text, start + INDEX_MODE_AT, 4), buf_string(&path));
        path.len = MIN(path.len, kept + added);
        at = is_compressed ? at + added + 1 : start + ((at - start + added + 8) & ~(size_t)7);
    }
    reading.is_complete &= done == count && !reading.is_fatal && at + hash_bytes <= text.len;

    /* With these two extensions, git reads entries from wherever the first of them says. */
    struct span tail =
        span_after(text, text.len - MIN(text.len, END_MARKER_BYTES + 2 * hash_bytes));
    if (memmem(tail.data, tail.len, "EOIE", 4) && memmem(text.data, text.len, "IEOT", 4))
        return (struct index_reading){ .hides_paths = true };
    return reading;
}

int show_index(const struct git_place *place, struct span text, struct buf *out, struct error *err)
{
    static const size_t hash_sizes[] = { 20, 32 };
    bool is_understood = !starts_with(text, "DIRC");
    for (size_t i = 0; i < ARRAY_LEN(hash_sizes) && starts_with(text, "DIRC"); i++) {
        struct index_reading reading = read_index(text, hash_sizes[i]);
        if (reading.is_fatal)
            continue;
        if (reading.leads_to_host || (reading.is_complete && reading.absolute_paths))
            return error_set(err, EACCES, "it has a path that leads out of the work tree");
        if (reading.hides_paths)
            return error_set(
                err, EACCES,
                "its paths cannot be checked: turn off index.sparse and index.threads");
        is_understood |= reading.is_complete;
    }
    if (!is_understood)
        return error_set(err, EACCES, "it is damaged, so its paths cannot be checked");
    buf_add_span(out, text);
    return 0;
}
