/* Which of git's rules apply to an inode, and keeping that true across renames. */
#include "fs/workspace/facts.h"
#include "fs/workspace/git.h"
#include "fs/workspace/kernel.h"

const struct option_def git_options[] = {
    { "trust", OPTION_CHOICE, OPTION_SETTABLE, "none|git" },
    { 0 },
};

bool trusts_git(const struct workspace *workspace)
{
    return options_number(&workspace->sandbox->options, "trust", false);
}

/* These are translated even with trust=git, or a linked worktree would work on one side only. */
static bool holds_a_path(enum git_role role)
{
    return role == GIT_GITFILE || role == GIT_GITDIR || role == GIT_COMMONDIR ||
           role == GIT_ALTERNATES;
}

enum git_role guarded_role(const struct inode *inode)
{
    enum git_role role = inode->git_role;
    return role && !holds_a_path(role) && trusts_git(workspace_of(inode)) ? GIT_NONE : role;
}

void explain_withheld(const struct inode *inode, const struct error *why)
{
    cleanup_buf struct buf path = { 0 };
    if (!inode_path(inode, &path))
        buf_puts(&path, "a file");
    struct span end = span_after(buf_span(&path), path.len - MIN(path.len, 200));
    sandbox_set_error(workspace_of(inode)->sandbox,
                      ERROR(why->code,
                            "%.*s is withheld from git on the host, since %s; run git in the "
                            "sandbox, or write trust=git to its ctl/set",
                            (int)end.len, end.data, why->text));
}

bool refuse_file_start(fuse_req_t req, const struct inode *inode, struct span start)
{
    struct error err;
    if (git_check_start(guarded_role(inode), start, &err) == 0)
        return false;
    explain_withheld(inode, &err);
    fuse_reply_err(req, err.code);
    return true;
}

void recheck_file_start(struct inode *inode, struct span written, uint64_t offset)
{
    struct error err;
    enum git_role role = offset < GIT_START_BYTES ? guarded_role(inode) : GIT_NONE;
    bool is_whole_start = !offset && written.len >= MIN(inode->attr.size, GIT_START_BYTES);
    if (role && !git_is_filtered(role) &&
        (!is_whole_start || git_check_start(role, written, &err) < 0))
        kernel_drop_pages(inode);
}

void inode_retire(struct inode *inode)
{
    inode->is_retired = true;
    for (struct dentry *entry = inode->folder ? inode->folder->entries : NULL; entry;
         entry = entry->hh.next)
        if (entry->inode)
            inode_retire(entry->inode);
    for (struct dentry *entry = inode->names; entry; entry = entry->next_name) {
        entry->known_at = entry->parent->folder->listed_at = 0;
        kernel_expire_entry(entry);
    }
    invalidate_attr(inode);
}

bool rename_changes_role(const struct inode *dir, const char *name, const struct inode *new_dir,
                         const char *new_name)
{
    static const mode_t types[] = { S_IFREG, S_IFDIR, S_IFLNK };
    const struct dentry *entry = entry_find(dir, name);
    bool is_type_known = entry && entry->inode && entry->is_as_told;
    for_each_row (type, types)
        if ((!is_type_known || (entry->inode->attr.mode & S_IFMT) == *type) &&
            git_role_of(dir->git_role, name, *type) !=
                git_role_of(new_dir->git_role, new_name, *type))
            return true;
    return false;
}

struct owned_git_place {
    struct git_place place;
    struct buf dir, inside, shown, rootfs;
};

static void owned_git_place_free(struct owned_git_place *owned)
{
    buf_free(&owned->dir);
    buf_free(&owned->inside);
    buf_free(&owned->shown);
    buf_free(&owned->rootfs);
}

/* A file that has been deleted has no directory, and is judged as if it lay at the top. */
static void find_place(const struct tree *tree, const struct inode *dir,
                       struct owned_git_place *owned)
{
    const struct sandbox *sandbox = tree->workspace->sandbox;
    if (dir)
        inode_path(dir, &owned->dir);
    buf_printf(&owned->rootfs, "%s/%s/.rootfs", the_mount.path, sandbox->path);
    if (tree->view == VIEW_ROOTFS)
        buf_add_span(&owned->shown, buf_span(&owned->rootfs));
    else if (tree->view == VIEW_CHECKPOINT)
        buf_printf(&owned->shown, "%s/%s/checkpoints/%s", the_mount.path, sandbox->path,
                   tree->checkpoint);
    else
        buf_printf(&owned->shown, "%s/%s/workspace", the_mount.path, sandbox->path);
    if (tree->view != VIEW_ROOTFS && sandbox->workspace)
        buf_puts(&owned->inside, sandbox->workspace);
    while (owned->inside.len && owned->inside.data[owned->inside.len - 1] == '/')
        owned->inside.len--;
    owned->place = (struct git_place){ buf_string(&owned->dir), buf_string(&owned->inside),
                                       buf_string(&owned->shown), buf_string(&owned->rootfs),
                                       &tree->workspace->chosen_remotes };
}

int show_git_text(const struct inode *inode, struct span text, struct buf *out, struct error *err)
{
    __attribute__((cleanup(owned_git_place_free))) struct owned_git_place owned = { 0 };
    bool is_trusted = trusts_git(workspace_of(inode));
    find_place(inode->tree, inode->names ? inode->names->parent : NULL, &owned);
    if (is_trusted)
        owned.place.rootfs = NULL;
    int result = git_show(guarded_role(inode), &owned.place, text, out, err);
    if (result == 0 || !is_trusted)
        return result;
    buf_clear(out);
    buf_add_span(out, text);
    return 0;
}

void restore_git_text(const struct tree *tree, enum git_role role, struct span text,
                      struct buf *out)
{
    __attribute__((cleanup(owned_git_place_free))) struct owned_git_place owned = { 0 };
    find_place(tree, NULL, &owned);
    git_restore(role, &owned.place, text, out);
}
