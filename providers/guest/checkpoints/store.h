/*
 * Where checkpoints are kept, in GUEST_CHECKPOINTS:
 *
 *     .objects/    copies of files, and listings of directories. They never change, and every
 *                  checkpoint that has the same one shares it
 *     NAME/root    the format's version and the workspace's own record. Written last and removed
 *                  first, it is what makes NAME a checkpoint
 *     NAME/tree    the checkpoint as a plain tree of links to objects, once it has been viewed
 */
#pragma once

#include "common/transfer/contents.h"
#include "providers/guest/checkpoints/record.h"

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
    struct buf bytes; /* what `root` points into */
};

bool store_has(const struct store *store, const char *name);
/* ENOENT if there is none of that name. */
int checkpoint_load(const struct store *store, const char *name, struct checkpoint *checkpoint,
                    struct error *err);
/* `root` is a listing of one record. */
int checkpoint_commit(const struct store *store, const char *name, struct span root,
                      struct error *err);
void checkpoint_free(struct checkpoint *checkpoint);
#define cleanup_checkpoint __attribute__((cleanup(checkpoint_free)))

/* The one that was saved or restored last, and so is most like the workspace, or NULL. */
char *store_latest(const struct store *store);
void store_make_latest(const struct store *store, const char *name);

/* Nothing, unless `record` is a directory's. It may be NULL. */
int load_listing(const struct store *store, const struct record *record, struct buf *listing,
                 struct error *err);
/* The caller closes contents->fd. */
int open_object(const struct store *store, const struct record *record, struct contents *contents,
                struct error *err);

/* Opens the store and locks it, for a worker whose argument names a checkpoint. */
const char *store_begin(struct store *store, struct reader *args, bool makes, struct error *err);

/* sweep.c: removes what no checkpoint needs. */
int store_sweep(const struct store *store, struct error *err);
/* Whether a worker was cut off before it could sweep. */
bool store_has_remains(const struct store *store);
