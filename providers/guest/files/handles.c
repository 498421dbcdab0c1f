/* Open files: one descriptor for each open through the mount. */
#include "providers/guest/files/worker.h"

#include <sys/syscall.h>

#define SLICE (32 * MIB) /* of a long copy or sync, between two signs of life */
#define WRITE_BEHIND (8 * MIB)

static struct open_file *handles;

struct open_file *handle_find(uint64_t number)
{
    struct open_file *handle;
    HASH_FIND(hh, handles, &number, sizeof number, handle);
    return handle;
}

void handle_add(uint64_t number, int fd, uint64_t id)
{
    struct open_file *handle = NEW(struct open_file);
    *handle = (struct open_file){ .number = number, .fd = fd, .id = id };
    HASH_ADD(hh, handles, number, sizeof number, handle);
}

int open_flags(uint32_t how)
{
    int access = !(how & OPEN_WRITE) ? O_RDONLY : how & OPEN_READ ? O_RDWR : O_WRONLY;
    return access | (how & OPEN_TRUNCATE ? O_TRUNC : 0) | (how & OPEN_EXCLUSIVE ? O_EXCL : 0);
}

int serve_open(struct request *request)
{
    const struct target *target = &request->target;
    uint32_t how = get_u32(&request->args);
    uint64_t number = get_u64(&request->args);
    struct attr named, attr;
    if (check_args(request) < 0)
        return -1;
    errno = ESTALE;
    if (target->handle && !target->handle->number && how & (OPEN_WRITE | OPEN_TRUNCATE))
        return -1; /* a pinned file has been replaced, so what is written to it would be lost */
    cleanup_close int fd = target_open(target, open_flags(how));
    if (fd < 0)
        return -1;
    if (how & OPEN_TRUNCATE)
        report_events(true);
    bool is_named = describe_target(target, &named) == 0;
    if (describe(fd, "", &attr) < 0)
        return -1;
    errno = ESTALE;
    if (!S_ISREG(attr.mode))
        return -1;
    attr.watch = is_named && named.id == attr.id ? named.watch : 0;

    put_attr(&request->result, &attr);
    size_t flag_at = request->result.len;
    put_u8(&request->result, false);
    if (how & OPEN_FETCH && add_content(fd, &attr, &request->result))
        request->result.data[flag_at] = true;
    handle_add(number, steal_fd(&fd), attr.id);
    return 0;
}

int serve_close(struct request *request)
{
    cleanup_free struct open_file *handle = request->target.handle;
    HASH_DEL(handles, handle);
    drop_locks(handle);
    if (close(handle->fd) < 0)
        return -1;
    report_own_close();
    return 0;
}

int serve_read(struct request *request)
{
    uint64_t offset = get_u64(&request->args);
    size_t len = get_u32(&request->args);
    request->args.bad |= len > FILE_DATA_MAX;
    if (check_args(request) < 0)
        return -1;
    struct buf *data = &request->result;
    for (char *room = buf_room(data, len); data->len < len;) {
        ssize_t got = pread(request->target.handle->fd, room + data->len, len - data->len,
                            (off_t)(offset + data->len));
        if (got <= 0)
            return (int)got;
        data->len += (size_t)got;
    }
    return 0;
}

/* O_APPEND is set for each write, since the pages of a mapping are written through the same handle.
 */
static int set_appending(struct open_file *handle, bool appends)
{
    if (appends != handle->is_appending && fcntl(handle->fd, F_SETFL, appends ? O_APPEND : 0) < 0)
        return -1;
    handle->is_appending = appends;
    return 0;
}

