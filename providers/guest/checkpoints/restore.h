/* Making a directory the same as a checkpoint. */
#pragma once

#include "providers/guest/checkpoints/compare.h"

/*
 * Restores the list of paths below `top`, or with none, all of it. Only what differs is touched, so
 * a restore that was cut off is finished by the next. Sets *has_changed if anything differed.
 */
int restore_paths(const struct store *store, const struct pair *top, struct span paths,
                  bool *has_changed, struct error *err);
/* Takes only those steps of that restore which free space. */
int restore_make_room(const struct store *store, const struct pair *top, struct span paths,
                      struct error *err);
/* Makes `top` as a new tree whose regular files are hard links to the store's own. */
int restore_as_links(const struct store *store, const struct pair *top, struct error *err);

/* Gives an open directory the owner, mode, time and attributes of pair->saved. */
int restore_folder_attributes(struct folder *folder, const struct pair *pair, struct error *err);
