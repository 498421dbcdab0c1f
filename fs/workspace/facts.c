/* Learning what the guest says, and doubting it again. */
#include "fs/workspace/ops.h"

enum {
    UNTRUSTED_MS = 1000,
    NAMES_MAX = 256, /* of one inode here, since a doubt visits them all */
};

static bool is_fresh(const struct inode *inode, uint64_t known_at)
{
    const struct workspace *workspace = workspace_of(inode);
    if (!known_at || inode->is_trusted)
        return known_at != 0;
    if (inode->tree->view == VIEW_ROOTFS && known_at < workspace->changed_at)
        return false;
    return known_at > workspace->doubted_at && is_recent(known_at, UNTRUSTED_MS);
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

void doubt_attr(struct inode *inode)
{
    inode->known_at = 0;
    inode->lacks_xattrs = false;
    kernel_expire_attr(inode);
}

void doubt_data(struct inode *inode)
{
    inode->is_data_doubted = true;
    drop_data(inode);
    kernel_drop_pages(inode);
    doubt_attr(inode);
    /* open does not refresh the size, and sendfile and copy_file_range stop at the old one. */
    for (struct dentry *entry = inode->names; entry && !inode->folder; entry = entry->next_name)
        kernel_expire_entry(entry);
}

static void doubt_entry(struct dentry *entry)
{
    entry->known_at = 0;
    kernel_expire_entry(entry);
    if (entry->inode && entry->next_name) { /* another of its names is a likelier path to it */
        LL_DELETE2(entry->inode->names, entry, next_name);
        LL_APPEND2(entry->inode->names, entry, next_name);
    }
}

/* One that has no watch of its own may have gone with `moved` to where nothing is watched. */
static void distrust_open_files(const struct inode *moved)
{
    struct file *first = moved->folder || moved->files ? workspace_of(moved)->files : NULL;
    for (struct file *file = first; file; file = file->hh.next) {
        if (!file->inode->attr.watch && lies_within(file->inode, moved)) {
            file->inode->is_trusted = false;
            doubt_attr(file->inode);
        }
    }
}

void doubt_name(struct inode *dir, const char *name)
{
    struct dentry *entry = entry_find(dir, name);
    if (entry)
        doubt_entry(entry);
    if (entry && entry->inode) {
        doubt_attr(entry->inode);
        distrust_open_files(entry->inode);
    }
    dir->folder->listed_at = 0;
    doubt_data(dir);
}

void doubt_inode(struct inode *inode)
{
    if (inode->folder) {
        inode->folder->listed_at = 0;
        for (struct dentry *entry = inode->folder->entries; entry; entry = entry->hh.next) {
            doubt_entry(entry);
            if (entry->inode && !entry->inode->folder && !entry->inode->attr.watch)
                doubt_data(entry->inode);
        }
    }
    doubt_data(inode);
}

void doubt_tree(struct tree *tree)
{
    struct inode *inode;
    DL_FOREACH (tree->inodes, inode)
        doubt_inode(inode);
}

static void adopt_watch(struct inode *inode, uint32_t watch)
{
    if (!watch || watch == inode->attr.watch || inode->tree->view != VIEW_WORKSPACE)
        return;
    struct inode *former = inode_by_watch(workspace_of(inode), watch);
    if (former) { /* a directory that has moved */
        inode_set_watch(former, 0);
        former->is_trusted = false;
        doubt_inode(former);
    }
    if (inode->attr.watch)
        doubt_inode(inode);
    inode_set_watch(inode, watch);
}

static bool can_trust(const struct inode *inode, const struct attr *attr)
{
    if (inode->tree->view == VIEW_CHECKPOINT)
        return true;
    /* Its name may be out of date, and to drop its pages now could cost a reader its size. */
    if (!inode->is_trusted && inode->files && (inode->has_pages || !inode->attr.watch))
        return false;
    bool is_covered =
        !inode->folder && attr->links == 1 && inode->names && inode->names->parent->is_trusted;
    return attr->flags & ATTR_LOCAL && (inode->attr.watch || is_covered);
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static void doubt_differences(struct inode *inode, const struct attr *attr)
{
    const struct attr *old = &inode->attr;
    bool has_changed = !is_same_time(old->ctime, attr->ctime) || old->mode != attr->mode ||
                       old->links != attr->links;
    bool is_modified = !is_same_time(old->mtime, attr->mtime) || old->size != attr->size;
    if (!inode->is_trusted && (has_changed || is_modified))
        doubt_inode(inode);
    else if (is_modified)
        doubt_data(inode);
    else if (has_changed)
        doubt_attr(inode);
}

void learn_attr(struct inode *inode, const struct attr *attr, bool is_own)
{
    if (attr->flags & ATTR_UNKNOWN)
        return;
    if (is_root(inode) && inode->attr.id && inode->attr.id != attr->id)
        doubt_tree(inode->tree);
    inode_identify(inode, attr);
    adopt_watch(inode, attr->watch);
    if (inode->changes) /* it is older than they are, and the last of them brings another */
        return;
    if (inode->files && inode->is_data_doubted && inode->attr.size != attr->size) {
        /* The kernel drops its pages when it takes the size, which an invalidation could spoil. */
        inode->is_trusted = can_trust(inode, attr);
        drop_data(inode);
    } else if (inode->is_trusted != can_trust(inode, attr)) {
        inode->is_trusted = !inode->is_trusted;
        doubt_inode(inode);
    } else if (!is_own) {
        doubt_differences(inode, attr);
    }
    struct attr learnt = *attr;
    learnt.watch = inode->attr.watch;
    learnt.link = inode->attr.link;
    inode->attr = learnt;
    inode->known_at = stamp();
    inode->is_data_doubted = false;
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
    else /* it was replaced just then */
        doubt_attr(inode);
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

static bool is_unborn(const struct dentry *entry)
{
    return entry->inode && !entry->inode->attr.id;
}

struct inode *learn_name(struct inode *dir, const char *name, const struct attr *attr)
{
    struct dentry *entry = entry_get(dir, name);
    if (is_unborn(entry))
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
        if (entry->seen_at > began_at || is_unborn(entry))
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
