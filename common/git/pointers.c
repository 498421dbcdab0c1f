/*
 * Files that hold the path of a repository's directory. An absolute path is translated between the
 * sandbox and the host, which also lets both sides use the same linked worktree.
 */
#include "common/git/parts.h"

#define GITFILE_START "gitdir: "

int leading_climbs(const char *path, const char **rest)
{
    int climbs = 0;
    if (*path == '/')
        return -1;
    for (*rest = NULL; *path; path += strspn(path, "/")) {
        struct span part = { path, strcspn(path, "/") };
        if (is_word(part, "..") && *rest)
            return -1;
        if (is_word(part, ".."))
            climbs++;
        else if (!*rest && !is_word(part, "."))
            *rest = path;
        path += part.len;
    }
    *rest = *rest ? *rest : path;
    return climbs;
}

int count_parts(const char *path)
{
    int count = *path != '\0';
    for (; *path; path++)
        count += *path == '/';
    return count;
}

/* What is left of `path` below `top`: "" or something that starts with a slash. Otherwise NULL. */
static const char *below(const char *path, const char *top)
{
    const char *rest = top ? after_prefix(path, top) : NULL;
    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

/* `dir` without its last `climbs` parts, and then `rest`. The caller frees it. */
static char *join(const char *dir, int climbs, const char *rest)
{
    size_t len = strlen(dir);
    for (; climbs > 0 && len; climbs--) {
        const char *slash = memrchr(dir, '/', len);
        len = slash ? (size_t)(slash - dir) : 0;
    }
    return xasprintf("%.*s%s%s", (int)len, dir, len && *rest ? "/" : "", rest);
}

static bool add_absolute(const struct git_place *place, const char *path, struct buf *out)
{
    const char *top = place->shown, *rest = below(path, place->shown), *names;
    if (!rest && !(rest = below(path, place->inside))) {
        top = place->rootfs;
        rest = path;
    }
    if (!top || leading_climbs(rest + strspn(rest, "/"), &names) != 0 ||
        !git_role_at(names, S_IFDIR))
        return false;
    buf_printf(out, "%s%s", top, rest);
    return true;
}

/*
 * The sandbox can replace the directories above a repository with links while git is at work, and
 * so change where ".." leads. A path therefore stays relative only if it climbs no higher than the
 * directory that holds its own repository, or is that of a submodule or a linked worktree.
 */
static bool add_relative(const struct git_place *place, const char *path, int extra_climbs,
                         struct buf *out)
{
    const char *repository = innermost_repository(place->dir), *rest;
    int climbs = leading_climbs(path, &rest);
    if (climbs < 0 || (climbs += extra_climbs) > count_parts(place->dir))
        return false;
    cleanup_free char *names = join(repository, climbs, rest);
    if (!git_role_at(names, S_IFDIR))
        return false;
    if (climbs <= count_parts(repository) || after_prefix(rest, ".git/modules/") ||
        after_prefix(rest, ".git/worktrees/")) {
        buf_puts(out, path);
    } else {
        cleanup_free char *from_top = join(place->dir, climbs, rest);
        buf_printf(out, "%s/%s", place->shown, from_top);
    }
    return true;
}

/* `text` is a path and any line ends. A relative one starts `extra_climbs` above the file. */
static int add_path(const struct git_place *place, struct span text, int extra_climbs,
                    struct buf *out, struct error *err)
{
    size_t len = text.len;
    while (len && (text.data[len - 1] == '\n' || text.data[len - 1] == '\r'))
        len--;
    cleanup_free char *path = xstrndup(text.data, len);
    bool is_plain = len && strlen(path) == len && *path != '"' && !strpbrk(path, "\r\n");
    if (!is_plain || !(*path == '/' ? add_absolute(place, path, out)
                                    : add_relative(place, path, extra_climbs, out)))
        return error_set(err, EACCES,
                         "it points outside the sandbox's directories whose names end in .git");
    buf_add_span(out, span_after(text, len));
    return 0;
}

int show_gitfile(const struct git_place *place, struct span text, struct buf *out,
                 struct error *err)
{
    if (!starts_with(text, GITFILE_START))
        return error_set(err, EACCES, "it does not start with '" GITFILE_START "'");
    buf_puts(out, GITFILE_START);
    return add_path(place, span_after(text, strlen(GITFILE_START)), 0, out, err);
}

int show_gitdir(const struct git_place *place, struct span text, struct buf *out, struct error *err)
{
    return add_path(place, text, 0, out, err);
}

/*
 * Git applies the common directory's core.worktree to this one, so it must not lie deeper in its
 * repository: it is either above this directory or the top of a repository.
 */
int show_commondir(const struct git_place *place, struct span text, struct buf *out,
                   struct error *err)
{
    cleanup_free char *path = xstrndup(text.data, text.len);
    const char *rest;
    size_t len = strcspn(path, "\r\n");
    while (len && path[len - 1] == '/')
        len--;
    path[len] = '\0';
    if ((leading_climbs(path, &rest) < 0 || *rest) && count_parts(innermost_repository(path)) != 1)
        return error_set(err, EACCES, "it points to something other than the top of a repository");
    return add_path(place, text, 0, out, err);
}

/* The file is objects/info/alternates, and its paths start from objects. */
int show_alternates(const struct git_place *place, struct span text, struct buf *out,
                    struct error *err)
{
    while (text.len) {
        struct span line = take_line(&text);
        if (*line.data == '#' || *line.data == '\n')
            buf_add_span(out, line);
        else if (add_path(place, line, 1, out, err) < 0)
            return -1;
    }
    return 0;
}

static bool take_top(struct span *line, const char *top)
{
    if (!top || !starts_with(*line, top) || !starts_with(span_after(*line, strlen(top)), "/"))
        return false;
    *line = span_after(*line, strlen(top));
    return true;
}

void restore_pointers(const struct git_place *place, struct span text, struct buf *out)
{
    while (text.len) {
        struct span line = take_line(&text);
        if (starts_with(line, GITFILE_START)) {
            buf_puts(out, GITFILE_START);
            line = span_after(line, strlen(GITFILE_START));
        }
        if (take_top(&line, place->shown))
            buf_puts(out, place->inside);
        else
            take_top(&line, place->rootfs);
        buf_add_span(out, line);
    }
}
