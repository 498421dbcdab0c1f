/* checkpoint=runs: saving the workspace at a run's start and at its end. */
#include "common/checkpoint_name.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/checkpoints/store.h"

/* Gives the number of checkpoints that belong to runs, or -1. The caller frees *oldest. */
static int count_run_checkpoints(const struct store *store, char **oldest, struct error *err)
{
    cleanup_dir DIR *dir = open_dir(store->top.fd, ".");
    int64_t oldest_at = INT64_MAX;
    int count = 0;
    if (!dir)
        return folder_error(&store->home, store->top.name, "list", err);
    for (struct dirent *entry; (entry = next_entry(dir));) {
        cleanup_checkpoint struct checkpoint checkpoint = { 0 };
        if (!after_prefix(entry->d_name, RUN_CHECKPOINT_PREFIX) ||
            checkpoint_load(store, entry->d_name, &checkpoint, err) < 0 || !checkpoint.run_token)
            continue;
        count++;
        if (checkpoint.made_at < oldest_at)
            set_string(oldest, entry->d_name);
        oldest_at = MIN(oldest_at, checkpoint.made_at);
    }
    return count;
}

/* The save that follows frees their space. */
static int drop_oldest(const struct store *store, struct error *err)
{
    for (;;) {
        cleanup_free char *oldest = NULL;
        int count = count_run_checkpoints(store, &oldest, err);
        if (count < RUN_CHECKPOINTS_KEPT)
            return MIN(count, 0);
        if (store_drop(store, oldest, err) < 0)
            return -1;
        if (count == RUN_CHECKPOINTS_KEPT)
            return 0;
    }
}

int run_start_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    cleanup_checkpoint struct checkpoint namesake = { 0 };
    const char *name = store_begin(&store, args, true, err);
    if (!name)
        return -1;
    if (checkpoint_load(&store, name, &namesake, err) == 0 && !namesake.run_token)
        return error_set(err, EEXIST, "ctl/checkpoint has made one of that name: rmdir it");
    if (store_drop(&store, name, err) < 0 || drop_oldest(&store, err) < 0)
        return -1;
    return store_save(&store, name, get_u64(args), -1, err);
}

int run_end_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    cleanup_checkpoint struct checkpoint start = { 0 };
    const char *name = store_begin(&store, args, false, err);
    if (!name || checkpoint_load(&store, name, &start, err) < 0)
        return -1;
    if (start.run_token != get_u64(args))
        return error_set(err, ENOENT, "checkpoint %s is not this run's", name);
    cleanup_free char *end = xasprintf("%s" RUN_END_SUFFIX, name);
    return store_save(&store, end, start.run_token, -1, err);
}
