#include "tools/apply/ask_git.h"

#include "common/git/git.h"
#include "common/protocol.h"
#include "common/text.h"
#include "tools/sbxfs/scratch.h"

enum {
    MOST_CONFLICTS = 126 /* merge-file exits with their number */
};

static void add_commit(struct buf *stream, const struct change_list *changes, bool is_after)
{
    buf_printf(stream, "commit refs/heads/%s\ncommitter sbxfs <> 0 +0000\ndata 0\n",
               is_after ? "after" : "before");
    for_each_change(change, changes)
    {
        struct version version = is_after ? change->after : change->before;
        if (version.mode == MODE_ABSENT)
            continue;
        buf_printf(stream, "M %o inline ", version.mode);
        git_quote(stream, change->path);
        buf_printf(stream, "\ndata %zu\n", version.bytes.len);
        buf_add_span(stream, version.bytes);
        buf_putc(stream, '\n');
    }
}

int git_compare(const struct change_list *changes, const char *const *options, struct buf *out,
                struct error *err)
{
    if (changes->count == 0)
        return 0;
    cleanup_free char *repository = scratch_path(err);
    cleanup_buf struct buf stream = { 0 };
    add_commit(&stream, changes, false);
    add_commit(&stream, changes, true);
    if (!repository || git_make_repository(repository, false, err) < 0 ||
        git_run(&(struct git_call){ .git_dir = repository, .input = buf_span(&stream) },
                GIT_ARGS("-c", "core.compression=0", "-c", "fastimport.unpackLimit=0", "-c",
                         "core.protectNTFS=false", "-c", "core.fsync=none", "fast-import",
                         "--quiet", "--depth=0"),
                err) < 0)
        return -1;

    /* Without core.bare, git would read .gitattributes from the current directory. */
    cleanup_words struct words args = { 0 };
    const char *const *parts[] = {
        GIT_ARGS("-c", "core.bare=true", "-c", "core.quotePath=false", "diff-tree", "-r"),
        options,
        GIT_ARGS("refs/heads/before", "refs/heads/after", "--"),
    };
    for_each_row (part, parts)
        for (const char *const *word = *part; *word; word++)
            words_add(&args, *word);
    return git_run(&(struct git_call){ .dir = repository, .git_dir = repository, .output = out },
                   (const char *const *)args.word, err);
}

int git_merge_text(struct span ours, struct span base, struct span theirs, struct buf *out,
                   struct error *err)
{
    const struct {
        const char *name;
        struct span text;
    } sides[] = { { "host", ours }, { "base", base }, { "sandbox", theirs } };
    cleanup_free char *dir = scratch_path(err);
    if (!dir)
        return -1;
    cleanup_close int fd = mkdir(dir, 0700) < 0 ? -1 : open(dir, O_PATH | O_CLOEXEC);
    for_each_row (side, sides)
        if (fd < 0 || swap_file(fd, side->name, side->text, 0600) < 0)
            return error_errno(err, "cannot write in %s", dir);
    int conflicts = git_run(&(struct git_call){ .dir = dir, .worst_status = MOST_CONFLICTS },
                            GIT_ARGS("merge-file", "--quiet", "host", "base", "sandbox"), err);
    if (read_file(fd, "host", 2 * GIB, out) < 0)
        return error_errno(err, "cannot read what git merged");
    remove_tree(AT_FDCWD, dir);
    /* For more conflicts it exits with 127, which also means that git could not be run. */
    if (conflicts < 0 && err->code == ENOEXEC && !span_equal(buf_span(out), ours))
        return 1;
    return MIN(conflicts, 1);
}

int git_find_renames(const struct change_list *changes, struct buf *pairs, struct error *err)
{
    cleanup_buf struct buf found = { 0 };
    /* These are the limit and the treatment of empty files that `git merge` has. */
    if (git_compare(
            changes,
            GIT_ARGS("-z", "-M", "-l7000", "--no-rename-empty", "--name-status", "--diff-filter=R"),
            &found, err) < 0)
        return -1;
    struct span rest = buf_span(&found);
    while (list_next(&rest)) {
        const char *from = list_next(&rest), *to = list_next(&rest);
        if (!to)
            return error_set(err, EPROTO, "git's list of renames is cut short");
        list_add(pairs, from);
        list_add(pairs, to);
    }
    return 0;
}
