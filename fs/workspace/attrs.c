/* Attributes: what the kernel is told of them, and changes to them. */
#include "fs/workspace/attrs.h"

#include "fs/workspace/calls.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/git.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/links.h"
#include "fs/workspace/lookup.h"
#include "fs/workspace/open.h"
#include "fs/workspace/read.h"
#include "fs/workspace/undelivered.h"

#include <sys/statvfs.h>

enum {
    SPACE_MS = 1000
};

struct timespec time_now(void)
{
    int64_t now = realtime_ns();
    return (struct timespec){ now / 1000000000, now % 1000000000 };
}

void fill_stat(const struct inode *inode, struct stat *st)
{
    const struct attr *attr = &inode->attr;
    enum git_role role = guarded_role(inode);
    cleanup_buf struct buf target = { 0 };
    uint64_t size = attr->link && link_shown(inode, &target) ? target.len : attr->size;
    if (git_is_rewritten(role) && size && size <= FILE_SMALL)
        size = (uint64_t)MAX((int64_t)size + inode->added_size, 0);
    *st = (struct stat){
        .st_ino = inode->number,
        .st_mode = git_mode_shown(role, attr->mode),
        .st_nlink = attr->links,
        .st_uid = the_mount.uid,
        .st_gid = the_mount.gid,
        .st_rdev = attr->device,
        .st_size = (off_t)size,
        .st_blksize = 4 * KIB,
        .st_blocks = (blkcnt_t)attr->blocks,
        .st_atim = attr->atime,
        .st_mtim = attr->mtime,
        .st_ctim = attr->ctime,
    };
}

/* Gives how long the kernel may keep the attributes. It may keep none of a link, whose size changes
 * with renames above it, or of a file that is rewritten for git, whose size is known only once it
 * has been read. */
static double tell_attr(struct inode *inode, struct stat *st)
{
    fill_stat(inode, st);
    if (!inode->is_tracked || !inode->known_at || inode->changes || inode->attr.link ||
        git_is_rewritten(guarded_role(inode)))
        return 0;
    inode->told_at = stamp();
    return KERNEL_TIMEOUT_S;
}

void fill_entry(struct inode *inode, struct fuse_entry_param *out)
{
    *out = (struct fuse_entry_param){ .ino = node_id(&inode->node) };
    out->attr_timeout = tell_attr(inode, &out->attr);
}

void fill_named_entry(struct dentry *entry, struct fuse_entry_param *out)
{
    *out = (struct fuse_entry_param){ 0 };
    entry->is_as_told = true;
    if (entry->inode)
        fill_entry(entry->inode, out);
    /* The kernel refreshes a file's size before an open only by a lookup, so it may not keep the
     * name of a file whose attributes are out of date. */
    bool is_known =
        entry->known_at && (!entry->inode || entry->inode->folder || entry->inode->known_at);
    /* While names in the directory wait to be replayed, the replayer's lookups must reach us. */
    if (is_known && entry->parent->is_tracked && !entry->parent->folder->replays) {
        entry->told_at = stamp();
        out->entry_timeout = KERNEL_TIMEOUT_S;
    }
}

void fill_made_entry(struct dentry *entry, struct fuse_entry_param *out)
{
    fill_named_entry(entry, out);
    if (S_ISREG(out->attr.st_mode))
        out->attr_timeout = 0;
}

void reply_entry(fuse_req_t req, struct dentry *entry)
{
    struct fuse_entry_param answer;
    fill_named_entry(entry, &answer);
    if (fuse_reply_entry(req, &answer) == 0 && entry->inode)
        entry->inode->lookups++;
}

void reply_attr(fuse_req_t req, struct inode *inode)
{
    struct stat st;
    double timeout = tell_attr(inode, &st);
    if (inode->attr.link)
        link_note_stat(req, inode, &st);
    fuse_reply_attr(req, &st, timeout);
}

void reply_set(fuse_req_t req, struct inode *inode)
{
    struct stat st;
    double timeout = tell_attr(inode, &st);
    fuse_reply_attr(req, &st, S_ISREG(st.st_mode) ? 0 : timeout);
}

