/* Looking names up, and listing them. */
#include "fs/workspace/lookup.h"

#include "fs/walks.h"
#include "fs/workspace/attrs.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/links.h"
#include "fs/workspace/prefetch.h"

enum {
    SUBTREE = 1024, /* entries that come with a directory that is met for the first time */
    SUBTREE_AHEAD = 64,
    ENTRIES_MAX = 1200000,
    ENTRIES_PER_MISS = 64,
    PIN_MS = 2000, /* after an ESTALE */

    DOTS = 2, /* the offsets of "." and ".." come before the cookies */
};

/* Whether a listing of it could be kept. A directory that no worker has been asked about is not
 * tracked yet, but will be once it is listed. */
static bool is_worth_keeping(const struct inode *dir)
{
    if (dir->tree->view == VIEW_ROOTFS)
        return false;
    return dir->is_tracked || (!dir->known_at && (is_root(dir) || dir->was_watched));
}

static void put_budget(struct call *call, uint32_t most, uint32_t spare)
{
    spare = is_worth_keeping(call->inode) ? spare : 0;
    put_u32(call->args, most);
    put_u32(call->args, spare);
    /* The budget has room for the directory itself and for the last one that is begun. */
    call->listing_budget = most ? (uint64_t)most + spare + 2 : 0;
    if (most)
        call->inode->fetch = call;
}

/* A directory that has changed is listed again once asking name by name has cost as much. */
static uint32_t worth_listing(struct inode *dir)
{
    struct cached_dir *folder = dir->folder;
    uint32_t misses = ++folder->misses;
    if (!is_worth_keeping(dir) || dir->fetch)
        return 0;
    if (!folder->was_listed && misses == 1)
        return SUBTREE;
    return misses > 1 && powerof2(misses) ? MIN(misses, SUBTREE) * ENTRIES_PER_MISS : 0;
}

struct call *ask_name(const struct call_kind *kind, fuse_req_t req, struct inode *dir,
                      const char *name)
{
    uint32_t most = req ? worth_listing(dir) : 0;
    struct call *call = call_begin(kind, req, dir);
    uint32_t spare = workspace_of(dir)->is_near ? 0 : SUBTREE;
    put_budget(call, most, dir->folder->was_listed ? 0 : spare);
    call_add_name(call, name);
    put_u8(call->args, req && is_recent(workspace_of(dir)->stale_at, PIN_MS));
    call_send(call);
    if (most && !dir->folder->was_listed)
        prefetch_folders(dir, true);
    return call;
}

struct inode *take_name(struct call *call, struct reader *result)
{
    struct attr attr;
    take_attr(call->inode, result, call->kind->own_events && call->req);
    get_attr(result, &attr);
    return result->bad ? NULL : learn_name(call->inode, call->name, &attr);
}

static void on_looked_up(struct call *call, struct reader *result)
{
    take_name(call, result);
    if (call->req && !result->bad)
        reply_entry(steal(&call->req), entry_get(call->inode, call->name));
}

static struct dentry *cached_entry(struct inode *dir, const char *name)
{
    struct dentry *entry = entry_find(dir, name);
    if (!entry && listing_is_fresh(dir)) {
        entry = entry_get(dir, name);
        entry->known_at = dir->folder->listed_at;
    }
    if (!entry || !entry_is_fresh(entry))
        return NULL;
    return !entry->inode || entry->inode->changes || attr_is_fresh(entry->inode) ? entry : NULL;
}

static void look_up(fuse_req_t req, struct inode *dir, const char *name, bool may_wait);

static void on_listed_for_lookup(struct call *call, struct reader *result)
{
    if (call->req)
        look_up(steal(&call->req), call->inode, call->name, false);
}

static void look_up(fuse_req_t req, struct inode *dir, const char *name, bool may_wait)
{
    static const struct call_kind lookup_call = { FILE_LOOKUP, .done = on_looked_up };
    static const struct call_kind await_listing = { .done = on_listed_for_lookup };
    struct dentry *entry = cached_entry(dir, name);
    bool needs_pin = entry && entry->inode && S_ISREG(entry->inode->attr.mode) &&
                     is_second_try(workspace_of(dir), req);
    if (entry && !needs_pin) {
        cache_stats.hits++;
        /* Of a file's hard links, requests should use the one that was looked up last. */
        entry_bind(entry, entry->inode);
        reply_entry(req, entry);
    } else if (dir->fetch && may_wait) {
        call_follow(dir->fetch, &await_listing, req, dir)->name = xstrdup(name);
    } else {
        ask_name(&lookup_call, req, dir, name);
    }
}

void do_lookup(fuse_req_t req, struct inode *dir, const char *name)
{
    if (is_reserved_name(dir, name)) {
        lookup_reserved_name(req, dir, name);
        return;
    }
    folder_used(dir->folder);
    look_up(req, dir, name, true);
    prefetch_folders(dir, false);
}

void list_ahead(struct inode *dir)
{
    static const struct call_kind list_call = { FILE_LIST };
    struct call *call = call_begin(&list_call, NULL, dir);
    put_budget(call, SUBTREE, SUBTREE_AHEAD);
    call_send(call);
}

