#include "providers/guest/checkpoints/record.h"

#include "common/hash.h"
#include "providers/guest/checkpoints/mappings.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/statfs.h>

struct record record_of(const char *name, const struct stat *st)
{
    return (struct record){
        .item = item_of(name, st),
        .uid = st->st_uid,
        .gid = st->st_gid,
        .xattrs = NO_BYTES,
        .link = link_key(st),
    };
}

bool record_resembles(const struct record *record, const struct stat *st)
{
    return record->item.mode == st->st_mode && record->uid == st->st_uid &&
           record->gid == st->st_gid && record->item.size == item_of("", st).size;
}

static XXH128_hash_t hash_stat(const struct stat *st)
{
    int64_t facts[] = {
        (int64_t)st->st_dev, (int64_t)st->st_ino, st->st_mode,        st->st_size,
        st->st_mtim.tv_sec,  st->st_mtim.tv_nsec, st->st_ctim.tv_sec, st->st_ctim.tv_nsec,
    };
    return XXH3_128bits(facts, sizeof facts);
}

uint64_t stamp_of(const struct stat *st)
{
    return hash_stat(st).low64 | 1;
}

/* In these, a page that is read through a shared mapping can then be written with no time moving.
 */
static bool is_in_memory(const struct statfs *system)
{
    return system->f_type == TMPFS_MAGIC || system->f_type == RAMFS_MAGIC;
}

/*
 * Elsewhere the first write to a mapped page moves the times, but later ones may not. The kernel
 * refuses a read lease exactly while someone has the file open, or mapped, for writing. On an
 * overlay it overlooks a mapping whose descriptor has been closed.
 */
static bool has_writer(int fd)
{
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

bool stamp_will_hold(int fd, const struct stat *st)
{
    static bool survives_broken_lease;
    if (!survives_broken_lease)
        survives_broken_lease = signal(SIGIO, SIG_IGN) != SIG_ERR;
    struct statfs system = { 0 };
    fstatfs(fd, &system);
    int64_t tick = st->st_ctim.tv_nsec ? FINE_TICK_NS : COARSE_TICK_NS;
    int64_t settled = realtime_ns() - tick;
    int64_t seconds = settled / 1000000000, rest = settled % 1000000000;
    bool is_older =
        st->st_ctim.tv_sec == seconds ? st->st_ctim.tv_nsec < rest : st->st_ctim.tv_sec < seconds;
    return is_older && !is_in_memory(&system) && !has_writer(fd) &&
           !(system.f_type == OVERLAYFS_SUPER_MAGIC && may_be_mapped(st, tick));
}

static void name_in_hex(char object[OBJECT_NAME_SIZE], XXH128_hash_t hash)
{
    snprintf(object, OBJECT_NAME_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

void name_by_hash(char object[OBJECT_NAME_SIZE], struct span bytes)
{
    name_in_hex(object, XXH3_128bits(bytes.data, bytes.len));
}

void name_by_stamp(char object[OBJECT_NAME_SIZE], const struct stat *st)
{
    name_in_hex(object, hash_stat(st));
}

void put_record(struct buf *out, const struct record *record)
{
    size_t mark = message_begin(out, 0);
    put_item(out, &record->item);
    put_u32(out, record->uid);
    put_u32(out, record->gid);
    put_bytes(out, record->xattrs);
    put_string(out, record->object);
    put_u64(out, record->stamp);
    put_u64(out, record->link);
    message_end(out, mark);
}

bool listing_next(struct span *listing, struct record *record)
{
    struct message message;
    record->packed = *listing;
    if (message_next(listing, listing->len, &message) <= 0)
        return false;
    record->packed.len -= listing->len;
    struct reader *in = &message.body;
    get_item(in, &record->item);
    record->uid = get_u32(in);
    record->gid = get_u32(in);
    record->xattrs = get_bytes(in);
    const char *object = get_string(in);
    record->stamp = get_u64(in);
    record->link = get_u64(in);
    size_t len = strlen(object);
    if (in->bad || len >= sizeof record->object || strchr(object, '/'))
        return false;
    memcpy(record->object, object, len + 1);
    return true;
}
