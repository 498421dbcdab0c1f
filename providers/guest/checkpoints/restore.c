/*
 * Making a directory the same as a checkpoint: the workspace, or an empty one to view it in. Only
 * what differs is touched, so a restore that was cut off is finished by the next.
 */
#include "common/text.h"
#include "common/transfer/draft.h"
#include "common/transfer/map.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/checkpoints/compare.h"
#include "providers/guest/checkpoints/xattrs.h"

#include <stdio.h>
#include <sys/file.h>

#define TREE_DRAFT STORE_TREE "~"

struct restorer {
    const struct store *store;
    bool is_view;
    struct map *first_names; /* of each saved file that has several */
    struct map *kept;        /* live files with several names that already stand for a saved one */
};

static pair_fn restore_pair;

static bool holds_helper(const struct stat *st)
{
    cleanup_free char *path = xstrdup(guest.path);
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        struct stat above;
        *end = '\0';
        if (stat(path, &above) == 0 && same_inode(st, &above))
            return true;
    }
    return false;
}

static int remove_live(const struct pair *pair, struct error *err)
{
    errno = EBUSY;
    if (is_live_folder(pair) && holds_helper(pair->live))
        return pair_error(pair, "remove the helper's files in", err);
    return remove_tree(pair->folder->fd, pair->name) < 0 ? pair_error(pair, "remove", err) : 0;
}

