/*
 * Locks are taken on the real files, so they hold against the sandbox's own processes. Each owner
 * of fcntl locks on a file gets an open file description, and its locks belong to that.
 */
#include "providers/guest/files/worker.h"

#include <sys/file.h>
#include <utlist.h>

struct locker {
    uint64_t id, owner;
    const struct open_file *handle; /* its locks end with this */
    int fd;
    struct locker *next;
};

static struct locker *lockers;

static const short fcntl_types[] = {
    [LOCK_NONE] = F_UNLCK,
    [LOCK_SHARED] = F_RDLCK,
    [LOCK_EXCLUSIVE] = F_WRLCK,
};

static int get_lock(struct request *request, uint64_t *owner, struct flock *lock)
{
    *owner = get_u64(&request->args);
    uint8_t type = get_u8(&request->args);
    request->args.bad |= type >= ARRAY_LEN(fcntl_types);
    *lock = (struct flock){ .l_type = fcntl_types[type % ARRAY_LEN(fcntl_types)] };
    lock->l_start = (off_t)get_u64(&request->args);
    lock->l_len = (off_t)get_u64(&request->args);
    return check_args(request);
}

static struct locker *find_locker(const struct open_file *handle, uint64_t owner)
{
    struct locker *locker;
    LL_FOREACH (lockers, locker)
        if (locker->id == handle->id && locker->owner == owner)
            return locker;
    return NULL;
}

static struct locker *add_locker(const struct open_file *handle, uint64_t owner)
{
    /* It is opened for reading and writing if possible, since the owner may take either kind of
     * lock through another descriptor. */
    int fd = reopen(handle->fd, O_RDWR);
    if (fd < 0)
        fd = reopen(handle->fd, fcntl(handle->fd, F_GETFL) & O_ACCMODE);
    if (fd < 0)
        fd = fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    struct locker *locker = NEW(struct locker);
    *locker = (struct locker){ handle->id, owner, handle, fd };
    LL_PREPEND(lockers, locker);
    return locker;
}

static void drop_locker(struct locker *locker)
{
    LL_DELETE(lockers, locker);
    close(locker->fd);
    free(locker);
}

void drop_locks(const struct open_file *handle)
{
    struct locker *locker, *next;
    LL_FOREACH_SAFE (lockers, locker, next)
        if (locker->handle == handle)
            drop_locker(locker);
}

int serve_flock(struct request *request)
{
    uint64_t owner;
    struct flock lock;
    if (get_lock(request, &owner, &lock) < 0)
        return -1;
    int how = lock.l_type == F_UNLCK ? LOCK_UN : lock.l_type == F_RDLCK ? LOCK_SH : LOCK_EX;
    if (flock(request->target.handle->fd, how | LOCK_NB) < 0)
        return -1;
    report_events(false); /* what the last holder wrote shows before the lock is granted */
    return 0;
}

int serve_lock(struct request *request)
{
    const struct open_file *handle = request->target.handle;
    uint64_t owner;
    struct flock lock;
    if (get_lock(request, &owner, &lock) < 0)
        return -1;
    struct locker *locker = find_locker(handle, owner);
    if (!locker && lock.l_type == F_UNLCK)
        return 0;
    if (!locker && !(locker = add_locker(handle, owner)))
        return -1;
    if (fcntl(locker->fd, F_OFD_SETLK, &lock) < 0) {
        errno = errno == EACCES ? EAGAIN : errno;
        return -1;
    }
    bool holds_none = lock.l_type == F_UNLCK && !lock.l_start && !lock.l_len;
    if (holds_none)
        drop_locker(locker);
    report_events(holds_none);
    return 0;
}

int serve_test_lock(struct request *request)
{
    const struct open_file *handle = request->target.handle;
    uint64_t owner;
    struct flock lock;
    if (get_lock(request, &owner, &lock) < 0)
        return -1;
    const struct locker *locker = find_locker(handle, owner);
    if (fcntl(locker ? locker->fd : handle->fd, F_OFD_GETLK, &lock) < 0)
        return -1;
    for_each_row (type, fcntl_types)
        if (*type == lock.l_type)
            put_u8(&request->result, (uint8_t)(type - fcntl_types));
    put_u64(&request->result, (uint64_t)lock.l_start);
    put_u64(&request->result, (uint64_t)lock.l_len);
    return 0;
}
