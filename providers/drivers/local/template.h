/*
 * A template is a pair of bases: the workspace and the checkpoints with which one sandbox started.
 * They are moved there and not copied, so that sandbox lies on them just as the later ones do.
 */
#pragma once

#include "providers/drivers/local/box.h"

/* Whether a sandbox with these options starts with those two trees empty, and may have overlays. */
bool template_suits(const struct options *options);

/* `key` and `notes` are as in struct job. The box has only been claimed. This gives 1 if the box
 * now has the template's files, and 0 if there is no such template. */
int template_use(const struct box *box, const char *key, const char *notes, struct error *err);
/* Starts the box again, on a new template of its files. It does nothing if they cannot be shared.
 */
int template_make(struct box *box, const char *key, const char *notes, struct error *err);