void change_begin(struct call *call, struct inode *inode)
{
    inode->changes++;
    inode->last_change = call;
    undelivered_add(call);
    inode->attr.ctime = time_now();
}

void change_confirm(struct inode *inode, struct reader *result)
{
    uint64_t expected = inode->attr.size;
    inode->is_written &= --inode->changes > 0;
    take_attr(inode, result, true);
    if (S_ISREG(inode->attr.mode) && inode->attr.size != expected)
        invalidate_data(inode); /* the sandbox has written to it too */
}

void change_lose(struct inode *inode, int code)
{
    struct workspace *workspace = workspace_of(inode);
    cleanup_buf struct buf path = { 0 };
    if (!inode_path(inode, &path))
        buf_puts(&path, "a file");
    const struct error *why = ERROR(code, "a change to %s did not reach the sandbox: %s",
                                    buf_string(&path), strerror(code));
    struct file *file;
    bool has_writer = false, is_news = false;
    DL_FOREACH2 (inode->files, file, next_of_inode) {
        if (file->how & OPEN_WRITE || !inode->attr.id) {
            has_writer = true;
            is_news |= !file->has_lost_change;
            file->has_lost_change = true;
            file_fail(file, why);
        }
    }
    if (!workspace->lost.code && (!has_writer || (is_news && the_mount.options.is_sync_lazy))) {
        workspace->lost = *why;
        sandbox_set_error(workspace->sandbox, why);
    }
    inode->is_written &= --inode->changes > 0;
    invalidate_inode(inode);
}

static void on_attr(struct call *call, struct reader *result)
{
    take_attr(call->inode, result, false);
    if (call->req && !result->bad)
        reply_attr(steal(&call->req), call->inode);
}

/* A file that was opened from the cache may be gone before the worker has opened it. */
static void on_no_attr(struct call *call, int code)
{
    bool was_there =
        call->inode->files || (!call->inode->folder && is_second_try(call->workspace, call->req));
    if (call->req && code == ESTALE && was_there)
        reply_attr(steal(&call->req), call->inode);
}

static void on_refreshed(struct call *call, struct reader *result)
{
    call->inode->is_refreshing = false;
    take_attr(call->inode, result, false);
}

static void on_not_refreshed(struct call *call, int code)
{
    call->inode->is_refreshing = false;
}

void refresh_attr(struct inode *inode)
{
    static const struct call_kind refresh_call = { FILE_STAT, .done = on_refreshed,
                                                   .failed = on_not_refreshed };
    if (inode->is_refreshing)
        return;
    inode->is_refreshing = true;
    call_send_later(call_begin(&refresh_call, NULL, inode), NO_BYTES);
}

static void on_named_attr(struct call *call, struct reader *result)
{
    struct inode *inode = take_name(call, result);
    if (!call->req || result->bad)
        return;
    /* The kernel would pass a second ESTALE on to the program, so that gets the attributes of the
     * file that had this name a moment ago. */
    if (inode == call->child || (!call->child->folder && is_second_try(call->workspace, call->req)))
        reply_attr(steal(&call->req), call->child);
    else
        reply_stale(call->workspace, steal(&call->req));
}

/* After a write the times here are guesses. They must not be shown, since programs such as make
 * keep them and compare them. */
static bool can_answer_from_cache(const struct inode *inode)
{
    if (inode->changes)
        return the_mount.options.is_sync_lazy && !inode->is_written && inode->known_at &&
               !inode->attr.link;
    bool is_deleted = !inode->attr.links && !inode->names && !inode->files;
    return attr_is_fresh(inode) || is_deleted;
}

