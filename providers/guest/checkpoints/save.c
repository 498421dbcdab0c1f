/* Making a checkpoint. What is the same as in the latest one costs a stat, and no space. */
#include "common/text.h"
#include "common/transfer/draft.h"
#include "common/transfer/map.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/checkpoints/compare.h"
#include "providers/guest/checkpoints/xattrs.h"

#include <time.h>

struct saver {
    const struct store *store;
    struct map *links;   /* the record of each file that has several names */
    bool doubts_objects; /* the machine has restarted since the latest checkpoint */
    struct buf *listing; /* of the directory that is being saved */
};

static pair_fn save_pair;

/* The workspace may be in use, and what has vanished since the scan is not in the checkpoint. */
static int unless_vanished(const struct pair *pair, struct error *err)
{
    return errno == ENOENT ? 0 : pair_error(pair, "read", err);
}

/* An object has its file's mode, time and attributes, so that a link to it can stand for it. */
static int store_copy(const struct store *store, struct record *record, struct contents contents,
                      struct error *err)
{
    struct item object = record->item;
    object.name = record->object;
    cleanup_draft struct draft draft = draft_of(&store->objects, &object);
    if (draft_begin(&draft, err) < 0)
        return -1;
    if (contents_copy(&contents, draft.fd) < 0)
        return error_errno(err, "copying");
    record->item.size = contents.size;
    if (record->xattrs.len)
        xattrs_write(draft.fd, record->xattrs); /* for the view; a restore reads the record */
    return draft_commit(&draft, err);
}

/* An object is named for its file's stamp, so it is found again after a folder has been renamed. */
static bool is_stored(const struct store *store, const struct record *record)
{
    struct stat st;
    return fstatat(store->objects.fd, record->object, &st, 0) == 0 &&
           (uint64_t)st.st_size == record->item.size;
}

static int find_object(const struct store *store, const struct pair *pair, int fd,
                       struct record *record, struct error *err)
{
    const struct record *saved = pair->saved;
    if (saved && item_equal(&saved->item, &record->item) &&
        (!saved->link || saved->link == record->link) &&
        open_file_matches(store, pair, fd, err) == 1) {
        memcpy(record->object, saved->object, sizeof record->object);
        return 0;
    }
    uint64_t unique[] = { record->stamp ? 0 : random_id(), stamp_of(pair->live) };
    if (record->stamp)
        name_by_stamp(record->object, pair->live);
    else
        name_by_hash(record->object, KEY_OF(unique));
    if (is_stored(store, record) ||
        store_copy(store, record, contents_of(fd, pair->live), err) == 0)
        return 0;
    errno = err->code;
    return pair_error(pair, "save", err);
}

static int save_regular(struct saver *saver, const struct pair *pair, struct error *err)
{
    if (pair->saved && pair->saved->stamp == stamp_of(pair->live) &&
        (!saver->doubts_objects || is_stored(saver->store, pair->saved))) {
        buf_add_span(saver->listing, pair->saved->packed);
        return 0;
    }
    struct stat st;
    cleanup_buf struct buf xattrs = { 0 };
    cleanup_close int fd = folder_open_file(pair->folder, pair->name, ACCESS_READ, &st);
    if (fd < 0)
        return unless_vanished(pair, err);
    struct record record = record_of(pair->name, &st);
    record.stamp = stamp_will_hold(fd, &st) ? stamp_of(&st) : 0;
    if (xattrs_read(fd, &xattrs) < 0)
        return pair_error(pair, "read the attributes of", err);
    record.xattrs = buf_span(&xattrs);
    struct pair opened = { pair->folder, pair->name, &st, pair->saved };
    if (find_object(saver->store, &opened, fd, &record, err) < 0)
        return -1;
    put_record(saver->listing, &record);
    return 0;
}

static int save_other(struct saver *saver, const struct pair *pair, struct error *err)
{
    cleanup_spare struct buf room = spare_take();
    struct record record = record_of(pair->name, pair->live);
    if (item_read_target(&record.item, pair->folder, &room) < 0)
        return unless_vanished(pair, err);
    put_record(saver->listing, &record);
    return 0;
}

