#include "tools/apply/source.h"

#include "common/file.h"
#include "common/hash.h"
#include "tools/sbxfs/command.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#define CHANGES_LIMIT (2 * GIB)

void change_source_free(struct change_source *source)
{
    json_decref(source->info);
    words_free(&source->paths);
    changes_free(&source->changes);
}

/* Drops "./" in front and slashes behind. The top itself becomes "". */
static void add_path(struct words *paths, const char *typed)
{
    const char *start = typed;
    while (after_prefix(start, "./"))
        start += 1 + strspn(start + 1, "/");
    size_t len = streq(start, ".") ? 0 : strlen(start);
    while (len > 1 && start[len - 1] == '/')
        len--;
    cleanup_free char *path = xstrndup(start, len);
    if (!*typed || (*path && !is_tree_path(path)))
        usage_error("'%s' is not a path from the top of the workspace, such as src/main.c", typed);
    words_add(paths, path);
}

int source_take_paths(struct change_source *source, int argc, char **argv)
{
    int count = 0;
    while (count < argc && !streq(argv[count], "--"))
        count++;
    for (int i = count + 1; i < argc; i++)
        add_path(&source->paths, argv[i]);
    return count;
}

static bool has_checkpoint(const struct change_source *source)
{
    cleanup_free char *folder = xasprintf("%s/diffs", source->sandbox.path);
    cleanup_free char *file = xasprintf("%s/%s", folder, source->from);
    if (access(file, F_OK) == 0)
        return true;
    /* One that another mount took is known once the folder has been listed. */
    cleanup_dir DIR *listing = opendir(folder);
    return listing && readdir(listing) && access(file, F_OK) == 0;
}

int source_find(struct change_source *source, const char *name, struct error *err)
{
    bool is_chosen = source->from;
    source->from = is_chosen ? source->from : "base";
    snprintf(source->shown_subject, sizeof source->shown_subject, "shown %s", source->from);
    if (check_name("checkpoint", source->from, err) < 0 ||
        find_sandbox(name, &source->sandbox, err) < 0 ||
        !(source->info = read_json(source->sandbox.path, "info", err)))
        return -1;
    if (has_checkpoint(source))
        return 0;
    return error_set(err, ENOENT, "%s has no checkpoint '%s'%s", source->sandbox.in_mount,
                     source->from,
                     is_chosen ? "" : ": create it with project=DIR, or name another with --from");
}

static int read_changes(const struct change_source *source, const char *file,
                        struct change_list *list, struct span *encoded, struct error *err)
{
    cleanup_close int fd = open_in(source->sandbox.path, file, O_RDONLY, err);
    cleanup_buf struct buf text = { 0 };
    if (fd < 0)
        return -1;
    if (read_all(fd, CHANGES_LIMIT, &text) < 0)
        return explain_failure(source->sandbox.path, file, err);
    *encoded = changes_keep(list, &text);
    return changes_decode(*encoded, list, err) < 0
               ? error_prefix(err, "%s/%s", source->sandbox.in_mount, file)
               : 0;
}

int source_read_changes(struct change_source *source, struct error *err)
{
    cleanup_free char *file = xasprintf("diffs/.%s", source->from);
    return read_changes(source, file, &source->changes, &source->encoded, err);
}

bool source_is_verified(const struct change_source *source)
{
    return streq(source->from, "base") && *dig_text(source->info, "project.path");
}

bool source_selects(const struct change_source *source, const char *path)
{
    for (size_t i = 0; i < source->paths.count; i++) {
        const char *chosen = source->paths.word[i];
        if (!*chosen || path_within(path, chosen) || fnmatch(chosen, path, FNM_LEADING_DIR) == 0)
            return true;
    }
    return source->paths.count == 0;
}

bool source_has_path(const struct change_source *source, const char *path)
{
    cleanup_free char *whole = xasprintf("%s/workspace/%s", source->sandbox.path, path);
    return is_tree_path(path) && lstat(whole, &(struct stat){ 0 }) == 0;
}

static char *record_file(const char *subject)
{
    return xasprintf(".applied/%016" PRIx64, (uint64_t)XXH3_64bits(subject, strlen(subject)));
}

int source_read_record(const struct change_source *source, const char *subject,
                       struct change_list *list, struct error *err)
{
    cleanup_free char *file = record_file(subject);
    return read_changes(source, file, list, &(struct span){ 0 }, err);
}

int source_write_record(const struct change_source *source, const char *subject,
                        struct span encoded, struct error *err)
{
    cleanup_free char *file = record_file(subject);
    cleanup_close int fd = open_in(source->sandbox.path, file, O_WRONLY, err);
    cleanup_buf struct buf length = { 0 };
    put_u64(&length, encoded.len);
    if (fd < 0)
        return -1;
    if (write_all(fd, buf_span(&length)) < 0 || write_all(fd, encoded) < 0)
        return explain_failure(source->sandbox.path, file, err);
    return 0;
}