void do_opendir(fuse_req_t req, struct inode *dir, struct fuse_file_info *info)
{
    if (attr_is_fresh(dir) && !(dir->attr.flags & R_OK)) {
        fuse_reply_err(req, EACCES);
        return;
    }
    info->cache_readdir = is_worth_keeping(dir);
    info->keep_cache = dir->is_tracked && dir->has_pages && listing_is_fresh(dir);
    struct sandbox *sandbox = workspace_of(dir)->sandbox;
    info->fh = walk_open_dir(req, sandbox, is_root(dir) && dir->tree->view == VIEW_ROOTFS);
    if (is_root(dir))
        walk_note(req, sandbox, WALK_ENTERS);
    if (fuse_reply_open(req, info) != 0) {
        walk_close_dir(info->fh);
        return;
    }
    inode_hold(dir)->folder->readers++;
    prefetch_folders(dir, false);
}

void do_releasedir(struct inode *dir)
{
    dir->folder->readers--;
    folder_used(dir->folder);
    cache_grew();
    inode_release(dir);
}

static struct dentry *first_after(struct cached_dir *folder, uint64_t cookie)
{
    struct dentry *entry = cookie && folder->cursor ? folder->cursor : folder->entries;
    while (entry && entry->cookie > cookie && entry->hh.prev)
        entry = entry->hh.prev;
    while (entry && entry->cookie <= cookie)
        entry = entry->hh.next;
    return entry;
}

struct page {
    fuse_req_t req;
    bool is_plus;
    char *data;
    size_t len, size;
};

static bool add_to_page(struct page *page, const char *name, const struct fuse_entry_param *entry,
                        uint64_t offset)
{
    char *at = page->data + page->len;
    size_t room = page->size - page->len;
    size_t len = page->is_plus
                     ? fuse_add_direntry_plus(page->req, at, room, name, entry, (off_t)offset)
                     : fuse_add_direntry(page->req, at, room, name, &entry->attr, (off_t)offset);
    if (len <= room)
        page->len += len;
    return len <= room;
}

static void add_dots(struct page *page, const struct inode *dir, uint64_t offset)
{
    const struct inode *parent = dir->names ? dir->names->parent : dir;
    for (; offset < DOTS; offset++) {
        struct fuse_entry_param dot = { .attr.st_mode = S_IFDIR };
        dot.attr.st_ino = offset ? parent->number : dir->number;
        add_to_page(page, offset ? ".." : ".", &dot, offset + 1);
    }
}

static bool is_listed(const struct dentry *entry)
{
    return entry->inode && !is_reserved_name(entry->parent, entry->name);
}

static void reply_listing(fuse_req_t req, struct inode *dir, size_t size, uint64_t offset,
                          bool is_plus)
{
    cleanup_free char *data = xrealloc(NULL, size);
    struct page page = { req, is_plus, data, 0, size };
    struct cached_dir *folder = dir->folder;
    add_dots(&page, dir, offset);
    struct dentry *first = first_after(folder, MAX(offset, DOTS) - DOTS), *entry;
    for (entry = first; entry; entry = entry->hh.next) {
        struct fuse_entry_param told;
        if (!is_listed(entry))
            continue;
        fill_named_entry(entry, &told);
        if (!add_to_page(&page, entry->name, &told, entry->cookie + DOTS))
            break;
        folder->cursor = entry;
        entry->inode->is_number_seen = true;
    }
    dir->has_pages = true;
    if (fuse_reply_buf(req, data, page.len) != 0 || !is_plus)
        return;
    for (const struct dentry *end = entry; first != end; first = first->hh.next)
        if (is_listed(first))
            first->inode->lookups++;
}

static void on_listed(struct call *call, struct reader *result)
{
    if (!call->req)
        return;
    if (call->inode->folder->was_listed)
        reply_listing(steal(&call->req), call->inode, call->size, call->offset, call->flags);
    else
        fuse_reply_err(steal(&call->req), EOVERFLOW);
}

static void read_folder(fuse_req_t req, struct inode *dir, size_t size, uint64_t offset,
                        bool is_plus, bool may_wait);

static void on_listed_ahead(struct call *call, struct reader *result)
{
    if (call->req)
        read_folder(steal(&call->req), call->inode, call->size, call->offset, call->flags, false);
}

static void read_folder(fuse_req_t req, struct inode *dir, size_t size, uint64_t offset,
                        bool is_plus, bool may_wait)
{
    static const struct call_kind list_call = { FILE_LIST, .done = on_listed };
    static const struct call_kind await_listing = { .done = on_listed_ahead };
    bool was_listed = dir->folder->was_listed;
    if (offset ? was_listed : listing_is_fresh(dir)) {
        cache_stats.hits++;
        reply_listing(req, dir, size, offset, is_plus);
        return;
    }
    bool waits = dir->fetch && may_wait;
    struct call *call = waits ? call_follow(dir->fetch, &await_listing, req, dir)
                              : call_begin(&list_call, req, dir);
    call->size = size;
    call->offset = offset;
    call->flags = is_plus;
    if (waits)
        return;
    put_budget(call, ENTRIES_MAX, was_listed ? 0 : SUBTREE);
    call_send(call);
    prefetch_folders(dir, true);
}

void do_readdir(fuse_req_t req, struct inode *dir, size_t size, uint64_t offset, bool is_plus)
{
    if (is_root(dir) && dir->tree->view == VIEW_ROOTFS)
        walk_note(req, workspace_of(dir)->sandbox, WALK_LISTS_ROOTFS);
    read_folder(req, dir, size, offset, is_plus, true);
}
