#include "common/transfer/item.h"

#include "common/hash.h"

#include <limits.h>

struct item item_of(const char *name, const struct stat *st)
{
    return (struct item){
        .name = name,
        .mode = st->st_mode,
        .size = S_ISREG(st->st_mode) ? (uint64_t)st->st_size : st->st_rdev,
        .mtime = st->st_mtim,
        .target = "",
    };
}

int item_read_target(struct item *item, const struct folder *folder, struct buf *room)
{
    if (!S_ISLNK(item->mode))
        return 0;
    char *target = buf_room(room, PATH_MAX + 1);
    ssize_t len = readlinkat(folder->fd, item->name, target, PATH_MAX);
    if (len < 0)
        return -1;
    target[len] = '\0';
    item->target = target;
    return 0;
}

bool item_equal(const struct item *a, const struct item *b)
{
    return a->mode == b->mode && a->size == b->size && same_time(a->mtime, b->mtime) &&
           streq(a->target, b->target);
}

uint64_t link_key(const struct stat *st)
{
    if (st->st_nlink < 2 || S_ISDIR(st->st_mode))
        return 0;
    /* The time is included since a new file may get a deleted one's inode during a walk. */
    uint64_t facts[] = { st->st_dev, st->st_ino, (uint64_t)st->st_mtim.tv_sec,
                         (uint64_t)st->st_mtim.tv_nsec };
    return XXH3_64bits(facts, sizeof facts) | 1;
}

bool is_plain_name(const char *name)
{
    size_t len = strcspn(name, "/");
    return len > 0 && len < PATH_MAX && !name[len] && !streq(name, ".") && !streq(name, "..");
}

void put_item(struct buf *out, const struct item *item)
{
    put_string(out, item->name);
    put_u32(out, item->mode);
    put_u64(out, item->size);
    put_u64(out, (uint64_t)item->mtime.tv_sec);
    put_u32(out, (uint32_t)item->mtime.tv_nsec);
    put_string(out, item->target);
}

void get_item(struct reader *in, struct item *item)
{
    item->name = get_string(in);
    item->mode = get_u32(in) & (S_IFMT | ALLPERMS);
    item->size = get_u64(in);
    item->mtime.tv_sec = (time_t)get_u64(in);
    item->mtime.tv_nsec = get_u32(in);
    item->target = get_string(in);
    in->bad |= !is_plain_name(item->name) || item->size > INT64_MAX ||
               item->mtime.tv_nsec > 999999999 || strnlen(item->target, PATH_MAX) == PATH_MAX;
}
