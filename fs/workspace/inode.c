/* Inodes and their names: who keeps each alive, and how each is found. */
#include "fs/workspace/inode.h"

#include "common/hash.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/ops.h"

enum {
    DEPTH_MAX = 4096,
    HASH_TABLE_BYTES = 640, /* what uthash takes for a directory's first name */
};

struct cache_stats cache_stats;

unsigned seeded_hash(const void *key, size_t len)
{
    static uint64_t seed;
    if (!seed)
        seed = random_id();
    return (unsigned)XXH3_64bits_withSeed(key, len, seed);
}

uint64_t stamp(void)
{
    static uint64_t last;
    uint64_t now = uv_hrtime();
    last = MAX(last + 1, now);
    return last;
}

bool is_recent(uint64_t then, uint64_t ms)
{
    return then && stamp() - then < ms * 1000000;
}

static size_t inode_bytes(const struct inode *inode)
{
    return sizeof *inode + (inode->folder ? sizeof *inode->folder + HASH_TABLE_BYTES : 0) +
           (inode->attr.link ? strlen(inode->attr.link) : 0);
}

/* All sandboxes share the mount's device number, so their inode numbers must differ. They have 53
 * bits, so that JavaScript can hold them. */
static uint64_t number_for(const struct tree *tree, uint64_t id)
{
    return XXH3_64bits_withSeed(&id, sizeof id, tree->seed) >> 12 | UINT64_C(1) << 52;
}

struct inode *inode_new(struct tree *tree, const struct attr *attr)
{
    struct inode *inode = NEW(struct inode);
    inode->node.ops = &inode_ops;
    inode->tree = tree;
    inode->attr = *attr;
    inode->attr.watch = 0;
    inode->attr.link = S_ISLNK(attr->mode) ? xstrdup(attr->link ? attr->link : "") : NULL;
    inode->number = number_for(tree, attr->id ? attr->id : random_id());
    if (S_ISDIR(attr->mode)) {
        inode->folder = NEW(struct cached_dir);
        inode->folder->inode = inode;
    }
    DL_APPEND(tree->inodes, inode);
    cache_stats.inodes++;
    cache_stats.node_bytes += inode_bytes(inode);
    cache_grew();
    return inode;
}

static void unindex(struct inode *inode)
{
    if (inode->is_indexed)
        HASH_DELETE(by_id, inode->tree->by_id, inode);
    inode->is_indexed = false;
}

struct inode *inode_by_id(struct tree *tree, uint64_t id)
{
    struct inode *inode;
    HASH_FIND(by_id, tree->by_id, &id, sizeof id, inode);
    return inode;
}

void inode_identify(struct inode *inode, const struct attr *attr)
{
    inode->attr.birth = attr->birth;
    if (inode->is_indexed && inode->attr.id == attr->id)
        return;
    unindex(inode);
    if (!inode->attr.id && !inode->is_number_seen && !is_root(inode))
        inode->number = number_for(inode->tree, attr->id);
    inode->attr.id = attr->id;
    if (inode->folder || inode->attr.link)
        return;
    struct inode *former = inode_by_id(inode->tree, attr->id);
    if (former)
        unindex(former);
    HASH_ADD(by_id, inode->tree->by_id, attr.id, sizeof attr->id, inode);
    inode->is_indexed = true;
}

struct inode *inode_by_watch(struct workspace *workspace, uint32_t watch)
{
    struct inode *inode;
    HASH_FIND(by_watch, workspace->watched, &watch, sizeof watch, inode);
    return inode;
}

void inode_set_watch(struct inode *inode, uint32_t watch)
{
    struct workspace *workspace = workspace_of(inode);
    if (inode->attr.watch)
        HASH_DELETE(by_watch, workspace->watched, inode);
    inode->attr.watch = watch;
    if (watch)
        HASH_ADD(by_watch, workspace->watched, attr.watch, sizeof watch, inode);
}

static void free_if_unused(struct inode *inode)
{
    if (inode->names || inode->lookups || inode->holds)
        return;
    struct tree *tree = inode->tree;
    if (inode->attr.watch)
        call_unwatch(tree->workspace, inode->attr.watch);
    inode_set_watch(inode, 0);
    unindex(inode);
    content_drop(inode);
    cache_stats.inodes--;
    cache_stats.node_bytes -= inode_bytes(inode);
    if (inode->folder) {
        folder_clear(inode->folder);
        folder_unqueue(inode->folder);
    }
    DL_DELETE(tree->inodes, inode);
    free(inode->folder);
    free((char *)inode->attr.link);
    free(inode);
    if (!tree->inodes)
        tree_free(tree);
}

