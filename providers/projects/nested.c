#include "providers/projects/nested.h"

#include "common/transfer/item.h"
#include "providers/projects/history.h"
#include "providers/projects/refs.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>

#define REF_FILE_MAX (256 * MIB)

char *entry_git_dir(const json_t *entry)
{
    cleanup_buf struct buf path = { 0 };
    const json_t *named = dig(entry, "git_dir");
    json_to_bytes(named ?: dig(entry, "place"), &path);
    return xasprintf("%s%s", buf_string(&path), named ? "" : ".git");
}

/*
 * Gives where the .git at `place` leads, from the top of the workspace. `text` is empty for a
 * directory. A file counts only if it is a submodule's, so not if it is a linked worktree's.
 */
static char *follow_dot_git(const char *place, const char *text)
{
    if (!*text)
        return xasprintf("%s.git", place);
    const char *target = after_prefix(text, "gitdir: ");
    if (!target || *target == '/')
        return NULL;
    cleanup_free char *steps = xasprintf("%s%.*s", place, (int)strcspn(target, "\r\n"), target);
    cleanup_buf struct buf path = { 0 };
    for (char *rest = steps, *name; (name = strsep(&rest, "/"));) {
        const char *last = strrchr(buf_string(&path), '/');
        if (is_plain_name(name))
            buf_printf(&path, "/%s", name);
        else if (streq(name, "..") && last)
            path.len = (size_t)(last - path.data);
        else
            return NULL;
    }
    const char *rooted = buf_string(&path);
    const char *modules = strstr(rooted, "/.git/modules/");
    bool is_module = modules && !strstr(modules, "/worktrees/");
    return is_module && path.len < PATH_MAX ? xstrdup(rooted + 1) : NULL;
}

static json_t *new_entry(const char *place, const char *git_dir)
{
    return json_pack("{s:o, s:o}", "place", json_from_bytes(span_of(place)), "git_dir",
                     json_from_bytes(span_of(git_dir)));
}

/* The size of a regular file of the host's, or -1 for anything else. */
static off_t regular_size(const char *source, const char *path)
{
    cleanup_free char *whole = xasprintf("%s/%s", source, path);
    struct stat st;
    return lstat(whole, &st) == 0 && S_ISREG(st.st_mode) ? st.st_size : -1;
}

static bool read_regular(const char *source, const char *path, size_t limit, struct buf *text)
{
    cleanup_free char *whole = xasprintf("%s/%s", source, path);
    return regular_size(source, path) >= 0 && read_file(AT_FDCWD, whole, limit, text) == 0;
}

