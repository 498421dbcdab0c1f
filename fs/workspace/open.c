/* Open files. A file whose whole content is cached is opened without waiting, and the worker opens
 * it a moment later if it is still open then. If the worker ends, the next one opens the file again
 * when it is used. */
#include "fs/workspace/open.h"

#include "fs/workspace/attrs.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/git.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/locks.h"
#include "fs/workspace/prefetch.h"
#include "fs/workspace/read.h"

#include <fcntl.h>

enum {
    DEFERRAL_MS = 20
};

uint32_t open_mode(int flags)
{
    return ((flags & O_ACCMODE) != O_WRONLY ? OPEN_READ : 0) |
           ((flags & O_ACCMODE) != O_RDONLY ? OPEN_WRITE : 0) |
           (flags & O_TRUNC ? OPEN_TRUNCATE : 0);
}

uint64_t new_handle(void)
{
    static uint64_t last;
    return ++last;
}

bool is_open(const struct workspace *workspace, fuse_ino_t node)
{
    const struct file *file;
    HASH_FIND(hh, workspace->files, &node, sizeof node, file);
    return file != NULL;
}

struct file *file_new(struct inode *inode, uint32_t how, uint64_t handle)
{
    struct workspace *workspace = workspace_of(inode);
    struct file *file = NEW(struct file);
    file->inode = inode_hold(inode);
    file->references = 1;
    file->how = how & (OPEN_READ | OPEN_WRITE);
    file->handle = handle ? handle : new_handle();
    file->generation = handle ? workspace->worker.generation : 0;
    file->node = node_id(&inode->node);
    HASH_ADD(hh, workspace->files, node, sizeof file->node, file);
    DL_APPEND2(inode->files, file, prev_of_inode, next_of_inode);
    sandbox_use(workspace->sandbox);
    return file;
}

struct file *file_ref(struct file *file)
{
    file->references++;
    return file;
}

void file_unref(struct file *file)
{
    if (--file->references)
        return;
    struct inode *inode = file->inode;
    struct workspace *workspace = workspace_of(inode);
    if (file->failure && file->is_dirty && !file->is_reported && !workspace->lost.code &&
        !the_mount.options.is_sync_lazy)
        workspace->lost = *file->failure;
    HASH_DEL(workspace->files, file);
    DL_DELETE2(inode->files, file, prev_of_inode, next_of_inode);
    if (!inode->files && !inode->is_tracked)
        content_drop(inode);
    sandbox_unuse(workspace->sandbox);
    git_copy_free(file->git_copy);
    free(file->failure);
    free(file);
    inode_release(inode);
}

bool file_has_handle(const struct file *file)
{
    return file->generation == workspace_of(file->inode)->worker.generation;
}

void file_fail(struct file *file, const struct error *why)
{
    if (file->failure)
        return;
    file->failure = NEW(struct error);
    *file->failure = *why;
    sandbox_set_error(workspace_of(file->inode)->sandbox, why);
}

bool refuse_failed(fuse_req_t req, struct file *file)
{
    if (!file->failure)
        return false;
    sandbox_set_error(workspace_of(file->inode)->sandbox, file->failure);
    fuse_reply_err(req, file->failure->code);
    return true;
}

static void end_deferral(struct file *file)
{
    if (file->is_deferred)
        DL_DELETE2(workspace_of(file->inode)->deferred, file, prev_deferred, next_deferred);
    file->is_deferred = false;
}

static void on_opened_in_guest(struct call *call, struct reader *result)
{
    take_attr(call->inode, result, false);
}

/* Calls that were sent behind the open get ESTALE, and the next use of the file tries to open it
 * again. */
static void on_not_opened_in_guest(struct call *call, int code)
{
    call->file->generation = 0;
}

void file_open_in_guest(struct file *file)
{
    static const struct call_kind open_call = { FILE_OPEN, .is_by_name = true,
                                                .done = on_opened_in_guest,
                                                .failed = on_not_opened_in_guest };
    if (file_has_handle(file))
        return;
    end_deferral(file);
    struct call *call = call_begin(&open_call, NULL, file->inode);
    call->file = file_ref(file);
    file->generation = call->workspace->worker.generation;
    put_u32(call->args, file->how);
    put_u64(call->args, file->handle);
    call_send(call);
}

void open_deferred_files(struct workspace *workspace)
{
    while (workspace->deferred)
        file_open_in_guest(workspace->deferred);
}

static void on_deferral(struct timer *timer)
{
    open_deferred_files(container_of(timer, struct workspace, deferral));
}

static void defer(struct file *file)
{
    struct workspace *workspace = workspace_of(file->inode);
    file->is_deferred = true;
    DL_APPEND2(workspace->deferred, file, prev_deferred, next_deferred);
    if (!workspace->deferral.handle)
        timer_start(&workspace->deferral, DEFERRAL_MS, on_deferral);
}

