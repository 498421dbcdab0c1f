/* Making, removing and moving names. */
#include "fs/workspace/names.h"

#include "fs/workspace/attrs.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/git.h"
#include "fs/workspace/lookup.h"
#include "fs/workspace/open.h"

#include <fcntl.h>
#include <stdio.h>

/* With sync=lazy, each name that is acknowledged early counts as this many unwritten bytes, which
 * bounds their number. */
#define LAZY_NAME_COST KIB
#define LAZY_BYTES_MAX (64 * MIB)

/* Root's programs, such as tar, count on being able to fill a directory that is read-only. */
static void put_is_root(struct call *call, fuse_req_t req)
{
    put_u8(call->args, fuse_req_ctx(req)->uid == 0);
}

/* The kernel applies the change to its own entry, so that needs no invalidation. */
static struct dentry *entry_changed_by_kernel(const struct call *call, struct inode *dir,
                                              const char *name)
{
    struct dentry *entry = entry_get(dir, name);
    if (call->req)
        entry->told_at = 0;
    return entry;
}

static struct inode *take_new_name(struct call *call, struct reader *result, mode_t type)
{
    entry_changed_by_kernel(call, call->inode, call->name);
    struct inode *inode = take_name(call, result);
    if (inode && (inode->attr.mode & S_IFMT) == (type & S_IFMT))
        return inode;
    /* The sandbox has removed or replaced it already. The request fails, so the kernel keeps its
     * old entry, which must be invalidated. */
    entry_get(call->inode, call->name)->told_at = stamp();
    invalidate_name(call->inode, call->name);
    if (call->req && !result->bad)
        fuse_reply_err(steal(&call->req), ENOENT);
    return NULL;
}

static void start_empty(struct inode *inode)
{
    if (inode->folder && !inode->folder->is_evicted)
        learn_listing(inode, stamp());
    else if (S_ISREG(inode->attr.mode))
        content_set(inode, NO_BYTES);
}

/* With sync=lazy, a name that is known to be free is made in the cache at once, and in the sandbox
 * later. NULL if it must wait. */
static struct dentry *make_ahead(struct inode *dir, const char *name, mode_t mode, const char *link)
{
    const uint32_t needs = W_OK | X_OK;
    struct dentry *entry = entry_find(dir, name);
    bool is_free = entry ? !entry->inode && entry_is_fresh(entry) : listing_is_fresh(dir);
    if (!the_mount.options.is_sync_lazy || !is_free || !dir->is_tracked ||
        (dir->attr.flags & needs) != needs || workspace_of(dir)->unwritten > LAZY_BYTES_MAX)
        return NULL;
    struct timespec now = time_now();
    struct attr attr = {
        .mode = mode,
        .links = S_ISDIR(mode) ? 2 : 1,
        .flags = ATTR_OWNED | (mode >> 6 & ATTR_ACCESS),
        .size = strlen(link),
        .atime = now,
        .mtime = now,
        .link = link,
    };
    struct inode *inode = inode_new(dir->tree, &attr);
    inode->git_role = git_role_of(dir->git_role, name, mode);
    inode->is_tracked = inode->lacks_xattrs = true;
    entry = entry_get(dir, name);
    entry_bind(entry, inode);
    inode->known_at = entry->known_at = stamp();
    start_empty(inode);
    dir->attr.mtime = now;
    return entry;
}

static void post_ahead(struct call *call, struct dentry *entry)
{
    call->child = inode_hold(entry->inode);
    call->workspace->unwritten += LAZY_NAME_COST;
    change_begin(call, call->inode);
    change_begin(call, call->child);
    call_send_later(call, NO_BYTES);
}

static void on_not_made_ahead(struct call *call, int code)
{
    struct dentry *entry = call->child->names;
    call->workspace->unwritten -= LAZY_NAME_COST;
    call->inode->changes--;
    change_lose(call->child, code);
    call->child->attr.id = UINT64_MAX;
    if (entry)
        entry_remove(entry);
    invalidate_name(call->inode, call->name);
}

static void on_made_ahead(struct call *call, struct reader *result)
{
    call->workspace->unwritten -= LAZY_NAME_COST;
    change_confirm(call->inode, result);
    change_confirm(call->child, result);
    bool is_as_expected = !call->child->folder || get_u8(result);
    if (!call->child->attr.id) {
        call->child->attr.id = UINT64_MAX;
        invalidate_name(call->inode, call->name);
    } else if (!is_as_expected) {
        invalidate_inode(call->child);
    }
}

