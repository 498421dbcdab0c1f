#include "providers/guest/checkpoints/store.h"

#include "common/checkpoint_name.h"
#include "providers/guest/checkpoints/checkpoints.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/file.h>

enum {
    STORE_VERSION = 1
};

int store_open(struct store *store, bool makes, struct error *err)
{
    store->origin = FOLDER_ORIGIN(&store->helper);
    store->home = (struct folder){ .name = guest.path, .fd = guest.dir };
    store->top = folder_at(&store->home, GUEST_CHECKPOINTS);
    store->objects = folder_at(&store->top, STORE_OBJECTS);
    if (fstat(guest.dir, &store->helper) < 0 ||
        (makes && make_dirs(guest.dir, GUEST_CHECKPOINTS "/" STORE_OBJECTS, S_IRWXU) < 0))
        return error_errno(err, "cannot keep checkpoints in %s", guest.path);
    if (folder_open(&store->top, ACCESS_AS_IS, err) < 0 ||
        folder_open(&store->objects, ACCESS_AS_IS, err) < 0)
        return err->code == ENOENT && !makes ? 0 : -1;
    return 0;
}

int store_lock(const struct store *store, struct error *err)
{
    while (store->top.fd >= 0 && flock(store->top.fd, LOCK_EX) < 0)
        if (errno != EINTR)
            return folder_error(&store->home, store->top.name, "lock", err);
    return 0;
}

void store_close(struct store *store)
{
    folder_close(&store->objects);
    folder_close(&store->top);
}

const char *store_begin(struct store *store, struct reader *args, bool makes, struct error *err)
{
    const char *name = get_string(args);
    bool ok = check_checkpoint_ref(name, err) == 0 && store_open(store, makes, err) == 0 &&
              store_lock(store, err) == 0;
    return ok ? name : NULL;
}

static int stat_root(const struct store *store, const char *name, struct stat *st)
{
    cleanup_free char *path = xasprintf("%s/" STORE_ROOT, name);
    return fstatat(store->top.fd, path, st, 0);
}

bool store_has(const struct store *store, const char *name)
{
    return stat_root(store, name, &(struct stat){ 0 }) == 0;
}

int checkpoint_load(const struct store *store, const char *name, struct checkpoint *checkpoint,
                    struct error *err)
{
    cleanup_free char *path = xasprintf("%s/" STORE_ROOT, name);
    errno = ENOENT;
    if (store->top.fd < 0 || read_file(store->top.fd, path, GIB, &checkpoint->bytes) < 0)
        return errno == ENOENT ? error_set(err, ENOENT, "there is no checkpoint named %s", name)
                               : folder_error(&store->top, path, "read", err);
    struct reader in = { buf_span(&checkpoint->bytes) };
    if (get_u32(&in) > STORE_VERSION)
        return error_set(err, EOPNOTSUPP, "checkpoint %s was made by a newer sbxfs", name);
    if (!listing_next(&in.rest, &checkpoint->root) || !S_ISDIR(checkpoint->root.item.mode))
        return error_set(err, EDAMAGED, "checkpoint %s is damaged", name);
    checkpoint->made_at = (int64_t)get_u64(&in);
    checkpoint->run_token = get_u64(&in);
    return 0;
}

int checkpoint_commit(const struct store *store, const char *name, struct span root,
                      uint64_t run_token, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/" STORE_ROOT, name);
    cleanup_buf struct buf bytes = { 0 };
    put_u32(&bytes, STORE_VERSION);
    buf_add_span(&bytes, root);
    put_u64(&bytes, (uint64_t)realtime_ns());
    put_u64(&bytes, run_token);
    if (replace_file(store->top.fd, path, buf_span(&bytes), 0600) < 0)
        return folder_error(&store->top, path, "write", err);
    store_make_latest(store, name);
    return 0;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    buf_free(&checkpoint->bytes);
}

int check_caller_waits(int caller, struct error *err)
{
    struct pollfd socket = { .fd = caller };
    if (poll(&socket, 1, 0) == 1 && (socket.revents & POLLHUP))
        return error_set(err, ECANCELED, "the mount that asked for it has gone");
    return 0;
}

char *store_latest(const struct store *store)
{
    static const char *const suffixes[] = { "", RUN_END_SUFFIX };
    cleanup_dir DIR *dir = open_dir(store->top.fd, ".");
    char *latest = NULL;
    int64_t newest = 0;
    for (struct dirent *entry; dir && (entry = next_entry(dir));) {
        for_each_row (suffix, suffixes) {
            cleanup_free char *name = xasprintf("%s%s", entry->d_name, *suffix);
            struct stat st;
            if (stat_root(store, name, &st) < 0)
                break;
            int64_t time = st.st_mtim.tv_sec * INT64_C(1000000000) + st.st_mtim.tv_nsec;
            if (time > newest)
                set_string(&latest, name);
            newest = MAX(newest, time);
        }
    }
    return latest;
}

void store_make_latest(const struct store *store, const char *name)
{
    cleanup_free char *path = xasprintf("%s/" STORE_ROOT, name);
    int64_t now = realtime_ns(); /* finer than the kernel's own stamp */
    struct timespec time = { now / 1000000000, now % 1000000000 };
    utimensat(store->top.fd, path, (struct timespec[]){ time, time }, 0);
}

static int damaged(const struct record *record, struct error *err)
{
    return error_set(err, EDAMAGED, "the checkpoint's copy of %s is damaged", record->item.name);
}

int load_listing(const struct store *store, const struct record *record, struct buf *listing,
                 struct error *err)
{
    if (!record || !S_ISDIR(record->item.mode))
        return 0;
    char hash[OBJECT_NAME_SIZE];
    if (read_file(store->objects.fd, record->object, 4 * GIB, listing) < 0)
        return errno == ENOENT ? damaged(record, err)
                               : folder_error(&store->objects, record->object, "read", err);
    name_by_hash(hash, buf_span(listing));
    return streq(hash, record->object) ? 0 : damaged(record, err);
}

int open_object(const struct store *store, const struct record *record, struct contents *contents,
                struct error *err)
{
    struct stat st;
    cleanup_close int fd = folder_open_file(&store->objects, record->object, ACCESS_READ, &st);
    if (fd < 0 && errno != ENOENT)
        return folder_error(&store->objects, record->object, "read", err);
    if (fd < 0 || (uint64_t)st.st_size != record->item.size)
        return damaged(record, err);
    *contents = contents_of(steal_fd(&fd), &st);
    return 0;
}

static void list_checkpoint(const struct store *store, const char *name, bool with_details,
                            struct buf *list)
{
    cleanup_checkpoint struct checkpoint checkpoint = { 0 };
    struct error ignored;
    if (check_checkpoint_name(name, &ignored) < 0 || !store_has(store, name))
        return;
    buf_puts(list, name);
    /* A damaged one is listed too, so that it can be dropped. */
    if (with_details && checkpoint_load(store, name, &checkpoint, &ignored) == 0)
        buf_printf(list, " %" PRId64 " %" PRIu64, checkpoint.made_at, checkpoint.run_token);
    buf_putc(list, '\0');
}

int checkpoints_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    cleanup_scan struct scan scan = { 0 };
    get_string(args);
    bool with_details = get_u8(args);
    if (store_open(&store, false, err) < 0 || scan_first(&scan, &store.top, err) < 0)
        return -1;
    while (scan.name) {
        list_checkpoint(&store, scan.name, with_details, result);
        if (scan_next(&scan, err) < 0)
            return -1;
    }
    return 0;
}
