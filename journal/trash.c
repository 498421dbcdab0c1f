#include "journal/trash.h"

#include "common/file.h"
#include "journal/state.h"

#include <inttypes.h>
#include <stdio.h>

#define TRASH "trash"

int trash_put(int state, int dir, const char *path)
{
    cleanup_free char *name = xasprintf(TRASH "/%" PRIx64, random_id());
    if (make_dirs(state, TRASH, 0700) == 0 && renameat(dir, path, state, name) == 0)
        return 0;
    /* On a full disk there may be no room for one more name, so delete it where it is. */
    return remove_tree(dir, path);
}

int trash_empty(struct error *err)
{
    int result = 0;
    cleanup_dir DIR *trash = open_dir(state_dir(), TRASH);
    for (struct dirent *entry; trash && (entry = next_entry(trash));)
        if (remove_tree(dirfd(trash), entry->d_name) < 0)
            result = error_errno(err, "cannot delete %s/" TRASH "/%s", state_path(), entry->d_name);
    return result;
}
