/* Answers to the replayer's requests. Each lets its system call succeed, and changes nothing. */
#include "fs/workspace/attrs.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/replay.h"

bool is_replay(fuse_req_t req)
{
    return replayer_of(req) != NULL;
}

enum telling {
    TELL_ATTR,
    TELL_ENTRY,
};

/* An entry given here has no timeout, so the kernel asks again before it lets anyone else use it.
 */
static void tell(fuse_req_t req, struct inode *inode, enum telling telling)
{
    struct fuse_entry_param entry = { .ino = node_id(&inode->node) };
    const struct change *change = replayer_of(req)->current;
    if (S_ISREG(inode->attr.mode) && change && workspace_of(change->dir) == workspace_of(inode))
        /* The file may be opened before the step ends, so a run's end must wait for the step. */
        kernel_hold(workspace_of(inode));
    if (telling == TELL_ATTR) {
        reply_set(req, inode);
        return;
    }
    fill_stat(inode, &entry.attr);
    entry.attr.st_nlink = MAX(entry.attr.st_nlink, 1);
    inode_hold(inode);
    inode->lookups += fuse_reply_entry(req, &entry) == 0;
    inode_release(inode);
}

static void on_not_current(struct call *call, int code)
{
    if (call->req)
        tell(steal(&call->req), call->inode, call->flags);
}

static void on_current(struct call *call, struct reader *result)
{
    take_attr(call->inode, result, false);
    on_not_current(call, 0);
}

/* Readers of an open file go by the last size that the kernel was given, whoever asked, so it must
 * be the current one. */
static void tell_current(fuse_req_t req, struct inode *inode, enum telling telling)
{
    static const struct call_kind stat_call = { FILE_STAT, .done = on_current,
                                                .failed = on_not_current };
    if (!inode->files || attr_is_fresh(inode)) {
        tell(req, inode, telling);
        return;
    }
    struct call *call = call_begin(&stat_call, req, inode);
    call->flags = telling;
    call_send(call);
}

static void reply_for_now(fuse_req_t req, struct inode *inode)
{
    tell_current(req, inode, TELL_ENTRY);
}

void replay_attr(fuse_req_t req, struct inode *inode)
{
    tell_current(req, inode, TELL_ATTR);
}

static struct inode *placeholder_inode(const struct replayer *replayer)
{
    return inode_new(replayer->current->dir->tree,
                     &(struct attr){ .id = UINT64_MAX, .mode = replayer->mode });
}

void replay_lookup(fuse_req_t req, struct inode *dir, const char *name)
{
    struct replayer *replayer = replayer_of(req);
    const struct change *change = replayer->current;
    bool is_acting = change && change->dir == dir && replayer->step <= STEP_MAKE;
    struct dentry *entry = entry_find(dir, name);
    if (is_acting && streq(name, change->name)) {
        /* Removing the old inode tells those who watch that file itself. If it still has another
         * name, a placeholder is removed instead. */
        struct inode *old = change->old && !change->old->names ? change->old : NULL;
        replayer->has_looked = true;
        if (replayer->step == STEP_REMOVE)
            reply_for_now(req, old ? old : placeholder_inode(replayer));
        else if (replayer->step == STEP_MOVE && old && !old->folder && !S_ISDIR(replayer->mode))
            reply_for_now(req, old);
        else
            fuse_reply_err(req, ENOENT);
    } else if (is_acting && replayer->step == STEP_MOVE && streq(name, change->old_name)) {
        replayer->has_source = true;
        reply_for_now(req, placeholder_inode(replayer));
    } else if (entry && entry->inode && entry->inode->files) {
        reply_for_now(req, entry->inode);
    } else if (entry && entry->inode) {
        reply_entry(req, entry);
    } else {
        fuse_reply_err(req, ENOENT);
    }
}

void replay_make(fuse_req_t req, struct inode *dir, const char *name)
{
    struct inode *inode = inode_named(dir, name);
    if (inode && (inode->attr.mode & S_IFMT) == (replayer_of(req)->mode & S_IFMT))
        reply_for_now(req, inode);
    else
        fuse_reply_err(req, ENOENT);
}

void replay_remove(fuse_req_t req)
{
    const struct replayer *replayer = replayer_of(req);
    bool is_staged = replayer->step == STEP_MOVE ? replayer->has_source : replayer->has_looked;
    fuse_reply_err(req, is_staged ? 0 : EBUSY);
}