static int save_folder(struct saver *saver, const struct pair *pair, struct error *err)
{
    cleanup_folder struct folder folder = folder_at(pair->folder, pair->name);
    cleanup_spare struct buf before = spare_take();
    cleanup_spare struct buf listing = spare_take();
    cleanup_buf struct buf xattrs = { 0 };
    if (folder_open(&folder, ACCESS_READ, err) < 0)
        return err->code == ENOENT && pair->folder->depth ? 0 : -1;
    /* A damaged checkpoint must not stand in the way of a sound one. */
    bool is_known = pair->saved && load_listing(saver->store, pair->saved, &before, err) == 0;

    struct buf *outer = saver->listing;
    saver->listing = &listing;
    int walked =
        walk_pairs(&folder, is_known ? buf_span(&before) : NO_BYTES, save_pair, saver, err);
    saver->listing = outer;
    if (walked < 0)
        return -1;

    struct record record = record_of(pair->folder->depth ? pair->name : "workspace", &folder.st);
    folder_restore_mode(&folder); /* a permission that was added to read it would show in its ACL */
    if (xattrs_read(folder.fd, &xattrs) < 0)
        return pair_error(pair, "read the attributes of", err);
    record.xattrs = buf_span(&xattrs);
    name_by_hash(record.object, buf_span(&listing));
    if (!(is_known && streq(record.object, pair->saved->object)) &&
        replace_file(saver->store->objects.fd, record.object, buf_span(&listing), 0600) < 0)
        return pair_error(pair, "save", err);
    put_record(outer, &record);
    return 0;
}

static int save_pair(void *context, const struct pair *pair, struct error *err)
{
    struct saver *saver = context;
    if (!pair->live)
        return 0;
    if (S_ISDIR(pair->live->st_mode))
        return save_folder(saver, pair, err);

    uint64_t link = link_key(pair->live);
    const struct span *first = link ? map_find(saver->links, KEY_OF(link)) : NULL;
    struct record record;
    if (first && listing_next(&(struct span){ first->data, first->len }, &record)) {
        record.item.name = pair->name;
        put_record(saver->listing, &record);
        return 0;
    }
    size_t mark = saver->listing->len;
    if ((S_ISREG(pair->live->st_mode) ? save_regular : save_other)(saver, pair, err) < 0)
        return -1;
    if (link && !first)
        map_add(&saver->links, KEY_OF(link), span_after(buf_span(saver->listing), mark));
    return 0;
}

/* A power cut may have truncated objects that had not reached the disk. */
static bool is_from_before_boot(const struct checkpoint *checkpoint)
{
    struct timespec up = { 0 };
    clock_gettime(CLOCK_BOOTTIME, &up);
    return checkpoint->made_at / 1000000000 < realtime_ns() / 1000000000 - up.tv_sec;
}

static int save_workspace(const struct store *store, struct buf *root, struct error *err)
{
    cleanup_free char *latest = store_latest(store);
    cleanup_checkpoint struct checkpoint base = { 0 };
    bool has_base = latest && checkpoint_load(store, latest, &base, err) == 0;

    struct saver saver = { .store = store, .listing = root };
    saver.doubts_objects = is_from_before_boot(&base);
    struct pair top = { &store->origin, guest.workspace, NULL, has_base ? &base.root : NULL };
    int saved = save_folder(&saver, &top, err);
    map_free(&saver.links);
    return saved;
}

int store_save(const struct store *store, const char *name, uint64_t run_token, int caller,
               struct error *err)
{
    cleanup_buf struct buf root = { 0 };
    struct error ignored;
    if (store_has_remains(store))
        store_sweep(store, &ignored);
    /* If that sweep failed, the directory may still have the view of a dropped namesake. */
    if (remove_tree(store->top.fd, name) < 0 || mkdirat(store->top.fd, name, S_IRWXU) < 0)
        return folder_error(&store->top, name, "make", err);
    if (save_workspace(store, &root, err) == 0 && check_caller_waits(caller, err) == 0 &&
        checkpoint_commit(store, name, buf_span(&root), run_token, err) == 0)
        return 0;
    store_sweep(store, &ignored);
    return -1;
}

int checkpoint_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    const char *name = store_begin(&store, args, true, err);
    if (!name || check_name("checkpoint", name, err) < 0)
        return -1;
    if (store_has(&store, name))
        return error_set(err, EEXIST, "there is already a checkpoint named %s", name);
    return store_save(&store, name, 0, fd, err);
}
