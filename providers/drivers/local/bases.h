/*
 * A base is a copy of one tree of a sandbox that never changes, so that any number of overlays can
 * lie on it. It is the directory BASES_DIR/ID. A box holds it with a link, BOX_BASES/TREE, whose
 * text is ID: the copies because they need it, and their source so that its next copy is quick.
 */
#pragma once

#include "providers/drivers/local/box.h"

#define BASE_TREE "tree"

/* These give a descriptor of the base's directory, or -1 with errno set. */
int base_open(const struct box *box, const char *tree);
/* It is empty, and takes the place of the one that the box held. */
int base_make(const struct box *box, const char *tree);

/* Has `to` hold the base that `from` holds. */
int base_hold(const struct box *from, const struct box *to, const char *tree);
void base_release(const struct box *box, const char *tree);
int bases_remove_unused(const char *provider_dir, struct error *err);