/* The paths that start with `prefix`, which are next to each other since they are sorted. */
static struct words paths_below(const struct words *paths, const char *prefix)
{
    size_t first = 0, end = paths->count;
    while (first < end) {
        const size_t middle = first + (end - first) / 2;
        if (strcmp(paths->word[middle], prefix) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < paths->count && after_prefix(paths->word[end], prefix))
        end++;
    return (struct words){ .word = paths->word + first, .count = end - first };
}

/* A save reads the same files in the same way, so an untouched repository has nothing new. */
static void read_refs(const struct words *files, size_t skipped, const char *source,
                      struct sandbox_refs *refs)
{
    static const char *const patterns[] = { REF_FILES };
    for_each_row (pattern, patterns)
        for (size_t i = 0; i < files->count; i++) {
            const char *name = files->word[i] + skipped;
            cleanup_buf struct buf text = { 0 };
            if (fnmatch(*pattern, name, FNM_PATHNAME | FNM_LEADING_DIR) == 0 &&
                read_regular(source, files->word[i], REF_FILE_MAX, &text))
                refs_take_file(refs, name, buf_span(&text));
        }
}

static void record_largest_pack(json_t *entry, const struct words *files, size_t skipped,
                                const char *source)
{
    off_t most = 0;
    for (size_t i = 0; i < files->count; i++) {
        const char *name = after_prefix(files->word[i] + skipped, "objects/pack/pack-");
        if (!name || fnmatch("+([0-9a-f]).pack", name, FNM_EXTMATCH) != 0)
            continue;
        const off_t size = regular_size(source, files->word[i]);
        if (size > most)
            json_object_set_new(entry, "pack", json_stringn(name, strcspn(name, ".")));
        most = MAX(most, size);
    }
}

static json_t *describe_copied(const struct selection *selection, const char *source,
                               const char *place, const char *git_dir)
{
    cleanup_free char *prefix = xasprintf("%s/", git_dir);
    cleanup_free char *objects = xasprintf("%s/%s/objects", source, git_dir);
    const struct words files = paths_below(&selection->paths, prefix);
    struct sandbox_refs refs = { 0 };
    read_refs(&files, strlen(prefix), source, &refs);
    json_t *entry = new_entry(place, git_dir), *tips = json_array();
    for (size_t i = 0; i < refs.names.count; i++)
        json_array_append_new(tips, json_string(refs_find(&refs, refs.names.word[i])));
    for (size_t i = 0; i < refs.visited.count; i++)
        json_array_append_new(tips, json_string(refs.visited.word[i]));
    json_object_set_new(entry, "tips", tips);
    json_object_set_new(entry, "objects", json_from_bytes(span_of(objects)));
    json_object_set_new(entry, "sha256", json_boolean(refs.id_len == 64));
    json_object_set_new(entry, "reftable", json_sprintf("%" PRIx64, refs.reftable));
    record_largest_pack(entry, &files, strlen(prefix), source);
    refs_free(&refs);
    return entry;
}

void nested_record_copied(const struct selection *selection, const char *source, json_t *records)
{
    for (size_t i = 0; !selection->is_checkout && i < selection->paths.count; i++) {
        const char *path = selection->paths.word[i], *dot_git = strstr(path, "/.git/");
        const char *last = strrchr(path, '/');
        cleanup_buf struct buf text = { 0 };
        if (!dot_git && last && streq(last, "/.git") &&
            read_regular(source, path, PATH_MAX, &text) && text.len)
            dot_git = last;
        else if (!dot_git || !streq(dot_git, "/.git/HEAD"))
            continue;
        cleanup_free char *place = xstrndup(path, (size_t)(dot_git - path) + 1);
        cleanup_free char *git_dir = follow_dot_git(place, buf_string(&text));
        if (git_dir)
            json_array_append_new(records, describe_copied(selection, source, place, git_dir));
    }
}

static bool add_if_absent(struct map **set, const char *key)
{
    if (map_find(*set, span_of(key)))
        return false;
    map_add(set, span_of(key), NO_BYTES);
    return true;
}

int nested_record_found(const char *kept, const struct words *found, struct error *err)
{
    cleanup_free char *known_path = xasprintf("%s/" REPOSITORIES_FILE, kept);
    cleanup_free char *path = xasprintf("%s/" FOUND_FILE, kept);
    cleanup_json json_t *known = found->count ? json_load_file(known_path, 0, NULL) : NULL;
    cleanup_json json_t *entries = json_array();
    struct map *seen = NULL;
    for (size_t i = 0; i < json_array_size(known); i++) {
        cleanup_free char *git_dir = entry_git_dir(json_array_get(known, i));
        add_if_absent(&seen, git_dir);
    }
    for (size_t i = 0; i < found->count && json_array_size(entries) <= FOUND_MAX; i += 2) {
        cleanup_free char *git_dir = follow_dot_git(found->word[i], found->word[i + 1]);
        if (git_dir && add_if_absent(&seen, git_dir))
            json_array_append_new(entries, new_entry(found->word[i], git_dir));
    }
    map_free(&seen);
    if (!json_array_size(entries)) {
        unlink(path);
        return 0;
    }
    cleanup_buf struct buf text = { 0 };
    buf_add_json(&text, entries, false);
    if (swap_file(AT_FDCWD, path, buf_span(&text), 0600) < 0)
        return error_errno(err, "cannot write %s", path);
    return 0;
}
