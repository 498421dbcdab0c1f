#include "providers/projects/selection.h"

#include "common/protocol.h"
#include "providers/projects/ignore.h"

#include <limits.h>
#include <utlist.h>

struct selector {
    struct selection *selection;
    const struct project_source *source;
    struct ignore_rules included, excluded;
};

struct tree_walk {
    const struct project_source *source;
    bool skips_dot_git;
    struct words *paths;
    struct buf path;
};

static bool is_directory(DIR *dir, const struct dirent *entry)
{
    struct stat st;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode);
}

/* A directory that cannot be read is listed as if empty. If it is not excluded, sending it fails.
 */
static int walk_tree(struct tree_walk *walk, int parent, const char *name, struct error *err)
{
    const size_t len = walk->path.len, count = walk->paths->count;
    if (len >= PATH_MAX)
        return error_set(err, ENAMETOOLONG, "git takes no path as long as %.200s...",
                         buf_string(&walk->path));
    cleanup_dir DIR *dir = open_dir(parent, name);
    for (struct dirent *entry; dir && (entry = next_entry(dir)); walk->path.len = len) {
        buf_puts(&walk->path, entry->d_name);
        if (source_bars(walk->source, buf_string(&walk->path)) ||
            (walk->skips_dot_git && streq(entry->d_name, ".git")))
            continue;
        if (!is_directory(dir, entry)) {
            words_add(walk->paths, buf_string(&walk->path));
            continue;
        }
        buf_putc(&walk->path, '/');
        if (walk_tree(walk, dirfd(dir), entry->d_name, err) < 0)
            return -1;
    }
    if (len && walk->paths->count == count)
        words_add(walk->paths, buf_string(&walk->path));
    return 0;
}

static int list_tree(struct words *paths, const struct project_source *source, bool skips_dot_git,
                     struct error *err)
{
    struct tree_walk walk = { source, skips_dot_git, paths };
    int result = walk_tree(&walk, AT_FDCWD, source->path, err);
    buf_free(&walk.path);
    return result;
}

/* Keeps the paths that the patterns match, or those that they do not. */
static int filter(struct words *paths, const struct ignore_rules *patterns, bool keeps_matches,
                  struct error *err)
{
    cleanup_free bool *matches = xcalloc(paths->count + 1, sizeof *matches);
    if (ignore_check(patterns, paths->word, paths->count, matches, err) < 0)
        return -1;
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++) {
        char *path = steal(&paths->word[i]);
        if (matches[i] == keeps_matches)
            paths->word[kept++] = path;
        else
            free(path);
    }
    paths->count = kept;
    return 0;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort_and_drop_repeats(struct words *paths)
{
    if (paths->count)
        qsort(paths->word, paths->count, sizeof *paths->word, compare_paths);
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++) {
        char *path = steal(&paths->word[i]);
        if (kept && streq(path, paths->word[kept - 1]))
            free(path);
        else
            paths->word[kept++] = path;
    }
    paths->count = kept;
}

/* Users write a path in more ways than a .gitignore does: as ./x, or in full. */
static int read_patterns(struct ignore_rules *rules, const struct project_source *source,
                         const struct options *options, const char *key, struct error *err)
{
    cleanup_buf struct buf lines = { 0 };
    for_each_option (option, options) {
        if (!streq(option->key, key))
            continue;
        const char *const tops[] = { ".", source->path, options_text(options, "project", "") };
        const char *pattern = option->text;
        for_each_row (top, tops) {
            const size_t len = strlen(*top) - ((*top)[strlen(*top) - 1] == '/');
            if (strncmp(option->text, *top, len) == 0 && option->text[len] == '/')
                pattern = option->text + len;
        }
        buf_printf(&lines, "%s%s\n", *pattern == '#' ? "\\" : "", pattern);
    }
    return lines.len ? ignore_add(rules, "", buf_span(&lines), err) : 0;
}

static int is_excluded(const struct selector *selector, char *path, struct error *err)
{
    bool matches = false;
    return ignore_check(&selector->excluded, &path, 1, &matches, err) < 0 ? -1 : matches;
}

/* Git's own search for untracked files must not enter a barred place either. */
static int list_untracked(const struct selector *selector, const struct checkout *checkout,
                          struct buf *answer, struct error *err)
{
    static const char *const command[] = { "ls-files", "-z", "--others", "--exclude-standard" };
    cleanup_words struct words args = { 0 };
    for_each_row (word, command)
        words_add(&args, *word);
    for (size_t i = 0; i < selector->source->barred.count; i++) {
        const char *below = after_prefix(selector->source->barred.word[i], checkout->place);
        if (!below)
            continue;
        cleanup_free char *path = xasprintf("%s%s", checkout->prefix, below);
        cleanup_buf struct buf option = { 0 };
        buf_puts(&option, "--exclude=/");
        for (const char *byte = path; *byte; byte++)
            buf_printf(&option, "%s%c", strchr("*?[\\ ", *byte) ? "\\" : "", *byte);
        words_add(&args, buf_string(&option));
    }
    return checkout_ask(checkout, (const char *const *)args.word, answer, err);
}

