/* Dropping a checkpoint, and freeing the objects that no other one shares. */
#include "common/checkpoint_name.h"
#include "common/transfer/map.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/checkpoints/store.h"
#include "providers/guest/checkpoints/verified.h"

#include <sys/file.h>

static int mark(const struct store *store, const struct record *record, struct map **needed,
                struct error *err)
{
    if (!*record->object || map_find(*needed, span_of(record->object)))
        return 0;
    map_add(needed, span_of(record->object), NO_BYTES);
    cleanup_spare struct buf listing = spare_take();
    if (load_listing(store, record, &listing, err) < 0)
        return err->code == EDAMAGED ? 0 : -1;
    struct record child;
    for (struct span rest = buf_span(&listing); listing_next(&rest, &child);)
        if (mark(store, &child, needed, err) < 0)
            return -1;
    return 0;
}

static int mark_checkpoint(const struct store *store, const char *name, struct map **needed,
                           struct error *err)
{
    cleanup_checkpoint struct checkpoint checkpoint = { 0 };
    if (checkpoint_load(store, name, &checkpoint, err) == 0)
        return mark(store, &checkpoint.root, needed, err);
    return err->code == ENOENT || err->code == EDAMAGED ? 0 : -1;
}

static int mark_all(const struct store *store, struct map **needed, struct error *err)
{
    cleanup_dir DIR *dir = open_dir(store->top.fd, ".");
    if (!dir)
        return folder_error(&store->home, store->top.name, "list", err);
    /* A listing that ended early would cost a checkpoint its objects. */
    for (struct dirent *entry; errno = 0, (entry = next_entry(dir));) {
        cleanup_free char *end = xasprintf("%s" RUN_END_SUFFIX, entry->d_name);
        if (mark_checkpoint(store, entry->d_name, needed, err) < 0 ||
            (store_has(store, entry->d_name) && mark_checkpoint(store, end, needed, err) < 0))
            return -1;
    }
    return errno ? folder_error(&store->home, store->top.name, "list", err) : 0;
}

static int remove_unneeded(const struct store *store, struct map *needed, struct error *err)
{
    cleanup_dir DIR *dir = open_dir(store->objects.fd, ".");
    if (!dir)
        return folder_error(&store->top, store->objects.name, "list", err);
    for (struct dirent *entry; (entry = next_entry(dir));)
        if (!map_find(needed, span_of(entry->d_name)) && unlinkat(dirfd(dir), entry->d_name, 0) < 0)
            return folder_error(&store->objects, entry->d_name, "remove", err);
    return 0;
}

/* The next directory of a checkpoint that was never finished, or has been dropped. */
static const char *next_remains(const struct store *store, DIR *dir)
{
    for (struct dirent *entry; dir && (entry = next_entry(dir));)
        if (!streq(entry->d_name, STORE_OBJECTS) && !store_has(store, entry->d_name) &&
            errno == ENOENT)
            return entry->d_name;
    return NULL;
}

bool store_has_remains(const struct store *store)
{
    cleanup_dir DIR *dir = open_dir(store->top.fd, ".");
    return next_remains(store, dir) != NULL;
}

int store_sweep(const struct store *store, struct error *err)
{
    struct map *needed = NULL;
    bool ok = mark_all(store, &needed, err) == 0;
    if (needed)
        map_add(&needed, span_of(VERIFIED_OBJECT), NO_BYTES);
    ok = ok && remove_unneeded(store, needed, err) == 0;
    map_free(&needed);
    if (!ok)
        return -1;
    /* These go last, since they are the sign that a sweep is due. */
    cleanup_dir DIR *dir = open_dir(store->top.fd, ".");
    for (const char *name; (name = next_remains(store, dir));)
        if (remove_tree(store->top.fd, name) < 0)
            return folder_error(&store->top, name, "remove", err);
    return 0;
}

int store_drop(const struct store *store, const char *name, struct error *err)
{
    cleanup_folder struct folder folder = folder_at(&store->top, name);
    if (!store_has(store, name))
        return 0;
    if (folder_open(&folder, ACCESS_AS_IS, err) < 0)
        return -1;
    /* Whoever is laying out its view holds this lock. */
    if (flock(folder.fd, LOCK_EX) < 0 || unlinkat(folder.fd, STORE_ROOT, 0) < 0)
        return folder_error(&store->top, name, "remove", err);
    return 0;
}

int drop_checkpoint_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    const char *name = store_begin(&store, args, false, err);
    if (!name || check_caller_waits(fd, err) < 0)
        return -1;
    if (!store_has(&store, name))
        return error_set(err, ENOENT, "there is no checkpoint named %s", name);
    if (store_drop(&store, name, err) < 0)
        return -1;
    if (store_sweep(&store, err) < 0)
        return error_prefix(err, "checkpoint %s is dropped, but its space is not freed", name);
    return 0;
}
