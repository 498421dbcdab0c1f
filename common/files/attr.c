#include "common/files/protocol.h"

#include <limits.h>

void put_time(struct buf *out, struct timespec time)
{
    put_u64(out, (uint64_t)time.tv_sec);
    put_u32(out, (uint32_t)time.tv_nsec);
}

struct timespec get_time(struct reader *in)
{
    struct timespec time = { .tv_sec = (time_t)get_u64(in) };
    time.tv_nsec = get_u32(in);
    in->bad |= time.tv_nsec >= 1000000000;
    return time;
}

/* It travels as a message of its own, so that it can grow. */
void put_attr(struct buf *out, const struct attr *attr)
{
    size_t mark = message_begin(out, 0);
    put_u64(out, attr->id);
    put_u32(out, attr->birth);
    put_u32(out, attr->mode);
    put_u32(out, attr->links);
    put_u32(out, attr->watch);
    put_u32(out, attr->device);
    put_u32(out, attr->flags);
    put_u64(out, attr->size);
    put_u64(out, attr->blocks);
    put_time(out, attr->atime);
    put_time(out, attr->mtime);
    put_time(out, attr->ctime);
    put_string(out, attr->link);
    message_end(out, mark);
}

static bool is_possible(const struct attr *attr)
{
    mode_t mode = attr->mode;
    bool has_type = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
                    S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
    return has_type && attr->id && mode <= (S_IFMT | 07777) && attr->size <= INT64_MAX &&
           attr->blocks <= INT64_MAX && strlen(attr->link) < PATH_MAX;
}

void get_attr(struct reader *in, struct attr *attr)
{
    struct message message;
    if (message_next(&in->rest, FILE_MESSAGE_MAX, &message) <= 0)
        message.body = (struct reader){ NO_BYTES };
    struct reader *body = &message.body;
    attr->id = get_u64(body);
    attr->birth = get_u32(body);
    attr->mode = get_u32(body);
    attr->links = get_u32(body);
    attr->watch = get_u32(body);
    attr->device = get_u32(body);
    attr->flags = get_u32(body);
    attr->size = get_u64(body);
    attr->blocks = get_u64(body);
    attr->atime = get_time(body);
    attr->mtime = get_time(body);
    attr->ctime = get_time(body);
    attr->link = get_string(body);
    in->bad |= body->bad || (attr->mode && !is_possible(attr));
}

bool is_entry_name(struct span name)
{
    bool is_dots = name.len <= 2 && memcmp(name.data, "..", name.len) == 0;
    return !is_dots && name.len <= NAME_MAX && !memchr(name.data, '/', name.len);
}

const char *get_name(struct reader *in)
{
    const char *name = get_string(in);
    in->bad |= !is_entry_name(span_of(name));
    return name;
}

struct span path_next(struct span *path)
{
    const char *slash = memchr(path->data, '/', path->len);
    struct span part = { path->data, slash ? (size_t)(slash - path->data) : path->len };
    *path = span_after(*path, part.len + (slash != NULL));
    return part;
}