int serve_write(struct request *request)
{
    struct open_file *handle = request->target.handle;
    uint64_t offset = get_u64(&request->args);
    struct span data = request->args.rest;
    bool appends = offset == FILE_APPEND;
    if (check_args(request) < 0 || set_appending(handle, appends) < 0 ||
        (appends ? write_all(handle->fd, data) : pwrite_all(handle->fd, data, offset)) < 0)
        return -1;
    /* Starting the disk early leaves less for an fsync to wait for. */
    if (handle->unsynced / WRITE_BEHIND != (handle->unsynced + data.len) / WRITE_BEHIND)
        sync_file_range(handle->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    handle->unsynced += data.len;
    return finish_change(request);
}

/* Writes a large file out a slice at a time, so that a slow disk is not taken for a stall. */
static int write_out(struct open_file *handle)
{
    const unsigned wait = SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    off_t size = handle->unsynced > 4 * SLICE ? lseek(handle->fd, 0, SEEK_END) : 0;
    for (off_t at = 0; at >= 0 && at < size; at = lseek(handle->fd, at + SLICE, SEEK_DATA)) {
        if (sync_file_range(handle->fd, at, SLICE, wait) < 0)
            return errno == EIO || errno == ENOSPC || errno == EDQUOT ? -1 : 0;
        answer_busy();
    }
    handle->unsynced = 0;
    return 0;
}

int serve_sync(struct request *request)
{
    struct open_file *handle = request->target.handle;
    bool is_data_only = get_u8(&request->args);
    cleanup_close int folder = handle ? -1 : target_open(&request->target, O_RDONLY);
    if (handle ? write_out(handle) < 0 : folder < 0)
        return -1;
    int fd = handle ? handle->fd : folder;
    return is_data_only ? fdatasync(fd) : fsync(fd);
}

int serve_allocate(struct request *request)
{
    struct open_file *handle = request->target.handle;
    int mode = (int)get_u32(&request->args);
    off_t offset = (off_t)get_u64(&request->args), len = (off_t)get_u64(&request->args);
    if (check_args(request) < 0 || fallocate(handle->fd, mode, offset, len) < 0)
        return -1;
    return finish_change(request);
}

int serve_seek(struct request *request)
{
    off_t offset = (off_t)get_u64(&request->args);
    int whence = get_u8(&request->args) ? SEEK_HOLE : SEEK_DATA;
    if (check_args(request) < 0 || (offset = lseek(request->target.handle->fd, offset, whence)) < 0)
        return -1;
    put_u64(&request->result, (uint64_t)offset);
    return 0;
}

/* For kernels that cannot copy, or not between these file systems. */
static ssize_t copy_through_memory(int from, int64_t from_offset, int to, int64_t offset,
                                   size_t len)
{
    cleanup_free char *block = xrealloc(NULL, MIB);
    size_t done = 0;
    while (done < len) {
        ssize_t got = pread(from, block, MIN(MIB, len - done), from_offset + (off_t)done);
        if (got == 0)
            break;
        if (got < 0 || pwrite_all(to, (struct span){ block, (size_t)got }, offset + done) < 0)
            return done ? (ssize_t)done : -1;
        done += (size_t)got;
    }
    return (ssize_t)done;
}

int serve_copy(struct request *request)
{
    struct open_file *handle = request->target.handle;
    int64_t offset = (int64_t)get_u64(&request->args);
    const struct open_file *source = handle_find(get_u64(&request->args));
    int64_t from = (int64_t)get_u64(&request->args);
    uint64_t wanted = get_u64(&request->args);
    size_t len = MIN(wanted, SLICE);
    errno = ESTALE;
    if (!source || check_args(request) < 0 || set_appending(handle, false) < 0)
        return -1;
    ssize_t done = syscall(SYS_copy_file_range, source->fd, &from, handle->fd, &offset, len, 0);
    if (done < 0 && errno != ENOSPC && errno != EDQUOT && errno != EFBIG)
        done = copy_through_memory(source->fd, from, handle->fd, offset, len);
    if (done < 0 || finish_change(request) < 0)
        return -1;
    handle->unsynced += (uint64_t)done;
    put_u64(&request->result, (uint64_t)done);
    return 0;
}
