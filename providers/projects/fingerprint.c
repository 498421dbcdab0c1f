#include "providers/projects/fingerprint.h"

#include "common/change_time.h"
#include "providers/projects/walk.h"

#include <inttypes.h>
#include <linux/magic.h>

/* A network's file system caches times, FAT has no change time, and an overlay hides writers. */
static const uint32_t sound_file_systems[] = {
    EXT4_SUPER_MAGIC,
    XFS_SUPER_MAGIC,
    BTRFS_SUPER_MAGIC,
    F2FS_SUPER_MAGIC,
};

void fingerprint_begin(struct fingerprint *fingerprint)
{
    *fingerprint = (struct fingerprint){ 0 };
    XXH3_128bits_reset(&fingerprint->state);
}

void fingerprint_add(struct fingerprint *fingerprint, struct span bytes)
{
    hash_add(&fingerprint->state, &bytes.len, sizeof bytes.len);
    hash_add(&fingerprint->state, bytes.data, bytes.len);
}

/* The options `include` and `exclude` count through the paths that they have chosen. */
void fingerprint_add_selection(struct fingerprint *fingerprint, const char *source,
                               const struct selection *selection)
{
    fingerprint_add(fingerprint, span_of(source));
    fingerprint_add(fingerprint, span_of(selection->is_checkout ? selection->subdirectory : "/"));
    fingerprint_add(fingerprint, span_of(selection->head ?: ""));
    for (size_t i = 0; i < selection->paths.count; i++)
        fingerprint_add(fingerprint, span_of(selection->paths.word[i]));
}

void fingerprint_add_entry(struct fingerprint *fingerprint, struct span path, const struct stat *st)
{
    const int64_t facts[] = {
        (int64_t)st->st_dev, (int64_t)st->st_ino, st->st_mode,        st->st_size,
        st->st_mtim.tv_sec,  st->st_mtim.tv_nsec, st->st_ctim.tv_sec, st->st_ctim.tv_nsec,
    };
    fingerprint_add(fingerprint, path);
    hash_add(&fingerprint->state, facts, sizeof facts);
}

static bool is_on_sound_device(struct fingerprint *fingerprint, int fd, const struct stat *st)
{
    struct statfs system;
    if (st->st_dev != fingerprint->sound_device && fstatfs(fd, &system) == 0)
        for_each_row (type, sound_file_systems)
            if (*type == (uint32_t)system.f_type)
                fingerprint->sound_device = st->st_dev;
    return st->st_dev == fingerprint->sound_device;
}

static bool is_settled_soon(struct fingerprint *fingerprint, const struct stat *st)
{
    if (!change_time_is_settled(st) && fingerprint->may_wait) {
        fingerprint->may_wait = false;
        change_times_settle();
    }
    return change_time_is_settled(st);
}

void fingerprint_check_entry(struct fingerprint *fingerprint, int fd, const struct stat *st)
{
    fingerprint->is_unreliable =
        fingerprint->is_unreliable || !is_on_sound_device(fingerprint, fd, st) ||
        !is_settled_soon(fingerprint, st) || (S_ISREG(st->st_mode) && file_has_writer(fd) != 0);
}

struct entry_adder {
    struct path_visitor visitor;
    struct fingerprint *fingerprint;
};

static void add_directory(struct path_visitor *visitor, struct folder *folder, struct span path)
{
    fingerprint_add_entry(container_of(visitor, struct entry_adder, visitor)->fingerprint, path,
                          &folder->st);
}

static int add_file(struct path_visitor *visitor, const struct folder *folder, const char *name,
                    const char *path, const struct stat *st, struct error *err)
{
    fingerprint_add_entry(container_of(visitor, struct entry_adder, visitor)->fingerprint,
                          span_of(path), st);
    return 0;
}

int fingerprint_add_entries(struct fingerprint *fingerprint, const char *source,
                            const struct selection *selection, struct error *err)
{
    struct entry_adder adder = { { add_directory, .file = add_file }, fingerprint };
    return walk_paths(&adder.visitor, source, &selection->paths, err);
}

void fingerprint_print(struct buf *out, const struct fingerprint *files,
                       const struct fingerprint *history)
{
    const XXH128_hash_t halves[] = { XXH3_128bits_digest(&files->state),
                                     XXH3_128bits_digest(&history->state) };
    for_each_row (half, halves)
        buf_printf(out, "%016" PRIx64 "%016" PRIx64, half->high64, half->low64);
}