/* Only root may give a file away. One that stays ours must not run as us. */
static int set_owner(int dir, const char *name, const struct record *saved, mode_t *mode)
{
    if (fchownat(dir, name, saved->uid, saved->gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
        return 0;
    *mode &= S_ISDIR(*mode) ? *mode : ~(mode_t)(S_ISUID | S_ISGID);
    return errno == EPERM || errno == EINVAL ? 0 : -1;
}

static int copy_object(const struct store *store, const struct record *saved,
                       const struct draft *draft, struct error *err)
{
    struct contents contents;
    if (open_object(store, saved, &contents, err) < 0)
        return -1;
    int copied = contents_copy(&contents, draft->fd);
    close_at(&contents.fd);
    return copied < 0 ? draft_error(draft, "write", err) : 0;
}

static int put_back(const struct store *store, const struct pair *pair, struct error *err)
{
    const struct record *saved = pair->saved;
    struct item item = saved->item;
    cleanup_draft struct draft draft = draft_of(pair->folder, &item);
    if (draft_begin(&draft, err) < 0 ||
        (draft.fd >= 0 && copy_object(store, saved, &draft, err) < 0))
        return -1;
    if (set_owner(pair->folder->fd, draft.name, saved, &item.mode) < 0 ||
        (draft.fd >= 0 && xattrs_write(draft.fd, saved->xattrs) < 0))
        return pair_error(pair, "set the attributes of", err);
    return draft_commit(&draft, err);
}

static int put_in_view(const struct store *store, const struct pair *pair, struct error *err)
{
    const struct record *saved = pair->saved;
    if (!S_ISREG(saved->item.mode))
        return put_back(store, pair, err) < 0 && err->code != EPERM ? -1 : 0; /* a device */
    if (linkat(store->objects.fd, saved->object, pair->folder->fd, pair->name, 0) == 0)
        return 0;
    return put_back(store, pair, err);
}

/* 1, 0 or -1. A file is never mended in place, since it may have a name outside the workspace. */
static int may_stay(struct restorer *restorer, const struct pair *pair, struct error *err)
{
    if (!pair->live || !same_time(pair->live->st_mtim, pair->saved->item.mtime))
        return 0;
    uint64_t link = link_key(pair->live);
    if (link && (!pair->saved->link || map_find(restorer->kept, KEY_OF(link))))
        return 0;
    int matches = pair_matches(restorer->store, pair, err);
    if (matches == 1 && link)
        map_add(&restorer->kept, KEY_OF(link), NO_BYTES);
    return matches;
}

static int restore_file(struct restorer *restorer, const struct pair *pair, struct error *err)
{
    const struct record *saved = pair->saved;
    if (restorer->is_view && (S_ISREG(saved->item.mode) || !saved->link))
        return put_in_view(restorer->store, pair, err);
    if (is_live_folder(pair) && remove_live(pair, err) < 0)
        return -1;
    if (saved->link) {
        const struct span *first = map_find(restorer->first_names, KEY_OF(saved->link));
        if (first)
            return place_link(pair->folder, &saved->item, first->data, err);
        cleanup_buf struct buf path = { 0 };
        folder_path(pair->folder, pair->name, &path);
        map_add(&restorer->first_names, KEY_OF(saved->link), buf_span(&path));
    }
    int stays = may_stay(restorer, pair, err);
    return stays ? MIN(stays, 0) : put_back(restorer->store, pair, err);
}

static int restore_folder(struct restorer *restorer, const struct pair *pair, struct error *err)
{
    const struct record *saved = pair->saved;
    cleanup_folder struct folder folder = folder_at(pair->folder, pair->name);
    cleanup_spare struct buf listing = spare_take();
    if (load_listing(restorer->store, saved, &listing, err) < 0 || folder_make(&folder, err) < 0 ||
        walk_pairs(&folder, buf_span(&listing), restore_pair, restorer, err) < 0)
        return -1;
    mode_t mode = saved->item.mode;
    bool has_owner = folder.st.st_uid == saved->uid && folder.st.st_gid == saved->gid;
    if ((!has_owner && set_owner(folder.fd, "", saved, &mode) < 0) ||
        (xattrs_write(folder.fd, saved->xattrs) < 0 && !restorer->is_view))
        return pair_error(pair, "set the attributes of", err);
    return folder_finish(&folder, mode, saved->item.mtime, err);
}

static int restore_pair(void *context, const struct pair *pair, struct error *err)
{
    if (!pair->saved)
        return remove_live(pair, err);
    return (S_ISDIR(pair->saved->item.mode) ? restore_folder : restore_file)(context, pair, err);
}

static int restore_tree(const struct store *store, const struct pair *top, bool is_view,
                        struct error *err)
{
    struct restorer restorer = { .store = store, .is_view = is_view };
    int result = restore_folder(&restorer, top, err);
    map_free(&restorer.first_names);
    map_free(&restorer.kept);
    return result;
}

/* Takes only the steps of a restore that free space, for when what filled the disk is to go. */
static int make_room(void *store, const struct pair *pair, struct error *err)
{
    const struct record *saved = pair->saved;
    if (!pair->live)
        return 0;
    if (!saved || (saved->item.mode ^ pair->live->st_mode) & S_IFMT)
        return remove_live(pair, err);
    if (S_ISREG(saved->item.mode) && (uint64_t)pair->live->st_size > saved->item.size &&
        (uint64_t)pair->live->st_blocks * 512 >= saved->item.size && pair->live->st_nlink == 1)
        return remove_live(pair, err) < 0 ? -1 : put_back(store, pair, err);
    if (!S_ISDIR(saved->item.mode))
        return 0;
    cleanup_folder struct folder folder = folder_at(pair->folder, pair->name);
    cleanup_spare struct buf listing = spare_take();
    if (load_listing(store, saved, &listing, err) < 0 ||
        folder_open(&folder, ACCESS_WRITE, err) < 0)
        return -1;
    return walk_pairs(&folder, buf_span(&listing), make_room, store, err);
}

int restore_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    cleanup_checkpoint struct checkpoint checkpoint = { 0 };
    const char *name = store_begin(&store, args, false, err);
    if (!name || checkpoint_load(&store, name, &checkpoint, err) < 0)
        return -1;
    store_make_latest(&store, name);

    struct stat st;
    struct pair top = { &store.origin, guest.workspace, &st, &checkpoint.root };
    if (restore_tree(&store, &top, false, err) == 0)
        return 0;
    bool is_full = err->code == ENOSPC || err->code == EDQUOT;
    if (is_full && lstat(guest.workspace, &st) == 0 && make_room(&store, &top, err) == 0 &&
        restore_tree(&store, &top, false, err) == 0)
        return 0;
    return error_prefix(err, "the restore of %s is unfinished", name);
}

static int lay_out(const struct store *store, const struct folder *home, struct error *err)
{
    /* Not the store's lock, which a long checkpoint may hold. Only a drop also takes this one. */
    if (flock(home->fd, LOCK_EX) < 0)
        return folder_error(&store->top, home->name, "lock", err);
    cleanup_checkpoint struct checkpoint checkpoint = { 0 };
    if (checkpoint_load(store, home->name, &checkpoint, err) < 0)
        return -1;
    if (fstatat(home->fd, STORE_TREE, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    remove_tree(home->fd, TREE_DRAFT);
    int result =
        restore_tree(store, &(struct pair){ home, TREE_DRAFT, NULL, &checkpoint.root }, true, err);
    if (result == 0 && renameat(home->fd, TREE_DRAFT, home->fd, STORE_TREE) < 0)
        result = folder_error(home, STORE_TREE, "make", err);
    remove_tree(home->fd, TREE_DRAFT);
    return result;
}

int checkpoint_open_tree(const char *name, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    if (check_name("checkpoint", name, err) < 0 || store_open(&store, false, err) < 0)
        return -1;
    if (!store_has(&store, name))
        return error_set(err, ENOENT, "there is no checkpoint named %s", name);
    cleanup_folder struct folder home = folder_at(&store.top, name);
    home.depth = 0; /* the tree's top is just below */
    if (folder_open(&home, ACCESS_AS_IS, err) < 0 || lay_out(&store, &home, err) < 0)
        return -1;
    int tree = openat(home.fd, STORE_TREE, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return tree < 0 ? folder_error(&home, STORE_TREE, "open", err) : tree;
}