void do_getattr(fuse_req_t req, struct inode *inode)
{
    static const struct call_kind stat_call = { FILE_STAT, .done = on_attr, .failed = on_no_attr };
    static const struct call_kind by_name = { FILE_LOOKUP, .done = on_named_attr };
    if (is_root(inode) || can_answer_from_cache(inode)) {
        cache_stats.hits++;
        inode->is_number_seen = true;
        reply_attr(req, inode);
    } else if (inode->names && !inode->names->move && !inode->files && !inode->changes) {
        struct call *call = ask_name(&by_name, req, inode->names->parent, inode->names->name);
        call->child = inode_hold(inode);
    } else {
        call_send(call_begin(&stat_call, req, inode));
    }
}

static void on_set(struct call *call, struct reader *result)
{
    if (call->flags & SET_SIZE)
        drop_data(call->inode);
    take_attr(call->inode, result, call->req != NULL);
    if (call->req && !result->bad)
        reply_set(steal(&call->req), call->inode);
}

static void on_set_confirmed(struct call *call, struct reader *result)
{
    change_confirm(call->inode, result);
}

static void on_set_lost(struct call *call, int code)
{
    change_lose(call->inode, code);
}

static uint32_t changes_in(int to_set)
{
    static const struct {
        int theirs;
        uint32_t ours;
    } bits[] = {
        { FUSE_SET_ATTR_MODE, SET_MODE },           { FUSE_SET_ATTR_SIZE, SET_SIZE },
        { FUSE_SET_ATTR_ATIME, SET_ATIME },         { FUSE_SET_ATTR_MTIME, SET_MTIME },
        { FUSE_SET_ATTR_ATIME_NOW, SET_ATIME_NOW }, { FUSE_SET_ATTR_MTIME_NOW, SET_MTIME_NOW },
    };
    uint32_t set = 0;
    for_each_row (bit, bits)
        set |= to_set & bit->theirs ? bit->ours : 0;
    return set;
}

/* Root's programs expect to keep an archive's owners, and fail if they cannot. */
static bool is_owner_refused(fuse_req_t req, const struct stat *st, int to_set)
{
    bool is_other = (to_set & FUSE_SET_ATTR_UID && st->st_uid != the_mount.uid) ||
                    (to_set & FUSE_SET_ATTR_GID && st->st_gid != the_mount.gid);
    return is_other && fuse_req_ctx(req)->uid != 0;
}

/* Whether the change may be acknowledged before the guest has made it. It may if the caller has
 * written to the file, since its close will then report a failure. */
static bool can_set_ahead(fuse_req_t req, const struct inode *inode, uint32_t set, mode_t mode)
{
    const struct file *file;
    if (set & SET_SIZE || !(inode->attr.flags & ATTR_OWNED) || !inode->known_at || is_root(inode))
        return false;
    DL_FOREACH2 (inode->files, file, next_of_inode)
        if (file->is_dirty && !file->failure && file->writer == fuse_req_ctx(req)->pid)
            return true;
    bool changes_nothing = set == SET_MODE && (mode & 07777) == (inode->attr.mode & 07777);
    return (the_mount.options.is_sync_lazy || changes_nothing) && inode->is_tracked;
}

static void set_ahead(struct attr *attr, const struct stat *st, uint32_t set)
{
    if (set & SET_MODE) {
        attr->mode = (attr->mode & S_IFMT) | (st->st_mode & 07777);
        attr->flags = (attr->flags & ~X_OK) | (attr->mode >> 6 & ATTR_ACCESS);
    }
    if (set & SET_ATIME)
        attr->atime = set & SET_ATIME_NOW ? attr->ctime : st->st_atim;
    if (set & SET_MTIME)
        attr->mtime = set & SET_MTIME_NOW ? attr->ctime : st->st_mtim;
}

