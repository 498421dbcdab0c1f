/*
 * Extended attributes, of the `user` class alone. The others hold labels, capabilities and access
 * lists, which would mean something to the host, and the kernel asks for one before every write.
 */
#include "fs/workspace/xattrs.h"

#include "common/protocol.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/facts.h"

static bool refuse_class(fuse_req_t req, const char *name, int code)
{
    if (after_prefix(name, "user."))
        return false;
    fuse_reply_err(req, after_prefix(name, "system.") ? EOPNOTSUPP : code);
    return true;
}

static void reply_value(fuse_req_t req, struct span value, size_t room)
{
    if (!room)
        fuse_reply_xattr(req, value.len);
    else if (value.len > room)
        fuse_reply_err(req, ERANGE);
    else
        fuse_reply_buf(req, value.data, value.len);
}

static bool is_known_to_lack(const struct inode *inode)
{
    return inode->lacks_xattrs && attr_is_fresh(inode) && inode->is_tracked;
}

static void on_value(struct call *call, struct reader *result)
{
    if (call->req)
        reply_value(steal(&call->req), result->rest, call->size);
}

void do_getxattr(fuse_req_t req, struct inode *inode, const char *name, size_t size)
{
    static const struct call_kind getxattr_call = { FILE_GETXATTR, .done = on_value };
    if (refuse_class(req, name, ENODATA))
        return;
    if (is_known_to_lack(inode)) {
        fuse_reply_err(req, ENODATA);
        return;
    }
    struct call *call = call_begin(&getxattr_call, req, inode);
    call->size = size;
    put_string(call->args, name);
    call_send(call);
}

static void on_names(struct call *call, struct reader *result)
{
    cleanup_buf struct buf shown = { 0 };
    for (const char *name; (name = list_next(&result->rest));)
        if (after_prefix(name, "user."))
            list_add(&shown, name);
    call->inode->lacks_xattrs = !shown.len;
    if (call->req)
        reply_value(steal(&call->req), buf_span(&shown), call->size);
}

void do_listxattr(fuse_req_t req, struct inode *inode, size_t size)
{
    static const struct call_kind listxattr_call = { FILE_LISTXATTR, .done = on_names };
    /* `ls` asks this about the top of a view, and that must not connect to the sandbox. */
    bool is_asleep = is_root(inode) && !workspace_of(inode)->worker.channel;
    if (is_asleep || inode->attr.link || is_known_to_lack(inode)) {
        reply_value(req, NO_BYTES, size);
        return;
    }
    struct call *call = call_begin(&listxattr_call, req, inode);
    call->size = size;
    call_send(call);
}

static void on_changed(struct call *call, struct reader *result)
{
    call->inode->lacks_xattrs = false;
    take_attr(call->inode, result, call->req != NULL);
}

void do_setxattr(fuse_req_t req, struct inode *inode, const char *name, struct span value,
                 int flags)
{
    static const struct call_kind setxattr_call = { FILE_SETXATTR, EVENT_ATTRIB,
                                                    .done = on_changed };
    if (refuse_class(req, name, EOPNOTSUPP))
        return;
    struct call *call = call_begin(&setxattr_call, req, inode);
    put_string(call->args, name);
    put_bytes(call->args, value);
    put_u32(call->args, (uint32_t)flags);
    call_send(call);
}

void do_removexattr(fuse_req_t req, struct inode *inode, const char *name)
{
    static const struct call_kind removexattr_call = { FILE_REMOVEXATTR, EVENT_ATTRIB,
                                                       .done = on_changed };
    if (refuse_class(req, name, ENODATA))
        return;
    struct call *call = call_begin(&removexattr_call, req, inode);
    put_string(call->args, name);
    call_send(call);
}
