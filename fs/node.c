/* Sends each FUSE request to the operations of the node that it names. */
#include "fs/tree.h"
#include "fs/workspace/workspace.h"

struct mount the_mount;

struct node *node_of(fuse_ino_t id)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives back what node_id gave it */
    return id == FUSE_ROOT_ID ? tree_root() : (struct node *)(uintptr_t)id;
}

fuse_ino_t node_id(const struct node *node)
{
    return node == tree_root() ? FUSE_ROOT_ID : (uintptr_t)node;
}

static bool lacks(fuse_req_t req, bool has_operation, int otherwise)
{
    the_mount.requests++;
    if (!has_operation)
        fuse_reply_err(req, otherwise);
    return !has_operation;
}

#define LIST(...) __VA_ARGS__
#define ROUTE(operation, otherwise, parameters, arguments)                                         \
    static void route_##operation(fuse_req_t req, fuse_ino_t id, LIST parameters)                  \
    {                                                                                              \
        const struct fuse_lowlevel_ops *ops = node_of(id)->ops;                                    \
        if (!lacks(req, ops->operation, otherwise))                                                \
            ops->operation(req, id, LIST arguments);                                               \
    }

typedef struct fuse_file_info *file;

/* clang-format off */
#define EACH_OPERATION(X)                                                                          \
    X(lookup,      ENOTDIR,    (const char *name), (name))                                         \
    X(getattr,     EIO,        (file fi), (fi))                                                    \
    X(setattr,     EPERM,      (struct stat *attr, int which, file fi), (attr, which, fi))         \
    X(access,      0,          (int mask), (mask))                                                 \
    X(mknod,       EPERM,      (const char *name, mode_t mode, dev_t dev), (name, mode, dev))      \
    X(mkdir,       EPERM,      (const char *name, mode_t mode), (name, mode))                      \
    X(create,      EPERM,      (const char *name, mode_t mode, file fi), (name, mode, fi))         \
    X(unlink,      EPERM,      (const char *name), (name))                                         \
    X(rmdir,       EPERM,      (const char *name), (name))                                         \
    X(open,        EPERM,      (file fi), (fi))                                                    \
    X(read,        EINVAL,     (size_t size, off_t at, file fi), (size, at, fi))                   \
    X(write,       EINVAL,     (const char *bytes, size_t size, off_t at, file fi),                \
                               (bytes, size, at, fi))                                              \
    X(flush,       0,          (file fi), (fi))                                                    \
    X(fsync,       0,          (int only_data, file fi), (only_data, fi))                          \
    X(release,     0,          (file fi), (fi))                                                    \
    X(opendir,     ENOTDIR,    (file fi), (fi))                                                    \
    X(readdir,     ENOTDIR,    (size_t size, off_t at, file fi), (size, at, fi))                   \
    X(readdirplus, ENOTDIR,    (size_t size, off_t at, file fi), (size, at, fi))                   \
    X(fsyncdir,    0,          (int only_data, file fi), (only_data, fi))                          \
    X(releasedir,  0,          (file fi), (fi))                                                    \
    X(getxattr,    EOPNOTSUPP, (const char *name, size_t size), (name, size))                      \
    X(setxattr,    EOPNOTSUPP, (const char *name, const char *value, size_t size, int flags),      \
                               (name, value, size, flags))                                         \
    X(listxattr,   EOPNOTSUPP, (size_t size), (size))                                              \
    X(removexattr, EOPNOTSUPP, (const char *name), (name))                                         \
    X(getlk,       ENOLCK,     (file fi, struct flock *lock), (fi, lock))                          \
    X(setlk,       ENOLCK,     (file fi, struct flock *lock, int waits), (fi, lock, waits))        \
    X(flock,       ENOLCK,     (file fi, int how), (fi, how))                                      \
    X(fallocate,   EOPNOTSUPP, (int mode, off_t at, off_t len, file fi), (mode, at, len, fi))      \
    X(lseek,       EINVAL,     (off_t at, int whence, file fi), (at, whence, fi))
/* clang-format on */

EACH_OPERATION(ROUTE)

static void route_readlink(fuse_req_t req, fuse_ino_t id)
{
    if (!lacks(req, node_of(id)->ops->readlink, EINVAL))
        node_of(id)->ops->readlink(req, id);
}

static void route_statfs(fuse_req_t req, fuse_ino_t id)
{
    const struct node *node = node_of(id)->ops->statfs ? node_of(id) : tree_root();
    node->ops->statfs(req, id);
}

static void route_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    node_of(id)->ops->forget(req, id, lookups);
}

static void route_symlink(fuse_req_t req, const char *target, fuse_ino_t id, const char *name)
{
    if (!lacks(req, node_of(id)->ops->symlink, EPERM))
        node_of(id)->ops->symlink(req, target, id, name);
}

static void route_poll(fuse_req_t req, fuse_ino_t id, file fi, struct fuse_pollhandle *waker)
{
    if (node_of(id)->ops->poll)
        node_of(id)->ops->poll(req, id, fi, waker);
    else
        reply_always_ready(req, waker);
}

static bool crosses(fuse_req_t req, fuse_ino_t from, fuse_ino_t to)
{
    return node_of(from)->ops != node_of(to)->ops && lacks(req, false, EXDEV);
}

static void route_rename(fuse_req_t req, fuse_ino_t from, const char *name, fuse_ino_t to,
                         const char *new_name, unsigned flags)
{
    if (!lacks(req, node_of(from)->ops->rename, EPERM))
        node_of(from)->ops->rename(req, from, name, to, new_name, flags);
}

static void route_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t to, const char *name)
{
    if (!crosses(req, id, to) && !lacks(req, node_of(id)->ops->link, EPERM))
        node_of(id)->ops->link(req, id, to, name);
}

static void route_copy_file_range(fuse_req_t req, fuse_ino_t from, off_t from_at, file from_file,
                                  fuse_ino_t to, off_t to_at, file to_file, size_t len, int flags)
{
    const struct fuse_lowlevel_ops *ops = node_of(from)->ops;
    if (!crosses(req, from, to) && !lacks(req, ops->copy_file_range, EOPNOTSUPP))
        ops->copy_file_range(req, from, from_at, from_file, to, to_at, to_file, len, flags);
}

static void negotiate(void *unused, struct fuse_conn_info *conn)
{
    conn->want |= conn->capable & (FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_PARALLEL_DIROPS);
    conn->max_write = MIB;
    workspace_negotiate(conn);
    daemon_connected();
}

#define SLOT(operation, ...) .operation = route_##operation,

const struct fuse_lowlevel_ops routed_ops = { .init = negotiate,
                                              .forget = route_forget,
                                              .readlink = route_readlink,
                                              .statfs = route_statfs,
                                              .symlink = route_symlink,
                                              .rename = route_rename,
                                              .link = route_link,
                                              .poll = route_poll,
                                              .copy_file_range = route_copy_file_range,
                                              EACH_OPERATION(SLOT) };
