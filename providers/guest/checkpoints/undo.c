#include "providers/guest/checkpoints/undo.h"

#include "common/checkpoint_name.h"
#include "common/mux.h"
#include "common/protocol.h"

#include <stdio.h>

#define UNDO_DRAFT UNDO_CHECKPOINT "-draft" /* is being saved */
#define UNDO_PENDING                                                                               \
    UNDO_CHECKPOINT "-pending" /* is from before a restore that has not finished                   \
                                */
#define REQUEST "request"
#define DRAFT_FILE_PREFIX ".sbxfs-draft-" /* a restore that is killed may leave one such file */

static void read_request(const struct store *store, const char *name, struct buf *request)
{
    cleanup_free char *path = xasprintf("%s/" REQUEST, name);
    if (store_has(store, name))
        read_file(store->top.fd, path, 2 * MUX_ARGS_MAX, request);
}

static bool undoes(const struct store *store, const char *name, struct span request)
{
    cleanup_buf struct buf kept = { 0 };
    read_request(store, name, &kept);
    return kept.len == request.len && memcmp(buf_span(&kept).data, request.data, kept.len) == 0;
}

static int move_checkpoint(const struct store *store, const char *from, const char *to,
                           struct error *err)
{
    if (store_drop(store, to, err) < 0)
        return -1;
    if (remove_tree(store->top.fd, to) < 0 || renameat(store->top.fd, from, store->top.fd, to) < 0)
        return folder_error(&store->top, to, "replace", err);
    return 0;
}

int undo_find(const struct store *store, struct buf *paths, struct error *err)
{
    /* The last restore may be one that failed. If that was itself an undo, it is tried again. */
    cleanup_buf struct buf unfinished = { 0 };
    read_request(store, UNDO_PENDING, &unfinished);
    if (unfinished.len && !streq(buf_string(&unfinished), UNDO_CHECKPOINT) &&
        move_checkpoint(store, UNDO_PENDING, UNDO_CHECKPOINT, err) < 0)
        return -1;
    if (!store_has(store, UNDO_CHECKPOINT))
        return error_set(err, ENOENT, "there is no restore that can be undone");
    cleanup_buf struct buf request = { 0 };
    read_request(store, UNDO_CHECKPOINT, &request);
    struct span rest = buf_span(&request);
    list_next(&rest);
    buf_add_span(paths, rest);
    return 0;
}

/* Moves along a listing to `name`. Gives `record`, or NULL if the listing lacks the name. */
static const struct record *seek(struct span *listing, const char *name, struct record *record)
{
    for (struct span rest = *listing; listing_next(&rest, record); *listing = rest) {
        int order = strcmp(record->item.name, name);
        if (order >= 0)
            return order == 0 ? record : NULL;
    }
    return NULL;
}

/* Whether each file in `now` is as one of the other two has it. Those may be NULL. */
static bool is_mixture(const struct store *store, const struct record *now,
                       const struct record *before, const struct record *target)
{
    if (!S_ISDIR(now->item.mode))
        return (before && item_equal(&now->item, &before->item)) ||
               (target && item_equal(&now->item, &target->item)) ||
               after_prefix(now->item.name, DRAFT_FILE_PREFIX);
    cleanup_buf struct buf in_now = { 0 };
    cleanup_buf struct buf in_before = { 0 };
    cleanup_buf struct buf in_target = { 0 };
    struct error err;
    if (load_listing(store, now, &in_now, &err) < 0 ||
        load_listing(store, before, &in_before, &err) < 0 ||
        load_listing(store, target, &in_target, &err) < 0)
        return false;
    struct span rest = buf_span(&in_now), left = buf_span(&in_before), right = buf_span(&in_target);
    for (struct record child, one, other; listing_next(&rest, &child);)
        if (!is_mixture(store, &child, seek(&left, child.item.name, &one),
                        seek(&right, child.item.name, &other)))
            return false;
    return true;
}

/* A half-restored tree is not worth going back to, unless someone has worked in it since. */
static bool draft_adds_nothing(const struct store *store, const struct record *target)
{
    cleanup_checkpoint struct checkpoint now = { 0 };
    cleanup_checkpoint struct checkpoint before = { 0 };
    struct error err;
    return checkpoint_load(store, UNDO_DRAFT, &now, &err) == 0 &&
           checkpoint_load(store, UNDO_PENDING, &before, &err) == 0 &&
           is_mixture(store, &now.root, &before.root, target);
}

int undo_prepare(const struct store *store, struct span request, const struct record *target,
                 struct error *err)
{
    bool continues = undoes(store, UNDO_PENDING, request);
    struct error ignored;
    if (store_drop(store, UNDO_DRAFT, err) < 0 || store_save(store, UNDO_DRAFT, 0, -1, err) < 0) {
        if (!continues)
            store_drop(store, UNDO_PENDING, &ignored);
        return continues ? 0 : -1;
    }
    if (continues && draft_adds_nothing(store, target))
        return store_drop(store, UNDO_DRAFT, err);
    if (replace_file(store->top.fd, UNDO_DRAFT "/" REQUEST, request, 0600) == 0)
        return move_checkpoint(store, UNDO_DRAFT, UNDO_PENDING, err);
    folder_format_error(&store->top, UNDO_DRAFT "/" REQUEST, "write", err);
    store_drop(store, UNDO_DRAFT, &ignored);
    store_drop(store, UNDO_PENDING, &ignored);
    store_sweep(store, &ignored);
    return -1;
}

int undo_publish(const struct store *store, struct span request, bool has_changed,
                 struct error *err)
{
    int result;
    if (!has_changed && undoes(store, UNDO_CHECKPOINT, request))
        result = store_drop(store, UNDO_PENDING, err); /* a command given twice is undone once */
    else if (store_has(store, UNDO_PENDING))
        result = move_checkpoint(store, UNDO_PENDING, UNDO_CHECKPOINT, err);
    else
        result = store_drop(store, UNDO_CHECKPOINT, err); /* it would undo some earlier restore */
    store_sweep(store, &(struct error){ 0 });
    return result;
}

bool undo_discard(const struct store *store, const char *spared)
{
    static const char *const names[] = { UNDO_CHECKPOINT, UNDO_PENDING };
    struct error ignored;
    bool had_any = false;
    for_each_row (name, names)
        if (!streq(*name, spared) && store_has(store, *name))
            had_any |= store_drop(store, *name, &ignored) == 0;
    if (had_any)
        store_sweep(store, &ignored);
    return had_any;
}