void reply_open(fuse_req_t req, struct file *file, struct dentry *created)
{
    struct inode *inode = file->inode;
    struct fuse_file_info info = {
        .fh = (uintptr_t)file,
        .keep_cache = inode->is_tracked && inode->has_pages && !file->is_direct,
        .direct_io = file->is_direct,
    };
    struct fuse_entry_param entry;
    if (created && req)
        fill_made_entry(created, &entry);
    else if (req)
        kernel_repeat_now(inode);
    if (!req ||
        (created ? fuse_reply_create(req, &entry, &info) : fuse_reply_open(req, &info)) != 0)
        do_release(file);
    else if (created)
        inode->lookups++;
}

static void on_opened(struct call *call, struct reader *result)
{
    struct inode *inode = call->inode;
    bool truncates = call->flags & OPEN_TRUNCATE;
    if (truncates || !inode->is_tracked)
        drop_data(inode);
    take_attr(inode, result, truncates && call->req);
    bool has_content = get_u8(result);
    result->bad |= result->rest.len > FILE_SMALL;
    if (result->bad)
        return;
    if (!inode->changes && (has_content || (truncates && !inode->attr.size)))
        content_set(inode, has_content ? result->rest : NO_BYTES);
    struct file *file = file_new(inode, call->flags, call->offset);
    /* The files of /proc and /sys have contents that their sizes say nothing of. */
    file->is_direct = inode->tree->view == VIEW_ROOTFS && !(inode->attr.flags & ATTR_LOCAL) &&
                      !inode->attr.blocks && !(call->flags & OPEN_WRITE);
    git_reply_open(steal(&call->req), file, NULL);
}

static void open_file(fuse_req_t req, struct inode *inode, uint32_t how, bool may_wait);

static void on_fetched(struct call *call, struct reader *result)
{
    if (call->req)
        open_file(steal(&call->req), call->inode, call->flags, false);
}

static void open_file(fuse_req_t req, struct inode *inode, uint32_t how, bool may_wait)
{
    static const struct call_kind plain = { FILE_OPEN, 0, true, on_opened };
    static const struct call_kind truncating = { FILE_OPEN, EVENT_MODIFIED, true, on_opened };
    static const struct call_kind await_content = { .done = on_fetched };
    bool is_current = inode->is_tracked && inode->known_at && inode->attr.flags & R_OK;
    if (how == OPEN_READ && inode->content && is_current) {
        struct file *file = file_new(inode, how, 0);
        cache_stats.hits++;
        content_used(inode->content);
        defer(file);
        git_reply_open(req, file, NULL);
    } else if (how == OPEN_READ && inode->fetch && may_wait) {
        call_follow(inode->fetch, &await_content, req, inode)->flags = how;
    } else {
        struct call *call = call_begin(how & OPEN_TRUNCATE ? &truncating : &plain, req, inode);
        bool wants_content = how & OPEN_READ && !(inode->content && is_current);
        call->flags = how;
        call->offset = new_handle();
        put_u32(call->args, how | (wants_content ? OPEN_FETCH : 0));
        put_u64(call->args, call->offset);
        call_send(call);
    }
}

void do_open(fuse_req_t req, struct inode *inode, int flags)
{
    uint32_t how = open_mode(flags);
    if (git_is_rewritten(guarded_role(inode))) /* a writer edits a copy of what it would be shown */
        how |= OPEN_READ;
    bool is_miss = !inode->content && !inode->fetch && inode->attr.size <= FILE_SMALL;
    open_file(req, inode, how, true);
    if (how == OPEN_READ)
        prefetch_files(inode, is_miss);
}

/* Some file systems say only now that a write failed. */
static void on_close_failed(struct call *call, int code)
{
    if (code == ENOSPC || code == EDQUOT) {
        change_begin(call, call->inode);
        change_lose(call->inode, code);
    }
}

void do_release(struct file *file)
{
    static const struct call_kind reader = { FILE_CLOSE };
    static const struct call_kind writer = { FILE_CLOSE, EVENT_CLOSED, .failed = on_close_failed };
    bool has_locks = file->holders || file->has_flock;
    end_deferral(file);
    drop_chunks(file);
    forget_locks(file);
    if (file_has_handle(file)) {
        bool causes_event = file->how & OPEN_WRITE || has_locks;
        struct call *call = call_begin_on(causes_event ? &writer : &reader, NULL, file);
        if (has_locks)
            call_send(call);
        else
            call_send_later(call, NO_BYTES);
    }
    file->generation = 0;
    file->is_released = true;
    release_wal_lock(file->inode);
    file_unref(file);
}
