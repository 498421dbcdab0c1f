/* Requests that add, remove and move names. */
#include "providers/guest/files/worker.h"

#include <stdio.h>
#include <sys/syscall.h>

/* The change has been made, so a name that is gone again is an answer and not a failure. */
static void add_child(struct request *request, const struct target *folder, const char *name)
{
    struct attr attr;
    if (describe_child(folder, name, &attr) < 0)
        attr = (struct attr){ 0 };
    put_attr(&request->result, &attr);
}

/* A directory that is read-only, and has been made writable for one change. */
struct unlocked_dir {
    int fd;
    mode_t mode;
};

static bool take_is_root(struct request *request)
{
    return request->args.rest.len && get_u8(&request->args);
}

static struct unlocked_dir unlock_dir(int dir, bool is_root)
{
    struct stat st;
    if (is_root && fstat(dir, &st) == 0 && !(st.st_mode & S_IWUSR) &&
        faccessat(dir, ".", W_OK, 0) < 0 &&
        fchmodat(dir, ".", (st.st_mode & 07777) | S_IWUSR, 0) == 0)
        return (struct unlocked_dir){ dir, st.st_mode & 07777 };
    return (struct unlocked_dir){ -1 };
}

/* Passes on the result of the change, and its errno. */
static int relock_dir(struct unlocked_dir dir, int result)
{
    int code = errno;
    if (dir.fd >= 0)
        fchmodat(dir.fd, ".", dir.mode, 0);
    errno = code;
    return result;
}

int serve_create(struct request *request)
{
    const struct target *folder = &request->target;
    const char *name = get_name(&request->args);
    mode_t mode = get_u32(&request->args) & 07777;
    int flags = open_flags(get_u32(&request->args));
    uint64_t number = get_u64(&request->args);
    if (check_args(request) < 0)
        return -1;
    flags |= O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    struct unlocked_dir unlocked = unlock_dir(folder->dir, take_is_root(request));
    cleanup_close int fd = relock_dir(unlocked, openat(folder->dir, name, flags, mode));
    if (fd < 0 && errno == ELOOP)
        errno = ESTALE; /* a link that the daemon has yet to hear of: the kernel will look again */
    if (fd < 0 || finish_change(request) < 0)
        return -1;

    uint32_t watch = folder->is_watched ? watch_add(folder->dir, name, false) : 0;
    struct attr attr;
    if (describe(fd, "", &attr) < 0)
        return -1;
    errno = ESTALE;
    if (!S_ISREG(attr.mode))
        return -1;
    attr.watch = watch;
    put_attr(&request->result, &attr);
    handle_add(number, steal_fd(&fd), attr.id);
    return 0;
}

static bool is_empty_folder(int dir, const char *name)
{
    cleanup_dir DIR *stream = open_dir(dir, name);
    return stream && !next_entry(stream);
}

int serve_make(struct request *request)
{
    int dir = request->target.dir;
    const char *name = get_name(&request->args);
    mode_t mode = get_u32(&request->args);
    const char *link = get_string(&request->args);
    if (check_args(request) < 0)
        return -1;
    struct unlocked_dir unlocked = unlock_dir(dir, take_is_root(request));
    int made = S_ISDIR(mode)   ? mkdirat(dir, name, mode & 07777)
               : S_ISLNK(mode) ? symlinkat(link, dir, name)
                               : mknodat(dir, name, mode, 0);
    if (relock_dir(unlocked, made) < 0 || finish_change(request) < 0)
        return -1;
    add_child(request, &request->target, name);
    put_u8(&request->result, S_ISDIR(mode) && is_empty_folder(dir, name));
    return 0;
}

static int link_target(const struct target *source, int dir, const char *name)
{
    if (!source->handle)
        return linkat(source->dir, source->name, dir, name, 0);
    cleanup_free char *path = xasprintf("/proc/self/fd/%d", source->handle->fd);
    return linkat(AT_FDCWD, path, dir, name, AT_SYMLINK_FOLLOW);
}

int serve_link(struct request *request)
{
    const char *name = get_name(&request->args);
    __attribute__((cleanup(target_close))) struct target source;
    if (get_target(&request->args, TARGET_ANY, &source) < 0 || check_args(request) < 0)
        return -1;
    struct unlocked_dir unlocked = unlock_dir(request->target.dir, take_is_root(request));
    if (relock_dir(unlocked, link_target(&source, request->target.dir, name)) < 0 ||
        finish_change(request) < 0)
        return -1;
    add_child(request, &request->target, name);
    return 0;
}

int serve_remove(struct request *request)
{
    const char *name = get_name(&request->args);
    int flags = get_u8(&request->args) ? AT_REMOVEDIR : 0;
    if (check_args(request) < 0)
        return -1;
    struct unlocked_dir unlocked = unlock_dir(request->target.dir, take_is_root(request));
    if (relock_dir(unlocked, unlinkat(request->target.dir, name, flags)) < 0)
        return -1;
    return finish_change(request);
}

static int move(int dir, const char *name, int new_dir, const char *new_name, unsigned flags)
{
    if (!flags)
        return renameat(dir, name, new_dir, new_name);
    int result = (int)syscall(SYS_renameat2, dir, name, new_dir, new_name, flags);
    if (result < 0 && errno == ENOSYS)
        errno = EINVAL;
    return result;
}

int serve_rename(struct request *request)
{
    const char *name = get_name(&request->args);
    __attribute__((cleanup(target_close))) struct target other;
    if (get_target(&request->args, TARGET_FOLDER, &other) < 0)
        return -1;
    const char *new_name = get_name(&request->args);
    unsigned flags = get_u32(&request->args);
    struct attr attr;
    if (check_args(request) < 0)
        return -1;
    bool is_root = take_is_root(request);
    struct unlocked_dir from = unlock_dir(request->target.dir, is_root);
    struct unlocked_dir to = unlock_dir(other.dir, is_root);
    int moved = move(request->target.dir, name, other.dir, new_name, flags);
    if (relock_dir(from, relock_dir(to, moved)) < 0 || finish_change(request) < 0 ||
        describe(other.dir, "", &attr) < 0)
        return -1;
    put_attr(&request->result, &attr);
    add_child(request, &other, new_name);
    return 0;
}
