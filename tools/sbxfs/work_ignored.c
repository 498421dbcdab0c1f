#include "tools/sbxfs/work_ignored.h"

#include "common/file.h"
#include "tools/apply/source.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/visible.h"

#include <fnmatch.h>

enum {
    TOPS_SHOWN = 20
};

/* A path from changes/ may be in double quotes, so these patterns allow for one at the end. */
static bool is_rule_file(const char *path)
{
    static const char *const patterns[] = { "*.gitignore", "*.gitignore\"", "*.git/info/exclude",
                                            "*.git/info/exclude\"" };
    for_each_row (pattern, patterns)
        if (fnmatch(*pattern, path, 0) == 0)
            return true;
    return false;
}

/* The diff has no line for a directory, only for what is in it. */
static bool is_directory(const struct mount_place *sandbox, const char *path)
{
    cleanup_free char *whole = xasprintf("%s/workspace/%s", sandbox->path, path);
    struct stat st;
    return lstat(whole, &st) == 0 && S_ISDIR(st.st_mode);
}

static void note_new_path(const struct mount_place *sandbox, const char *path, struct words *tops)
{
    size_t len = strcspn(path, "/");
    cleanup_free char *top = xstrndup(path, len + (path[len] == '/'));
    bool is_of_git = streq(top, ".git/") || strstr(path, "/.git/");
    bool is_known = tops->count && streq(tops->word[tops->count - 1], top); /* the list is sorted */
    if (!is_of_git && !is_known && !is_directory(sandbox, path))
        words_add(tops, top);
}

/* Whatever git is given to keep becomes an object, even if no branch or file shows it. */
static void note_new_object(const char *path, struct words *git_dirs)
{
    cleanup_free char *rooted = xasprintf("/%s", path + (*path == '"'));
    char *git_dir = strstr(rooted, "/.git/");
    for (char *at = git_dir; at && (at = strstr(at, "/objects/")); at++) {
        if (fnmatch("/objects/@(pack|[0-9a-f][0-9a-f])/*", at, FNM_EXTMATCH | FNM_PATHNAME) != 0)
            continue;
        *at = '\0';
        if (!git_dirs->count || !streq(git_dirs->word[git_dirs->count - 1], rooted + 1))
            words_add(git_dirs, rooted + 1);
        return;
    }
}

int ignored_files_find(const struct mount_place *sandbox, struct ignored_files *ignored,
                       struct error *err)
{
    cleanup_source struct change_source source = { 0 };
    if (source_find(&source, sandbox->path, err) < 0 || source_read_changes(&source, err) < 0)
        return -1;
    cleanup_json json_t *in_diff = json_object();
    for_each_change(change, &source.changes)
    {
        cleanup_buf struct buf path = { 0 };
        add_visible_path(&path, change->path);
        json_object_set_new_nocheck(in_diff, buf_string(&path), json_true());
    }
    cleanup_close int fd = open_in(sandbox->path, "changes/base", O_RDONLY, err);
    cleanup_buf struct buf changes = { 0 };
    if (fd < 0)
        return -1;
    if (read_all(fd, 128 * MIB, &changes) < 0)
        return explain_failure(sandbox->path, "changes/base", err);
    for (char *rest = buf_string(&changes), *line;
         (line = strsep(&rest, "\n")) && strlen(line) > 2;) {
        const char *path = line + 2;
        ignored->have_rules_changed |= is_rule_file(path);
        if (*line != 'A' || json_object_get(in_diff, path))
            continue;
        note_new_path(sandbox, path, &ignored->tops);
        note_new_object(path, &ignored->git_dirs);
    }
    return 0;
}

void ignored_files_say(const struct ignored_files *ignored)
{
    if (!ignored->tops.count)
        return;
    say("these are or hold new files that are ignored, which no apply brings and no destroy "
        "saves:");
    cleanup_buf struct buf lines = { 0 };
    for (size_t i = 0; i < MIN(ignored->tops.count, TOPS_SHOWN); i++) {
        buf_puts(&lines, "  ");
        add_visible_text(&lines, span_of(ignored->tops.word[i]));
        buf_putc(&lines, '\n');
    }
    if (ignored->tops.count > TOPS_SHOWN)
        buf_printf(&lines, "  and %zu more\n", ignored->tops.count - TOPS_SHOWN);
    write_all(STDERR_FILENO, buf_span(&lines));
}
