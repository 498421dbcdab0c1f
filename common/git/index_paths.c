#include "common/git/index_paths.h"

#include "common/git/index_format.h"

#include <limits.h>

/* Adds each entry's path to `names`, and gives the offset after them, or 0 if one is malformed. */
static size_t take_entries(struct span text, size_t hash_bytes, struct buf *names)
{
    const bool is_compressed = index_number_at(text, 4, 4) == 4;
    char path[PATH_MAX];
    size_t at = INDEX_HEADER_BYTES, len = 0;
    for (uint32_t left = index_number_at(text, 8, 4); left; left--) {
        const size_t start = at;
        const uint32_t flags = index_number_at(text, start + INDEX_HASH_AT + hash_bytes, 2);
        at += INDEX_HASH_AT + hash_bytes + (flags & INDEX_FLAG_EXTENDED ? 4 : 2);
        const size_t strip = is_compressed ? index_take_varint(text, &at) : len;
        if (at >= text.len || strip > len || names->len > INDEX_BYTES_MAX)
            return 0;
        const size_t kept = len - strip, added = strnlen(text.data + at, text.len - at);
        len = kept + added;
        if (MIN(len, INDEX_LENGTH_MASK) != (flags & INDEX_LENGTH_MASK))
            return 0;
        /* A longer path can be in no diff, and only its start can be shared with one that can. */
        if (kept < sizeof path)
            memcpy(path + kept, text.data + at, MIN(added, sizeof path - kept));
        if (len < sizeof path) {
            buf_add(names, path, len);
            buf_putc(names, '\0');
        }
        at = is_compressed ? at + added + 1 : start + ((at - start + added + 8) & ~(size_t)7);
    }
    return at;
}

/* Whether the extensions end where the checksum begins. `shared` gets the hash in "link". */
static bool take_extensions(struct span text, size_t at, size_t hash_bytes, struct span *shared)
{
    for (; at + 8 + hash_bytes <= text.len; at += 8 + (size_t)index_number_at(text, at + 4, 4))
        if (memcmp(text.data + at, "link", 4) == 0)
            *shared = (struct span){ text.data + at + 8, hash_bytes };
    return at + hash_bytes == text.len;
}

/*
 * The file does not say whether its hashes are SHA-1 or SHA-256, but it is whole in only one of the
 * two readings. If it is split, this gives the hash that names the file with its other entries.
 */
static struct span take_index(struct span text, struct buf *names)
{
    static const size_t hash_sizes[] = { 20, 32 };
    const size_t earlier = names->len;
    for_each_row (hash_bytes, hash_sizes) {
        struct span shared = NO_BYTES;
        const size_t end = take_entries(text, *hash_bytes, names);
        if (end && take_extensions(text, end, *hash_bytes, &shared))
            return shared;
        names->len = earlier;
    }
    return NO_BYTES;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_names(struct index_paths *paths)
{
    bool is_sorted = true;
    const char *previous = "";
    for (size_t at = 0; at < paths->names.len; at += strlen(previous) + 1) {
        const char *name = paths->names.data + at;
        buf_add(&paths->sorted, &name, sizeof name);
        is_sorted &= strcmp(previous, name) <= 0;
        previous = name;
    }
    if (!is_sorted)
        qsort(paths->sorted.data, paths->sorted.len / sizeof(char *), sizeof(char *),
              compare_names);
}

int index_paths_load(struct index_paths *paths, read_git_file_fn *read, void *context,
                     struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    if (read(context, "index", &text, err) < 0)
        return -1;
    const struct span shared = take_index(buf_span(&text), &paths->names);
    /* An entry that a split index has removed still counts, until git rewrites the shared file. */
    if (shared.len) {
        cleanup_buf struct buf name = { 0 };
        buf_puts(&name, "sharedindex.");
        for (size_t i = 0; i < shared.len; i++)
            buf_printf(&name, "%02x", (unsigned char)shared.data[i]);
        buf_clear(&text);
        if (read(context, buf_string(&name), &text, err) < 0)
            return -1;
        take_index(buf_span(&text), &paths->names);
    }
    sort_names(paths);
    return 0;
}

/* Whether any name starts with `path` and has the byte `next` after that. */
static bool has_name(const struct index_paths *paths, struct span path, unsigned char next)
{
    const char *const *names = (const void *)paths->sorted.data;
    for (size_t low = 0, high = paths->sorted.len / sizeof *names; low < high;) {
        const size_t middle = low + (high - low) / 2;
        int order = strncmp(names[middle], path.data, path.len);
        order = order ? order : (unsigned char)names[middle][path.len] - next;
        if (!order)
            return true;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

bool index_paths_reach(const struct index_paths *paths, struct span path)
{
    return has_name(paths, path, '\0') || has_name(paths, path, '/');
}

void index_paths_free(struct index_paths *paths)
{
    buf_free(&paths->names);
    buf_free(&paths->sorted);
}
