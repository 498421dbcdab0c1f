/*
 * Writing a file that is rewritten for git. The host edits what it was shown, and the sandbox gets
 * that with the rewriting undone, so a setting that is withheld survives `git config` or an editor.
 */
#include "fs/workspace/attrs.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/git.h"
#include "fs/workspace/names.h"
#include "fs/workspace/open.h"
#include "fs/workspace/write.h"

#include <stdio.h>

static void on_not_stored(struct call *call, int code)
{
    invalidate_data(call->inode);
    file_fail(call->file, ERROR(code, "a change to a file of git's did not reach the sandbox: %s",
                                strerror(code)));
}

/* Replaces all that the file holds. `last` is a FILE_SETATTR, whose `done` calls end_store. */
static struct call *begin_store(const struct call_kind *last, fuse_req_t req, struct file *file,
                                struct span text)
{
    static const struct call_kind write_call = { FILE_WRITE, EVENT_MODIFIED,
                                                 .failed = on_not_stored };
    struct call *call = call_begin_on(&write_call, NULL, file);
    put_u64(call->args, 0);
    call_send_later(call, text);
    call = call_begin_on(last, req, file);
    put_u32(call->args, SET_SIZE);
    put_u32(call->args, 0);
    put_u64(call->args, text.len);
    put_time(call->args, (struct timespec){ 0 });
    put_time(call->args, (struct timespec){ 0 });
    call_send(call);
    return call;
}

/* Whether the file was stored, and its request still waits for an answer. */
static bool end_store(struct call *call, struct reader *result)
{
    invalidate_data(call->inode);
    take_attr(call->inode, result, true);
    if (call->req && call->file->failure)
        refuse_failed(steal(&call->req), call->file);
    return call->req && !result->bad;
}

static void on_written(struct call *call, struct reader *result)
{
    if (end_store(call, result))
        fuse_reply_write(steal(&call->req), call->size);
}

static void on_truncated(struct call *call, struct reader *result)
{
    if (end_store(call, result))
        reply_set(steal(&call->req), call->inode);
}

/* Gives the sandbox the whole copy. NULL if the two are the same, so that a plain change will do.
 */
static struct call *store_copy(const struct call_kind *last, fuse_req_t req, struct file *file)
{
    struct git_copy *copy = file->git_copy;
    cleanup_buf struct buf real = { 0 };
    restore_git_text(file->inode->tree, file->inode->git_role, buf_span(&copy->text), &real);
    copy->is_altered |= !is_same_text(buf_span(&real), buf_span(&copy->text));
    if (!copy->is_altered)
        return NULL;
    file->inode->added_size = (int64_t)copy->text.len - (int64_t)real.len;
    return begin_store(last, req, file, buf_span(&real));
}

static void resize(struct buf *text, size_t size)
{
    if (size > text->len)
        memset(buf_room(text, size - text->len), 0, size - text->len);
    text->len = size;
}

void git_write(fuse_req_t req, struct file *file, struct span data, uint64_t offset, bool appends)
{
    static const struct call_kind last = { FILE_SETATTR, EVENT_ATTRIB | EVENT_MODIFIED,
                                           .done = on_written };
    struct buf *text = &file->git_copy->text;
    uint64_t start = appends ? text->len : offset;
    if (refuse_failed(req, file))
        return;
    if (start + data.len > FILE_SMALL) {
        fuse_reply_err(req, EFBIG);
        return;
    }
    note_chosen_remote(req, file->inode, data);
    resize(text, MAX(text->len, start + data.len));
    memcpy(text->data + start, data.data, data.len);
    struct call *call = store_copy(&last, req, file);
    if (call)
        call->size = data.len;
    else
        do_write(req, file, data, offset, appends);
}

void git_truncate(fuse_req_t req, struct inode *inode, const struct stat *st, int to_set,
                  struct file *file)
{
    static const struct call_kind last = { FILE_SETATTR, EVENT_ATTRIB | EVENT_MODIFIED,
                                           .done = on_truncated };
    bool has_copy = file && file->git_copy;
    if ((uint64_t)st->st_size > FILE_SMALL || (st->st_size && !has_copy)) {
        fuse_reply_err(req, has_copy ? EFBIG : EPERM);
        return;
    }
    struct file *each;
    DL_FOREACH2 (inode->files, each, next_of_inode)
        if (each->git_copy && each->how & OPEN_WRITE)
            resize(&each->git_copy->text, (size_t)st->st_size);
    if (!st->st_size)
        inode->added_size = 0;
    if (!st->st_size || !store_copy(&last, req, file))
        do_setattr(req, inode, st, to_set, file);
}

/* An editor or rsync writes a temporary file, which has no role until it is renamed. */

static void take_rename(struct call *to, struct call *from)
{
    to->child = steal(&from->child);
    to->other = steal(&from->other);
    to->name = steal(&from->name);
    to->other_name = steal(&from->other_name);
    to->flags = from->flags;
}

static void go_on_renaming(struct call *call)
{
    if (call->req)
        do_rename(steal(&call->req), call->child, call->name, call->other, call->other_name,
                  call->flags);
}

static void on_restored(struct call *call, struct reader *result)
{
    if (end_store(call, result))
        go_on_renaming(call);
}

static void on_temporary_read(struct call *call, struct reader *result)
{
    static const struct call_kind last = { FILE_SETATTR, EVENT_ATTRIB | EVENT_MODIFIED,
                                           .done = on_restored };
    struct span text = end_peek(call, result);
    cleanup_buf struct buf real = { 0 };
    restore_git_text(call->inode->tree,
                     git_role_of(call->other->git_role, call->other_name, S_IFREG), text, &real);
    if (result->bad || !call->req)
        return;
    if (is_same_text(buf_span(&real), text)) {
        go_on_renaming(call);
        return;
    }
    struct file *file = file_new(call->inode, OPEN_WRITE, 0);
    take_rename(begin_store(&last, steal(&call->req), file, buf_span(&real)), call);
    do_release(file);
}

void git_rename(fuse_req_t req, struct inode *dir, const char *name, struct inode *new_dir,
                const char *new_name, unsigned flags)
{
    static const struct call_kind read_call = { FILE_OPEN, .done = on_temporary_read };
    struct inode *inode = inode_named(dir, name);
    enum git_role role =
        inode ? git_role_of(new_dir->git_role, new_name, inode->attr.mode) : GIT_NONE;
    if (!inode || !git_is_rewritten(role) || role == inode->git_role || flags & RENAME_EXCHANGE) {
        do_rename(req, dir, name, new_dir, new_name, flags);
        return;
    }
    struct call *call = begin_peek(&read_call, req, inode);
    call->child = inode_hold(dir);
    call->other = inode_hold(new_dir);
    call->name = xstrdup(name);
    call->other_name = xstrdup(new_name);
    call->flags = flags;
}