static int select_checkout(struct selector *selector, struct checkout *checkout, struct error *err);

/* A submodule, or a repository that git does not track. One never checked out stays empty. */
static int select_nested(struct selector *selector, char *place, struct error *err)
{
    cleanup_free char *dir =
        xasprintf("%s/%.*s", selector->source->path, (int)strlen(place) - 1, place);
    cleanup_free char *dot_git = xasprintf("%s/.git", dir);
    cleanup_free char *real = realpath(dir, NULL);
    if (!real || !streq(real, dir) || access(dot_git, F_OK) < 0)
        return 0;
    int is_left_out = is_excluded(selector, place, err);
    if (is_left_out)
        return MIN(is_left_out, 0);
    struct checkout *nested = NEW(struct checkout);
    int found = checkout_open(nested, dir, place, err);
    if (found > 0 && !*nested->prefix)
        return select_checkout(selector, nested, err);
    free(nested);
    return MIN(found, 0);
}

static int select_path(struct selector *selector, const struct checkout *checkout, const char *name,
                       bool is_submodule, struct error *err)
{
    cleanup_free char *path = xasprintf("%s%s%s", checkout->place, name, is_submodule ? "/" : "");
    struct words *paths = &selector->selection->paths;
    /* The index has a line for each side of a conflict. */
    if (source_bars(selector->source, path) ||
        (paths->count && streq(path, paths->word[paths->count - 1])))
        return 0;
    if (path[strlen(path) - 1] == '/' && select_nested(selector, path, err) < 0)
        return -1;
    words_add(paths, path);
    return 0;
}

static int select_checkout(struct selector *selector, struct checkout *checkout, struct error *err)
{
    cleanup_free char *dot_git = xasprintf("%s.git/", checkout->place);
    cleanup_buf struct buf untracked = { 0 };
    int lacks_history = is_excluded(selector, dot_git, err);
    if (lacks_history < 0 || list_untracked(selector, checkout, &untracked, err) < 0)
        return -1;
    if (!lacks_history)
        LL_APPEND(selector->selection->checkouts, checkout);

    struct span rest = buf_span(&checkout->index);
    for (struct index_line line; index_next(&rest, &line);)
        if (select_path(selector, checkout, line.path, line.is_submodule, err) < 0)
            return -1;
    rest = buf_span(&untracked);
    for (const char *name; (name = list_next(&rest));)
        if (select_path(selector, checkout, name, false, err) < 0)
            return -1;
    return 0;
}

static int select_included(struct selector *selector, struct error *err)
{
    cleanup_words struct words all = { 0 };
    if (!selector->included.has_any)
        return 0;
    if (list_tree(&all, selector->source, true, err) < 0 ||
        filter(&all, &selector->included, true, err) < 0)
        return -1;
    for (size_t i = 0; i < all.count; i++)
        words_add(&selector->selection->paths, all.word[i]);
    return 0;
}

int select_files(struct selection *selection, const struct project_source *source,
                 const struct options *options, struct error *err)
{
    static struct checkout own;
    struct selector selector = { selection, source, { "included" }, { "excluded" } };
    if (read_patterns(&selector.included, source, options, "include", err) < 0 ||
        read_patterns(&selector.excluded, source, options, "exclude", err) < 0)
        return -1;
    int is_checkout = checkout_open(&own, source->path, "", err);
    if (is_checkout < 0)
        return -1;
    *selection = is_checkout ? (struct selection){ .is_checkout = true, own.prefix, own.head }
                             : (struct selection){ 0 };
    if (is_checkout
            ? select_checkout(&selector, &own, err) < 0 || select_included(&selector, err) < 0
            : list_tree(&selection->paths, source, false, err) < 0)
        return -1;
    sort_and_drop_repeats(&selection->paths);
    return filter(&selection->paths, &selector.excluded, false, err);
}

int select_everything(struct words *paths, const char *dir, struct error *err)
{
    cleanup_free char *path = xstrdup(dir);
    if (list_tree(paths, &(struct project_source){ path }, false, err) < 0)
        return -1;
    sort_and_drop_repeats(paths);
    return 0;
}

bool selection_has(const struct selection *selection, const char *path)
{
    return selection->paths.count && bsearch(&path, selection->paths.word, selection->paths.count,
                                             sizeof path, compare_paths);
}
