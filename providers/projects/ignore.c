#include "providers/projects/ignore.h"

#include "common/git/git.h"
#include "common/protocol.h"

static int open_tree(const struct ignore_rules *rules)
{
    return open(rules->tree, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int ignore_add(struct ignore_rules *rules, const char *directory, struct span text,
               struct error *err)
{
    cleanup_free char *repository = xasprintf("%s/.git", rules->tree);
    if (!rules->has_any && git_make_repository(repository, false, err) < 0)
        return -1;
    rules->has_any = true;
    cleanup_free char *path = xasprintf("%s.gitignore", directory);
    cleanup_close int tree = open_tree(rules);
    if ((*directory && make_dirs(tree, directory, 0700) < 0) ||
        replace_file(tree, path, text, 0600) < 0)
        return error_errno(err, "cannot lay out the ignore rules of %s", path);
    return 0;
}

int ignore_note_directory(const struct ignore_rules *rules, const char *path, struct error *err)
{
    if (!rules->has_any)
        return 0;
    cleanup_close int tree = open_tree(rules);
    if (make_dirs(tree, path, 0700) < 0)
        return error_errno(err, "cannot lay out the ignore rules for %s", path);
    return 0;
}

int ignore_check(const struct ignore_rules *rules, char *const *paths, size_t count,
                 bool *is_ignored, struct error *err)
{
    if (!rules->has_any || !count)
        return 0;
    /* With "./" in front, a path that begins with a colon is not taken for pathspec magic. */
    cleanup_buf struct buf asked = { 0 };
    cleanup_buf struct buf answer = { 0 };
    for (size_t i = 0; i < count; i++) {
        buf_puts(&asked, "./");
        list_add(&asked, paths[i]);
    }
    const struct git_call call = { .dir = rules->tree,
                                   .git_dir = ".git",
                                   .input = buf_span(&asked),
                                   .output = &answer,
                                   .worst_status = 1 };
    if (git_run(&call, GIT_ARGS("check-ignore", "--no-index", "--stdin", "-z"), err) < 0)
        return -1;

    /* Git repeats the ignored paths as they were given, and in the same order. */
    struct span rest = buf_span(&answer);
    const char *ignored = list_next(&rest);
    for (size_t i = 0; i < count && ignored; i++) {
        is_ignored[i] = after_prefix(ignored, "./") && streq(ignored + 2, paths[i]);
        if (is_ignored[i])
            ignored = list_next(&rest);
    }
    return 0;
}
