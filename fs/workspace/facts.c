/* Putting what the guest says into the cache, and invalidating it. */
#include "fs/workspace/facts.h"

#include "fs/workspace/kernel.h"
#include "fs/workspace/open.h"
#include "fs/workspace/read.h"

enum {
    UNTRACKED_MS = 1000,
    /* A file with more hard links than this gets another inode, since an invalidation visits each
     * name. */
    NAMES_MAX = 256,
};

static bool is_fresh(const struct inode *inode, uint64_t known_at)
{
    const struct workspace *workspace = workspace_of(inode);
    if (!known_at || inode->is_tracked)
        return known_at != 0;
    if (inode->tree->view == VIEW_ROOTFS && known_at < workspace->changed_at)
        return false;
    return known_at > workspace->invalidated_at && is_recent(known_at, UNTRACKED_MS);
}

bool attr_is_fresh(const struct inode *inode)
{
    return is_fresh(inode, inode->known_at);
}

bool entry_is_fresh(const struct dentry *entry)
{
    return is_fresh(entry->parent, entry->known_at);
}

bool listing_is_fresh(const struct inode *dir)
{
    return is_fresh(dir, dir->folder->listed_at);
}

void invalidate_attr(struct inode *inode)
{
    inode->known_at = 0;
    inode->lacks_xattrs = false;
    kernel_expire_attr(inode);
}

void invalidate_data(struct inode *inode)
{
    inode->is_data_invalidated = true;
    drop_data(inode);
    kernel_drop_pages(inode);
    invalidate_attr(inode);
    /* An open does not refresh the size, and sendfile and copy_file_range stop at the old one.
     * Expiring the name forces a lookup, which does refresh it. */
    for (struct dentry *entry = inode->names; entry && !inode->folder; entry = entry->next_name)
        kernel_expire_entry(entry);
}

static void invalidate_entry(struct dentry *entry)
{
    entry->known_at = 0;
    kernel_expire_entry(entry);
    /* Requests use the inode's first name, and another is now likelier to lead to it. */
    if (entry->inode && entry->next_name) {
        LL_DELETE2(entry->inode->names, entry, next_name);
        LL_APPEND2(entry->inode->names, entry, next_name);
    }
}

/* An open file without a watch of its own may have moved, with `moved`, into a directory that is
 * not watched. */
static void untrack_open_files(const struct inode *moved)
{
    struct file *first = moved->folder || moved->files ? workspace_of(moved)->files : NULL;
    for (struct file *file = first; file; file = file->hh.next) {
        if (!file->inode->attr.watch && is_at_or_below(file->inode, moved)) {
            file->inode->is_tracked = false;
            invalidate_attr(file->inode);
        }
    }
}

void invalidate_name(struct inode *dir, const char *name)
{
    struct dentry *entry = entry_find(dir, name);
    if (entry)
        invalidate_entry(entry);
    if (entry && entry->inode) {
        invalidate_attr(entry->inode);
        untrack_open_files(entry->inode);
    }
    dir->folder->listed_at = 0;
    invalidate_data(dir);
}

void invalidate_inode(struct inode *inode)
{
    if (inode->folder) {
        inode->folder->listed_at = 0;
        for (struct dentry *entry = inode->folder->entries; entry; entry = entry->hh.next) {
            invalidate_entry(entry);
            if (entry->inode && !entry->inode->folder && !entry->inode->attr.watch)
                invalidate_data(entry->inode);
        }
    }
    invalidate_data(inode);
}

void invalidate_tree(struct tree *tree)
{
    struct inode *inode;
    DL_FOREACH (tree->inodes, inode)
        invalidate_inode(inode);
}

static void adopt_watch(struct inode *inode, uint32_t watch)
{
    if (!watch || watch == inode->attr.watch || inode->tree->view != VIEW_WORKSPACE)
        return;
    struct inode *former = inode_by_watch(workspace_of(inode), watch);
    /* The guest has moved a directory, and its watch now belongs to the new inode. */
    if (former) {
        inode_set_watch(former, 0);
        former->is_tracked = false;
        invalidate_inode(former);
    }
    if (inode->attr.watch)
        invalidate_inode(inode);
    inode_set_watch(inode, watch);
}

