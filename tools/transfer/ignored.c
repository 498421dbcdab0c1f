#include "tools/transfer/ignored.h"

#include "common/git/git.h"
#include "common/protocol.h"
#include "common/text.h"
#include "tools/sbxfs/mount_table.h"
#include "tools/sbxfs/scratch.h"
#include "tools/transfer/own_places.h"

struct ignore_search {
    const char *top;                 /* where the listed paths start */
    struct buf *ignored, *unignored; /* one of the two is NULL */
};

/* Runs ls-files in the folder `below` the top. Git is told to stay out of sbxfs's own places. */
static int list_files(struct git_call call, const char *below, const char *const *options,
                      struct buf *paths, struct error *err)
{
    cleanup_words struct words args = { 0 };
    words_add(&args, "ls-files");
    words_add(&args, "-z");
    words_add(&args, "--exclude-standard");
    while (*options)
        words_add(&args, *options++);
    struct span places = own_places();
    for (const char *place; (place = list_next(&places));) {
        const char *rest = after_prefix(place, below);
        cleanup_free char *pathspec = rest ? xasprintf(":(exclude,literal)%s", rest) : NULL;
        if (pathspec)
            words_add(&args, pathspec);
    }
    call.output = paths;
    return git_run(&call, (const char *const *)args.word, err);
}

static int add_ignored(const struct ignore_search *search, struct git_call call, const char *below,
                       struct error *err)
{
    cleanup_buf struct buf paths = { 0 };
    if (list_files(call, below, GIT_ARGS("--others", "--ignored", "--directory"), &paths, err) < 0)
        return -1;
    struct span rest = buf_span(&paths);
    for (const char *path; (path = list_next(&rest));) {
        size_t len = strlen(path) - (path[strlen(path) - 1] == '/');
        buf_printf(search->ignored, "%s%.*s%c", below, (int)len, path, '\0');
    }
    return 0;
}

/* Git answers for one repository at a time, and a tree may hold more, such as submodules. */
static int search_nested(const struct ignore_search *search, struct git_call call,
                         const char *below, struct error *err)
{
    cleanup_buf struct buf paths = { 0 };
    if ((search->ignored && add_ignored(search, call, below, err) < 0) ||
        list_files(call, below, GIT_ARGS("--cached", "--others"), &paths, err) < 0)
        return -1;
    struct span rest = buf_span(&paths);
    for (const char *path; (path = list_next(&rest));) {
        if (search->unignored)
            buf_printf(search->unignored, "%s%s%c", below, path, '\0');
        const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
        cleanup_free char *nested = xasprintf("%s%s%s", below, path, slash);
        cleanup_free char *dir = xasprintf("%s/%s", search->top, nested);
        cleanup_free char *git = xasprintf("%s.git", dir);
        if (streq(path, "./") || access(git, F_OK) < 0)
            continue;
        /* A link to a repository is copied as a link, so its rules do not matter. */
        cleanup_free char *entry = xstrndup(dir, strlen(dir) - 1);
        struct stat st;
        if (lstat(entry, &st) == 0 && S_ISDIR(st.st_mode) &&
            search_nested(search, (struct git_call){ .dir = dir, .is_users = true }, nested, err))
            return -1;
    }
    return 0;
}

/* Lends `top` an empty repository, in which nothing is tracked. */
static int search_plain(const struct ignore_search *search, const char *top, struct error *err)
{
    cleanup_free char *repository = scratch_path(err), *resolved = resolved_path(top);
    if (!repository || git_make_repository(repository, false, err) < 0)
        return -1;
    cleanup_free char *work_tree = xasprintf("GIT_WORK_TREE=%s", resolved ? resolved : top);
    struct git_call call = { search->top, GIT_ARGS(work_tree), .git_dir = repository };
    return search_nested(search, call, "", err);
}

static bool is_directory(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

static int search_host(const struct ignore_search *search, struct error *err)
{
    const struct git_call call = { .dir = search->top, .is_users = true };
    if (!is_directory(search->top))
        return 0;
    if (git_run(&call, GIT_ARGS("rev-parse", "--git-dir"), err) == 0)
        return search_nested(search, call, "", err);
    return strstr(err->text, "not a git repository") ? search_plain(search, search->top, err) : -1;
}

int list_ignored(const char *dir, struct buf *paths, struct error *err)
{
    return search_host(&(struct ignore_search){ dir, .ignored = paths }, err);
}

int list_ignored_by_files(const char *top, const char *dir, struct buf *paths, struct error *err)
{
    const struct ignore_search search = { dir, .ignored = paths };
    return is_directory(dir) ? search_plain(&search, top, err) : 0;
}

int list_unignored(const char *dir, struct buf *paths, struct error *err)
{
    return search_host(&(struct ignore_search){ dir, .unignored = paths }, err);
}
