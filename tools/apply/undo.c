/* Takes back an apply that failed, or that a crash cut short. It may itself be cut and repeated. */
#include "tools/apply/commit.h"
#include "tools/apply/forbidden.h"

#include <stdio.h>

struct undo_step {
    const char *path;
    uint32_t parents;               /* the directories above it that existed before */
    uint64_t inode, size, modified; /* of the new file; all 0 if there is none */
};

struct staged_name staged_name(const char *which, size_t index)
{
    struct staged_name name;
    snprintf(name.text, sizeof name.text, "%s-%zu", which, index);
    return name;
}

static bool exists(int dir, const char *name)
{
    struct stat st;
    return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

int move_to_free_name(int from_dir, const char *from, int to_dir, const char *to)
{
    int result = renameat2(from_dir, from, to_dir, to, RENAME_NOREPLACE);
    if (result == 0 || errno != EINVAL)
        return result;
    /* NFS and some other file systems lack the flag. */
    bool is_taken = exists(to_dir, to);
    errno = EEXIST;
    return is_taken ? -1 : renameat(from_dir, from, to_dir, to);
}

void remove_empty_parents(int top, const char *path, unsigned kept)
{
    cleanup_free char *above = xstrdup(path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        const char *name;
        unsigned depth = 0;
        *slash = '\0';
        cleanup_close int dir = open_parent(top, above, false, &name, &depth);
        if (depth < kept || (dir >= 0 && unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT))
            return;
    }
}

static uint64_t modified_ns(const struct stat *st)
{
    return (uint64_t)st->st_mtim.tv_sec * 1000000000 + (uint64_t)st->st_mtim.tv_nsec;
}

void undo_list_add(struct buf *list, const struct merge_step *step, const struct stat *staged)
{
    put_string(list, step->change.path);
    put_u32(list, step->present.parents);
    put_u64(list, staged->st_ino);
    put_u64(list, (uint64_t)staged->st_size);
    put_u64(list, modified_ns(staged));
}

/* The list names its own directory, so that one that came with a copy of a tree is not obeyed. */
int undo_list_save(int staging, struct span list)
{
    cleanup_free char *identity = directory_identity(staging);
    cleanup_buf struct buf text = { 0 };
    put_string(&text, identity);
    buf_add_span(&text, list);
    return replace_file(staging, UNDO_LIST, buf_span(&text), 0600);
}

static bool decode(int staging, struct span text, struct buf *steps)
{
    cleanup_free char *identity = directory_identity(staging);
    struct reader in = { .rest = text };
    in.bad = !streq(get_string(&in), identity);
    while (in.rest.len && !in.bad) {
        struct undo_step step = { .path = get_string(&in) };
        step.parents = get_u32(&in);
        step.inode = get_u64(&in);
        step.size = get_u64(&in);
        step.modified = get_u64(&in);
        in.bad |= !is_tree_path(step.path) || has_forbidden_name(step.path);
        buf_add(steps, &step, sizeof step);
    }
    return !in.bad;
}

/* The new file goes back to the staging directory, which is how a repeat knows that it has. */
static int take_out_new(int top, int staging, const struct undo_step *step, size_t index)
{
    const char *name;
    struct stat st;
    if (!step->inode || exists(staging, staged_name("new", index).text))
        return 0;
    cleanup_close int dir = open_parent(top, step->path, false, &name, NULL);
    if (dir < 0 || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -1;
    errno = EEXIST;
    if (st.st_ino != step->inode || (uint64_t)st.st_size != step->size ||
        modified_ns(&st) != step->modified)
        return exists(staging, staged_name("old", index).text) ? -1 : 0;
    return move_to_free_name(dir, name, staging, staged_name("new", index).text);
}

static int undo_step(int top, int staging, const struct undo_step *step, size_t index)
{
    const char *name;
    if (take_out_new(top, staging, step, index) < 0)
        return -1;
    if (!exists(staging, staged_name("old", index).text)) {
        remove_empty_parents(top, step->path, step->parents);
        return 0;
    }
    cleanup_close int dir = open_parent(top, step->path, true, &name, NULL);
    return dir < 0 ? -1 : move_to_free_name(staging, staged_name("old", index).text, dir, name);
}

int undo_unfinished(const struct work_tree *tree, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    cleanup_buf struct buf decoded = { 0 };
    cleanup_close int staging =
        openat(tree->fd, STAGING_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (staging < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot open %s/" STAGING_NAME, tree->path);
    bool has_list = exists(staging, UNDO_LIST);
    if (has_list && (read_file(staging, UNDO_LIST, GIB, &text) < 0 ||
                     !decode(staging, buf_span(&text), &decoded)))
        return error_set(err, EEXIST,
                         "%s/" STAGING_NAME " is not from an apply there: move it away",
                         tree->path);
    const struct undo_step *steps = (void *)decoded.data;
    for (size_t index = decoded.len / sizeof *steps; index-- > 0;)
        if (undo_step(tree->fd, staging, &steps[index], index) < 0)
            return error_set(err, errno,
                             "an unfinished apply cannot be taken back, since %.150s %s; its "
                             "earlier contents are %s/" STAGING_NAME "/%s. Move your version "
                             "aside, and apply again",
                             steps[index].path,
                             errno == EEXIST ? "has been changed" : "cannot be restored",
                             tree->path, staged_name("old", index).text);
    if ((has_list && unlinkat(staging, UNDO_LIST, 0) < 0) ||
        remove_tree(tree->fd, STAGING_NAME) < 0)
        return error_errno(err, "cannot remove %s/" STAGING_NAME, tree->path);
    return has_list;
}
