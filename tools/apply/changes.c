#include "tools/apply/changes.h"

#include <limits.h>

enum {
    BINARY_PROBE = 8000 /* git looks this far for a NUL */
};

bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

bool version_equal(struct version a, struct version b)
{
    return a.mode == b.mode && span_equal(a.bytes, b.bytes);
}

bool is_regular(struct version version)
{
    return version.mode == MODE_FILE || version.mode == MODE_PROGRAM;
}

bool is_binary(struct span bytes)
{
    return memchr(bytes.data, '\0', MIN(bytes.len, BINARY_PROBE));
}

void changes_add(struct change_list *list, struct file_change change)
{
    if (list->count == list->capacity) {
        list->capacity = MAX(list->capacity * 2, 16);
        list->change = xrealloc(list->change, list->capacity * sizeof change);
    }
    list->change[list->count++] = change;
}

struct span changes_keep(struct change_list *list, struct buf *bytes)
{
    buf_string(bytes);
    struct span kept = buf_span(bytes);
    buf_add(&list->kept, &bytes->memory, sizeof bytes->memory);
    *bytes = (struct buf){ 0 };
    return kept;
}

static int compare_changes(const void *a, const void *b)
{
    return strcmp(((const struct file_change *)a)->path, ((const struct file_change *)b)->path);
}

void changes_sort(struct change_list *list)
{
    if (list->count)
        qsort(list->change, list->count, sizeof *list->change, compare_changes);
}

struct file_change *changes_find(const struct change_list *list, const char *path)
{
    return list->count ? bsearch(&(struct file_change){ path }, list->change, list->count,
                                 sizeof *list->change, compare_changes)
                       : NULL;
}

void changes_free(struct change_list *list)
{
    char **kept = (void *)list->kept.data;
    for (size_t i = 0; i < list->kept.len / sizeof *kept; i++)
        free(kept[i]);
    buf_free(&list->kept);
    free(list->change);
    *list = (struct change_list){ 0 };
}

bool is_tree_path(const char *path)
{
    for (;; path++) {
        size_t len = strcspn(path, "/");
        if (len <= 2 && strspn(path, ".") >= len)
            return false;
        path += len;
        if (!*path)
            return true;
    }
}

static struct version get_version(struct reader *in)
{
    struct version version = { .mode = get_u32(in) };
    version.bytes = get_bytes(in);
    size_t len = version.bytes.len;
    if (version.mode == MODE_LINK)
        in->bad |= len == 0 || len >= PATH_MAX || memchr(version.bytes.data, '\0', len);
    else
        in->bad |= !is_regular(version) && (version.mode != MODE_ABSENT || len);
    return version;
}

/* If one side had both a file and something below it, a review could show only one of them. */
static bool lies_below_a_file(const struct change_list *list, const struct file_change *change)
{
    cleanup_free char *above = xstrdup(change->path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        const struct file_change *file = changes_find(list, above);
        if (file && ((file->before.mode && change->before.mode) ||
                     (file->after.mode && change->after.mode)))
            return true;
    }
    return false;
}

int changes_decode(struct span text, struct change_list *list, struct error *err)
{
    for (struct reader in = { .rest = text }; in.rest.len;) {
        struct file_change change = { .path = get_string(&in) };
        change.before = get_version(&in);
        change.after = get_version(&in);
        if (in.bad)
            return error_set(err, EPROTO, "the list of changes is malformed");
        if (!is_tree_path(change.path))
            return error_set(err, EPROTO, "'%.200s' is not a path in a tree", change.path);
        changes_add(list, change);
    }
    changes_sort(list);
    for_each_change(
        change, list) if ((change > list->change && streq(change[-1].path, change->path)) ||
                          lies_below_a_file(
                              list, change)) return error_set(err, EPROTO,
                                                              "the changes disagree about '%.200s'",
                                                              change->path);
    return 0;
}

void changes_encode(const struct change_list *list, struct buf *out)
{
    for_each_change(change, list)
    {
        put_string(out, change->path);
        put_u32(out, change->before.mode);
        put_bytes(out, change->before.bytes);
        put_u32(out, change->after.mode);
        put_bytes(out, change->after.bytes);
    }
}
