/*
 * A base is a copy of one tree of a sandbox that never changes, so that any number of overlays can
 * lie on it. It is the directory BASES_DIR/ID. A box holds it with a link, BOX_BASES/TREE, whose
 * text is ID: the copies because they need it, and their source so that its next copy is quick.
 */
#pragma once

#include "providers/drivers/local/box.h"

#define BASE_TREE "tree"

enum {
    /* The kernel's redirect_max. It cannot rename or link an entry of a base with a longer path. */
    BASE_PATH_MAX = 256
};

/* That of the base which the box holds, or NULL. The caller frees it. */
char *base_id(const struct box *box, const char *tree);

/* These give a descriptor of the base's directory, or -1 with errno set. */
int base_open(const struct box *box, const char *tree);
/* The same for its BASE_TREE. */
int base_open_tree(const struct box *box, const char *tree);
/* It is empty, and takes the place of the one that the box held. */
int base_make(const struct box *box, const char *tree);

/* Has `to` hold, for `tree`, the base that `from` holds under the name `held`. */
int base_hold(const struct box *from, const char *held, const struct box *to, const char *tree);
/* Opens BASES_DIR, from which no base is then removed until it is closed. It may give NULL. */
DIR *bases_lock(const char *provider_dir);
/* Has the box hold a base in that directory, provided that some other box still does. */
int base_join(const struct box *box, const char *tree, int bases, const char *id);
void base_release(const struct box *box, const char *tree);
int bases_remove_unused(const char *provider_dir, struct error *err);
