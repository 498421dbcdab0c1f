/*
 * What lets a restore be taken back. Before a restore changes anything, the workspace is saved as a
 * hidden checkpoint, which becomes UNDO_CHECKPOINT when the restore has finished. Beside each is
 * the request that it undoes: a list of the checkpoint's name and then the paths, if any.
 */
#pragma once

#include "providers/guest/checkpoints/store.h"

/* Before UNDO_CHECKPOINT is loaded. Adds the paths that the last restore was limited to. */
int undo_find(const struct store *store, struct buf *paths, struct error *err);
/* Saves the workspace, unless this only continues an unfinished restore of `target`. */
int undo_prepare(const struct store *store, struct span request, const struct record *target,
                 struct error *err);
/* After a restore that has finished. */
int undo_publish(const struct store *store, struct span request, bool has_changed,
                 struct error *err);
/* Frees the space of all that could undo a restore, but for `spared`. Gives whether there was any.
 */
bool undo_discard(const struct store *store, const char *spared);
