/*
 * Reading a file that is filtered for git. Each open gets a copy of its own and bypasses the
 * kernel's cache, so that no reader can be given parts of two versions, each of them harmless
 * alone.
 */
#include "fs/workspace/attrs.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/git.h"
#include "fs/workspace/open.h"

#define INDEX_BYTES_MAX (128 * MIB)

enum {
    GITFILE_SHORTEST = 9 /* that git follows */
};

void git_copy_free(struct git_copy *copy)
{
    if (copy)
        buf_free(&copy->text);
    free(copy);
}

bool is_same_text(struct span a, struct span b)
{
    return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

static void fail_open(fuse_req_t req, struct file *file, int code)
{
    if (req && code == ESTALE)
        reply_stale(workspace_of(file->inode), req);
    else if (req)
        fuse_reply_err(req, code);
    do_release(file);
}

static void withhold(fuse_req_t req, struct file *file, const struct error *why)
{
    explain_withheld(file->inode, why);
    fail_open(req, file, why->code);
}

/* Git maps the index, and all mappings of an inode share their pages. */
static bool has_reader_of_another_version(const struct file *file)
{
    const struct file *other;
    DL_FOREACH2 (file->inode->files, other, next_of_inode)
        if (other->git_copy && !other->is_released &&
            !is_same_text(buf_span(&other->git_copy->text), buf_span(&file->git_copy->text)))
            return true;
    return false;
}

static void open_with_text(fuse_req_t req, struct file *file, struct span real,
                           struct dentry *created)
{
    struct inode *inode = file->inode;
    struct git_copy *copy = file->git_copy = NEW(struct git_copy);
    struct error err;
    if (show_git_text(inode, real, &copy->text, &err) < 0) {
        withhold(req, file, &err);
    } else if (inode->git_role == GIT_INDEX && has_reader_of_another_version(file)) {
        inode_retire(inode);
        fail_open(req, file, ESTALE);
    } else {
        copy->is_altered = !is_same_text(buf_span(&copy->text), real);
        inode->added_size = (int64_t)copy->text.len - (int64_t)real.len;
        reply_open(req, file, created);
    }
}

/* A file that is too large to come with its open. */
struct whole_read {
    struct buf bytes;
    uint64_t size;
    int code;
};

static void end_piece(struct call *call, int code)
{
    struct whole_read *read = call->context;
    struct inode *inode = call->inode;
    read->code = read->code ? read->code : code;
    if (call->offset + call->size <= read->size)
        return;
    if (read->code || read->bytes.len != read->size) {
        invalidate_data(inode);
        fail_open(steal(&call->req), call->file, read->code ? read->code : ESTALE);
    } else {
        if (inode->is_tracked && inode->known_at && !inode->is_data_invalidated && !inode->changes)
            content_set(inode, buf_span(&read->bytes));
        open_with_text(steal(&call->req), call->file, buf_span(&read->bytes), NULL);
    }
    buf_free(&read->bytes);
    free(read);
}

static void on_piece(struct call *call, struct reader *result)
{
    struct whole_read *read = call->context;
    result->bad |= result->rest.len > call->size;
    if (!result->bad)
        buf_add_span(&read->bytes, result->rest);
    end_piece(call, result->bad ? EIO : 0);
}

/* The last piece reaches past the end, to show that the file has not grown. */
static void read_whole(fuse_req_t req, struct file *file)
{
    static const struct call_kind piece_call = { FILE_READ, .done = on_piece, .failed = end_piece };
    struct whole_read *read = NEW(struct whole_read);
    read->size = file->inode->attr.size;
    for (uint64_t offset = 0; offset <= read->size; offset += FILE_DATA_MAX) {
        uint64_t size = MIN(FILE_DATA_MAX, read->size + 1 - offset);
        struct call *call =
            call_begin_on(&piece_call, offset + size > read->size ? req : NULL, file);
        call->context = read;
        call->offset = offset;
        call->size = size;
        put_u64(call->args, offset);
        put_u32(call->args, (uint32_t)size);
        call_send(call);
    }
}

void git_reply_open(fuse_req_t req, struct file *file, struct dentry *created)
{
    struct inode *inode = file->inode;
    enum git_role role = guarded_role(inode);
    uint64_t limit = role == GIT_INDEX ? INDEX_BYTES_MAX : FILE_SMALL;
    file->is_direct |= git_is_filtered(role);
    /* Git reads none of these through a descriptor that can write. */
    if (!req || !git_is_filtered(role) || (!git_is_rewritten(role) && file->how & OPEN_WRITE))
        reply_open(req, file, created);
    else if (!inode->attr.size)
        open_with_text(req, file, NO_BYTES, created);
    else if (created) /* it was there already, and the kernel's second try will be a plain open */
        fail_open(req, file, ESTALE);
    else if (inode->attr.size > limit)
        withhold(req, file, ERROR(EFBIG, "it is too large to be checked"));
    else if (inode->content)
        open_with_text(req, file, buf_span(&inode->content->bytes), NULL);
    else
        read_whole(req, file);
}

void git_read(fuse_req_t req, struct file *file, size_t size, uint64_t offset)
{
    struct span text = buf_span(&file->git_copy->text);
    /* Git reads as much as an earlier stat said, and the start of a path is another path. */
    if (file->inode->git_role == GIT_GITFILE && !offset && size >= GITFILE_SHORTEST &&
        size < text.len && !trusts_git(workspace_of(file->inode))) {
        explain_withheld(file->inode, ERROR(EACCES, "only a part of it was asked for"));
        fuse_reply_err(req, EACCES);
        return;
    }
    text = span_after(text, MIN(offset, text.len));
    fuse_reply_buf(req, text.data, MIN(size, text.len));
}

void git_seek(fuse_req_t req, struct file *file, off_t offset, int whence)
{
    off_t size = (off_t)file->git_copy->text.len;
    if (offset < 0 || offset >= size)
        fuse_reply_err(req, ENXIO);
    else
        fuse_reply_lseek(req, whence == SEEK_HOLE ? size : offset);
}

struct call *begin_peek(const struct call_kind *kind, fuse_req_t req, struct inode *inode)
{
    struct call *call = call_begin(kind, req, inode);
    call->offset = new_handle();
    put_u32(call->args, OPEN_READ | OPEN_FETCH);
    put_u64(call->args, call->offset);
    call_send(call);
    return call;
}

struct span end_peek(struct call *call, struct reader *result)
{
    struct inode *inode = call->inode;
    take_attr(inode, result, false);
    bool has_content = get_u8(result);
    result->bad |= result->rest.len > FILE_SMALL;
    do_release(file_new(inode, OPEN_READ, call->offset));
    if (result->bad || !has_content)
        return NO_BYTES;
    if (inode->is_tracked && !inode->changes)
        content_set(inode, result->rest);
    return result->rest;
}

static void measure(struct inode *inode, struct span real)
{
    cleanup_buf struct buf shown = { 0 };
    struct error err;
    bool is_shown = show_git_text(inode, real, &shown, &err) == 0;
    inode->added_size = is_shown ? (int64_t)shown.len - (int64_t)real.len : 0;
}

static void on_measured(struct call *call, struct reader *result)
{
    measure(call->inode, end_peek(call, result));
    if (call->req && !result->bad)
        reply_attr(steal(&call->req), call->inode);
}

static void on_not_measured(struct call *call, int code)
{
    if (call->req && (code == ESTALE || code == EACCES))
        do_getattr(steal(&call->req), call->inode);
}

void git_getattr(fuse_req_t req, struct inode *inode)
{
    static const struct call_kind measure_call = { FILE_OPEN, .done = on_measured,
                                                   .failed = on_not_measured };
    if (inode->content && inode->is_tracked && inode->known_at) {
        measure(inode, buf_span(&inode->content->bytes));
        do_getattr(req, inode);
    } else {
        begin_peek(&measure_call, req, inode);
    }
}
