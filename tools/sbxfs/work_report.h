/* What `sbxfs work` tells of a sandbox, besides its diff. */
#pragma once

#include "common/text.h"
#include "tools/sbxfs/tree.h"

/* Notes where the workspace's git refs point, to compare with later. Empty without git. */
void history_note(const struct mount_place *sandbox, struct buf *refs);
/* Adds a line for each commit, branch, tag and stash that is new since then. */
void history_describe(const struct mount_place *sandbox, const char *refs, struct buf *lines);
/* Adds a line for each of these directories with new objects that `lines` does not explain. */
void history_add_objects(const struct words *git_dirs, struct buf *lines);

/* Says which connections the gateway refused, and how to allow them. */
void say_refused_connections(const struct mount_place *sandbox);
/* Programs dial their own loopback directly, so a rule for the host's goes unused without a word.
 */
void say_unused_loopback_rules(const struct mount_place *sandbox);
/* Says how to go on with a sandbox that is kept. */
void say_how_to_go_on(const struct mount_place *sandbox);
/* Says where the journal of a destroyed one has its work. */
void say_what_is_saved(const struct mount_place *sandbox, bool was_applied);