static bool can_track(const struct inode *inode, const struct attr *attr)
{
    if (inode->tree->view == VIEW_CHECKPOINT)
        return true;
    /* An open file does not become tracked. Its name may be out of date, and dropping its pages now
     * could make the kernel disregard its size. */
    if (!inode->is_tracked && inode->files && (inode->has_pages || !inode->attr.watch))
        return false;
    bool is_covered =
        !inode->folder && attr->links == 1 && inode->names && inode->names->parent->is_tracked;
    return attr->flags & ATTR_LOCAL && (inode->attr.watch || is_covered);
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static void invalidate_differences(struct inode *inode, const struct attr *attr)
{
    const struct attr *old = &inode->attr;
    bool has_changed = !is_same_time(old->ctime, attr->ctime) || old->mode != attr->mode ||
                       old->links != attr->links;
    bool is_modified = !is_same_time(old->mtime, attr->mtime) || old->size != attr->size;
    if (!inode->is_tracked && (has_changed || is_modified))
        invalidate_inode(inode);
    else if (is_modified)
        invalidate_data(inode);
    else if (has_changed)
        invalidate_attr(inode);
}

void learn_attr(struct inode *inode, const struct attr *attr, bool is_own)
{
    if (attr->flags & ATTR_UNKNOWN)
        return;
    if (is_root(inode) && inode->attr.id && inode->attr.id != attr->id)
        invalidate_tree(inode->tree);
    inode_identify(inode, attr);
    adopt_watch(inode, attr->watch);
    /* These attributes are older than the unconfirmed changes, and the last of those will bring new
     * ones. */
    if (inode->changes)
        return;
    if (inode->files && inode->is_data_invalidated && inode->attr.size != attr->size) {
        /* The kernel drops its pages by itself when it sees the new size. An invalidation from us
         * could make it disregard that size. */
        inode->is_tracked = can_track(inode, attr);
        drop_data(inode);
    } else if (inode->is_tracked != can_track(inode, attr)) {
        inode->is_tracked = !inode->is_tracked;
        invalidate_inode(inode);
    } else if (!is_own) {
        invalidate_differences(inode, attr);
    }
    struct attr learnt = *attr;
    learnt.watch = inode->attr.watch;
    learnt.link = inode->attr.link;
    inode->attr = learnt;
    inode->known_at = stamp();
    inode->is_data_invalidated = false;
}

static bool is_same_type(const struct inode *inode, const struct attr *attr)
{
    return (inode->attr.mode & S_IFMT) == (attr->mode & S_IFMT);
}

void take_attr(struct inode *inode, struct reader *result, bool is_own)
{
    struct attr attr;
    get_attr(result, &attr);
    if (result->bad)
        return;
    if (is_same_type(inode, &attr))
        learn_attr(inode, &attr, is_own);
    /* A file of another type took its name while the guest was answering. */
    else
        invalidate_attr(inode);
}

static bool is_same_file(const struct inode *inode, const struct attr *attr, enum git_role role)
{
    if (!inode || !is_same_type(inode, attr) || inode->git_role != role || inode->is_retired)
        return false;
    if (attr->flags & ATTR_UNKNOWN)
        return true;
    return inode->attr.id == attr->id && inode->attr.birth == attr->birth &&
           (!inode->attr.link || streq(inode->attr.link, attr->link));
}

static struct inode *inode_for(const struct dentry *entry, const struct attr *attr)
{
    struct tree *tree = entry->parent->tree;
    enum git_role role = git_role_of(entry->parent->git_role, entry->name, attr->mode);
    if (is_same_file(entry->inode, attr, role))
        return entry->inode;
    /* How a file is rewritten depends on where it is, so each of its names has an inode. */
    bool may_share = !(attr->flags & ATTR_UNKNOWN) && !git_is_rewritten(role);
    struct inode *linked = may_share ? inode_by_id(tree, attr->id) : NULL;
    size_t names = 0;
    for (const struct dentry *name = linked ? linked->names : NULL; name; name = name->next_name)
        names++;
    if (names < NAMES_MAX && is_same_file(linked, attr, role))
        return linked;
    struct inode *inode = inode_new(tree, attr);
    inode->git_role = role;
    return inode;
}

static bool awaits_creation(const struct dentry *entry)
{
    return entry->inode && !entry->inode->attr.id;
}

struct inode *learn_name(struct inode *dir, const char *name, const struct attr *attr)
{
    struct dentry *entry = entry_get(dir, name);
    if (awaits_creation(entry))
        return entry->inode;
    struct inode *inode = attr->mode ? inode_for(entry, attr) : NULL;
    if (entry->inode && !inode)
        kernel_drop_entry(entry);
    else if (entry->inode != inode)
        kernel_expire_entry(entry);
    entry_bind(entry, inode);
    entry->known_at = entry->seen_at = stamp();
    if (inode)
        learn_attr(inode, attr, false);
    return inode;
}

void learn_listing(struct inode *dir, uint64_t began_at)
{
    struct cached_dir *folder = dir->folder;
    struct dentry *entry, *next;
    HASH_ITER (hh, folder->entries, entry, next) {
        if (entry->seen_at > began_at || awaits_creation(entry))
            continue;
        if (entry->inode || !entry->told_at)
            entry_remove(entry);
        else
            entry->known_at = began_at;
    }
    folder->listed_at = began_at;
    folder->was_listed = true;
    folder->misses = 0;
}
