#include "providers/drivers/local/large.h"

#include "providers/driver.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    NOTICEABLE_COST = 1000,
    DEEPEST = 100,
};

/* Takes the cost of a directory's contents from `*left`, and stops as soon as nothing is left. */
static void spend(int dir, const char *path, bool counts_bytes, int depth, int64_t *left)
{
    cleanup_dir DIR *entries = depth < DEEPEST ? open_dir(dir, path) : NULL;
    struct stat st;
    for (struct dirent *entry; *left > 0 && entries && (entry = next_entry(entries));) {
        if (fstatat(dirfd(entries), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        *left -= counts_bytes ? copy_cost(&st) : 1;
        if (S_ISDIR(st.st_mode))
            spend(dirfd(entries), entry->d_name, counts_bytes, depth + 1, left);
    }
}

static bool is_large(int dir, const char *path, bool counts_bytes)
{
    int64_t left = NOTICEABLE_COST;
    spend(dir, path, counts_bytes, 0, &left);
    return left <= 0;
}

bool is_slow_to_copy(int dir, const char *path)
{
    return is_large(dir, path, true);
}

/* On a full disk there may be no room for a name in the trash. */
int discard_tree(int dir, const char *path)
{
    cleanup_free char *trash = xasprintf("%s/" MOUNT_TRASH, mount_state_path());
    cleanup_free char *discarded = xasprintf("%s/%" PRIx64, trash, random_id());
    if (is_large(dir, path, false) && make_dirs(AT_FDCWD, trash, 0700) == 0 &&
        renameat(dir, path, AT_FDCWD, discarded) == 0)
        return 0;
    return remove_tree(dir, path);
}
