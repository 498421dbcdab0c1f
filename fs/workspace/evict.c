/* The bound on memory, for all sandboxes together: what was used least recently goes first. */
#include "fs/workspace/evict.h"

#include "fs/workspace/kernel.h"
#include "fs/workspace/open.h"

static struct cached_dir *folders;
static struct content *contents;
static struct soon trimming;

uint64_t cache_bytes(void)
{
    return cache_stats.node_bytes + cache_stats.content_bytes + cache_stats.chunk_bytes;
}

void folder_unqueue(struct cached_dir *folder)
{
    if (folder->prev)
        DL_DELETE(folders, folder);
    folder->prev = NULL;
}

void folder_used(struct cached_dir *folder)
{
    folder_unqueue(folder);
    DL_APPEND(folders, folder);
}

void content_used(struct content *content)
{
    DL_DELETE(contents, content);
    DL_APPEND(contents, content);
}

void content_drop(struct inode *inode)
{
    struct content *content = steal(&inode->content);
    if (!content)
        return;
    DL_DELETE(contents, content); /* NOLINT(*.NullDereference): it is on the list */
    cache_stats.content_bytes -= sizeof *content + content->bytes.capacity;
    buf_free(&content->bytes);
    free(content);
}

void content_set(struct inode *inode, struct span bytes)
{
    content_drop(inode);
    inode->content = NEW(struct content);
    inode->content->inode = inode;
    DL_APPEND(contents, inode->content);
    buf_add_span(&inode->content->bytes, bytes);
    cache_stats.content_bytes += sizeof *inode->content + inode->content->bytes.capacity;
    cache_grew();
}

void content_write(struct inode *inode, struct span bytes, uint64_t offset)
{
    struct buf *held = inode->content ? &inode->content->bytes : NULL;
    if (!held || offset > held->len || offset + bytes.len > FILE_SMALL) {
        content_drop(inode);
        return;
    }
    size_t overlap = MIN(bytes.len, held->len - offset);
    if (overlap)
        memcpy(held->data + offset, bytes.data, overlap);
    cache_stats.content_bytes -= held->capacity;
    buf_add_span(held, span_after(bytes, overlap));
    cache_stats.content_bytes += held->capacity;
    cache_grew();
}

static bool is_only_copy(const struct content *content)
{
    const struct file *file;
    DL_FOREACH2 (content->inode->files, file, next_of_inode)
        if (!file_has_handle(file))
            return true;
    return false;
}

static void evict_contents(uint64_t limit, uint64_t keep)
{
    struct content *content, *next;
    DL_FOREACH_SAFE (contents, content, next) {
        if (cache_bytes() <= limit || cache_stats.content_bytes <= keep)
            return;
        if (!is_only_copy(content))
            content_drop(content->inode);
    }
}

/*
 * An inode that the kernel has stays until it is forgotten. The kernel is asked to forget files,
 * but not directories: one of them may be a process's current directory.
 */
static void evict_entry(struct dentry *entry)
{
    const struct inode *inode = entry->inode;
    if (inode && (inode->holds || (inode->folder && (inode->lookups || inode->folder->entries))))
        return;
    if (inode && inode->lookups)
        kernel_drop_entry(entry);
    else
        entry_remove(entry);
}

static void evict_folder(struct cached_dir *folder)
{
    struct dentry *entry, *next;
    folder->listed_at = 0;
    folder->was_listed = false;
    folder->is_evicted = true;
    HASH_ITER (hh, folder->entries, entry, next)
        evict_entry(entry);
    /* Evicted directories above this one were kept only because it had entries. */
    while (!folder->entries && (entry = folder->inode->names) &&
           entry->parent->folder->is_evicted) {
        folder = entry->parent->folder;
        evict_entry(entry);
    }
}

static void trim(struct soon *soon)
{
    const uint64_t limit = the_mount.options.cache_bytes, goal = limit - limit / 8;
    evict_contents(goal, limit / 4);
    /* An inode that the kernel holds is freed only once it is forgotten, so those that it has been
     * asked to forget count as gone. */
    for (uint64_t leaving = 0; folders && cache_bytes() > goal + leaving;) {
        struct cached_dir *folder = folders;
        folder_unqueue(folder);
        /* A directory that is being read is queued again when its last reader closes it. */
        if (folder->readers)
            continue;
        uint64_t before = cache_stats.invalidations;
        evict_folder(folder);
        leaving += (cache_stats.invalidations - before) * sizeof(struct inode);
    }
    if (!folders)
        evict_contents(goal, 0);
}

void cache_grew(void)
{
    if (cache_bytes() > the_mount.options.cache_bytes)
        soon_start(&trimming, trim);
}

void cache_stop(void)
{
    soon_stop(&trimming);
}
