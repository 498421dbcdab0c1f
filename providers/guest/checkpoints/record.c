#include "providers/guest/checkpoints/record.h"

#include "common/change_time.h"
#include "common/hash.h"
#include "providers/guest/guest.h"
#include "providers/guest/mappings.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>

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

/* The workspace's own device counts as 0, since an overlay gets a new number at each mount. */
static dev_t lasting_device(const struct stat *st)
{
    static struct stat top;
    if (!top.st_ino)
        stat(guest.workspace, &top);
    return st->st_dev == top.st_dev ? 0 : st->st_dev;
}

static XXH128_hash_t hash_stat(const struct stat *st)
{
    int64_t facts[] = {
        (int64_t)lasting_device(st), (int64_t)st->st_ino, st->st_mode,        st->st_size,
        st->st_mtim.tv_sec,          st->st_mtim.tv_nsec, st->st_ctim.tv_sec, st->st_ctim.tv_nsec,
    };
    return XXH3_128bits(facts, sizeof facts);
}

uint64_t stamp_of(const struct stat *st)
{
    return hash_stat(st).low64 | 1;
}

/* Many sandboxes' file systems give no leases, so only a writer that is known counts. */
bool stamp_will_hold(int fd, const struct stat *st)
{
    struct statfs system = { 0 };
    fstatfs(fd, &system);
    return change_time_is_settled(st) && !is_in_memory(&system) && file_has_writer(fd) <= 0 &&
           !(system.f_type == OVERLAYFS_SUPER_MAGIC && may_be_mapped(st, change_time_tick_ns(st)));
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
