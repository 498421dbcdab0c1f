/* Where FUSE's requests come in: the replayer's go no further, and a checkpoint takes no change. */
#include "fs/workspace/ops.h"

#include "fs/walks.h"
#include "fs/workspace/attrs.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/git.h"
#include "fs/workspace/links.h"
#include "fs/workspace/locks.h"
#include "fs/workspace/lookup.h"
#include "fs/workspace/names.h"
#include "fs/workspace/open.h"
#include "fs/workspace/read.h"
#include "fs/workspace/replay.h"
#include "fs/workspace/undelivered.h"
#include "fs/workspace/write.h"
#include "fs/workspace/xattrs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

static struct file *file_of(const struct fuse_file_info *info)
{
    return info ? (struct file *)(uintptr_t)info->fh : NULL; /* NOLINT(performance-no-int-to-ptr) */
}

static bool refuse(fuse_req_t req, bool is_wrong, int code)
{
    if (is_wrong)
        fuse_reply_err(req, code);
    return is_wrong;
}

static bool refuse_change(fuse_req_t req, fuse_ino_t id)
{
    return refuse(req, inode_of(id)->tree->view == VIEW_CHECKPOINT, EROFS) ||
           refuse_undeliverable(req, workspace_of(inode_of(id)));
}

static bool refuse_retired(fuse_req_t req, fuse_ino_t id)
{
    if (inode_of(id)->is_retired)
        reply_stale(workspace_of(inode_of(id)), req);
    return inode_of(id)->is_retired;
}

static bool is_rewritten(fuse_ino_t id)
{
    return git_is_rewritten(guarded_role(inode_of(id)));
}

static bool refuse_name(fuse_req_t req, const char *name)
{
    return refuse(req, strlen(name) > NAME_MAX, ENAMETOOLONG) ||
           refuse(req, !is_entry_name(span_of(name)), EINVAL);
}

static bool refuse_crossing(fuse_req_t req, fuse_ino_t id, fuse_ino_t other)
{
    const struct node *a = node_of(id), *b = node_of(other);
    return refuse(req, a->ops != b->ops || inode_of(id)->tree != inode_of(other)->tree, EXDEV);
}

static void op_lookup(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    if (is_replay(req))
        replay_lookup(req, inode_of(dir), name);
    else if (!refuse_retired(req, dir) && !refuse_name(req, name) &&
             !refuse(req, is_too_deep(inode_of(dir)), ENAMETOOLONG))
        do_lookup(req, inode_of(dir), name);
}

static void op_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    inode_forget(inode_of(id), lookups);
    if (req)
        fuse_reply_none(req);
}

static void op_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    if (is_replay(req))
        replay_attr(req, inode_of(id));
    else if (!inode_of(id)->files && refuse_retired(req, id))
        return;
    else if (is_rewritten(id))
        git_getattr(req, inode_of(id));
    else
        do_getattr(req, inode_of(id));
}

static void op_setattr(fuse_req_t req, fuse_ino_t id, struct stat *st, int to_set,
                       struct fuse_file_info *info)
{
    st->st_mode = git_mode_restored(inode_of(id)->git_role, st->st_mode);
    if (is_replay(req))
        replay_attr(req, inode_of(id));
    else if (refuse_change(req, id) || (!inode_of(id)->files && refuse_retired(req, id)))
        return;
    else if (to_set & FUSE_SET_ATTR_SIZE && is_rewritten(id))
        git_truncate(req, inode_of(id), st, to_set, file_of(info));
    else
        do_setattr(req, inode_of(id), st, to_set, file_of(info));
}

static void op_readlink(fuse_req_t req, fuse_ino_t id)
{
    if (!refuse(req, is_replay(req), ELOOP) && !refuse_retired(req, id))
        do_readlink(req, inode_of(id));
}

static void make(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, const char *link)
{
    if (is_replay(req))
        replay_make(req, inode_of(dir), name);
    else if (!refuse_change(req, dir) && !refuse(req, S_ISCHR(mode) || S_ISBLK(mode), EPERM))
        do_make(req, inode_of(dir), name, mode, link);
}

static void op_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t device)
{
    make(req, dir, name, mode, "");
}

static void op_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode)
{
    make(req, dir, name, S_IFDIR | (mode & 07777), "");
}

static void op_symlink(fuse_req_t req, const char *shown, fuse_ino_t dir, const char *name)
{
    cleanup_buf struct buf target = { 0 };
    link_meant(inode_of(dir), shown, &target);
    make(req, dir, name, S_IFLNK | 0777, buf_string(&target));
}

static void remove_name(fuse_req_t req, fuse_ino_t dir, const char *name, bool is_folder)
{
    const struct tree *tree = inode_of(dir)->tree;
    if (is_replay(req))
        replay_remove(req);
    else if (!walk_refuse_deletion(req, tree->workspace->sandbox, tree->view == VIEW_ROOTFS) &&
             !refuse_change(req, dir))
        do_remove(req, inode_of(dir), name, is_folder);
}

static void op_unlink(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    remove_name(req, dir, name, false);
}

static void op_rmdir(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    remove_name(req, dir, name, true);
}

static void op_rename(fuse_req_t req, fuse_ino_t dir, const char *name, fuse_ino_t new_dir,
                      const char *new_name, unsigned flags)
{
    if (is_replay(req))
        replay_remove(req);
    else if (!refuse_crossing(req, dir, new_dir) && !refuse_change(req, dir) &&
             !refuse(req, flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE), EINVAL))
        git_rename(req, inode_of(dir), name, inode_of(new_dir), new_name, flags);
}

static void op_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t dir, const char *name)
{
    if (!refuse_crossing(req, id, dir) && !refuse_change(req, dir))
        do_link(req, inode_of(id), inode_of(dir), name);
}

