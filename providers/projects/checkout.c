#include "providers/projects/checkout.h"

#include "common/protocol.h"

int checkout_ask(const struct checkout *checkout, const char *const *args, struct buf *answer,
                 struct error *err)
{
    const struct git_call call = { checkout->dir, .is_users = true, .output = answer,
                                   .worst_status = 1 };
    return git_run(&call, args, err);
}

char *first_line(struct buf *answer)
{
    const char *text = buf_string(answer);
    return xstrndup(text, strcspn(text, "\n"));
}

static bool has_dot_git(const char *dir)
{
    cleanup_free char *path = xasprintf("%s/.git", dir);
    return lstat(path, &(struct stat){ 0 }) == 0;
}

static char *absolute_path(const struct checkout *checkout, const char *path)
{
    return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", checkout->dir, path);
}

/*
 * Any other failure must not pass for a plain directory, which would be copied whole. Git fails in
 * a checkout that belongs to another user, for example, or whose main worktree has been removed.
 */
static bool means_no_checkout(const struct checkout *checkout, const struct error *err)
{
    return strstr(err->text, "not a git repository (or any") && !has_dot_git(checkout->dir);
}

static int locate(struct checkout *checkout, struct error *err)
{
    cleanup_buf struct buf answer = { 0 };
    if (checkout_ask(checkout,
                     GIT_ARGS("rev-parse", "--show-toplevel", "--show-prefix", "--git-path",
                              "objects", "--git-path", "shallow", "--git-path", "info/exclude",
                              "--show-object-format"),
                     &answer, err) < 0)
        return means_no_checkout(checkout, err)
                   ? 0
                   : error_prefix(err, "cannot read the checkout %s", checkout->dir);
    char *rest = buf_string(&answer), *lines[6];
    for (size_t i = 0; i < ARRAY_LEN(lines); i++)
        lines[i] = strsep(&rest, "\n");
    if (!rest || *rest)
        return error_set(err, EINVAL, "the path of the checkout %s has a newline", checkout->dir);
    checkout->top = xstrdup(lines[0]);
    checkout->prefix = xstrdup(lines[1]);
    checkout->objects = absolute_path(checkout, lines[2]);
    checkout->shallow = absolute_path(checkout, lines[3]);
    checkout->exclude = absolute_path(checkout, lines[4]);
    checkout->is_sha256 = streq(lines[5], "sha256");
    return 1;
}

int checkout_open(struct checkout *checkout, const char *dir, const char *place, struct error *err)
{
    *checkout = (struct checkout){ xstrdup(place), xstrdup(dir) };
    int found = locate(checkout, err);
    if (found <= 0)
        return found;
    if (checkout_ask(checkout, GIT_ARGS("ls-files", "-z", "--stage", "-v"), &checkout->index, err) <
        0)
        return -1;
    if (*checkout->prefix && !checkout->index.len) {
        int is_not_ignored = checkout_ask(checkout, GIT_ARGS("check-ignore", "-q", "."), NULL, err);
        if (is_not_ignored <= 0)
            return is_not_ignored;
    }
    cleanup_buf struct buf head = { 0 };
    if (checkout_ask(checkout, GIT_ARGS("rev-parse", "-q", "--verify", "HEAD"), &head, err) < 0)
        return -1;
    checkout->head = head.len ? first_line(&head) : NULL;
    return 1;
}

/* A line is "TAG MODE ID STAGE\tPATH". Tag S is skip-worktree, and lower case assume-unchanged. */
bool index_next(struct span *index, struct index_line *line)
{
    const char *text = list_next(index), *tab = text ? strchr(text, '\t') : NULL;
    if (!tab)
        return false;
    *line = (struct index_line){
        .path = tab + 1,
        .info = text + 2,
        .is_submodule = after_prefix(text + 2, "160000"),
        .is_unmerged = tab[-1] != '0',
        .is_set_aside = *text == 'S' || *text >= 'a',
    };
    return true;
}
