/* ctl/restore, from its arguments to its answer. */
#include "common/checkpoint_name.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/checkpoints/restore.h"
#include "providers/guest/checkpoints/selection.h"
#include "providers/guest/checkpoints/undo.h"

struct restore_request {
    struct store store;
    const char *name;
    struct checkpoint checkpoint;
    struct buf paths;
    struct stat workspace;
    struct pair top;
    bool has_changed;
    struct error no_undo; /* why it cannot be undone */
};

static void request_free(struct restore_request *request)
{
    buf_free(&request->paths);
    checkpoint_free(&request->checkpoint);
    store_close(&request->store);
}

static const struct pair *look_at_top(struct restore_request *request)
{
    bool exists = lstat(guest.workspace, &request->workspace) == 0;
    request->top = (struct pair){ &request->store.origin, guest.workspace,
                                  exists ? &request->workspace : NULL, &request->checkpoint.root };
    return &request->top;
}

/* Whatever is wrong with a request is found here, before anything changes. */
static int read_request(struct restore_request *request, struct reader *args, struct error *err)
{
    const struct store *store = &request->store;
    if (!(request->name = store_begin(&request->store, args, false, err)))
        return -1;
    struct span typed = args->rest.len ? get_bytes(args) : NO_BYTES;
    cleanup_buf struct buf undone = { 0 };
    if (args->bad)
        return error_set(err, EPROTO, "the helper got malformed arguments");
    if (selection_parse(typed, &request->paths, err) < 0 ||
        (streq(request->name, UNDO_CHECKPOINT) && undo_find(store, &undone, err) < 0) ||
        checkpoint_load(store, request->name, &request->checkpoint, err) < 0 ||
        selection_check(store, look_at_top(request), buf_span(&request->paths), err) < 0)
        return -1;
    if (!typed.len)
        buf_add_span(&request->paths, buf_span(&undone));
    return 0;
}

static int attempt(struct restore_request *request, struct error *err)
{
    return restore_paths(&request->store, look_at_top(request), buf_span(&request->paths),
                         &request->has_changed, err);
}

static bool is_disk_full(const struct error *err)
{
    return err->code == ENOSPC || err->code == EDQUOT;
}

/* A restore is the way to undo what has filled the disk, so a full disk must not prevent it. */
static int restore_on_any_disk(struct restore_request *request, struct error *err)
{
    const struct store *store = &request->store;
    if (attempt(request, err) == 0)
        return 0;
    if (is_disk_full(err) &&
        restore_make_room(store, look_at_top(request), buf_span(&request->paths), err) == 0 &&
        attempt(request, err) == 0)
        return 0;
    if (!is_disk_full(err) || !undo_discard(store, request->name))
        return -1;
    error_format(&request->no_undo, ENOSPC, "the disk has no room for both trees");
    return attempt(request, err);
}

int restore_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    __attribute__((cleanup(request_free))) struct restore_request request = { .store = NO_STORE };
    if (read_request(&request, args, err) < 0)
        return -1;
    cleanup_buf struct buf words = { 0 };
    struct error why;
    list_add(&words, request.name);
    buf_add_span(&words, buf_span(&request.paths));
    if (undo_prepare(&request.store, buf_span(&words), &request.checkpoint.root, &why) < 0)
        request.no_undo = why;
    if (!request.paths.len)
        store_make_latest(&request.store, request.name);
    if (restore_on_any_disk(&request, err) < 0)
        return error_prefix(err, "the restore of %s is unfinished", request.name);
    if (undo_publish(&request.store, buf_span(&words), request.has_changed, &why) < 0)
        request.no_undo = why;
    put_error(result, request.no_undo.code ? &request.no_undo : NULL);
    return 0;
}
