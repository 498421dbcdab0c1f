/* The plain tree that checkpoints/NAME/ shows. */
#include "common/checkpoint_name.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/checkpoints/restore.h"

#include <stdio.h>
#include <sys/file.h>

#define TREE_DRAFT STORE_TREE "~"

static int lay_out(const struct store *store, const struct folder *home, struct error *err)
{
    /* Each checkpoint has a lock of its own, so a view need not wait for a long save. */
    if (flock(home->fd, LOCK_EX) < 0)
        return folder_error(&store->top, home->name, "lock", err);
    cleanup_checkpoint struct checkpoint checkpoint = { 0 };
    if (checkpoint_load(store, home->name, &checkpoint, err) < 0)
        return -1;
    if (fstatat(home->fd, STORE_TREE, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    remove_tree(home->fd, TREE_DRAFT);
    int result =
        restore_as_links(store, &(struct pair){ home, TREE_DRAFT, NULL, &checkpoint.root }, err);
    if (result == 0 && renameat(home->fd, TREE_DRAFT, home->fd, STORE_TREE) < 0)
        result = folder_error(home, STORE_TREE, "make", err);
    remove_tree(home->fd, TREE_DRAFT);
    return result;
}

int checkpoint_open_tree(const char *name, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    if (check_checkpoint_name(name, err) < 0 || store_open(&store, false, err) < 0)
        return -1;
    if (!store_has(&store, name))
        return error_set(err, ENOENT, "there is no checkpoint named %s", name);
    cleanup_folder struct folder home = folder_at(&store.top, name);
    home.depth = 0; /* so that paths count from the tree, which is just below */
    if (folder_open(&home, ACCESS_AS_IS, err) < 0 || lay_out(&store, &home, err) < 0)
        return -1;
    int tree = openat(home.fd, STORE_TREE, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return tree < 0 ? folder_error(&home, STORE_TREE, "open", err) : tree;
}
