#include "tools/apply/forbidden.h"

#include "common/transfer/map.h"
#include "tools/sbxfs/visible.h"
#include "tools/transfer/own_places.h"

#include <ctype.h>

/* HFS+ ignores these characters in a name: U+200C-200F, U+202A-202E, U+206A-206F and U+FEFF. */
static bool is_ignored_character(const unsigned char *bytes)
{
    if (bytes[0] == 0xef)
        return bytes[1] == 0xbb && bytes[2] == 0xbf;
    if (bytes[0] != 0xe2 || (bytes[1] != 0x80 && bytes[1] != 0x81))
        return false;
    unsigned last = bytes[2];
    return bytes[1] == 0x81 ? last >= 0xaa && last <= 0xaf
                            : (last >= 0x8c && last <= 0x8f) || (last >= 0xaa && last <= 0xae);
}

/*
 * One spelling for all that a disk or share from another system may take for the same path. Windows
 * also parts names at a backslash, and ignores a ":stream" and dots and spaces at a name's end.
 */
static char *fold(const char *path)
{
    char *folded = xcalloc(strlen(path) + 1, 1), *out = folded;
    for (const char *in = path;; in++) {
        while (is_ignored_character((const void *)in))
            in += 3;
        if (*in == ':')
            in += strcspn(in, "/\\");
        if (*in && *in != '/' && *in != '\\') {
            *out++ = (char)tolower((unsigned char)*in);
            continue;
        }
        while (out > folded && (out[-1] == '.' || out[-1] == ' '))
            out--;
        if (!(*out++ = *in ? '/' : '\0'))
            return folded;
    }
}

bool has_forbidden_name(const char *path)
{
    cleanup_free char *folded = fold(path);
    for (char *rest = folded, *name; (name = strsep(&rest, "/"));)
        if (streq(name, ".git") || streq(name, "git~1") || streq(name, STAGING_NAME))
            return true;
    return false;
}

/* The tree as it will be: what is on disk, and the folded paths that are about to be made. */
struct future_tree {
    int fd;
    struct map *made;
};

/* `dir` is empty or ends in a slash. */
static bool will_have(const struct future_tree *future, const char *dir, const char *name)
{
    cleanup_free char *path = xasprintf("%s%s", dir, name), *folded = fold(path);
    struct stat st;
    return map_find(future->made, span_of(folded)) ||
           fstatat(future->fd, path, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

/* This is how git recognises a repository that is not named .git. */
static bool will_be_git_directory(const struct future_tree *future, const char *dir)
{
    return will_have(future, dir, "HEAD") &&
           (will_have(future, dir, "commondir") ||
            (will_have(future, dir, "objects") && will_have(future, dir, "refs")));
}

/* Whether any directory above the last name of `path` is one. */
static bool passes_git_directory(const struct future_tree *future, const char *path)
{
    for (const char *name = path + (*path == '/');; name = strchr(name, '/') + 1) {
        cleanup_free char *dir = xstrndup(path, (size_t)(name - path));
        if (will_be_git_directory(future, dir))
            return true;
        if (!strchr(name, '/'))
            return false;
    }
}

bool is_in_git_directory(const char *path)
{
    cleanup_free char *inside = xasprintf("%s/", path);
    return has_forbidden_name(path) ||
           passes_git_directory(&(struct future_tree){ AT_FDCWD }, inside);
}

static const char *own_place_around(const char *path)
{
    cleanup_free char *above = xstrdup(path);
    for (char *slash; !own_place_at(above) && (slash = strrchr(above, '/'));)
        *slash = '\0';
    return own_place_at(above);
}

static const char *why_forbidden(const struct future_tree *future, const char *path)
{
    if (has_forbidden_name(path))
        return "apply never writes in a .git, however that is spelt, nor in " STAGING_NAME;
    if (own_place_around(path))
        return "it is among the files of sbxfs itself";
    if (passes_git_directory(future, path))
        return "git would take a directory above it for a repository, and obey what is there";
    return NULL;
}

size_t say_forbidden(const struct work_tree *tree, const struct change_list *changes)
{
    struct future_tree future = { tree->fd };
    for_each_change(change, changes)
    {
        cleanup_free char *folded = fold(change->path);
        for (char *end = folded + strlen(folded); end && change->after.mode;) {
            *end = '\0';
            if (!map_find(future.made, span_of(folded)))
                map_add(&future.made, span_of(folded), NO_BYTES);
            end = strrchr(folded, '/');
        }
    }
    size_t count = 0;
    for_each_change(change, changes)
    {
        const char *why = why_forbidden(&future, change->path);
        if (why)
            say_of_path(change->path, why);
        count += why != NULL;
    }
    map_free(&future.made);
    return count;
}