void do_setattr(fuse_req_t req, struct inode *inode, const struct stat *st, int to_set,
                struct file *file)
{
    static const struct call_kind now = { FILE_SETATTR, EVENT_ATTRIB | EVENTS_OF_DATA,
                                          .done = on_set },
                                  later = { FILE_SETATTR, EVENT_ATTRIB | EVENT_MODIFIED,
                                            .done = on_set_confirmed, .failed = on_set_lost };
    uint32_t set = changes_in(to_set);
    if (is_owner_refused(req, st, to_set)) {
        fuse_reply_err(req, EPERM);
        return;
    }
    if (!set) {
        reply_set(req, inode);
        return;
    }
    if (file && refuse_failed(req, file))
        return;
    bool is_ahead = can_set_ahead(req, inode, set, st->st_mode);
    struct call *call = is_ahead ? call_begin(&later, NULL, inode)
                        : file   ? call_begin_on(&now, req, file)
                                 : call_begin(&now, req, inode);
    call->flags = set;
    bool is_mtime_alone = (set & (SET_ATIME | SET_MTIME)) == SET_MTIME;
    call->events_not_caused = (set & SET_SIZE && !file ? 0 : EVENT_CLOSED) |
                              (set & SET_SIZE || is_mtime_alone ? 0 : EVENT_MODIFIED);
    put_u32(call->args, set);
    put_u32(call->args, st->st_mode);
    put_u64(call->args, (uint64_t)st->st_size);
    put_time(call->args, set & SET_ATIME ? st->st_atim : (struct timespec){ 0 });
    put_time(call->args, set & SET_MTIME ? st->st_mtim : (struct timespec){ 0 });
    if (!is_ahead) {
        call_send(call);
        return;
    }
    call_send_later(call, NO_BYTES);
    change_begin(call, inode);
    set_ahead(&inode->attr, st, set);
    inode->is_written &= !(set & SET_MTIME) || set & SET_MTIME_NOW;
    reply_set(req, inode);
}

static int access_error(const struct inode *inode, uint32_t mask)
{
    if (mask & W_OK && inode->tree->view == VIEW_CHECKPOINT)
        return EROFS;
    if (mask & X_OK && git_mode_shown(guarded_role(inode), inode->attr.mode) != inode->attr.mode) {
        explain_withheld(inode, ERROR(EACCES, "it is a hook"));
        return EACCES;
    }
    return mask & ATTR_ACCESS & ~inode->attr.flags ? EACCES : 0;
}

static void on_access(struct call *call, struct reader *result)
{
    take_attr(call->inode, result, false);
    if (call->req && !result->bad)
        fuse_reply_err(steal(&call->req), access_error(call->inode, call->flags));
}

void do_access(fuse_req_t req, struct inode *inode, int mask)
{
    static const struct call_kind access_call = { FILE_STAT, .done = on_access };
    if (is_root(inode) || can_answer_from_cache(inode) || mask == F_OK) {
        fuse_reply_err(req, access_error(inode, (uint32_t)mask));
        return;
    }
    struct call *call = call_begin(&access_call, req, inode);
    call->flags = (uint32_t)mask;
    call_send(call);
}

static void on_space(struct call *call, struct reader *result)
{
    struct tree *tree = call->inode->tree;
    struct statvfs *space = &tree->space;
    space->f_bsize = space->f_frsize = (uint32_t)get_u64(result);
    space->f_blocks = get_u64(result);
    space->f_bfree = get_u64(result);
    space->f_bavail = get_u64(result);
    space->f_files = get_u64(result);
    space->f_ffree = get_u64(result);
    uint64_t name_limit = get_u64(result);
    space->f_namemax = MIN(name_limit, NAME_MAX);
    tree->space_at = stamp();
    tree->space_of = call->inode->number;
    if (call->req && !result->bad)
        fuse_reply_statfs(steal(&call->req), space);
}

void do_statfs(fuse_req_t req, struct inode *inode)
{
    static const struct call_kind statfs_call = { FILE_STATFS, .done = on_space };
    const struct tree *tree = inode->tree;
    /* Programs that walk a tree call statfs again and again, so the answer is kept. In rootfs/,
     * which has many file systems, it holds only for the same inode. */
    bool is_same_disk = tree->view != VIEW_ROOTFS || tree->space_of == inode->number;
    if (is_same_disk && tree->space_at > tree->workspace->invalidated_at &&
        is_recent(tree->space_at, SPACE_MS))
        fuse_reply_statfs(req, &tree->space);
    else
        call_send(call_begin(&statfs_call, req, inode));
}
