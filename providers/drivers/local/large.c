#include "providers/drivers/local/large.h"

#include "providers/drivers/local/worker.h"

enum {
    NOTICEABLE_COST = 1000,
    DEEPEST = 100,
};

/* Of an entry and all that is below it. It stops counting at `enough`. */
static int64_t add_up_cost(int dir, const char *path, bool counts_bytes, int depth, int64_t enough)
{
    struct stat st;
    if (fstatat(dir, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    int64_t cost = counts_bytes ? copy_cost(&st) : 1;
    cleanup_dir DIR *entries = S_ISDIR(st.st_mode) && depth < DEEPEST ? open_dir(dir, path) : NULL;
    for (struct dirent *entry; cost < enough && entries && (entry = next_entry(entries));)
        cost += add_up_cost(dirfd(entries), entry->d_name, counts_bytes, depth + 1, enough - cost);
    return cost;
}

int64_t copy_cost_of_tree(int dir, const char *path, int64_t enough)
{
    return add_up_cost(dir, path, true, 0, enough);
}

bool is_slow_to_copy(int dir, const char *path)
{
    return copy_cost_of_tree(dir, path, NOTICEABLE_COST) >= NOTICEABLE_COST;
}

int discard_tree(int dir, const char *path)
{
    if (add_up_cost(dir, path, false, 0, NOTICEABLE_COST) < NOTICEABLE_COST)
        return remove_tree(dir, path);
    worker_will_leave_trash();
    return mount_discard(dir, path);
}