static void on_created(struct call *call, struct reader *result)
{
    struct inode *inode = take_new_name(call, result, S_IFREG);
    result->bad |= !inode;
    if (!inode)
        return;
    if (!inode->attr.size && !inode->changes)
        start_empty(inode);
    struct file *file = file_new(inode, call->flags, call->offset);
    git_reply_open(steal(&call->req), file, entry_get(call->inode, call->name));
}

void do_create(fuse_req_t req, struct inode *dir, const char *name, mode_t mode, int flags)
{
    enum {
        OWN_EVENTS = EVENT_CREATED | EVENT_MODIFIED
    };
    static const struct call_kind now = { FILE_CREATE, OWN_EVENTS, .done = on_created };
    static const struct call_kind later = { FILE_CREATE, OWN_EVENTS, .done = on_made_ahead,
                                            .failed = on_not_made_ahead };
    struct dentry *entry = make_ahead(dir, name, S_IFREG | (mode & 07777), "");
    struct call *call = entry ? call_begin(&later, NULL, dir) : call_begin(&now, req, dir);
    call->flags = open_mode(flags);
    call->offset = new_handle();
    call_add_name(call, name);
    put_u32(call->args, mode);
    put_u32(call->args, call->flags | (flags & O_EXCL ? OPEN_EXCLUSIVE : 0));
    put_u64(call->args, call->offset);
    put_is_root(call, req);
    if (!entry) {
        call_send(call);
        return;
    }
    struct file *file = file_new(entry->inode, call->flags, call->offset);
    post_ahead(call, entry);
    git_reply_open(req, file, entry);
}

static void on_made(struct call *call, struct reader *result)
{
    struct inode *inode = take_new_name(call, result, call->flags);
    if (inode && inode->folder && get_u8(result))
        start_empty(inode);
    if (inode && call->req)
        reply_entry(steal(&call->req), entry_get(call->inode, call->name));
}

void do_make(fuse_req_t req, struct inode *dir, const char *name, mode_t mode, const char *link)
{
    enum {
        OWN_EVENTS = EVENT_CREATED | EVENT_CLOSED
    };
    static const struct call_kind now = { FILE_MAKE, OWN_EVENTS, .done = on_made };
    static const struct call_kind later = { FILE_MAKE, OWN_EVENTS, .done = on_made_ahead,
                                            .failed = on_not_made_ahead };
    struct dentry *entry = make_ahead(dir, name, mode, link);
    struct call *call = entry ? call_begin(&later, NULL, dir) : call_begin(&now, req, dir);
    call->flags = mode;
    call_add_name(call, name);
    put_u32(call->args, mode);
    put_string(call->args, link);
    put_is_root(call, req);
    if (!entry) {
        call_send(call);
        return;
    }
    post_ahead(call, entry);
    reply_entry(req, entry);
}

/* Each hard link to a symbolic link has an inode of its own here, and the count of links has
 * changed for all of them. */
static void invalidate_other_names(const struct inode *link)
{
    struct inode *inode;
    if (link->attr.link && link->attr.links > 1)
        DL_FOREACH (link->tree->inodes, inode)
            if (inode->attr.id == link->attr.id)
                invalidate_attr(inode);
}

static void on_linked(struct call *call, struct reader *result)
{
    invalidate_attr(call->child);
    invalidate_other_names(call->child);
    struct inode *inode = take_new_name(call, result, call->child->attr.mode);
    struct fuse_entry_param answer;
    if (!inode || !call->req)
        return;
    fill_made_entry(entry_get(call->inode, call->name), &answer);
    inode->lookups += fuse_reply_entry(steal(&call->req), &answer) == 0;
}

void do_link(fuse_req_t req, struct inode *inode, struct inode *dir, const char *name)
{
    static const struct call_kind link_call = { FILE_LINK, EVENT_CREATED, true, on_linked };
    struct call *call = call_begin(&link_call, req, dir);
    call->child = inode_hold(inode);
    call_add_name(call, name);
    call_add_target(call, inode);
    put_is_root(call, req);
    call_send(call);
}