struct inode *inode_hold(struct inode *inode)
{
    if (inode)
        inode->holds++;
    return inode;
}

void inode_release(struct inode *inode)
{
    if (!inode)
        return;
    inode->holds--;
    free_if_unused(inode);
}

void inode_forget(struct inode *inode, uint64_t lookups)
{
    inode->lookups -= MIN(lookups, inode->lookups);
    if (inode->lookups)
        return;
    inode->told_at = 0;
    inode->has_pages = false;
    inode_hold(inode);
    struct dentry *entry, *next;
    LL_FOREACH_SAFE2(inode->names, entry, next, next_name)
    {
        entry->told_at = 0;
        bool is_needed = inode->holds > 1 || (inode->folder && inode->folder->entries);
        if (entry->parent->folder->is_evicted && !is_needed)
            entry_remove(entry);
    }
    inode_release(inode);
}

bool inode_path(const struct inode *inode, struct buf *out)
{
    static const char *parts[DEPTH_MAX];
    size_t depth = 0, len = 0;
    while (!is_root(inode)) {
        const struct dentry *entry = inode->names;
        if (!entry || depth == DEPTH_MAX)
            return false;
        parts[depth] = entry->move ? entry->move->other_name : entry->name;
        inode = entry->move ? entry->move->other : entry->parent;
        len += strlen(parts[depth++]) + 1;
    }
    if (len > FILE_PATH_MAX)
        return false;
    while (depth--) {
        buf_puts(out, parts[depth]);
        if (depth)
            buf_putc(out, '/');
    }
    return true;
}

bool is_at_or_below(const struct inode *inode, const struct inode *dir)
{
    while (inode && inode != dir)
        inode = inode->names ? inode->names->parent : NULL;
    return inode != NULL;
}

bool is_too_deep(const struct inode *dir)
{
    size_t depth = 0;
    for (; dir->names && depth < DEPTH_MAX; dir = dir->names->parent)
        depth++;
    return depth == DEPTH_MAX;
}

struct dentry *entry_find(const struct inode *dir, const char *name)
{
    struct dentry *entry;
    HASH_FIND_STR(dir->folder->entries, name, entry);
    return entry;
}

struct inode *inode_named(const struct inode *dir, const char *name)
{
    const struct dentry *entry = entry_find(dir, name);
    return entry ? entry->inode : NULL;
}

static void append_entry(struct dentry *entry)
{
    struct cached_dir *folder = entry->parent->folder;
    entry->cookie = ++folder->last_cookie;
    HASH_ADD_STR(folder->entries, name, entry);
}

static void unlist_entry(struct dentry *entry)
{
    struct cached_dir *folder = entry->parent->folder;
    if (folder->cursor == entry)
        folder->cursor = entry->hh.prev;
    HASH_DEL(folder->entries, entry);
}

struct dentry *entry_get(struct inode *dir, const char *name)
{
    struct dentry *entry = entry_find(dir, name);
    if (entry)
        return entry;
    size_t len = strlen(name);
    entry = xcalloc(1, sizeof *entry + len + 1);
    entry->parent = dir;
    memcpy(entry->name, name, len + 1);
    append_entry(entry);
    folder_used(dir->folder);
    cache_stats.node_bytes += sizeof *entry + len;
    cache_grew();
    return entry;
}

/* Gives the inode that the entry had. The caller frees that if it is unused. */
static struct inode *rebind(struct dentry *entry, struct inode *inode)
{
    struct inode *old = entry->inode;
    if (old)
        LL_DELETE2(old->names, entry, next_name);
    entry->inode = inode;
    if (inode)
        LL_PREPEND2(inode->names, entry, next_name);
    if (old != inode) {
        entry->move = NULL;
        entry->is_as_told = false;
    }
    return old;
}

void entry_bind(struct dentry *entry, struct inode *inode)
{
    struct inode *old = rebind(entry, inode);
    if (!old || old == inode)
        return;
    if (old->folder)
        folder_clear(old->folder);
    free_if_unused(old);
}

void entry_swap(struct dentry *from, struct dentry *to)
{
    struct inode *moved = rebind(from, NULL);
    rebind(from, rebind(to, moved));
}

void entry_remove(struct dentry *entry)
{
    kernel_drop_entry(entry);
    unlist_entry(entry);
    entry_bind(entry, NULL);
    cache_stats.node_bytes -= sizeof *entry + strlen(entry->name);
    free(entry);
}

void folder_clear(struct cached_dir *folder)
{
    folder->listed_at = 0;
    folder->was_listed = false;
    kernel_drop_pages(folder->inode);
    while (folder->entries) /* NOLINTNEXTLINE(*.Malloc): each takes itself out of the table */
        entry_remove(folder->entries);
}