static void op_create(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
    if (!refuse_change(req, dir) && !refuse_name(req, name))
        do_create(req, inode_of(dir), name,
                  git_mode_restored(git_role_of(inode_of(dir)->git_role, name, S_IFREG), mode),
                  info->flags);
}

/* What the replayer opens has no file, and is only ever flushed and released. */
static void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    if (is_replay(req))
        fuse_reply_open(req, &(struct fuse_file_info){ .keep_cache = true });
    else if (!refuse_retired(req, id) &&
             (open_mode(info->flags) == OPEN_READ || !refuse_change(req, id)))
        do_open(req, inode_of(id), info->flags);
}

static void op_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    if (file_of(info))
        do_flush(req, file_of(info), info->lock_owner);
    else
        fuse_reply_err(req, 0);
}

static void op_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    if (file_of(info))
        do_release(file_of(info));
    fuse_reply_err(req, 0);
}

static void op_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    (file_of(info)->git_copy ? git_read : do_read)(req, file_of(info), size, (uint64_t)offset);
}

static void op_write(fuse_req_t req, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    struct file *file = file_of(info);
    struct span bytes = { data, MIN(size, FILE_DATA_MAX) };
    (file->git_copy ? git_write : do_write)(req, file, bytes, (uint64_t)offset,
                                            info->flags & O_APPEND && !info->writepage);
    recheck_file_start(file->inode, bytes, (uint64_t)offset);
}

static void op_fsync(fuse_req_t req, fuse_ino_t id, int is_data_only, struct fuse_file_info *info)
{
    do_sync(req, inode_of(id), file_of(info), is_data_only);
}

static void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    if (!refuse_retired(req, id) && !refuse(req, is_too_deep(inode_of(id)), ENAMETOOLONG))
        do_opendir(req, inode_of(id), info);
}

static void op_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    do_readdir(req, inode_of(id), size, (uint64_t)offset, false);
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    do_readdir(req, inode_of(id), size, (uint64_t)offset, true);
}

static void op_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    walk_close_dir(info->fh);
    do_releasedir(inode_of(id));
    fuse_reply_err(req, 0);
}

static void op_statfs(fuse_req_t req, fuse_ino_t id)
{
    if (is_replay(req))
        fuse_reply_statfs(req, &(struct statvfs){ .f_files = REPLAY_MAGIC });
    else
        do_statfs(req, inode_of(id));
}

static void op_access(fuse_req_t req, fuse_ino_t id, int mask)
{
    if (!refuse_retired(req, id))
        do_access(req, inode_of(id), mask);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size)
{
    do_getxattr(req, inode_of(id), name, size);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t id, size_t size)
{
    do_listxattr(req, inode_of(id), size);
}

static void op_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value,
                        size_t size, int flags)
{
    if (!refuse_change(req, id))
        do_setxattr(req, inode_of(id), name, (struct span){ value, size }, flags);
}

static void op_removexattr(fuse_req_t req, fuse_ino_t id, const char *name)
{
    if (!refuse_change(req, id))
        do_removexattr(req, inode_of(id), name);
}

static void op_getlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, struct flock *lock)
{
    do_test_lock(req, file_of(info), info->lock_owner, lock);
}

static void op_setlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, struct flock *lock,
                     int waits)
{
    do_lock(req, file_of(info), info->lock_owner, lock, waits);
}

static void op_flock(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, int operation)
{
    do_flock(req, file_of(info), operation);
}

static void op_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t len,
                         struct fuse_file_info *info)
{
    if (!refuse(req, file_of(info)->git_copy, EOPNOTSUPP))
        do_allocate(req, file_of(info), mode, offset, len);
}

static void op_copy_file_range(fuse_req_t req, fuse_ino_t from, off_t from_offset,
                               struct fuse_file_info *from_info, fuse_ino_t to, off_t offset,
                               struct fuse_file_info *to_info, size_t len, int flags)
{
    /* On EXDEV the kernel reads and writes instead. */
    if (!refuse(req, node_of(from)->ops != node_of(to)->ops, EXDEV) &&
        !refuse(req, file_of(from_info)->git_copy || file_of(to_info)->git_copy, EXDEV))
        do_copy(req, file_of(from_info), from_offset, file_of(to_info), offset, len);
}

static void op_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
                     struct fuse_file_info *info)
{
    (file_of(info)->git_copy ? git_seek : do_seek)(req, file_of(info), offset, whence);
}

const struct fuse_lowlevel_ops inode_ops = {
    .lookup = op_lookup,
    .forget = op_forget,
    .getattr = op_getattr,
    .setattr = op_setattr,
    .readlink = op_readlink,
    .mknod = op_mknod,
    .mkdir = op_mkdir,
    .unlink = op_unlink,
    .rmdir = op_rmdir,
    .symlink = op_symlink,
    .rename = op_rename,
    .link = op_link,
    .open = op_open,
    .read = op_read,
    .write = op_write,
    .flush = op_flush,
    .release = op_release,
    .fsync = op_fsync,
    .opendir = op_opendir,
    .readdir = op_readdir,
    .releasedir = op_releasedir,
    .fsyncdir = op_fsync,
    .statfs = op_statfs,
    .setxattr = op_setxattr,
    .getxattr = op_getxattr,
    .listxattr = op_listxattr,
    .removexattr = op_removexattr,
    .access = op_access,
    .create = op_create,
    .getlk = op_getlk,
    .setlk = op_setlk,
    .flock = op_flock,
    .fallocate = op_fallocate,
    .readdirplus = op_readdirplus,
    .copy_file_range = op_copy_file_range,
    .lseek = op_lseek,
};
