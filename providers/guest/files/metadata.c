/* Requests about one file's attributes. */
#include "providers/guest/files/worker.h"

#include <sys/statvfs.h>
#include <sys/xattr.h>

#define XATTR_ROOM (64 * KIB)

int serve_stat(struct request *request)
{
    struct attr attr;
    if (describe_target(&request->target, &attr) < 0)
        return -1;
    put_attr(&request->result, &attr);
    return 0;
}

int serve_statfs(struct request *request)
{
    cleanup_close int fd = request->target.handle ? -1 : target_open(&request->target, O_PATH);
    struct statvfs fs;
    if ((fd < 0 && !request->target.handle) ||
        fstatvfs(fd < 0 ? request->target.handle->fd : fd, &fs) < 0)
        return -1;
    const uint64_t figures[] = { fs.f_frsize, fs.f_blocks, fs.f_bfree,  fs.f_bavail,
                                 fs.f_files,  fs.f_ffree,  fs.f_namemax };
    for_each_row (figure, figures)
        put_u64(&request->result, *figure);
    return 0;
}

/* A pinned file must not be changed: it no longer has the name that the caller gave. */
static int refuse_pin(const struct target *target)
{
    errno = ESTALE;
    return target->handle && !target->handle->number ? -1 : 0;
}

static int set_size(const struct target *target, off_t size)
{
    if (target->handle && (fcntl(target->handle->fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return ftruncate(target->handle->fd, size);
    cleanup_close int fd = target_open(target, O_WRONLY);
    return fd < 0 ? -1 : ftruncate(fd, size);
}

static int set_mode(const struct target *target, mode_t mode)
{
    if (target->handle)
        return fchmod(target->handle->fd, mode);
    if (fchmodat(target->dir, target->name, mode, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    if (errno != ENOENT && errno != EOPNOTSUPP)
        return -1;
    /* The C library needs /proc to change a mode without following a link, so this is the fallback.
     */
    cleanup_close int fd = target_open(target, O_RDONLY);
    return fd < 0 ? -1 : fchmod(fd, mode);
}

static int set_times(const struct target *target, const struct timespec times[2])
{
    if (target->handle)
        return futimens(target->handle->fd, times);
    return utimensat(target->dir, target->name, times, AT_SYMLINK_NOFOLLOW);
}

static struct timespec get_new_time(struct reader *in, bool is_set, bool is_now)
{
    struct timespec time = get_time(in);
    if (is_now || !is_set)
        time.tv_nsec = is_now ? UTIME_NOW : UTIME_OMIT;
    return time;
}

int serve_setattr(struct request *request)
{
    const struct target *target = &request->target;
    uint32_t set = get_u32(&request->args);
    mode_t mode = get_u32(&request->args) & 07777;
    off_t size = (off_t)get_u64(&request->args);
    struct timespec times[2];
    times[0] = get_new_time(&request->args, set & SET_ATIME, set & SET_ATIME_NOW);
    times[1] = get_new_time(&request->args, set & SET_MTIME, set & SET_MTIME_NOW);
    if (check_args(request) < 0 || refuse_pin(target) < 0 ||
        (set & SET_SIZE && set_size(target, size) < 0) ||
        (set & SET_MODE && set_mode(target, mode) < 0) ||
        (set & (SET_ATIME | SET_MTIME) && set_times(target, times) < 0))
        return -1;
    return finish_change(request);
}

/* The calls for extended attributes take no directory. */
static int enter_folder(const struct request *request)
{
    const struct target *target = &request->target;
    if (check_args(request) < 0 || refuse_pin(target) < 0)
        return -1;
    return target->handle || target->dir == AT_FDCWD ? 0 : fchdir(target->dir);
}

#define XATTR_CALL(call, target, ...)                                                              \
    ((target).handle ? f##call((target).handle->fd, __VA_ARGS__)                                   \
                     : l##call((target).name, __VA_ARGS__))

static int keep_result(struct request *request, ssize_t len)
{
    request->result.len += (size_t)MAX(len, 0);
    return len < 0 ? -1 : 0;
}

int serve_getxattr(struct request *request)
{
    const char *name = get_string(&request->args);
    char *value = buf_room(&request->result, XATTR_ROOM);
    if (enter_folder(request) < 0)
        return -1;
    return keep_result(request, XATTR_CALL(getxattr, request->target, name, value, XATTR_ROOM));
}

int serve_listxattr(struct request *request)
{
    char *names = buf_room(&request->result, XATTR_ROOM);
    if (enter_folder(request) < 0)
        return -1;
    return keep_result(request, XATTR_CALL(listxattr, request->target, names, XATTR_ROOM));
}

int serve_setxattr(struct request *request)
{
    const char *name = get_string(&request->args);
    struct span value = get_bytes(&request->args);
    int flags = (int)get_u32(&request->args);
    if (enter_folder(request) < 0 ||
        XATTR_CALL(setxattr, request->target, name, value.data, value.len, flags) < 0)
        return -1;
    return finish_change(request);
}

int serve_removexattr(struct request *request)
{
    const char *name = get_string(&request->args);
    if (enter_folder(request) < 0 || XATTR_CALL(removexattr, request->target, name) < 0)
        return -1;
    return finish_change(request);
}