static void forget_removed_name(struct dentry *entry)
{
    struct inode *inode = entry->inode;
    if (inode) {
        invalidate_other_names(inode);
        inode->attr.links = inode->folder || !inode->attr.links ? 0 : inode->attr.links - 1;
        inode->told_at = 0;
        invalidate_attr(inode);
    }
    entry_bind(entry, NULL);
    entry->known_at = stamp();
    if (listing_is_fresh(entry->parent))
        entry_remove(entry);
}

static void on_removed(struct call *call, struct reader *result)
{
    take_attr(call->inode, result, call->req != NULL);
    if (call->req)
        forget_removed_name(entry_changed_by_kernel(call, call->inode, call->name));
    else
        invalidate_name(call->inode, call->name);
}

void do_remove(fuse_req_t req, struct inode *dir, const char *name, bool is_folder)
{
    static const struct call_kind remove_call = { FILE_REMOVE, EVENT_DELETED, .done = on_removed };
    struct call *call = call_begin(&remove_call, req, dir);
    call_add_name(call, name);
    put_u8(call->args, is_folder);
    put_is_root(call, req);
    call_send(call);
}

static void end_move(struct call *call, int code)
{
    struct dentry *from = entry_find(call->inode, call->name);
    if (from && from->move == call)
        from->move = NULL;
}

/* Whether the daemon can do with its entries just what the kernel is about to do with its own. */
static bool can_mirror(const struct call *call, const struct dentry *from, const struct dentry *to)
{
    return call->req && from->inode && from->inode == call->child && !from->inode->is_retired &&
           !is_at_or_below(to->parent, from->inode) && !is_at_or_below(from->parent, to->inode);
}

static void on_renamed(struct call *call, struct reader *result)
{
    struct attr attr;
    end_move(call, 0);
    take_attr(call->inode, result, call->req != NULL);
    take_attr(call->other, result, call->req != NULL);
    get_attr(result, &attr);
    struct dentry *from = entry_get(call->inode, call->name);
    struct dentry *to = entry_get(call->other, call->other_name);
    from->told_at = to->told_at = stamp();
    struct inode *moved = call->child;
    if (moved &&
        moved->git_role != git_role_of(call->other->git_role, call->other_name, moved->attr.mode))
        inode_retire(moved);
    if (result->bad || !can_mirror(call, from, to)) {
        /* The kernel is about to move these inodes, so their symbolic links must no longer be
         * rewritten for the old place. */
        if (call->req) {
            entry_bind(from, NULL);
            entry_bind(entry_get(call->other, call->other_name), NULL);
        }
        invalidate_name(call->inode, call->name);
        invalidate_name(call->other, call->other_name);
        return;
    }
    /* A rename between two hard links to one file leaves both. */
    if (from->inode == to->inode)
        return;
    entry_swap(from, to);
    if (!(call->flags & RENAME_EXCHANGE))
        forget_removed_name(entry_changed_by_kernel(call, call->inode, call->name));
    else if (from->inode)
        invalidate_attr(from->inode);
    call->child->told_at = 0;
    learn_name(call->other, call->other_name, &attr);
}

void do_rename(fuse_req_t req, struct inode *dir, const char *name, struct inode *new_dir,
               const char *new_name, unsigned flags)
{
    static const struct call_kind rename_call = { FILE_RENAME, EVENT_DELETED | EVENT_MOVED_HERE,
                                                  .done = on_renamed, .failed = end_move };
    struct dentry *from = entry_find(dir, name);
    bool changes_role = rename_changes_role(dir, name, new_dir, new_name);
    if (flags & RENAME_EXCHANGE &&
        (changes_role || rename_changes_role(new_dir, new_name, dir, name))) {
        fuse_reply_err(req, EINVAL);
        return;
    }
    /* The inode to retire is the one that the kernel is moving, so have it look that up again. */
    if (changes_role && !(from && from->inode && from->is_as_told)) {
        reply_stale(workspace_of(dir), req);
        return;
    }
    struct call *call = call_begin(&rename_call, req, dir);
    call->other = inode_hold(new_dir);
    call->child = inode_hold(from ? from->inode : NULL);
    call->flags = flags;
    call_add_name(call, name);
    call_add_target(call, new_dir);
    call_add_name(call, new_name);
    put_u32(call->args, flags);
    put_is_root(call, req);
    call_send(call);
    if (from && from->inode)
        from->move = call;
}
