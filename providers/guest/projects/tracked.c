#include "providers/guest/projects/tracked.h"

#include "common/git/index_paths.h"
#include "providers/guest/projects/projects.h"

#include <limits.h>

struct git_directory {
    struct tracked_tree *tree;
    struct buf path; /* from the top of the tree */
};

static int read_tree_file(struct tracked_tree *tree, const char *path, size_t limit,
                          struct buf *out, struct error *err)
{
    if (tree->workspace)
        return read_live_file(tree->workspace, path, limit, out, err);
    return read_saved_file(tree->store, buf_span(&tree->listing), path, limit, out, err);
}

static int read_git_file(void *context, const char *name, struct buf *out, struct error *err)
{
    struct git_directory *git = context;
    cleanup_free char *path = xasprintf("%s%s", buf_string(&git->path), name);
    return read_tree_file(git->tree, path, INDEX_BYTES_MAX, out, err);
}

/* Moves `place`, which is empty or ends in a slash. It is false if `way` leaves the workspace. */
static bool follow_path(struct buf *place, char *way)
{
    if (*way == '/') {
        const char *inside = after_prefix(way, guest.workspace);
        if (!inside || *inside != '/')
            return false;
        way += inside - way;
        buf_clear(place);
    }
    for (const char *name; (name = strsep(&way, "/"));) {
        if (streq(name, "..")) {
            if (!place->len)
                return false;
            const char *slash = memrchr(place->data, '/', place->len - 1);
            place->len = slash ? (size_t)(slash + 1 - place->data) : 0;
        } else if (*name && !streq(name, ".")) {
            buf_printf(place, "%s/", name);
        }
    }
    return true;
}

/* In a submodule or a linked worktree, .git may be a file that says where the repository is. */
static int load_index(struct tracked_tree *tree, struct span directory, struct index_paths *index,
                      struct error *err)
{
    struct git_directory git = { tree };
    cleanup_buf struct buf pointer = { 0 };
    cleanup_free char *dot_git = xasprintf("%.*s.git", (int)directory.len, directory.data);
    if (read_tree_file(tree, dot_git, PATH_MAX, &pointer, err) < 0)
        return err->code == EFBIG ? 0 : -1;
    const char *target = after_prefix(buf_string(&pointer), "gitdir: ");
    cleanup_free char *way = target ? xstrndup(target, strcspn(target, "\r\n")) : xstrdup(".git");
    buf_add_span(&git.path, directory);
    int result =
        follow_path(&git.path, way) ? index_paths_load(index, read_git_file, &git, err) : 0;
    buf_free(&git.path);
    return result;
}

/* `directory` is empty or ends in a slash. */
static int find_index(struct tracked_tree *tree, struct span directory, struct index_paths *index,
                      struct error *err)
{
    const struct span *known = map_find(tree->indexes, directory);
    if (known) {
        memcpy(index, known->data, sizeof *index);
        return 0;
    }
    *index = (struct index_paths){ 0 };
    if (load_index(tree, directory, index, err) < 0)
        return -1;
    map_add(&tree->indexes, directory, KEY_OF(*index));
    return 0;
}

ssize_t ignorable_length(struct tracked_tree *tree, const char *path, struct error *err)
{
    struct index_paths outer = { 0 }, index;
    size_t outer_len = 0, ignorable = 0;
    for (size_t len = 0;;) {
        if (find_index(tree, (struct span){ path, len }, &index, err) < 0)
            return -1;
        if (index.sorted.len) {
            if (len &&
                !index_paths_reach(&outer, (struct span){ path + outer_len, len - 1 - outer_len }))
                ignorable = len - 1;
            if (index_paths_reach(&index, span_of(path + len)))
                return (ssize_t)ignorable;
            outer = index;
            outer_len = len;
        }
        const char *slash = strchr(path + len, '/');
        if (!slash)
            return (ssize_t)strlen(path);
        len = (size_t)(slash + 1 - path);
    }
}
