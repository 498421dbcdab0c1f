#include "providers/guest/checkpoints/restore.h"

#include "common/transfer/draft.h"
#include "common/transfer/map.h"
#include "providers/guest/checkpoints/selection.h"
#include "providers/guest/checkpoints/xattrs.h"

struct restorer {
    const struct store *store;
    bool is_view, has_changed;
    struct map *first_names; /* of each saved file that has several */
    struct map *kept;        /* live files with several names that already stand for a saved one */
};

static pair_fn restore_pair;

static int remove_live(const struct pair *pair, struct error *err);

static int remove_pair(void *unused, const struct pair *pair, struct error *err)
{
    return remove_live(pair, err);
}

/* It goes by the walk, so what is foreign stays, and so do the directories that lead to it. */
static int remove_live(const struct pair *pair, struct error *err)
{
    const int dir = pair->folder->fd;
    if (!is_live_folder(pair) || pair->folder->depth == FOLDER_DEPTH_MAX)
        return remove_tree(dir, pair->name) < 0 ? pair_error(pair, "remove", err) : 0;
    if (unlinkat(dir, pair->name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    cleanup_folder struct folder folder = folder_at(pair->folder, pair->name);
    if (folder_open(&folder, ACCESS_WRITE, err) < 0 ||
        walk_pairs(&folder, NO_BYTES, remove_pair, NULL, err) < 0)
        return -1;
    if (unlinkat(dir, pair->name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY && errno != ENOENT)
        return pair_error(pair, "remove", err);
    return 0;
}

/* Only root may give a file away. A file that stays ours loses its set-id bits. */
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
        return put_back(store, pair, err) < 0 && err->code != EPERM ? -1
                                                                    : 0; /* EPERM is for a device */
    if (linkat(store->objects.fd, saved->object, pair->folder->fd, pair->name, 0) == 0)
        return 0;
    return put_back(store, pair, err);
}

/*
 * Gives 1 if the live file is already right, 0 if it must be replaced, or -1. It is never corrected
 * in place, since it may have another name outside the workspace.
 */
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
    restorer->has_changed |= !stays;
    return stays ? MIN(stays, 0) : put_back(restorer->store, pair, err);
}

int restore_folder_attributes(struct folder *folder, const struct pair *pair, struct error *err)
{
    const struct record *saved = pair->saved;
    mode_t mode = saved->item.mode;
    bool has_owner = folder->st.st_uid == saved->uid && folder->st.st_gid == saved->gid;
    if ((!has_owner && set_owner(folder->fd, "", saved, &mode) < 0) ||
        xattrs_write(folder->fd, saved->xattrs) < 0)
        return pair_error(pair, "set the attributes of", err);
    return folder_finish(folder, mode, saved->item.mtime, err);
}

static int restore_folder(struct restorer *restorer, const struct pair *pair, struct error *err)
{
    const struct record *saved = pair->saved;
    cleanup_folder struct folder folder = folder_at(pair->folder, pair->name);
    cleanup_spare struct buf listing = spare_take();
    restorer->has_changed |= !pair->live || !record_resembles(saved, pair->live);
    if (load_listing(restorer->store, saved, &listing, err) < 0 || folder_make(&folder, err) < 0 ||
        walk_pairs(&folder, buf_span(&listing), restore_pair, restorer, err) < 0)
        return -1;
    int result = restore_folder_attributes(&folder, pair, err);
    /* The store's file system may lack extended attributes, and a view can do without them. */
    if (result < 0 && restorer->is_view)
        return folder_finish(&folder, saved->item.mode, saved->item.mtime, err);
    return result;
}

static int restore_pair(void *context, const struct pair *pair, struct error *err)
{
    struct restorer *restorer = context;
    restorer->has_changed |= !pair->saved || !pair->live;
    if (!pair->saved)
        return remove_live(pair, err);
    return (S_ISDIR(pair->saved->item.mode) ? restore_folder : restore_file)(restorer, pair, err);
}

static int restore_with(struct restorer *restorer, const struct pair *top, struct span paths,
                        struct error *err)
{
    int result = walk_selection(restorer->store, top, paths, restore_pair, restorer, err);
    map_free(&restorer->first_names);
    map_free(&restorer->kept);
    return result;
}

int restore_paths(const struct store *store, const struct pair *top, struct span paths,
                  bool *has_changed, struct error *err)
{
    struct restorer restorer = { .store = store };
    int result = restore_with(&restorer, top, paths, err);
    *has_changed |= restorer.has_changed;
    return result;
}

int restore_as_links(const struct store *store, const struct pair *top, struct error *err)
{
    return restore_with(&(struct restorer){ .store = store, .is_view = true }, top, NO_BYTES, err);
}

/* Removes what the checkpoint lacks, and puts back the files that have grown. */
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

int restore_make_room(const struct store *store, const struct pair *top, struct span paths,
                      struct error *err)
{
    return walk_selection(store, top, paths, make_room, (void *)store, err);
}
