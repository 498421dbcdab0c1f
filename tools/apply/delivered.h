/*
 * What has gone from a sandbox to one DEST. It is a list of changes: for each path, the
 * checkpoint's version and the sandbox's version that DEST was last given, with only the accepted
 * hunks in it.
 */
#pragma once

#include "tools/apply/merge.h"

struct delivery {
    const struct change_source *source;
    char *subject;              /* of the daemon's record */
    struct change_list earlier; /* what still holds of that record */
};

/* With `forgets`, it is as if nothing had been delivered to the paths that the user has chosen. */
int delivery_open(struct delivery *delivery, const struct change_source *source,
                  const struct work_tree *tree, bool forgets, struct error *err);
void delivery_free(struct delivery *delivery);
#define cleanup_delivery __attribute__((cleanup(delivery_free)))

/* Lists, for the chosen paths, the changes from what DEST was last given to what is there now. */
void delivery_list_pending(const struct delivery *delivery, struct change_list *pending);
int delivery_record(const struct delivery *delivery, const struct merge_plan *plan,
                    struct error *err);
