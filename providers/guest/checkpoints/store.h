/*
 * Where checkpoints are kept, in GUEST_CHECKPOINTS:
 *
 *     .objects/    copies of files, and listings of directories. They never change, and every
 *                  checkpoint that has the same one shares it
 *     NAME/root    the format's version, the workspace's own record, and perhaps the time and a
 *                  run's token. It is written last and removed first, so NAME is a checkpoint
 *                  exactly while this exists
 *     NAME/end/    for a run's checkpoint, another with the workspace as the run left it
 *     NAME/tree    the checkpoint as a plain tree of links to objects, once it has been viewed
 */
#pragma once

#include "common/transfer/contents.h"
#include "providers/guest/checkpoints/record.h"

#define STORE_OBJECTS ".objects"
#define STORE_ROOT "root"
#define STORE_TREE "tree"

/* The errno for something that is not as it was written. */
#define EDAMAGED EUCLEAN

struct store {
    struct stat helper;
    struct folder origin; /* for the workspace to be opened from */
    struct folder home, top, objects;
};

#define NO_STORE ((struct store){ .top.fd = -1, .objects.fd = -1 })

/* Until the first checkpoint there is none, and its folders are absent unless `makes` is set. */
int store_open(struct store *store, bool makes, struct error *err);
/* Waits for every other worker, and keeps them waiting until the store is closed. */
int store_lock(const struct store *store, struct error *err);
void store_close(struct store *store);
#define cleanup_store __attribute__((cleanup(store_close)))

struct checkpoint {
    struct record root;
    int64_t made_at;    /* nanoseconds since 1970; 0 if an earlier release made it */
    uint64_t run_token; /* 0 unless checkpoint=runs made it */
    struct buf bytes;   /* what `root` points into */
};

bool store_has(const struct store *store, const char *name);
/* ENOENT if there is none of that name. */
int checkpoint_load(const struct store *store, const char *name, struct checkpoint *checkpoint,
                    struct error *err);
/* `root` is a listing of one record. */
int checkpoint_commit(const struct store *store, const char *name, struct span root,
                      uint64_t run_token, struct error *err);
void checkpoint_free(struct checkpoint *checkpoint);
#define cleanup_checkpoint __attribute__((cleanup(checkpoint_free)))

/* The name of the checkpoint that was saved or restored last, which is most like the workspace. It
 * may be NULL, and the caller frees it. */
char *store_latest(const struct store *store);
void store_make_latest(const struct store *store, const char *name);

/* Loads a directory's listing. For any other record, or NULL, it loads nothing and succeeds. */
int load_listing(const struct store *store, const struct record *record, struct buf *listing,
                 struct error *err);
/* The caller closes contents->fd. */
int open_object(const struct store *store, const struct record *record, struct contents *contents,
                struct error *err);

/* Opens the store and locks it, for a worker whose argument names a checkpoint. */
const char *store_begin(struct store *store, struct reader *args, bool makes, struct error *err);

/*
 * save.c: saves the workspace as `name`, which must not be a checkpoint yet. If `caller` is not -1
 * and that socket has been closed by the end, the checkpoint is given up.
 */
int store_save(const struct store *store, const char *name, uint64_t run_token, int caller,
               struct error *err);

/* Fails if a worker's channel has closed, since whoever asked has then been told of a failure. */
int check_caller_waits(int caller, struct error *err);

/* sweep.c: `name` stops being a checkpoint, if it was one. The next sweep frees its space. */
int store_drop(const struct store *store, const char *name, struct error *err);
/* Removes what no checkpoint needs. */
int store_sweep(const struct store *store, struct error *err);
/* Whether a checkpoint was dropped or cut off, and no sweep has followed. */
bool store_has_remains(const struct store *store);
